"""Calibrators that 0.1.0 pickled go on with what they had learnt. The sample in `stored/` is never remade.

Each saw the first 1,000 of `LABELS` under a prediction of 0, and has the next one waiting. Nothing here pins a bound
of `auto`, which may be retuned.
"""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pytest

from driftband import Calibrator

LABELS = 7 + np.random.default_rng(0).normal(size=1300) + 4 * np.sin(np.arange(1300) * np.pi / 12)


def stored(name):
    return pickle.loads(lzma.decompress((Path(__file__).parent / "stored/calibrators-0.1.0.pickle.xz").read_bytes()))[
        name
    ]


@pytest.mark.parametrize(("name", "given"), [("auto", {}), ("band", {"lower": -1.0, "upper": 1.0})])
def test_auto_keeps_the_bias_season_and_spread(name, given):
    calibrator, published = stored(name)
    assert calibrator.update(LABELS[1000], id="waits") == [low <= LABELS[1000] <= high for low, high in published]
    labels = LABELS[1001:]
    bands = calibrator.run(0 * labels, labels, **given)
    lower, upper = bands.lower[:, 1], bands.upper[:, 1]
    assert not bands.status.any()
    # Without the season the width would be 9.
    assert 3 < (upper - lower)[:24].mean() < 4.5 and (upper - lower).max() < 6
    assert 0.86 < ((lower <= labels) & (labels <= upper)).mean() < 0.96


def test_a_papers_method_goes_on_exactly():
    (calibrator, _), fresh = stored("cop"), Calibrator(level=[0.8, 0.9], method="cop")
    calibrator.update(LABELS[1000], id="waits")
    whole, rest = fresh.run(0 * LABELS, LABELS), calibrator.run(0 * LABELS[1001:], LABELS[1001:])
    np.testing.assert_allclose(rest.upper, whole.upper[1001:])
