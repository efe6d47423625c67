"""`spci`, `kowcpi` and `hopcpt`, beyond what every method must do."""

import numpy as np
import pytest

from driftband import Calibrator
from driftband.errors import UserError
from driftband.operators.calibration.methods.conditional import forest
from driftband.schemas.settings.calibration import CONDITIONAL_METHODS
from tests.calibration.driving import assert_same, drive, noise, rule_for

each = pytest.mark.parametrize("name", CONDITIONAL_METHODS)
ROWS, WINDOW = 500, 200


def ranks_and_tails(scores):
    ranks = (2 * np.argsort(np.argsort(scores)) + 1) / len(scores) - 1
    return np.column_stack([ranks, 2 * abs(ranks) - 1])


def kernel_weights(contexts, today, precisions):
    distances = (((contexts - today) * precisions) ** 2).sum(axis=1)
    bandwidth = np.sort(distances)[int(len(distances) ** 0.85) - 1]
    weights = np.maximum(1 - distances / bandwidth, 0) if bandwidth else 1.0 * (distances == 0)
    moments, tilt = weights * (contexts[:, 0] - today[0]), 0
    if not (precisions[0] and moments.any()):
        return weights
    moments /= abs(moments).max()
    for _ in range(4):
        terms = moments / (1 + tilt * moments)
        tilt = np.clip(tilt + terms.sum() / (terms**2).sum(), -0.8, 0.8)
    return weights / (1 + tilt * moments)


def quantile(scores, weights, miss_rate):
    weights = weights / weights.sum()
    trust = min(miss_rate / (weights**2).sum() / 5, 1)
    weights = trust * weights + (1 - trust) / len(scores)
    today = (weights**2).sum()
    enough = [s for s in scores if weights[scores > s].sum() + today <= miss_rate * (1 + today) * (1 + 1e-9)]
    return min(enough, default=scores.max())


def naive_bounds(name, values, labels, feature):
    scores = labels - values
    contexts = np.column_stack([np.append(0, scores[:-1]), np.append([0, 0], scores[:-2]), values, feature])
    contexts = contexts if name == "hopcpt" else contexts[:, [0, 1, 3]]
    precisions, logs, bounds = np.zeros(contexts.shape[1]), np.zeros(contexts.shape[1]), [np.inf]
    for now in range(1, len(scores)):
        past = slice(max(now - WINDOW, 0), now)
        if now % 50 == 0:
            precisions = 1 / abs(contexts[past] - contexts[past].mean(axis=0)).mean(axis=0)
        if name == "hopcpt" and now > 1:
            gaps = ((contexts[past][:-1] - contexts[now - 1]) * precisions) ** 2 * 0.2 * np.exp(logs)
            weights, targets = np.exp(-gaps.sum(axis=1)), ranks_and_tails(scores[past])
            recalled = weights @ targets[:-1] / weights.sum()
            merits = weights / weights.sum() * ((targets[:-1] - recalled) @ (targets[-1] - recalled))
            logs = np.clip(logs + 0.3 * np.clip(-merits @ gaps, -1, 1), -4, 4)
        if name == "hopcpt":
            weights = np.exp(-(((contexts[past] - contexts[now]) * precisions) ** 2) @ (0.2 * np.exp(logs)))
        else:
            weights = kernel_weights(contexts[past], contexts[now], precisions)
        bounds.append(values[now] + quantile(scores[past], weights, 0.2))
    return np.array(bounds)


@pytest.mark.parametrize("name", ["kowcpi", "hopcpt"])
def test_equals_its_naive_twin(name):
    values, feature = noise(ROWS, 1), noise(ROWS, 2)
    labels = values + feature + noise(ROWS)
    calibrator = Calibrator(level=0.8, sides="upper", method={"name": name, "window": WINDOW})
    found = calibrator.run(values, labels, features=feature).upper
    np.testing.assert_allclose(found[4:], naive_bounds(name, values, labels, feature)[4:])


def test_the_forest_weighs_examples_by_the_leaves_that_its_trees_give_them():
    feature = noise(ROWS + 1, 2)
    scores = (3 * feature + noise(ROWS + 1))[:ROWS]
    calibrator = Calibrator(level=0.8, sides="upper", method={"name": "spci", "window": ROWS, "lags": 1, "features": 1})
    calibrator.run(0 * scores, scores, features=feature[:ROWS])
    trees = calibrator.snapshot()["store"]["states"]["shared"][0, -forest.width(ROWS) :].reshape(forest.TREES, -1)

    def leaf(tree, context, node=1):
        if node >= forest.NODES or not tree[node]:
            return node
        return leaf(tree, context, 2 * node + (context[int(tree[node]) - 1] > tree[forest.NODES + node]))

    contexts, weights = np.column_stack([np.append(0, scores), feature]), np.zeros(ROWS)
    for tree in trees:
        *leaves, today = (leaf(tree, context) for context in contexts)
        assert len(set(leaves)) > 3
        weights += np.equal(leaves, today) / leaves.count(today)
    assert calibrator.peek(0.0, features=feature[-1:]).upper == pytest.approx(quantile(scores, weights, 0.2))


def interval_score(method, labels, **given):
    bands = Calibrator(method=method).run(0 * labels, labels, **given)
    outside = np.maximum(bands.lower - labels, 0) + np.maximum(labels - bands.upper, 0)
    assert (outside == 0).mean() > 0.88
    return (bands.upper - bands.lower + 20 * outside)[600:].mean()


@each
def test_it_conditions_on_features_and_ignores_idle_ones(name):
    features = np.column_stack([noise(3000, 1), noise(3000, 2) > 0, np.full(3000, np.nan)])
    labels = noise(3000) * np.where(features[:, 1], 6, 1)
    assert interval_score(name, labels, features=features) < 0.85 * interval_score("window", labels)


@each
def test_it_conditions_on_the_last_scores(name):
    labels = np.convolve(noise(3099), 0.9 ** np.arange(100), "valid")
    assert interval_score(name, labels) < 0.75 * interval_score("window", labels)


def test_spci_splits_the_miss_rate_to_be_narrow():
    labels = np.random.default_rng(0).exponential(size=3000) ** 2
    uneven, even = (Calibrator(method=name).run(0 * labels, labels) for name in ("spci", "window"))
    assert np.median(uneven.upper - uneven.lower) < 0.85 * np.median(even.upper - even.lower)


@each
@pytest.mark.parametrize("cautious", [False, True])
def test_its_estimate_is_a_hint_for_cop(name, cautious):
    feature = noise(3000, 1)
    labels, hinted = 3 * feature + noise(3000), {"name": "cop", "cdf": name, "hint": 20, "cautious": cautious}
    assert interval_score(hinted, labels, features=feature) < 0.97 * interval_score("cop", labels)
    rule = rule_for("cop", [0.8, 0.95], cdf=name, cautious=cautious)
    assert_same(drive(rule, labels[:800], 5, cuts=[7, 900], restart=True), drive(rule, labels[:800], 5))


@each
def test_cop_with_its_hint_covers_what_it_alone_does_not(name):
    labels = np.arange(3000) / 10 + noise(3000)
    alone, hinted = (drive(rule, labels)[1] for rule in (rule_for(name), rule_for("cop", cdf=name)))
    assert alone.covered.mean() < 0.85 and hinted.covered.mean() > 0.89


def test_what_does_not_fit_is_named():
    with pytest.raises(UserError, match=r"9 `features`.*method\.features"):
        Calibrator(method="spci").predict(1.0, features=range(9))
    with pytest.raises(UserError, match="`cop` takes `lags` only"):
        Calibrator(method={"name": "cop", "lags": 3})
    for before, after in (("empirical", "spci"), ("spci", "kernel")):
        calibrator = Calibrator(method={"name": "cop", "cdf": before})
        calibrator.predict(0.0)
        with pytest.raises(UserError, match=r"method\.cdf is"):
            Calibrator(method={"name": "cop", "cdf": after}, snapshot=calibrator.snapshot())
