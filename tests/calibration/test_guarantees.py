"""The theorems, and simulations of what each method is for."""

import numpy as np
import pytest

from driftband.operators.calibration import Calibrator
from driftband.operators.calibration.bank import Bank
from driftband.operators.calibration.methods import tracking
from driftband.schemas.batches import Status
from driftband.schemas.columns import objects
from driftband.schemas.settings.calibration import METHOD_OPTIONS, QUANTILE_METHODS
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

ADVERSARIES = {
    "always just outside": lambda radius, now, random: radius + 1e-9,
    "always just inside": lambda radius, now, random: radius - 1e-9,
    "long swings": lambda radius, now, random: 0.013 + now // 300 % 2 * 0.97,
    "misleads the window": lambda radius, now, random: radius + 1e-9 if now % 200 > 100 else 0.01 * random.random(),
}


def miss_rate_against(adversary, method, labels=5000):
    """Scores lie between 0 and 1, and are chosen after seeing the radius."""
    calibrator, random = Calibrator(method=method, sides="upper"), np.random.default_rng(0)
    misses = 0
    for now in range(labels):
        radius = calibrator.predict(0.0).upper
        misses += not calibrator.update(min(max(ADVERSARIES[adversary](radius, now, random), 0.0013), 0.9987))
    return misses / labels


@pytest.mark.parametrize("adversary", ADVERSARIES)
@pytest.mark.parametrize("hint", [0, 0.5, 5])
@pytest.mark.parametrize("step", [0.05, 1])
def test_cop_keeps_its_bound_on_any_sequence(adversary, hint, step):
    method = {"name": "cop", "step": step, "schedule": "constant", "hint": hint, "warmup": 0}
    assert abs(miss_rate_against(adversary, method) - 0.1) <= (1 + (2 + 6 * hint) * step) / (5000 * step)


@pytest.mark.parametrize("adversary", ADVERSARIES)
def test_the_default_step_pays_back_its_misses(adversary):
    assert miss_rate_against(adversary, {"name": "cop"}, 20_000) < 0.11


def test_cop_with_a_step_by_range_covers_through_changes():
    labels = noise(30_000) * np.repeat([1, 10, 2], 10_000) + np.repeat([0, 20, -5], 10_000)
    _, judged = drive(rule_for("cop", step=0.05, warmup=0), labels)
    assert judged.covered.mean() == pytest.approx(0.9, abs=0.005)


def test_cop_without_its_hint_is_aci():
    cop = rule_for("cop", step=0.2, schedule="constant", hint=0)
    assert_same(drive(cop, noise(1000), 3), drive(rule_for("aci", step=0.2), noise(1000), 3))


def test_cop_worked_example():
    rule = rule_for("cop", step=1.0, schedule="constant", warmup=0, sides="upper")
    labels = np.array([10.0] * 5 + [0.0] * 96)
    steps, events, bank = schedule(labels), predictions(np.zeros(101)), Bank(rule, 0)
    bank.open(np.array([0]))
    bank.advance(steps.take(slice(198)), events)
    snapshot = bank.snapshot()
    snapshot["states"]["tracks"][0, 0, [tracking.RADIUS, tracking.TRACKER]] = 8.6
    # A hit takes the tracker to 8.5, with 95 of the window's 100 scores below it.
    issued, _ = restored(rule, 0, snapshot).advance(steps.take(slice(198, None)), events)
    assert issued.upper[1, 0] == pytest.approx(8.475)


@pytest.mark.parametrize(("name", "options"), [("decay-ogd", {}), ("cop", {"schedule": "decaying"})])
def test_decaying_steps_find_the_true_quantile(name, options):
    issued, _ = drive(rule_for(name, step=1.0, warmup=0, sides="upper", **options), noise(200_000))
    np.testing.assert_allclose(issued.upper[-20_000:], 1.2816, atol=0.05)


def test_aci_alpha_says_when_it_is_unbounded():
    labels = np.concatenate([0.1 * noise(200), np.arange(1.0, 11.0)])
    issued, judged = drive(rule_for("aci-alpha", step=0.02), labels)
    assert issued.status[-1, 0] == Status.UNBOUNDED and issued.upper[-1, 0] == np.inf
    assert judged.covered[-1, 0]


def test_ties_do_not_wind_aci_alpha_up():
    labels = np.concatenate([np.zeros(20_000), noise(1000)])
    _, judged = drive(rule_for("aci-alpha", step=0.05), labels)
    assert judged.covered[20_100:].mean() > 0.87


def test_weights_repair_a_covariate_shift_that_breaks_split():
    """400 labels with x ~ N(0, 1), then predictions at x ~ N(1, 1), whose noise is larger."""
    series, random = 200, np.random.default_rng(0)
    x = random.normal(size=500 * series) + np.repeat([0, 1], [400 * series, 100 * series])
    labels = np.exp(0.7 * x) * random.normal(size=len(x))
    events, steps = predictions(np.zeros(len(x)), weight=np.exp(x - 0.5)), schedule(labels, series=series)
    steps = steps.take(~steps.learn | (steps.row < 400 * series))
    coverage = {}
    for name in ("split", "weighted"):
        bank = Bank(rule_for(name), 0)
        bank.open(np.arange(series))
        issued, _ = bank.advance(steps, events)
        coverage[name] = inside(issued, labels)[400 * series :].mean()
        assert np.isfinite(widths(issued)[400 * series :]).mean() > 0.95
    assert coverage["split"] < 0.8 and 0.895 < coverage["weighted"] < 0.93


risk_methods = pytest.mark.parametrize("name", [name for name in METHOD_OPTIONS if name not in QUANTILE_METHODS])


@risk_methods
@pytest.mark.parametrize("sides", ["both", "symmetric"])
def test_miss_distance_is_held_at_its_target(name, sides):
    labels = 10 * noise(20_000) * np.repeat([1, 2], 10_000)
    rule = rule_for(name, 0.95, sides=sides, risk={"loss": "miss-distance", "cap": 20})
    issued, judged = drive(rule, labels, 3, predictions(np.zeros(20_000), scale=np.full(20_000, 4.0)))
    losses = np.clip(np.maximum(issued.lower[:, 0] - labels, labels - issued.upper[:, 0]) / 20, 0, 1)
    np.testing.assert_allclose(judged.loss[:, 0], losses)
    assert losses[1000:].mean() == pytest.approx(0.05, abs=0.007)


@risk_methods
@pytest.mark.parametrize("loss", ["false-negative-rate", "false-discovery-rate"])
def test_a_sets_risk_is_held_at_its_target(name, loss):
    random = np.random.default_rng(0)
    chances = random.beta(0.5, 0.8, (6000, 6))
    truths = objects([[str(c) for c in np.flatnonzero(row)] for row in random.random((6000, 6)) < chances])
    probs = objects([dict(zip("012345", row, strict=True)) for row in (chances**2).tolist()])
    events = predictions(np.full(6000, np.nan), probs=probs)
    issued, judged = drive(rule_for(name, 0.85, risk={"loss": loss}), truths, 3, events)
    pairs = [(set(chosen), set(truth)) for chosen, truth in zip(issued.classes[:, 0], truths, strict=True)]
    if loss == "false-discovery-rate":
        pairs = [(truth, chosen) for chosen, truth in pairs]
    losses = np.array([len(wanted - found) / max(1, len(wanted)) for found, wanted in pairs])
    np.testing.assert_allclose(judged.loss[:, 0], losses)
    assert losses[1000:].mean() == pytest.approx(0.15, abs=0.01)
