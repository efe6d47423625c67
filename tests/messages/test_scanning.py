"""What the scanning kernels accept, the libraries must read to the very same values."""

import io
import json
import random
import struct
from functools import reduce

import fastavro
import pytest

from driftband.formats.decoding.avro import avro_loader
from driftband.formats.decoding.messages import Messages
from driftband.formats.decoding.scanning import avro
from driftband.formats.decoding.scanning.stencil import Stencil, layout_of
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


def stencil_of(samples, paths, prefix=b"", in_arrays=False):
    first, *others = (layout_of(prefix, sample, in_arrays, paths) for sample in samples)
    stencil = Stencil(first, paths)
    for layout in others:
        assert layout.shape == first.shape
        stencil.add(layout)
    return stencil


@pytest.mark.parametrize("count", [0, 1, 15, 16, 70_000])
def test_messages_lie_in_their_text_with_a_zero_after_each(count):
    rng = random.Random(count)
    sizes = [1, 0, 255, 256, 65_535, 65_536, *[3] * count][:count]
    values = [None if at % 7 == 6 else rng.randbytes(size) for at, size in enumerate(sizes)]
    messages = Messages.of(values)
    found = [
        messages.text[at : at + size + 1].tobytes() for at, size in zip(messages.starts, messages.sizes, strict=True)
    ]
    assert found == [(value or b"") + b"\0" for value in values]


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
    (table,), unfit = stencil_of([RECORD % ((b"1",) * 4)], PATHS, prefix, in_arrays).apply(Messages.of(values))
    assert len(unfit) <= (140 if odd_share else 0)
    fitting = sorted(set(range(len(values))) - set(unfit))
    assert sorted(set(table.message)) == fitting
    parsed = [json.loads(values[at][len(prefix) :].decode(), parse_constant=pytest.fail) for at in fitting]
    assert_same(table, [one for many in parsed for one in many] if in_arrays else parsed, PATHS)


@pytest.mark.parametrize("seed", range(10))
def test_one_stencil_reads_many_layouts_and_sets_rare_kinds_aside(seed):
    rng, paths = random.Random(seed), [("a",), ("b",)]

    def record(odd_share):
        b = rng.choice([None, "x", True]) if rng.random() < odd_share else rng.random()
        fields = [("a", str(rng.random())), ("b", b), ("c", rng.choice([0, [], [1], [1, 2], [[]], {}, {"a": 1}]))]
        return dict(rng.sample(fields, 3))

    stencil = stencil_of([json.dumps(record(0)).encode() for _ in range(600)], paths)
    records = [record(0.02 * (at != 300)) for at in range(600)]
    (usual, odd), unfit = stencil.apply(Messages.of([json.dumps(one).encode() for one in records]))
    assert (len(unfit), usual.column(("b",)).kinds) == (0, {float})
    assert sorted([*usual.message, *odd.message]) == list(range(600))
    for table in (usual, odd):
        assert_same(table, [records[at] for at in table.message], paths)


def test_a_full_stencil_forgets_its_older_layouts():
    samples = [b'{"%d":0,"a":%d}' % (at, at) for at in range(400)]
    (table,), unfit = stencil_of(samples, [("a",)]).apply(Messages.of(samples))
    assert 0 < len(unfit) < 400
    assert table.column(("a",)).as_list() == list(range(len(unfit), 400))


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
    table, unfit = avro.apply(avro.plan(schema), Messages.of(values), paths)
    assert seed % 2 or not len(unfit)
    assert sorted([*table.message, *unfit]) == list(range(len(values)))
    assert_same(table, [load(values[at]) for at in table.message], paths)


@pytest.mark.parametrize("kind", ["bytes", ["int", "string"], {"type": "int", "logicalType": "date"}, "Other"])
def test_other_avro_is_left_to_the_library(kind):
    assert avro.plan({"type": "record", "fields": [{"name": "a", "type": kind}]}) is None
