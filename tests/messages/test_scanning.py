"""What the scanning kernels accept, the libraries must read to the very same values."""

import io
import json
import random
import struct
from functools import reduce

import fastavro
import numpy as np
import pytest

from driftband.formats.decoding.avro import avro_loader
from driftband.formats.decoding.parser import Messages
from driftband.formats.decoding.scanning import avro, stencil
from driftband.formats.decoding.tables import child

PREFIX = b"\0\0\0\0\1"
RECORD = b'{"a":%b, "n\\"ame" : {"b":[%b,%b],"none":{}},"a2":%b}'
PATHS = [("a",), ('n"ame',), ('n"ame', "b", "1"), ('n"ame', "none"), ("a2",), ("absent",), ("a", "deeper"), ()]
ODD = rb"""0 -0 -0.0 00 01 1. .5 - +1 1e5 1E+05 1e-99 1e999 1e 0x1 9007199254740993.0 0.9007199254740993 NaN Infinity
9223372036854775807 9223372036854775808 123456789012345678901234567890 true false null tru nulll False "" "\"" "\\"
"\u00e9" "\ud83d\ude00" "\ud800" "\x" "\u12" "\/" "a"b" " [] {} 1,2 1}""".split()
ODD += [b"", b" 1", b'"\t"', b'"\xff"', b'"\xed\xa0\x80"', b'"%b"' % (b"x" * 257), b"0." + b"0" * 50 + b"1"]
USUAL = [
    lambda rng: b"%d" % rng.randrange(-(10 ** rng.randint(1, 18)), 10 ** rng.randint(1, 18)),
    lambda rng: b"%.*f" % (rng.randint(1, 7), rng.uniform(-1, 1) * 10 ** rng.randint(0, 7)),
    lambda rng: repr(rng.gauss(0, 1)).encode(),
    lambda rng: b'"%b"' % "".join(rng.choices("ab é😀,:{", k=rng.randint(1, 9))).encode(),
]


def as_messages(values):
    return Messages(values, np.arange(len(values)), np.array(list(map(len, values))))


def damaged(message, rng):
    at = rng.randrange(len(message))
    return rng.choice(
        [message[: at + 1], message * 2, message[:at] + rng.randbytes(1) + message[at + rng.randrange(2) :]]
    )


def assert_same(table, records, paths):
    assert len(table) == len(records)
    for path in paths:
        column = table.column(path)
        found = [None] * len(table) if column is None else column.as_list()
        # `repr` tells 1 from 1.0, and 0.0 from -0.0.
        assert list(map(repr, found)) == [repr(reduce(child, path, record)) for record in records]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("in_arrays", [False, True])
def test_a_stencil_agrees_with_the_json_library(seed, in_arrays):
    rng = random.Random(seed)
    habits, prefix, odd_share = rng.choices(USUAL, k=4), rng.choice([b"", PREFIX]), [0, 0.05][seed % 2]

    def record():
        return RECORD % tuple(rng.choice(ODD) if rng.random() < odd_share else habit(rng) for habit in habits)

    values = [
        b" [\n%b ]" % b", ".join(record() for _ in range(rng.randint(1, 3))) if in_arrays else record()
        for _ in range(200)
    ]
    values = [damaged(prefix + value, rng) if rng.random() < odd_share else prefix + value for value in values]
    table, unfit = stencil.apply(stencil.cut(prefix, RECORD % ((b"1",) * 4), in_arrays), as_messages(values), PATHS)
    assert len(unfit) <= (140 if odd_share else 0)
    fitting = sorted(set(range(len(values))) - set(unfit))
    assert sorted(set(table.message)) == fitting
    parsed = [json.loads(values[at][len(prefix) :].decode(), parse_constant=pytest.fail) for at in fitting]
    assert_same(table, [one for many in parsed for one in many] if in_arrays else parsed, PATHS)


FIELDS = {
    "text": ("string", lambda rng: "".join(rng.choices("abé😀", k=rng.randint(1, 70)))),
    "note": (["string", "null"], lambda rng: rng.choice([None, "", 'a"\n'])),
    "long": ("long", lambda rng: rng.choice([0, -1, 2**63 - 1, -(2**63), rng.getrandbits(40)])),
    "int": (["null", "int"], lambda rng: rng.choice([None, -5, 300])),
    "double": ("double", lambda rng: struct.unpack("d", rng.randbytes(8))[0]),
    "float": ({"type": "float"}, lambda rng: rng.random()),
    "flag": ("boolean", lambda rng: rng.random() < 0.5),
    "time": ({"type": "long", "logicalType": "timestamp-micros"}, lambda rng: rng.getrandbits(50)),
    "maybe": (["null", {"type": "long", "logicalType": "timestamp-millis"}], lambda rng: rng.choice([None, -7])),
}


@pytest.mark.parametrize("seed", range(60))
def test_flat_avro_agrees_with_fastavro(seed):
    rng = random.Random(seed)
    names = rng.sample(list(FIELDS), rng.randint(1, len(FIELDS)))
    schema = {"type": "record", "name": "Row", "fields": [{"name": n, "type": FIELDS[n][0]} for n in names]}
    values, paths, load = [], [(name,) for name in FIELDS], avro_loader({"row": json.dumps(schema)})
    for _ in range(60):
        fastavro.schemaless_writer(body := io.BytesIO(), schema, {name: FIELDS[name][1](rng) for name in names})
        values.append(PREFIX + (damaged(body.getvalue(), rng) if seed % 2 and rng.random() < 0.2 else body.getvalue()))
    table, unfit = avro.apply(avro.plan(schema), as_messages(values), paths)
    assert seed % 2 or not len(unfit)
    assert sorted([*table.message, *unfit]) == list(range(len(values)))
    assert_same(table, [load(values[at]) for at in table.message], paths)


@pytest.mark.parametrize("kind", ["bytes", ["int", "string"], {"type": "int", "logicalType": "date"}, "Other"])
def test_other_avro_is_left_to_the_library(kind):
    assert avro.plan({"type": "record", "fields": [{"name": "a", "type": kind}]}) is None
