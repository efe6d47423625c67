"""Rows come out in time order, and a table's labels only once they are known."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from driftband.formats.files import ordering, read_table
from driftband.schemas.settings import Settings
from tests.files.support import side, table

pytestmark = pytest.mark.usefixtures("small_blocks")


def random_table(seed, rows=300):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "stream": random.choice(["a", "b", "c"], rows, p=[0.7, 0.28, 0.02]),
            "id": random.integers(0, 5, rows),
            "ts": random.integers(1, 100, rows),
            "prediction": np.arange(rows),
            "label": pl.Series(np.arange(rows)).set(pl.Series(random.random(rows) < 0.2), None),
        }
    )


def in_order_of_knowing(frame, delay):
    """The naive twin: (is a label, row, time) for each event."""
    events, held, seen, last = [], [], Counter(), {}
    for stream, _, ts, row, label in frame.sort("ts", maintain_order=True).rows():
        events.append((False, row, ts))
        held += [] if label is None else [(stream, seen[stream] + delay, row)]
        seen[stream], last[stream] = seen[stream] + 1, ts
        events += [(True, row, ts) for name, due, row in held if name == stream and due == seen[stream]]
    left = [(True, row, last[name]) for name, due, row in held if due > seen[name]]
    return events + sorted(left, key=lambda event: event[2])


@pytest.mark.parametrize("form", ["csv", "ndjson", "parquet"])
@pytest.mark.parametrize("delay", [1, 2, 40])
@pytest.mark.parametrize("in_order", [True, False])
def test_a_label_is_known_so_many_rows_of_its_stream_later(tmp_path, form, delay, in_order):
    frame = random_table(delay)
    frame = frame.sort("ts") if in_order else frame
    getattr(frame, f"write_{form}")(tmp_path / "file")
    events, rejects = table(tmp_path / "file", delay)
    assert rejects == []
    found = zip(events.is_label.tolist(), events.value.tolist(), (events.ts // 10**9).tolist(), strict=True)
    assert list(found) == in_order_of_knowing(frame, delay)
    assert len(set(events.pair)) == len(set(zip(events.pair, events.value, strict=True))) == len(frame)


def test_a_side_is_sorted_stably(tmp_path):
    frame = random_table(0)
    frame.write_csv(tmp_path / "a.csv")
    events, _ = side(tmp_path / "a.csv", "predictions")
    assert events.value.tolist() == frame.sort("ts", maintain_order=True)["prediction"].to_list()


def test_a_file_in_time_order_is_read_a_block_at_a_time_and_never_stored(tmp_path, monkeypatch):
    monkeypatch.delattr(ordering.Sorter, "add")
    random_table(0).sort("ts").write_csv(tmp_path / "a.csv")
    sizes = [len(events) for events, _ in read_table(tmp_path / "a.csv", Settings(), 1)]
    assert len(sizes) > 5 and max(sizes) < 120


@pytest.mark.parametrize("settings", [{"predictions": {"target_ts": "due"}}, {"labels": {"ts": "due"}}])
def test_a_label_is_not_known_before_the_time_it_is_about(write, settings):
    path = write("ts,due,prediction,label\n1,3,1,1\n2,4,2,2\n3,5,3,3\n4,6,4,4\n")
    events, _ = table(path, **settings)
    assert np.where(events.is_label, -events.value, events.value).tolist() == [1, 2, -1, 3, -2, 4, -3, -4]
    assert (events.ts[events.is_label] // 10**9).tolist() == [3, 4, 5, 6]


def test_the_delay_counts_each_models_own_rows(write):
    rows = "".join(f"{ts},{model},{ts},{-ts}\n" for ts in (1, 2, 3) for model in "ab")
    events, _ = table(write("ts,model,prediction,label\n" + rows), delay=2)
    assert events.value[events.model == "a"].tolist() == [1, 2, -1, 3, -2, -3]


def test_a_bad_label_leaves_its_prediction_and_a_bad_prediction_takes_its_label(write):
    events, rejects = table(write("prediction,label\n1,oops\n2,inf\noops,3\n4,NA\n5,6\n"))
    assert (events.value.tolist(), events.is_label.sum()) == ([1, 2, 4, 5, 6], 1)
    assert [(reject.line, reject.record) for reject in rejects] == [(2, "1,oops"), (3, "2,inf"), (4, "oops,3")]
    assert events.id.tolist() == ["0", "1", "3", "4", "4"]


@pytest.mark.parametrize("extra", [{}, {"model": pl.col("id") % 2}])
def test_rows_that_share_a_time_get_an_occurrence_suffix(tmp_path, extra):
    frame = random_table(0).with_columns(ts=pl.col("ts") // 20, **extra).drop("id").sort("ts")
    frame.write_csv(tmp_path / "a.csv")
    events, _ = table(tmp_path / "a.csv")
    seen, expected = Counter(), []
    for key in frame.select("ts", "stream", *extra).rows():
        seen[key] += 1
        expected.append(f"{key[0] * 1_000}#{seen[key]}".removesuffix("#1"))
    assert events.id[~events.is_label].tolist() == expected
