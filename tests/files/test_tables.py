"""The tables that people bring first need no setting, and none gives a label away before it was known."""

import tracemalloc
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from driftband.errors import UserError
from tests.files.support import assert_same, side, table

FORMS = ["csv", "ndjson", "parquet"]
START = datetime(2026, 1, 1)
HOURS = [START + timedelta(hours=n) for n in range(60)]


@pytest.fixture(params=FORMS)
def saved(request, tmp_path):
    def save(columns):
        getattr(pl.DataFrame(columns), f"write_{request.param}")(path := tmp_path / "file")
        return path

    return save


def lags(events):
    """For a table whose values are row numbers: how many predictions each label waited for, its own included."""
    made = np.cumsum(~events.is_label)
    return {int(made[at] - events.value[at]) for at in np.flatnonzero(events.is_label & (made < made[-1]))}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("horizon", "settings", "rows"),
    [
        (24, {}, 24),
        (2.5, {}, 3),
        (0, {}, 1),
        ("t+6", {}, 6),
        ("short", {}, 1),
        *((text, {}, 24) for text in ("24h", "1d", "1 day", "P1D", "1 days 00:00:00", "1440 min")),
        (2, {"horizon_unit": "d"}, 48),
        (None, {"horizon": "=12"}, 12),
    ],
)
def test_a_horizon_holds_its_label_back(saved, horizon, settings, rows):
    path = saved({"ts": HOURS, "horizon": [horizon] * 60, "prediction": range(60), "label": range(60)})
    events, rejects = table(path, predictions=settings)
    assert (lags(events), events.is_label.sum(), rejects) == ({rows}, 60, [])


def test_other_ways_to_imply_when_a_label_is_known(tmp_path):
    rows, due = {"prediction": range(60), "label": range(60)}, [ts + timedelta(hours=5) for ts in HOURS]
    for columns in (
        {"ts": HOURS, "horizon": [timedelta(hours=5)] * 60},
        {"target_ts": due, "horizon": [5] * 60},
        {"horizon": [5] * 60},
        {"ts": HOURS, "steps_ahead": [5] * 60},
        {"ts": HOURS, "target_date": due, "horizon": [300] * 60},
        {"issued_at": HOURS, "valid_time": due},
        {"cutoff": HOURS, "date": due},
        {"forecast_date": HOURS, "target_date": due},
    ):
        pl.DataFrame(columns | rows).write_parquet(tmp_path / "a")
        assert lags(table(tmp_path / "a")[0]) == {5}, list(columns)


def test_months_are_the_calendars(write):
    rows = "".join(f"2026-{n + 1:02},2 months,{n},{n}\n" for n in range(12))
    assert lags(table(write("date,horizon,prediction,label\n" + rows))[0]) == {2}


def test_horizons_that_cannot_be_honoured_are_refused(write):
    with pytest.raises(UserError, match="a horizon in time needs one"):
        table(write("horizon,prediction,label\n3h,1,2\n"))
    with pytest.raises(UserError, match=r"predictions\.target_ts"):
        side(write("ts,horizon,value\n7,24,2\n"), "predictions")


@pytest.mark.parametrize(
    ("names", "cell", "settings"),
    [("ts,lead_time", 6, {}), ("ts,predicted_at", "2026-01-01", {}), ("at,date", "2026-01-09", {"ts": "at"})],
)
def test_an_unused_column_that_hints_at_a_wait_must_be_settled(write, names, cell, settings):
    path = write(f"{names},prediction,label\n2026-01-05,{cell},1,2\n")
    with pytest.raises(UserError, match="not known at once"):
        table(path, predictions=settings)
    assert len(table(path, predictions=settings | {"ignore": names.split(",")[1:]})[0]) == 2
    assert len(table(path, delay=4, predictions=settings)[0]) == 2


def test_a_wide_json_file_may_have_numbers_in_text(write):
    assert sorted(table(write('{"time":7,"a":"1.5","b":2}', "a.jsonl"))[0].stream) == ["default/a", "default/b"]


def test_a_cutoff_that_is_no_time_is_left_alone(write):
    events, _ = table(write("ts,cutoff,origin,prediction,label\n7,0.5,JFK,1,2\n"))
    assert (events.ts[0], events.target_ts) == (7 * 10**9, None)


def backtest(times, **columns):
    pairs = [(times[at], times[at + ahead]) for at in range(len(times) - 3) for ahead in (1, 2, 3)]
    return dict(zip(("cutoff", "ds"), zip(*pairs, strict=True), strict=True)) | {
        name: [value] * len(pairs) for name, value in columns.items()
    }


IN_FULL = {"ts": "cutoff", "target_ts": "ds", "horizon": "$ahead"}


@pytest.mark.parametrize("given", [{}, {"value": "yhat"}, {"ts": "ds"}, {"ts": "cutoff"}])
def test_prophets_cross_validation(saved, given):
    path = saved(backtest(HOURS, yhat=1.0, yhat_lower=0.0, yhat_upper=2.0, y=1.5))
    full = IN_FULL | {"value": "yhat"}
    events, rejects = table(path, predictions=given)
    assert_same(events, table(path, predictions=full, labels={"value": "y"})[0])
    assert (events.ts == events.target_ts)[events.is_label].all()
    assert (set(events.horizon), rejects) == ({"1h", "2h", "3h"}, [])


@pytest.mark.parametrize("times", [HOURS, range(60)], ids=["times", "integers"])
def test_nixtlas_cross_validation(saved, times):
    columns = {"unique_id": "a", "y": 1.5, "AutoETS": 1.0, "AutoETS-lo-97.5": 0.0, "AutoETS-hi-80": 2.0, "Naive": 2.0}
    path = saved(backtest(times, **columns))
    full = IN_FULL | {"stream": "unique_id", "value": ["AutoETS", "Naive"], "series": "model"}
    events, rejects = table(path)
    assert_same(events, table(path, predictions=full, labels={"value": "y"})[0])
    assert (set(events.model), set(events.stream), rejects) == ({"AutoETS", "Naive"}, {"a"}, [])
    assert_same(side(path, "predictions")[0], side(path, "predictions", predictions=full)[0])


def test_their_input_is_readings(saved):
    events, _ = table(saved({"unique_id": ["a", "b"], "ds": HOURS[:2], "y": [1, 2], "price": [3, 4]}))
    assert (events.stream.tolist(), events.value.tolist()) == (["a", "b"], [1, 2])


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        ([date(2024 + n // 12, n % 12 + 1, 15) for n in range(30)], "mo"),
        ([date(2026, 3, 1) + timedelta(n) for n in range(30)], "d"),
    ],
)
def test_a_horizon_is_one_series_however_long_its_months_or_days(saved, times, unit):
    events, _ = table(saved(backtest(times, yhat=1, y=2)), labels={"timezone": "America/Chicago"})
    assert set(events.horizon) == {f"{n}{unit}" for n in (1, 2, 3)}


def test_a_wide_table(saved):
    columns = {"Zeit": HOURS[:2], "temp": [1.0, 2.0], "state": ["on", "off"], "a.b|c": [None, 3], "seq": [8, 9]}
    events, rejects = table(saved(columns), labels={"ignore": ["seq"]})
    assert (sorted(events.stream), rejects) == (["default/a.b|c", "default/temp", "default/temp"], [])
    assert events.ts[0] == 1_767_225_600 * 10**9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,sensor_id,temp,load\n1,7,1,1\n2,7,2,2\n", "'sensor_id'"),
        ("time,where,temp\n1,a,1\n2,b,2\n", "'where'"),
        ("time,n,temp\n1,1,1\n1,2,2\n", "labels.stream"),
        ("time,forecast,actual\n1,1,1\n", "predictions.value"),
        ("time,id,temp\n1,7,1\n2,7,2\n", "'id'"),
        ("time,a,a\n1,1,1\n", "2 columns named a"),
        ("a,b\n1,2\n", "labels.value"),
    ],
)
def test_what_may_not_be_a_wide_table_is_refused(write, text, message):
    with pytest.raises(UserError, match=message):
        table(write(text))


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Price,Close,High,Low\nTicker,AAA,AAA,AAA\nDate,,,", "Close High Low"),
        ("Price,Close,Close,Low\nTicker,600519,7203.T,AAA\nDate,,,", "Close/600519 Close/7203.T Low"),
        ("Ticker,AAA,AAA,AAA\nPrice,Close,High,Low\nDate,,,", "AAA/Close AAA/High AAA/Low"),
        (",Close,Close,Low\n,AAA,BBB,AAA", "Close/AAA Close/BBB Low"),
        (",North,,South\ntime,flow,temp,flow", "North/flow temp South/flow"),
        ("TOA5,station\nTIMESTAMP,Air,Rain,Wind\nTS,Deg C,mm,m/s\n,Avg,Tot,Avg", "Air Rain Wind"),
        (",a,b,c", "a b c"),
        ("Zeit,101,102,103", "101 102 103"),
    ],
)
def test_stacked_and_odd_headers(write, header, names):
    events, rejects = table(write(header + "\n2026-01-05,1,2,3\n2026-01-06,4,5,6\n"))
    events = events.take(events.value.argsort())
    assert (events.value.tolist(), rejects) == ([1, 2, 3, 4, 5, 6], [])
    assert [name.removeprefix("default/") for name in events.stream[:3]] == names.split()


def test_a_bad_first_row_is_no_part_of_the_header(write):
    _, (reject,) = table(write("time,value\noops,1\n2026-01-05,2\n"))
    assert reject.line == 2


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("minutes", [5, 45, 60])
@pytest.mark.parametrize("order", ["by time", "by stream", "newest first"])
def test_the_order_of_rows_tells_a_repeated_hour_apart(saved, minutes, order):
    zone, autumns = ZoneInfo("America/Chicago"), (1_762_054_200, 1_793_503_800)
    rows = [(name, start + 1_800 + n * 60) for start in autumns for n in range(0, 360, minutes) for name in "ab"]
    rows = {"by time": rows, "by stream": sorted(rows), "newest first": rows[::-1]}[order]
    local = [datetime.fromtimestamp(ts, zone).replace(tzinfo=None) for _, ts in rows]
    path = saved({"stream": [name for name, _ in rows], "ts": local, "value": [ts for _, ts in rows]})
    events, _ = table(path, labels={"timezone": zone.key})
    assert (events.ts // 10**9).tolist() == events.value.tolist() == sorted(ts for _, ts in rows)


def test_one_probability_is_two_classes(saved):
    events, _ = table(saved({"score": [0.25], "label": [1]}), predictions={"probs": "score"})
    assert events.probs[0] == {"0": 0.75, "1": 0.25}


def test_memory_grows_with_a_wide_tables_cells_and_not_their_square(write):
    rows = [["time", *(f"c{n}" for n in range(300))], *([str(row), *["1.5"] * 300] for row in range(100))]
    path = write("\n".join(map(",".join, rows)))
    assert len(table(path)[0]) == 30_000
    tracemalloc.start()
    table(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000 * 30_000
