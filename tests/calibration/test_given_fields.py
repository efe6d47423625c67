"""Whatever a model gives is used, and no label meets the wrong prediction unnoticed."""

import warnings

import numpy as np
import pytest

from driftband import Calibrator
from driftband.formats.decoding import Decoder
from driftband.operators.calibration.scores import Shape, shapes
from driftband.schemas.settings import parse_settings

ROWS = 3_000
RANDOM = np.random.default_rng(0)
SIZES = np.exp(RANDOM.normal(size=ROWS))
LABELS, ZEROS = SIZES * RANDOM.normal(size=ROWS), np.zeros(ROWS)
LATE = slice(500, None)


@pytest.mark.parametrize("method", ["auto", "aci"])
@pytest.mark.parametrize(("side", "sign"), [("upper", 1), ("lower", -1)])
def test_one_side_of_a_band_serves_a_bound_on_that_side(side, sign, method):
    bounds = getattr(Calibrator(sides=side, method=method).run(ZEROS, LABELS, **{side: sign * 1.28 * SIZES}), side)
    assert np.mean((sign * (bounds - LABELS) >= 0)[LATE]) == pytest.approx(0.9, abs=0.02)
    assert np.nanmedian(np.abs(sign * bounds / (1.28 * SIZES) - 1)[LATE]) < 0.25


@pytest.mark.parametrize("method", ["auto", "aci"])
def test_a_scale_beside_a_band_sizes_what_is_added_to_it(method):
    bands = Calibrator(method=method).run(ZEROS, LABELS, lower=-0.01, upper=0.01, scale=SIZES)
    covered = (bands.lower <= LABELS) & (bands.upper >= LABELS)
    for rows in (SIZES > 2, SIZES < 0.5):
        assert covered[LATE][rows[LATE]].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("settings", "fields", "shape"),
    [
        ({"sides": "upper"}, {"upper": 2}, Shape.BAND),
        ({"sides": "upper"}, {"lower": 0}, Shape.RESIDUAL),
        ({}, {"upper": 2}, Shape.RESIDUAL),
        ({}, {"lower": 0, "upper": 2, "scale": 1}, Shape.SCALED_BAND),
        ({"score": "band"}, {"lower": 0, "upper": 2, "scale": 1}, Shape.BAND),
    ],
)
def test_the_pipeline_chooses_likewise(settings, fields, shape):
    rule = parse_settings(settings)
    events, _ = Decoder(rule, ["predictions"]).from_objects([{"stream": "a", "ts": 1, "value": 1} | fields])
    assert shapes(events, rule).tolist() == [shape]


def test_a_crossed_band_is_put_in_order():
    flips = np.where(np.arange(ROWS) % 7, 1, -1)
    crossed = Calibrator().run(ZEROS, LABELS, lower=-flips * SIZES, upper=flips * SIZES)
    np.testing.assert_equal(crossed, Calibrator().run(ZEROS, LABELS, lower=-SIZES, upper=SIZES))
    calibrator = Calibrator()
    calibrator.run(ZEROS, LABELS, lower=-SIZES, upper=SIZES)
    assert calibrator.peek(0, lower=1, upper=-1) == calibrator.peek(0, lower=-1, upper=1)


@pytest.mark.parametrize("missing", [np.nan, None, np.float32("nan")])
def test_a_missing_label_settles_its_prediction_and_teaches_nothing(missing):
    calibrator, labels = Calibrator(), np.where(np.arange(300) % 50, LABELS[:300], np.nan)
    uppers = []
    for label in labels.tolist():
        uppers.append(calibrator.predict(0.0).upper)
        assert (calibrator.update(missing if np.isnan(label) else label) is None) == np.isnan(label)
    assert uppers == Calibrator().run(ZEROS[:300], labels).upper.tolist()


def warned(ahead, each=1, **settings):
    calibrator = Calibrator(**settings)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for step in ["p"] * ahead + (["p"] * each + ["u"] * each) * 60:
            calibrator.predict(0.0) if step == "p" else calibrator.update(1.0)
    return [str(warning.message) for warning in caught if warning.category is UserWarning]


def test_a_queue_that_never_drains_is_warned_of_once():
    (message,) = warned(ahead=1)
    assert "delay=2" in message
    assert warned(ahead=0) == warned(ahead=0, each=30) == warned(ahead=1, delay=2) == []
