"""What every method must do."""

import numpy as np
import pytest

from driftband.operators.calibration import methods
from driftband.operators.calibration.bank import Bank
from driftband.operators.steps import NOT_PUBLISHED
from driftband.schemas.batches import Status
from driftband.schemas.settings.calibration import CONDITIONAL_METHODS, METHOD_OPTIONS
from tests.calibration import naive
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

every_method = pytest.mark.parametrize("name", METHOD_OPTIONS)
adaptive_methods = pytest.mark.parametrize("name", [name for name in METHOD_OPTIONS if name != "split"])
STEPPED = [name for name, options in METHOD_OPTIONS.items() if "step" in options]

# `auto` and the conditional methods have their twins beside the tests of their parts.
VARIANTS = [
    *((name, {}) for name in METHOD_OPTIONS if name not in ("auto", *CONDITIONAL_METHODS)),
    *((name, {"step": 0.03, "window": 61, "warmup": 0}) for name in STEPPED),
    *((name, {"step": 0.03}) for name in STEPPED),
    ("cop", {"step": 0.05, "cdf": "kernel", "window": 20}),
    ("cop", {"step": 0.3, "schedule": "constant", "hint": 2.0}),
    ("cop", {"step": 3.0, "schedule": "decaying"}),
    ("cop", {"step": 0.05, "cautious": True}),
    ("pid", {"step": 0.05, "gain": 2.0, "saturation": 0.1}),
    ("lqt", {"step": 0.01, "lags": 5}),
    ("weighted", {"decay": 0.99}),
]


def eventful(rows, seed=0):
    """Noise that jumps, grows and shrinks, with a spike."""
    labels = noise(rows, seed) * np.repeat([1, 30, 0.1, 0.1], rows // 4) + np.repeat([0, 0, 0, 5], rows // 4)
    labels[rows // 5] = 200
    return labels


def test_every_method_is_a_setting():
    assert methods.PLANS.keys() == METHOD_OPTIONS.keys()


@pytest.mark.parametrize("delay", [1, 7])
@pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)
def test_equals_its_naive_twin(name, options, delay):
    rule, labels = rule_for(name, **options), eventful(800)
    weights = np.exp(noise(800, seed=1) / 2)
    issued, _ = drive(rule, labels, delay, predictions(np.zeros(800), weight=weights))
    upper, below = (naive.radii(rule.method, 0.05, sign * labels, delay, weights) for sign in (1, -1))
    crossed = -below > upper
    upper[crossed] = (upper[crossed] - below[crossed]) / 2
    np.testing.assert_allclose(issued.upper[:, 0], upper, atol=1e-8)
    np.testing.assert_allclose(issued.lower[:, 0], np.where(crossed, upper, -below), atol=1e-8)


@every_method
def test_batches_equal_single_steps(name):
    rule, labels = rule_for(name, [0.8, 0.95]), eventful(600)
    assert_same(drive(rule, labels, 3, series=2, cuts=range(1200)), drive(rule, labels, 3, series=2))


@every_method
def test_a_restart_changes_nothing(name):
    rule, labels = rule_for(name, [0.8, 0.95]), eventful(1000)
    assert_same(drive(rule, labels, 9, cuts=[0, 5, 1000, 1501], restart=True), drive(rule, labels, 9))


@every_method
def test_series_share_nothing(name):
    labels = eventful(1200) * np.tile([1, 1000, 0], 400)
    together, _ = drive(rule_for(name), labels, 2, series=3)
    assert_same([together.take(slice(1, None, 3))], drive(rule_for(name), labels[1::3], 2)[:1])


@every_method
def test_a_reopened_slot_starts_afresh(name):
    bank, labels, answers = Bank(rule_for(name), 0), eventful(400), []
    for _ in range(2):
        bank.open(np.array([0]))
        answers.append(bank.advance(schedule(labels, 4), predictions(np.zeros(400))))
    assert_same(*answers)


@every_method
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_intervals_scale_with_the_data(name, factor):
    labels = eventful(2000)
    plain, scaled = (drive(rule_for(name), labels * each)[0] for each in (1, factor))
    np.testing.assert_allclose(scaled.lower / factor, plain.lower, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(scaled.upper / factor, plain.upper, rtol=1e-4, atol=1e-4)


@every_method
@pytest.mark.parametrize("delay", [1, 10, 100])
@pytest.mark.parametrize("level", [0.8, 0.9, 0.99])
def test_published_bounds_cover_at_the_level(name, level, delay):
    # `split` keeps the luck of its one calibration set, so it is judged over many.
    series, rows = (40, 5000) if name == "split" else (1, 30_000)
    values = 50 * noise(series * rows, seed=1)
    labels = values + 3 + np.random.default_rng(2).standard_t(4, len(values))
    issued, judged = drive(rule_for(name, level), labels, delay, predictions(values), series)
    covered = inside(issued, labels)
    np.testing.assert_array_equal(judged.covered, covered)
    np.testing.assert_array_equal(judged.upper, issued.upper)
    missed = 1 - covered[issued.status != Status.WARMUP].mean()
    assert min(0.9 * (1 - level), 1 - level - 0.003) < missed < 1.1 * (1 - level) + 0.001
    assert (issued.status == Status.OK).mean() > 0.9


@adaptive_methods
def test_mostly_exact_predictions_stay_covered(name):
    labels = noise(10_000) * (np.random.default_rng(1).random(10_000) < 0.2)
    issued, _ = drive(rule_for(name), labels)
    assert inside(issued, labels)[100:].mean() > 0.89
    assert np.median(widths(issued)) < 2.5


@adaptive_methods
@pytest.mark.parametrize("bias", [0.0, 0.3])
def test_width_recovers_after_a_flat_stretch(name, bias):
    labels = bias + np.concatenate([np.zeros(1000), 0.1 * noise(4000), np.zeros(5000), 0.1 * noise(4000, 1)])
    issued, _ = drive(rule_for(name), labels)
    covered = inside(issued, labels)
    assert covered[100:1000].mean() > 0.89 and covered[6000:10_000].mean() > 0.89
    assert widths(issued)[9999] < 0.01
    for start in (1400, 10_400):
        assert covered[start : start + 3600].mean() > 0.88
        assert np.median(widths(issued)[start : start + 3600]) == pytest.approx(0.33, rel=0.2)


@adaptive_methods
def test_sparse_errors_are_covered_after_a_very_long_silence(name):
    sparse = noise(5000, 1) * (np.random.default_rng(2).random(5000) < 0.3)
    _, judged = drive(rule_for(name), np.concatenate([noise(500), np.zeros(60_000), sparse]))
    assert judged.covered[-4500:].mean() > 0.88


@adaptive_methods
@pytest.mark.parametrize("at", [3, 1500])
def test_a_spike_does_no_lasting_harm(name, at):
    labels = noise(3000)
    labels[at : at + 2] = 1e9, -1e9
    issued, _ = drive(rule_for(name), labels)
    after = slice(at + 150, at + 1000)
    assert inside(issued, labels)[after].mean() > 0.87
    assert np.quantile(widths(issued)[after], 0.9, method="lower") < 5


@pytest.mark.parametrize(
    ("name", "options"),
    [*((name, {}) for name in METHOD_OPTIONS), *((name, {"step": 1e100, "warmup": 0}) for name in STEPPED)],
    ids=str,
)
@pytest.mark.parametrize("score", ["residual", "scaled", "band"])
def test_extreme_values_leave_no_nan(name, options, score):
    random = np.random.default_rng(0)
    sizes = np.array([0, 5e-324, 1e-300, 1, 1e150, 1e300, 1.79e308])
    values, labels, ends = (random.choice([*sizes, *-sizes], 3000) for _ in range(3))
    events = predictions(
        values,
        lower=np.minimum(values, ends),
        upper=np.maximum(values, ends),
        scale=random.choice(sizes[1:], 3000),
        weight=random.choice(sizes, 3000),
    )
    bank = Bank(rule_for(name, [0.5, 0.9], score=score, **options), ["residual", "scaled", "band"].index(score))
    bank.open(np.array([0]))
    issued, judged = bank.advance(schedule(labels, 3), events)
    assert (issued.lower <= issued.upper).all() and np.isfinite(issued.center).all()
    assert (issued.lower < np.inf).all() and (issued.upper > -np.inf).all()
    assert np.isfinite(judged.error).all()
    if name != "auto":  # its rows hold narrower numbers, whose bits can read as a float64 NaN
        assert not any(np.isnan(array).any() for array in bank.snapshot()["states"].values())


@every_method
def test_levels_nest(name):
    issued, _ = drive(rule_for(name, [0.9, 0.3, 0.91, 0.99]), eventful(2000), 5)
    assert (issued.lower[:, 0] <= issued.upper[:, 0]).all()
    assert (issued.lower[:, 1:] <= issued.lower[:, :-1]).all()
    assert (issued.upper[:, 1:] >= issued.upper[:, :-1]).all()


@every_method
def test_warm_up_lasts_as_long_as_the_level_needs(name):
    issued, _ = drive(rule_for(name, [0.9, 0.99]), noise(300))
    warming = issued.status == Status.WARMUP
    np.testing.assert_array_equal(warming, np.arange(300)[:, None] < [19, 199])
    assert np.isinf(widths(issued)[warming]).all()


@every_method
def test_levels_can_change_over_a_restart(name):
    labels = noise(12_000)
    steps, events = schedule(labels, 5), predictions(np.zeros(12_000))
    before = Bank(rule_for(name, [0.8, 0.9]), 0)
    before.open(np.array([0]))
    before.advance(steps.take(slice(2001)), events)
    after = restored(rule_for(name, [0.5, 0.9, 0.99]), 0, before.snapshot())
    kept, _ = before.advance(steps.take(slice(2001, None)), events)
    issued, judged = after.advance(steps.take(slice(2001, None)), events)

    assert issued.upper[0, 1] == pytest.approx(kept.upper[0, 1], rel=0.01)
    assert issued.status[0].tolist() == [Status.WARMUP, Status.OK, Status.WARMUP]
    waited = len(judged) - len(issued)
    assert waited == 5 and (judged.status[:waited] == [NOT_PUBLISHED, Status.OK, NOT_PUBLISHED]).all()
    assert (judged.status[waited:] != NOT_PUBLISHED).all()
    np.testing.assert_allclose(judged.covered[300:].mean(axis=0), [0.5, 0.9, 0.99], atol=0.025)
