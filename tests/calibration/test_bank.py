"""Scores, sides, bounds, class sets and stored state."""

import numpy as np
import pytest
from pydantic import ValidationError

from driftband.errors import UserError
from driftband.operators.calibration.bank import Bank
from driftband.operators.calibration.scores import Shape, shape_problem, shapes
from driftband.schemas.batches import Status
from driftband.schemas.columns import objects
from driftband.schemas.settings.calibration import METHOD_OPTIONS, Rule
from tests.calibration.driving import (
    assert_same,
    drive,
    inside,
    noise,
    predictions,
    restored,
    rule_for,
    schedule,
    widths,
)

NAN = np.nan
MIXED = predictions(
    [1, 1, 1, NAN, 1],
    scale=np.array([NAN, 2, 2, NAN, NAN]),
    lower=np.array([NAN, NAN, 0, NAN, 0]),
    upper=np.array([NAN, NAN, 3, NAN, NAN]),
    probs=objects([None, None, None, {"a": 1.0}, None]),
)


def classified(rows, seed=0):
    """An overconfident model of five classes."""
    random = np.random.default_rng(seed)
    chances = random.dirichlet(np.full(5, 0.5), rows)
    labels = objects([str(random.choice(5, p=row)) for row in chances])
    sharp = chances**2 / (chances**2).sum(axis=1, keepdims=True)
    probs = objects([dict(zip("01234", row, strict=True)) for row in sharp.tolist()])
    return predictions(np.full(rows, NAN), probs=probs), labels


def test_the_prediction_picks_the_score():
    assert shapes(MIXED, Rule()).tolist() == [Shape.RESIDUAL, Shape.SCALED, Shape.SCALED_BAND, Shape.CLASSES, 0]


@pytest.mark.parametrize(
    ("settings", "accepted", "lacking"),
    [
        ({"score": "residual"}, [0, 1, 2, 4], "`value`"),
        ({"score": "scaled"}, [1, 2], "`scale`"),
        ({"score": "band"}, [2], "`upper`"),
        ({"risk": {"loss": "false-negative-rate"}}, [3], "`probs`"),
        ({"risk": {"loss": "miss-distance", "cap": 1}}, [0, 1, 2, 4], "`value`"),
    ],
)
def test_settings_pick_the_score_and_name_what_is_lacking(settings, accepted, lacking):
    found = shapes(MIXED, Rule(**settings))
    assert np.flatnonzero(found >= 0).tolist() == accepted
    assert lacking in shape_problem(found.min())


@pytest.mark.parametrize("name", METHOD_OPTIONS)
@pytest.mark.parametrize("sides", ["both", "symmetric", "upper", "lower"])
@pytest.mark.parametrize("score", ["scaled", "band"])
def test_a_scale_or_band_covers_day_and_night_alike(name, sides, score):
    day = np.random.default_rng(1).random(40_000) < 0.5
    spread, values = np.where(day, 5.0, 1.0), noise(40_000, 2)
    labels = values + spread * noise(40_000)
    reach = spread * (1.64 if sides in ("both", "symmetric") else 1.28) - 0.5
    events = predictions(values, scale=spread, lower=values - reach, upper=values + reach)
    issued, judged = drive(rule_for(name, score=score, sides=sides), labels, events=events, series=8)
    for rows in (day, ~day):
        assert inside(issued, labels)[rows].mean() == pytest.approx(0.9, abs=0.025)
    assert (issued.lower == -np.inf).all() == (sides == "upper")
    assert (issued.upper == np.inf).all() == (sides == "lower")
    assert (issued.status == Status.OK).mean() > 0.98
    np.testing.assert_allclose(judged.error, (labels - values) / spread)
    np.testing.assert_array_equal(judged.band_covered, np.abs(labels - values) <= reach)


def test_two_sides_follow_a_bias_and_one_radius_does_not():
    labels = 10 + noise(3000)
    both, symmetric = (drive(rule_for("cop", sides=sides), labels)[0] for sides in ("both", "symmetric"))
    assert both.lower[-1] > 7 and widths(both)[-1] < 5
    np.testing.assert_array_equal(symmetric.lower, -symmetric.upper)


def test_crossed_radii_collapse_to_their_midpoint():
    issued, _ = drive(rule_for("aci", step=1.0, warmup=0), np.zeros(200))
    assert (issued.lower <= issued.upper).all()
    assert issued.lower[1] == issued.upper[1] == 0


def test_a_label_that_ties_with_the_radius_is_covered():
    random = np.random.default_rng(0)
    values, labels, scales = (np.tile(random.integers(1, 99, 300) / 10, 30) for _ in range(3))
    for events in (predictions(values), predictions(values, scale=scales)):
        _, judged = drive(rule_for("window"), labels, events=events, series=300)
        assert judged.covered.all()


def test_known_bounds_clamp_what_is_published_and_not_what_is_learnt():
    labels = np.clip(noise(2000), 0, 1.2)
    free, _ = drive(rule_for("cop"), labels)
    issued, _ = drive(rule_for("cop", bounds={"min": 0, "max": 1.2}), labels)
    np.testing.assert_array_equal(issued.lower, free.lower.clip(0, 1.2))
    np.testing.assert_array_equal(issued.upper, free.upper.clip(0, 1.2))


def test_delay_counts_the_labels_learnt_in_between():
    assert drive(rule_for("cop"), noise(12), 4, series=2)[1].delay[::2].tolist() == [1, 2, 3, 4, 4, 4]


@pytest.mark.parametrize("name", METHOD_OPTIONS)
def test_class_sets_nest_and_cover(name):
    events, labels = classified(4000)
    issued, judged = drive(rule_for(name, [0.6, 0.9]), labels, 3, events, series=4)
    covered = [[label in chosen for chosen in sets] for label, sets in zip(labels, issued.classes, strict=True)]
    np.testing.assert_array_equal(judged.covered, covered)
    np.testing.assert_allclose(1 - judged.covered.mean(axis=0), [0.4, 0.1], rtol=0.25 if name == "split" else 0.1)
    assert all(large[: len(small)] == small for small, large in issued.classes)
    np.testing.assert_array_equal(issued.status == Status.EMPTY, ~issued.classes.astype(bool))
    assert (issued.status == Status.EMPTY).any() and np.isnan(issued.upper).all()
    assert judged.error[0] == 1 - events.probs[0][labels[0]]


def test_class_sets_survive_a_restart_and_take_numbers_as_names():
    events, labels = classified(500)
    found = drive(rule_for("cop"), labels.astype(float), 6, events, cuts=[0, 1, 2, 301], restart=True)
    assert_same(found, drive(rule_for("cop"), labels, 6, events))


def test_a_class_the_model_never_offered_is_a_miss():
    events, _ = classified(500)
    issued, judged = drive(rule_for("cop"), objects(["other"] * 500), events=events)
    assert not judged.covered.any() and len(issued.classes[-1, 0]) == 5


def trained(rule, labels):
    bank = Bank(rule, 0)
    bank.open(np.array([0]))
    bank.advance(schedule(labels), predictions(np.zeros(len(labels))))
    return bank.snapshot()


@pytest.mark.parametrize(
    ("changed", "setting"),
    [
        (rule_for("aci"), "method.name"),
        (rule_for("lqt", lags=3), "method.lags"),
        (rule_for("lqt", step=0.1), "method.step"),
        (rule_for("lqt", sides="upper"), "sides"),
        (rule_for("lqt", risk={"loss": "miss-distance", "cap": 1}), "risk.loss"),
    ],
)
def test_state_that_means_something_else_is_refused(changed, setting):
    with pytest.raises(UserError, match=setting):
        restored(changed, 0, trained(rule_for("lqt"), noise(10)))


@pytest.mark.parametrize(("before", "after"), [(130, 50), (50, 130)])
def test_a_resized_window_keeps_its_newest_scores(before, after):
    labels = noise(600)
    bank = restored(rule_for("window", window=after), 0, trained(rule_for("window", window=before), labels[:300]))
    issued, _ = bank.advance(schedule(labels[300:]), predictions(np.zeros(300)))
    wanted, _ = drive(rule_for("window", window=after), labels[250:])
    assert_same([issued], [wanted.take(slice(50, None))])


def test_a_cop_series_takes_about_a_kilobyte():
    assert sum(array.nbytes for array in trained(rule_for("cop"), noise(10))["states"].values()) <= 1024


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"method": {"name": "split", "step": 0.1}}, "takes no `step`"),
        ({"method": {"name": "cop", "schedule": "constant"}}, "needs method.step"),
        ({"method": {"name": "window"}, "risk": {"loss": "false-negative-rate"}}, "cannot control"),
        ({"score": "band", "risk": {"loss": "false-negative-rate"}}, "does not apply"),
        ({"risk": {"loss": "miss-distance"}}, "needs risk.cap"),
        ({"bounds": {"min": 1, "max": 0}}, "must be below"),
        ({"level": []}, "at least 1"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, told):
    with pytest.raises(ValidationError, match=told):
        Rule(**settings)
