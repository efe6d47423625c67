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
from tests.files.support import assert_same, side, table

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
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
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
    "basic iso": dated("%Y%m%dT%H%M%SZ"),
    "no-break spaces": CLEAN.replace("pump 2", "pump\u00a02", 4).replace("boiler", "\u200bboiler\u202f", 2),
    "padding and colours": CLEAN.replace("pump 2", "pump 2\0", 2).replace("boiler", "\x1b[32mboiler\x1b[0m", 2),
    "units": spelt(number="{} °C".format),
    "units and decimal commas": spelt(";", number=lambda x: f"{x:,}\u00a0m³/h".translate(SWAP)),
    "percent": spelt(number="{}%".format),
    "currency": spelt(number=lambda x: f'"{"-" * (x < 0)}${abs(x):,}"'),
    "a row of units": CLEAN.replace("label\n", "label\n,UTC,m3/h,m3/h\n"),
    "a json array": json.dumps(RECORDS, default=str, indent=2),
    "a json array on one line": json.dumps(RECORDS, default=str),
    "a json array, a record a line": "[" + ",\n".join(json.dumps(r, default=str) for r in RECORDS) + "]",
    "json with no-break spaces": json.dumps(RECORDS, default=str).replace("pump 2", "pump\u00a02", 3),
    "json from jq": "\n".join(json.dumps(r, default=str, indent=2) for r in RECORDS),
    "json with spelt dates": "\n".join(json.dumps(r, default="{:%d/%m/%Y %H:%M}".format) for r in RECORDS),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": "".join(json.dumps(record, default=str) + "\n" for record in RECORDS),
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
        (spelt(names=("stream", "ts", "guess", "label")), "predictions.value", {"predictions": {"value": "Guess"}}),
        (spelt(names=("stream", "ts", "prediction", "y")), "labels.value", {"labels": {"value": "y"}}),
        (CLEAN.partition("\n")[2], "has no header", {"files": {"columns": list(NAMES)}}),
        (spelt(time="{:%Y%m%d%H}".format), "%Y%m%d%H", {"predictions": {"time_format": "%Y%m%d%H"}}),
        (spelt("~"), "no column", {"files": {"separator": "~"}}),
        (
            spelt(time=lambda ts: f"{ts:%d.%m.%Y,%H:%M}", names=("stream", "Date,Time", *NAMES[2:])),
            'predictions.ts to one, or to "Date+Time"',
            {"predictions": {"ts": "Date+Time"}},
        ),
    ],
    ids=["serial dates", "utf-16", "prediction", "label", "no header", "digits", "separator", "date and time"],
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


@pytest.mark.parametrize("text", ["ts,value\n20260131,1\n", '{"ts":20260131,"value":1}', '{"ts":"20260131","value":1}'])
def test_a_compact_date_is_not_taken_for_seconds(write, text):
    assert table(write(text))[0].id.tolist() == ["1769817600000"]


def test_a_count_that_passes_a_compact_date_stays_a_count(write):
    events, _ = table(write("ts,value\n" + "".join(f"{20_260_098 + n},1\n" for n in range(6))))
    assert (events.ts // 10**9 - 20_260_098).tolist() == list(range(6))


def test_a_cell_in_another_unit_is_rejected(write):
    events, rejects = table(write("ts,value\n1,900 ms\n2,1.2 s\n3,950 ms\n4,7\n"))
    assert (events.value.tolist(), [reject.line for reject in rejects]) == ([900, 950], [3, 5])
    assert rejects[0].reason.endswith("in its column's one unit (ms)")


def test_a_class_that_looks_like_an_amount_stays_a_class(write):
    assert side(write("ts,value\n1,2 stars\n2,3 stars\n"), "labels")[0].classes.tolist() == ["2 stars", "3 stars"]
    assert side(write("ts,value\n1,2.5 bar\n"), "labels")[0].value.tolist() == [2.5]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("ts,value\n", "a.csv", "no row below its header"),
        ("ts,value,value\n1,2,3\n", "a.csv", "2 columns named value"),
        ("ts,value,label\n1,2,0\n", "a.csv", "no column 'prediction'"),
        ('[\n  {\n    "value": 1\n    "ts": 1\n  }\n]\n', "a.json", "line 4 is not valid JSON"),
        ('[\n{"value": 1},\n', "a.json", "cut short"),
        ("7\n8\n", "a.json", "no column"),
        ("ts,prediction,label\n1,2.5 kW,2400 W\n", "a.csv", "'prediction' in kW and 'label' in W"),
        (gzip.compress(CLEAN.encode())[:-20], "a.csv.gz", "not a whole gzip file"),
        (b"PAR1 and no more", "a.parquet", "not a whole Parquet file"),
        (b"PK\x03\x04", "a.xlsx", "save the sheet as CSV"),
    ],
    ids=range(11),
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


def test_how_the_file_was_read_is_said(write):
    read, left = read_table(write("sensor,Zeit,value\na,7,1\n"), Settings(), 1).notes
    assert read.endswith("table.csv: readings 'value'; no stream column; rows taken in order.")
    assert left == "Not used: 'sensor', 'Zeit'; labels.stream or labels.ts may name one."
    assert len(read_table(write("ts,value\n7,1\n"), Settings(), 1).notes) == 1
