"""A file saved another way gives the clean file's events, or one line that names the cause."""

import gzip
import json
import re
from datetime import datetime, timedelta

import polars as pl
import pytest

from driftband.errors import UserError
from driftband.formats.files import read_table
from driftband.schemas.settings import Settings
from tests.files.support import assert_same, table

ROWS = [
    (("boiler", "pump 2")[i % 2], datetime(2026, 1, 10, 9) + timedelta(hours=7 * i), 1234.25 - 97 * i, i - 4.5)
    for i in range(30)
]
NAMES = ("stream", "ts", "prediction", "label")


def spelt(separator=",", time=str, number=str, names=NAMES, cell=str):
    rows = [names, *((stream, time(ts), number(a), number(b)) for stream, ts, a, b in ROWS)]
    return "".join(separator.join(map(cell, row)) + "\n" for row in rows)


def dated(pattern):
    return spelt(";", time=lambda ts: ts.strftime(pattern))


CLEAN = spelt()
SWAP = str.maketrans(".,", ",.")
SAME = {
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte order mark": "\ufeff" + CLEAN,
    "no last line end": CLEAN.rstrip(),
    "empty rows": CLEAN.replace("\nboiler", "\n\n ,,,\n  \nboiler"),
    "title": 'Boiler "log", January\nstream: all\n\n' + CLEAN,
    "excel's separator line": "sep=;\n" + spelt(";"),
    "tabs": spelt("\t"),
    "bars": spelt("|"),
    "spaces": spelt(" , "),
    "quotes": spelt(", ", cell='"{}"'.format),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows only": CLEAN.replace("5\n", "5,\n"),
    "letter case": spelt(names=("Stream", "TimeStamp", "PREDICTION", "Label")),
    "newest first": "".join(CLEAN.splitlines(True)[:1] + CLEAN.splitlines(True)[:0:-1]),
    "decimal comma": spelt(";", number=lambda x: str(x).translate(SWAP)),
    "thousands": spelt(number='"{:,}"'.format),
    "thousands points": spelt(";", number=lambda x: f"{x:,}".translate(SWAP)),
    "thousands spaces": spelt(";", number=lambda x: f"{x:,}".translate(str.maketrans(".,", ",\u00a0"))),
    "brackets": spelt(number=lambda x: f"({-x})" if x < 0 else str(x)),
    "typographic minus": spelt(number=lambda x: str(x).replace("-", "\u2212")),
    "exponents": spelt(number="{:E}".format),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%Y %I:%M:%S %p"),
    "dots": dated("%d.%m.%Y %H:%M:%S"),
    "year first": dated("%Y/%m/%d %H:%M"),
    "month name": dated("%d %b %Y %H:%M"),
    "month name first": dated("%B %d, %Y, %H:%M"),
    "zone name": dated("%Y-%m-%d %H:%M:%S UTC"),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": "".join(json.dumps(dict(zip(NAMES, row, strict=True)), default=str) + "\n" for row in ROWS),
}


@pytest.mark.parametrize("name", SAME)
def test_another_spelling_gives_the_same_events(write, name):
    events, rejects = table(write(SAME[name]))
    assert rejects == []
    assert_same(events, table(write(CLEAN))[0])
    assert events.value.tolist() == [value for row in ROWS for value in row[2:]]


@pytest.mark.parametrize("zipped", [False, True])
def test_parquet_gives_the_same_events(write, tmp_path, zipped):
    pl.DataFrame(ROWS, NAMES, orient="row").write_parquet(path := tmp_path / "a [1].parquet")
    path = write(gzip.compress(path.read_bytes()), "a.parquet.gz") if zipped else path
    assert_same(table(path)[0], table(write(CLEAN))[0])


def serial(ts):
    return f"{(ts - datetime(1899, 12, 30)) / timedelta(days=1):.8f}"


@pytest.mark.parametrize(
    ("content", "message", "settings"),
    [
        (spelt(time=serial), "files.serial_dates", {"files": {"serial_dates": True}}),
        (CLEAN.encode("utf-16"), "files.encoding", {"files": {"encoding": "utf-16"}}),
        (spelt(names=("stream", "ts", "yhat", "label")), "predictions.value", {"predictions": {"value": "YHat"}}),
        (spelt(names=("stream", "ts", "prediction", "y")), "labels.value", {"labels": {"value": "y"}}),
        (spelt("~"), "no column", {"files": {"separator": "~"}}),
        (
            spelt(time=lambda ts: f"{ts:%d.%m.%Y,%H:%M}", names=("stream", "Date,Time", *NAMES[2:])),
            'predictions.ts to one, or to "Date+Time"',
            {"predictions": {"ts": "Date+Time"}},
        ),
    ],
    ids=["serial dates", "utf-16", "prediction", "label", "separator", "date and time"],
)
def test_a_message_names_the_setting_that_then_works(write, content, message, settings):
    with pytest.raises(UserError, match=re.escape(message)):
        table(write(content))
    assert_same(table(write(content), **settings)[0], table(write(CLEAN))[0])


def test_ambiguous_dates_are_not_guessed(write):
    path = write("ts,value\n01/01/2026,1\n01/02/2026,2\n")
    with pytest.raises(UserError, match=r"line 3: 01/02/2026 .* files\.day_first"):
        table(path)
    for day_first, days in ((True, 31), (False, 1)):
        first, second = table(path, files={"day_first": day_first})[0].ts
        assert second - first == days * 86_400 * 10**9


@pytest.mark.parametrize(("cell", "by_point", "by_comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_ambiguous_numbers_are_not_guessed(write, cell, by_point, by_comma):
    path = write(f"ts;value\n1;7\n2;{cell}\n")
    with pytest.raises(UserError, match=rf"line 3: {cell} .* files\.decimal"):
        table(path)
    assert table(path, files={"decimal": "."})[0].value[1] == by_point
    assert table(path, files={"decimal": ","})[0].value[1] == by_comma


def test_a_compact_date_is_not_taken_for_seconds(write):
    path = write("date,value\n20260131,1\n")
    with pytest.raises(UserError, match=r"labels\.time_format"):
        table(path)
    assert table(path, labels={"time_format": "%Y%m%d"})[0].id.tolist() == ["1769817600000"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("ts,value\n", "a.csv", "no row below its header"),
        ("ts,value,value\n1,2,3\n", "a.csv", "2 columns named value"),
        ("ts,value,label\n1,2,0\n", "a.csv", "no column 'prediction'"),
        ('[\n  {\n    "value": 1,\n    "ts": 1\n  }\n]\n', "a.json", "one JSON record on each line"),
        (gzip.compress(CLEAN.encode())[:-20], "a.csv.gz", "not a whole gzip file"),
        (b"PAR1 and no more", "a.parquet", "not a whole Parquet file"),
        (b"PK\x03\x04", "a.xlsx", "save the sheet as CSV"),
    ],
    ids=range(8),
)
def test_an_unusable_file_is_told_in_one_line(write, content, name, message):
    with pytest.raises(UserError, match=message):
        table(write(content, name))


def test_a_lone_column_may_have_decimal_commas(write):
    assert table(write("Value\n1,5\n2\n"))[0].value.tolist() == [1.5, 2]


def test_settings_made_for_a_topic_fall_back_on_the_usual_columns(write):
    mapping = {"stream": "$key", "ts": "$timestamp", "value": "$", "format": "arrow"}
    events, _ = table(write("stream,ts,value\na,7,1\n"), labels=mapping)
    assert (events.stream[0], events.id[0], events.value[0]) == ("a", "7000", 1)


def test_what_is_assumed_for_want_of_a_column_is_said(write):
    one_stream, in_order = read_table(write("sensor,Zeit,value\na,7,1\n"), Settings(), 1).notes
    assert one_stream.endswith("'sensor', 'Zeit' set labels.stream")
    assert in_order.endswith("set labels.ts")
    assert read_table(write("ts,value\n7,1\n"), Settings(), 1).notes == []
