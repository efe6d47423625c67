"""Fields arrive exactly, as they would from a topic, and a bad row harms only itself."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from driftband.formats.decoding import Decoder
from driftband.schemas.settings import parse_settings
from tests.files.support import assert_same, side, table

BAD_ROWS = {
    "a,7,oops": "value: Input should be a number",
    "a,7,#DIV/0!": "value: Input should be a number",
    "a,7,inf": "finite",
    "a,7,NA": "value: Field required",
    "a,31/31/2026,1": "predictions.time_format",
    ",7,1": "stream: Field required",
    "a,7,1,5": "more cells",
    "a,7": "fewer cells",
    '"a,7,1': "quote",
    'a,7,"1"2': "quote",
    "\udce9,7,1": "files.encoding",
    "a" * 3_000 + ",7,1": "max_bytes",
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(5))
def test_bad_rows_are_rejected_by_line_and_harm_no_other(write, seed):
    random = np.random.default_rng(seed)
    names = ["a", '"b"', '"c,d"', '"two\nlines"', '"say ""e"""']
    good = [f"{random.choice(names)},{1_000 + row},{random.normal()!r}" for row in range(200)]
    rows = good.copy()
    for bad in BAD_ROWS:
        rows.insert(random.integers(len(rows) + 1), bad)
    text = "\n".join(["A title", "stream,ts,value", *rows])
    path, settings = write(text.encode(errors="surrogateescape")), {"predictions": {"max_bytes": 2_000}}
    events, rejects = side(path, "predictions", **settings)

    assert_same(events, side(write("\n".join(["stream,ts,value", *good]), "b.csv"), "predictions")[0])
    assert set(events.stream) == {"a", "b", "c,d", "two\nlines", 'say "e"'}
    assert events.value.tolist() == [float(row.rpartition(",")[2]) for row in good]
    lines = text.split("\n")
    assert [lines[line - 1] for line in events.position] == [row.split("\n")[0] for row in good]
    assert sorted(lines[reject.line - 1] for reject in rejects) == sorted(BAD_ROWS)
    for reject in rejects:
        original = lines[reject.line - 1]
        assert BAD_ROWS[original] in reject.reason
        assert (reject.file, reject.record[:2_000]) == (str(path), original.replace("\udce9", "\ufffd")[:2_000])


def test_bad_json_lines_are_rejected_by_line(write):
    lines = ['{"ts":1,"value":1}', "", "{oops", '{"ts":2}', "[" * 5_000, '[{"ts":3,"value":3},{"ts":4,"value":4}]']
    events, rejects = side(write("\n".join(lines), "a.jsonl"), "labels")
    assert (events.value.tolist(), events.position.tolist()) == ([1, 3, 4], [1, 6, 6])
    assert [(reject.line, reject.record) for reject in rejects] == [(n, lines[n - 1]) for n in (3, 4, 5)]


def test_a_bad_parquet_row_is_quoted_whole(tmp_path):
    times = [datetime(2026, 1, 1), datetime(9999, 1, 1), None, datetime(2026, 1, 2)]
    pl.DataFrame({"ts": times, "value": [1, 2, 3, None], "note": list("abcd")}).write_parquet(tmp_path / "a")
    events, rejects = side(tmp_path / "a", "labels")
    assert events.id.tolist() == ["1767225600000"]
    assert [(r.line, json.loads(r.record)["note"]) for r in rejects] == [(2, "b"), (3, "c"), (4, "d")]


@pytest.mark.parametrize("form", ["csv", "ndjson", "parquet"])
def test_a_file_and_a_topic_give_the_same_events(tmp_path, form):
    random = np.random.default_rng(0)
    records = [
        {
            "site": ["01", "NA", "Zürich"][row % 3],
            "line": row % 2,
            "n": 2**63 - 1 - row,
            "at": 1_767_225_600_123_456_789 + row,
            "due": f"2026-01-02T14:30:00.{row:09}+01:00",
            "y": random.normal() * 10.0 ** random.integers(-30, 30),
            "horizon": row % 4,
            "scale": random.random() if row % 5 else None,
            "kind": "drop" if row % 7 == 0 else "keep",
        }
        for row in range(60)
    ]
    getattr(pl.DataFrame(records), f"write_{form}")(path := tmp_path / "file")
    mapping = {"stream": ["site", "line"], "id": "n", "ts": "at", "target_ts": "due", "value": "y"}
    mapping |= {"model": "=m", "when": {"kind": "keep"}, "carry": ["kind"]}
    decoder = Decoder(parse_settings({"predictions": mapping}), ["predictions"])
    expected, _ = decoder.decode([json.dumps(r).encode() for r in records], ([None] * 60).copy, None)
    events, rejects = side(path, "predictions", predictions=mapping)
    assert rejects == []
    assert_same(events, expected)
    assert (events.stream[1], events.id[0], events.ts[0]) == ("Zürich/0", str(2**63 - 2), 1_767_225_600_123_456_790)


def test_parquet_types(tmp_path):
    frame = pl.DataFrame(
        {
            "stream": pl.Series(["a"], dtype=pl.Categorical),
            "id": pl.Series([2**64 - 1], dtype=pl.UInt64),
            "ts": [datetime(2026, 1, 1, 9)],
            "target_ts": [date(2026, 1, 2)],
            "utc": [datetime(2026, 1, 1, tzinfo=UTC)],
            "out": [{"mean": Decimal("1.25")}],
            "scale": pl.Series([0.5], dtype=pl.Float32),
        }
    )
    frame.write_parquet(path := tmp_path / "a.parquet")
    mapping = {"value": "out.mean", "timezone": "Asia/Tokyo"}
    events, _ = side(path, "predictions", predictions=mapping)
    midnight, hour = 1_767_225_600 * 10**9, 3_600 * 10**9
    assert (events.stream[0], events.id[0], events.value[0], events.scale[0]) == ("a", str(2**64 - 1), 1.25, 0.5)
    assert (events.ts[0], events.target_ts[0]) == (midnight, midnight + 15 * hour)
    assert side(path, "predictions", predictions=mapping | {"ts": "utc"})[0].ts[0] == midnight


@pytest.mark.parametrize(
    "text",
    [
        'probs,label\n"{""01"": 0.75, ""NA"": 0.25}",01\n"{""01"": 0.5, ""NA"": 0.5}",NA\n',
        "probs.01,probs.NA,label\n0.75,0.25,01\n0.5,0.5,NA\n",
    ],
)
def test_class_probabilities_and_class_names(write, text):
    events, rejects = table(write(text))
    assert rejects == []
    assert events.probs[0] == {"01": 0.75, "NA": 0.25}
    assert events.classes[events.is_label].tolist() == ["01", "NA"]


@pytest.mark.parametrize("value", ["*", ["temp", "bar"]])
def test_a_column_for_each_series(write, value):
    events, _ = table(write("time,temp,bar\n1,80,2\n2,,3\n"), labels={"value": value, "stream": "=boiler"})
    found = zip(events.ts // 10**9, events.stream, events.value, strict=True)
    assert sorted(found) == [(1, "boiler/bar", 2), (1, "boiler/temp", 80), (2, "boiler/bar", 3)]


@pytest.mark.parametrize(("ids", "expected"), [(["7.0", "80.0"], ["7", "80"]), (["7.0", "7.10"], ["7.0", "7.10"])])
def test_whole_ids_written_as_floats_join_integers(write, ids, expected):
    events, _ = side(write("id,value\n" + "".join(f"{name},1\n" for name in ids)), "labels")
    assert events.id.tolist() == expected


def test_a_column_that_only_begins_like_a_field_is_ignored(write):
    events, rejects = table(write("id.old,weight.kg,prediction,label\nx,y,1,2\n"))
    assert (events.value.tolist(), events.weight, rejects) == ([1, 2], None, [])


def test_a_huge_cell_is_rejected_alone(tmp_path):
    frame = pl.DataFrame({"stream": ["a", "x" * 2**24, "b"], "prediction": [1.0] * 3, "label": [1.0] * 3})
    frame.write_parquet(path := tmp_path / "table.parquet")
    events, (reject,) = table(path)
    assert (events.stream.tolist(), reject.line) == (["a", "a", "b", "b"], 2)
