"""One round of damaged input for each parser that is ours. A round raises if the parser crashes or misreads."""

import contextlib
import csv
import functools
import io
import json
import tempfile
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import fastavro
import numpy as np
import pyarrow as pa
from google.protobuf import message_factory

from driftband.errors import UserError
from driftband.formats.decoding.avro import avro_loader
from driftband.formats.decoding.json import layout_from
from driftband.formats.decoding.keys import key_column
from driftband.formats.decoding.messages import Messages
from driftband.formats.decoding.nesting import too_deep
from driftband.formats.decoding.parser import UnreadableError
from driftband.formats.decoding.protobuf import protobuf_loader
from driftband.formats.decoding.scanning import avro
from driftband.formats.decoding.scanning.stencil import Stencil
from driftband.formats.decoding.tables import Column
from driftband.formats.files import read_side, read_table
from driftband.formats.protoc import describe
from driftband.schemas import iso8601
from driftband.schemas.limits import MAX_DEPTH
from driftband.schemas.settings import parse_settings
from tests.files.support import gather
from tests.messages.support import NOW_MS, decoder, ipc
from tests.messages.test_scanning import FIELDS, ODD, PATHS, PREFIX, RECORD, USUAL, assert_same

TOKENS = [*ODD, *b'\0 \xff \x80 , : ; " \\ { } [ ] \xc2\xa0 \xff\xff\xff\x7f'.split(b" "), b"\n", b"\r", b"\t", b" "]


def mutated(data, rng, share=1.0):
    if rng.random() > share:
        return data
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other, size = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 4, 30])
        patch = rng.choice([b"", rng.randbytes(size), rng.choice(TOKENS), data[other : other + size]])
        data[at : at + rng.choice([0, size, len(patch), len(patch)])] = patch
    return bytes(data) or b"?"


def decoded_whole(reader, values):
    """What the decoder gives can be written."""
    events, rejects = reader.decode(values, ([b"key"] * len(values)).copy, np.full(len(values), NOW_MS).copy)
    assert all(reject.model_dump_json() and "Input is invalid" not in reject.reason for _, reject in rejects)
    assert all(0 < len(name) <= 256 for name in (*events.stream, *events.id))


def depth(value):
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, inner), default=0) if isinstance(value, dict | list) else 0


def json_scanner(rng):
    habits, prefix, in_arrays = rng.choices(USUAL, k=4), rng.choice([b"", PREFIX]), rng.random() < 0.5

    def message():
        records = [RECORD % tuple(rng.choice(ODD) if rng.random() < 0.05 else h(rng) for h in habits) for _ in "12"]
        return prefix + mutated(b"[%b]" % b" ,".join(records) if in_arrays else records[0], rng, 0.4)

    values = [message() for _ in range(100)]
    paths = rng.sample(PATHS, rng.randint(1, len(PATHS)))
    if layouts := list(filter(None, (layout_from(value, paths) for value in values[:20]))):
        stencil = Stencil(layouts[0], paths)
        for layout in (layout for layout in layouts if layout.shape == stencil.shape):
            stencil.add(layout)
        tables, unfit = stencil.apply(Messages.of(values))
        texts = [value[5:] if value[0] == 0 else value for at, value in enumerate(values) if at not in unfit]
        parsed = [json.loads(text.decode()) for text in texts]
        records = [one for many in parsed for one in many] if stencil.shape.in_arrays else parsed
        assert len(tables) == bool(records)
        for table in tables:
            assert_same(table, records, paths)
    decoded_whole(decoder(value="a", id="a2"), values)
    nested = "".join(rng.choices('[]{}"\\a', k=9))
    for _ in range(MAX_DEPTH + rng.randrange(-2, 3)):
        nested = rng.choice([[nested], {"".join(rng.choices('[]"\\', k=3)): nested}])
    assert too_deep(json.dumps(nested).encode()) == (depth(nested) > MAX_DEPTH)


def avro_scanner(rng):
    names = rng.sample(list(FIELDS), rng.randint(1, len(FIELDS)))
    schema = {"type": "record", "name": "Row", "fields": [{"name": n, "type": FIELDS[n][0]} for n in names]}
    values, paths, load = [], [(name,) for name in FIELDS], avro_loader({"row": json.dumps(schema)})
    for _ in range(rng.choice([1, 4, 40])):
        fastavro.schemaless_writer(body := io.BytesIO(), schema, {name: FIELDS[name][1](rng) for name in names})
        values.append(PREFIX + mutated(body.getvalue(), rng, 0.5))
    table, unfit = avro.apply(avro.plan(schema), Messages.of(values), paths)
    assert sorted([*table.message, *unfit]) == list(range(len(values)))
    assert_same(table, [load(values[at]) for at in table.message], paths)


def arrow_messages(rng):
    texts = pa.array(["a", "pump-with-a-long-name", "é"])
    kinds = [texts, texts.dictionary_encode(), texts.cast(pa.string_view()), pa.array([1, None, 3])]
    kinds += [pa.array([0.5, 1.5, 2.5]), pa.array([[0.5, 0.5]] * 3), pa.array([{"a": 0.5}] * 3)]
    kinds += [pa.array([NOW_MS] * 3, pa.timestamp("ms")), pa.array([Decimal("1.5")] * 3)]
    columns = {name: rng.choice(kinds) for name in rng.sample(["stream", "id", "ts", "value", "probs", "model"], 4)}
    whole = ipc(columns, compression=rng.choice([None] * 9 + ["lz4"]))
    decoded_whole(decoder(format="arrow"), [mutated(whole, rng, 0.9) for _ in range(40)])


SCHEMAS = {
    "row": """syntax = "proto3"; import "google/protobuf/timestamp.proto";
        message Unused {} message Feed { message Row {
        string stream = 1; uint64 id = 2; double value = 3; google.protobuf.Timestamp ts = 4;
        map<string, double> probs = 5; repeated Row rows = 6; } }"""
}


@functools.cache
def protobuf_parts():
    row = describe(SCHEMAS)[1].message_types_by_name["Feed"].nested_types[0]
    return message_factory.GetMessageClass(row), protobuf_loader(SCHEMAS, {(): [{"value"}]})


def envelopes_and_times(rng):
    """Protobuf's message indexes, keys, paths and times."""
    row, load = protobuf_parts()
    body = row(stream="a", id=7, value=1.5, ts={"seconds": 9}, probs={"a": 1}, rows=[{"id": 1}]).SerializeToString()
    for _ in range(30):
        with contextlib.suppress(UnreadableError):
            decoder().from_objects([load(PREFIX + mutated(b"\4\2\0" + body, rng))])
    keys = [mutated(rng.choice([b"pump", b'"p-1"', b'{"id":7}', bytes(8), PREFIX + b'"pump"']), rng) for _ in range(50)]
    assert key_column(keys).values == [(key_column([key]) or Column([None], set())).values[0] for key in keys]
    source = "".join(rng.choices(["a", "0", ".", ".", "|", "*", "\\", "$", "=", "$key"], k=rng.randint(1, 6)))
    with contextlib.suppress(UserError):
        reader = decoder(value=rng.choice([source, [source, "a.*"]]), **{rng.choice(["stream", "ts", "each"]): source})
        decoded_whole(reader, [mutated(b'{"a":{"a":1,"0":[2,{"a":"3"}]},"0":4}', rng, 0.5) for _ in range(9)])
    usual = [b"2026-01-31T23:59:58.123456+01:30", b"20260131T235958Z", b"2026-01-31 23:59", b"2026-01-31", b"17672256"]
    texts = [
        bytes(rng.choice(b"0123456789:-+.,TZ ") if rng.random() < 0.04 else c for c in rng.choice(usual))
        for _ in range(20)
    ]
    texts = [mutated(text, rng, 0.3).decode(errors="surrogateescape") for text in texts]
    for text, time, form in zip(texts, *iso8601.parse(texts), strict=True):
        if form in (iso8601.ABSOLUTE, iso8601.LOCAL) and "60" not in text:  # the standard library has no leap second
            moment = datetime.fromisoformat(text.upper())
            since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
            assert time // 1_000 == since // timedelta(microseconds=1), text


CSV_FILES = [
    b'stream,ts,prediction,label\n"a,b",2026-01-31 01:00,1.5,2\n"two\nlines",2026-01-31T02:00Z,(3),NA\n'
    b"c,1767225600,1e3,4\n",
    b"Title\n\nZeit;Druck;Last\n;bar;%\n31.01.2026 01:00;1.234,5;37,5 %\n01.02.2026 01:00;2,5;38 %\n",
    b"Price,Close,Close,Volume\nTicker,A,B,A\nDate,,,\n11/01/2026 1:30 AM,1,2,3\n11/01/2026 1:30 AM,4,5,6\n"
    b"11/13/2026,7,8,9\n",
    b"unique_id,ds,cutoff,y,M,M-lo-90\na,2026-02-01,2026-01-01,1,2,0\na,2026-03-01,2026-01-01,3,4,1\n",
    b"ts,horizon,probs,label\n20260101,3,0.5,True\n20260102,P1D,[1],0\n20260103,2 months,0.25,1\n",
]
JSON_FILES = [
    b'[\n {"ts": "31/01/2026", "value": 1},\n {"ts": 20260101, "value": [2], "a": {"b": "]"}}\n]',
    b'{"ts":1767225600,"horizon":"3h","prediction":1,"label":2}\n[{"ts":1.5,"horizon":2,"prediction":"3"}]\n',
    b'{"time":"2026-11-01 01:30","a":1,"b":2}\n{"time":"2026-11-01 01:00","a":3,"b":null}\n',
]


def _read(content, rng, name):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(UserError):
        (path := Path(folder, name)).write_bytes(content)
        settings = parse_settings({"labels": {"timezone": rng.choice(["UTC", "America/Chicago"])}})
        sides = ["labels", "predictions"]
        reader = read_side(path, rng.choice(sides), settings) if rng.random() < 0.2 else read_table(path, settings, 1)
        events, rejects = gather(reader)
        assert (np.diff(events.ts[~events.is_label].astype(float)) >= 0).all()
        assert all(reject.model_dump_json() and "Input is invalid" not in reject.reason for reject in rejects)
        return events


def files(rng):
    _read(mutated(rng.choice(CSV_FILES), rng), rng, "a.csv")
    _read(mutated(rng.choice(JSON_FILES), rng), rng, "a.json")
    # What the standard library writes is read back, beside any one damaged line.
    names = ["".join(rng.choices('ab,;"\n é', k=rng.randint(0, 4))).join("<>") for _ in range(6)]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([n, at, at] for at, n in enumerate(names))
    junk = mutated(b'"a",9,9', rng).replace(b"\n", b"").replace(b"\r", b"")
    events = _read(b"stream,ts,value\n" + text.getvalue().encode() + junk, rng, "a.csv")
    assert events is None or set(zip(names, range(6), strict=True)) <= set(
        zip(events.stream, events.value, strict=True)
    )


TARGETS = {
    target.__name__: target for target in (json_scanner, avro_scanner, arrow_messages, envelopes_and_times, files)
}
