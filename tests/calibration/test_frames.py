"""The library with pandas and polars."""

import itertools
import pickle
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from driftband import Calibrator, FrameCalibrator
from driftband.errors import UserError
from driftband.operators.calibration import frame_order
from tests.calibration.driving import noise

HOURS = pd.date_range("2026-01-01", periods=400, freq="h", tz="America/New_York")
READINGS = pd.Series(noise(400).cumsum(), HOURS)


def long_frame():
    parts = [pd.DataFrame({"stream": name, "label": size * READINGS}) for name, size in (("a", 1), ("b", 50))]
    return pd.concat(part.assign(prediction=part["label"].shift(2)) for part in parts)


def test_a_shifted_series_needs_no_trimming_and_its_index_is_its_calendar():
    bands = Calibrator().run(READINGS.shift(1), READINGS)
    trimmed = Calibrator().run(READINGS.to_numpy()[:-1], READINGS.to_numpy()[1:], ts=HOURS[1:].as_unit("ms").asi8)
    np.testing.assert_array_equal(bands.upper, [np.inf, *trimmed.upper])
    assert np.isnan(bands.center[0]) and bands.status[0] == 1


def test_one_value_at_a_time_has_the_calendar_too():
    calibrator, uppers = Calibrator(), []
    for number, (hour, label) in enumerate(READINGS.items()):
        spellings = hour, hour.to_pydatetime().astimezone(UTC), hour.isoformat(), hour.timestamp(), hour.to_datetime64()
        uppers.append(calibrator.predict(0.0, ts=spellings[number % 5]).upper)
        calibrator.update(label)
    assert uppers == Calibrator().run(0 * READINGS, READINGS).upper.tolist()


def test_an_error_names_its_row():
    holed = READINGS.shift(1).mask(HOURS[7] == HOURS)
    with pytest.raises(UserError, match=r"`value` must be finite .*row 7 \(index 2026-01-01 07:00"):
        Calibrator().run(holed, READINGS)
    with pytest.raises(UserError, match=r"`scale` must be above zero, at row 2$"):
        Calibrator().run([1, 2, 3], [1, 2, 3], scale=[1, 1, 0])
    with pytest.raises(UserError, match="`ts` must be a time, at row 1"):
        Calibrator().run([1, 2], [1, 2], ts=[datetime(2026, 1, 1), "soon"])
    with pytest.raises(UserError, match="at row 3"):
        FrameCalibrator().run(pl.DataFrame({"stream": list("abba"), "prediction": [1, None, 1, None], "label": 1.0}))
    with pytest.raises(UserError, match="no column 'sales'; it has stream, label, prediction"):
        FrameCalibrator().run(long_frame(), label="sales")


@pytest.mark.parametrize("fields", [{"value": 1.0}, {"probs": {"a": 0.7, "b": 0.3}}])
def test_a_peek_changes_nothing(fields):
    peeking, plain = Calibrator(), Calibrator()
    for row, number in enumerate(noise(100)):
        label = number if "value" in fields else "ab"[int(number > 1)]
        seen = [peeking.peek(**fields, ts=HOURS[at]) for at in (row + 9, row)]
        assert seen[1] == peeking.predict(**fields, ts=HOURS[row]) == plain.predict(**fields, ts=HOURS[row])
        assert peeking.update(label) == plain.update(label)
    assert 0.8 < peeking.coverage() == plain.coverage()
    with pytest.raises(UserError, match="no prediction"):
        peeking.update(label)


def test_coverage_so_far_leaves_out_the_warm_up_and_is_stored():
    calibrator, labels = Calibrator(level=[0.8, 0.999]), noise(300)
    bands = calibrator.run(0 * labels, labels)
    calibrator.predict(0.0)
    calibrator.update(99.0)
    hits = ((bands.lower[:, 0] <= labels) & (labels <= bands.upper[:, 0]))[9:]
    np.testing.assert_equal(pickle.loads(pickle.dumps(calibrator)).coverage(), [hits.sum() / 292, np.nan])


def test_each_stream_gets_what_it_would_alone_in_any_order_of_rows():
    frame = long_frame().set_index("stream", append=True).sample(frac=1, random_state=0)
    calibrator = FrameCalibrator()
    found = calibrator.run(frame, delay=2)
    assert found.index.equals(frame.index) and list(found) == ["center", "lower", "upper", "status"]
    alone = Calibrator().run(50 * READINGS.shift(2), 50 * READINGS, delay=2)
    np.testing.assert_array_equal(found.xs("b", level="stream").sort_index()["upper"], alone.upper)
    assert (
        calibrator.coverage() == frame["label"].between(found["lower"], found["upper"])[found["status"] == "ok"].mean()
    )


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_series_is_known_by_its_three_names_however_they_are_spelt(kind, monkeypatch):
    monkeypatch.setattr(frame_order, "_ROWS_A_BLOCK", 150)
    random, labels = np.random.default_rng(0), noise(900)
    streams, models, horizons = random.integers(3, size=900), random.integers(2, size=900), random.integers(1, 3, 900)
    names = {"stream": [("a", "default", None)[n] for n in streams], "model": models, "horizon": 1.0 * horizons}
    found = FrameCalibrator().run(kind({"prediction": 0.0, "label": labels, **names}))["upper"].to_numpy()
    for is_a, model, horizon in itertools.product((True, False), (0, 1), (1, 2)):
        rows = ((streams == 0) == is_a) & (models == model) & (horizons == horizon)
        np.testing.assert_array_equal(found[rows], Calibrator().run(0, labels[rows], delay=horizon).upper)


def test_polars_in_polars_out_with_its_own_names_and_several_levels():
    frame = long_frame()
    renamed = pl.DataFrame({"sku": frame["stream"].to_list(), "y": frame["label"].to_numpy()})
    renamed = renamed.with_columns(
        yhat=pl.col("y").shift(2).over("sku"), day=pl.Series(frame.index.to_pydatetime().tolist())
    )
    found = FrameCalibrator(level=[0.8, 0.9]).run(renamed, stream="sku", label="y", prediction="yhat", ts="day")
    assert isinstance(found, pl.DataFrame)
    np.testing.assert_array_equal(found["upper_0.8"], FrameCalibrator(level=[0.8, 0.9]).run(frame)["upper_0.8"])


def test_frames_go_on_from_each_other_and_through_a_pickle():
    frame = long_frame().sort_index(kind="stable").assign(group=np.arange(800) % 3)
    whole, calibrator = FrameCalibrator(pool=True).run(frame), FrameCalibrator(pool=True)
    first = calibrator.run(frame[:100])
    pd.testing.assert_frame_equal(pd.concat([first, pickle.loads(pickle.dumps(calibrator)).run(frame[100:])]), whole)
    assert calibrator.run(frame[:0]).empty


@pytest.mark.parametrize("late", [{"horizon": 5}, {"target_ts": HOURS + pd.Timedelta(hours=5)}])
def test_no_label_is_used_before_its_horizon_or_target(late):
    frame = pd.DataFrame({"prediction": 0.0, "label": READINGS, **late})
    changed = frame.assign(label=READINGS + 100 * (HOURS[200] <= HOURS))
    same = FrameCalibrator().run(frame)["upper"] == FrameCalibrator().run(changed)["upper"]
    assert same.to_numpy().argmin() == 205


def test_features_are_columns():
    frame = pd.DataFrame({"prediction": 0.0, "label": noise(300), "x": noise(300, 1), "z": noise(300, 2)})
    found = FrameCalibrator(method="kowcpi").run(frame, features=["x", "z"])
    wanted = Calibrator(method="kowcpi").run(frame["prediction"], frame["label"], features=frame[["x", "z"]])
    np.testing.assert_array_equal(found["upper"], wanted.upper)
