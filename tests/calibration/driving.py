"""Feeding a bank as the join would."""

import pickle

import numpy as np

from driftband.operators.calibration.bank import Bank
from driftband.operators.calibration.scores import shapes
from driftband.operators.steps import Issued, Judged, Steps
from driftband.schemas.batches import Events
from driftband.schemas.columns import objects
from driftband.schemas.settings.calibration import Rule
from driftband.schemas.texts import Texts


def rule_for(name, level=0.9, **options):
    rest = {key: options.pop(key) for key in list(options) if key in Rule.model_fields}
    return Rule(level=level, method={"name": name, **options}, **rest)


def predictions(values, **columns):
    rows = len(values)
    names = objects(["s"] * rows)
    flags, times = np.zeros(rows, bool), np.arange(rows)
    return Events(flags, names, names, flags, times, np.array(values, float), times, **columns)


def schedule(labels, delay=1, series=1):
    """Row `i` belongs to slot `i % series`, and its label comes `delay` rows of that slot later."""
    rows = np.arange(len(labels), dtype=np.int32)
    order = np.argsort(np.concatenate([rows, rows + delay * series - 0.5]), kind="stable")
    row = np.tile(rows, 2)[order]
    if labels.dtype == object:
        return Steps(order >= len(rows), row % series, row, row, np.full(len(row), np.nan), Texts.of(labels[row]))
    return Steps(order >= len(rows), row % series, row, row, labels[row].astype(float))


def restored(rule, shape, snapshot):
    bank, slots = Bank(rule, shape), np.arange(len(snapshot["states"]["ages"]))
    bank.open(slots)
    bank.restore(slots, np.arange(len(snapshot["tickets"]["facts"])), snapshot)
    return bank


def drive(rule, labels, delay=1, events=None, series=1, cuts=(), restart=False):
    """All that was issued and judged, in batches cut at `cuts`, with a restart at each cut if asked."""
    events = predictions(np.zeros(len(labels))) if events is None else events
    shape = int(shapes(events, rule)[0])
    bank, steps, answers = Bank(rule, shape), schedule(labels, delay, series), []
    bank.open(np.arange(series))
    for start, stop in zip([0, *cuts], [*cuts, len(steps)], strict=True):
        answers.append(bank.advance(steps.take(slice(start, stop)), events))
        if restart:
            bank = restored(rule, shape, pickle.loads(pickle.dumps(bank.snapshot())))
    issued, judged = zip(*answers, strict=True)
    return with_sets_by_level(Issued.concat(issued)), with_sets_by_level(Judged.concat(judged))


def with_sets_by_level(answers):
    if answers.classes is not None:
        answers.classes = np.asarray(answers.classes).reshape(answers.status.shape)
    return answers


def assert_same(found, wanted):
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_equal(ours.columns(), theirs.columns())


def noise(rows, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def inside(issued, labels):
    return (issued.lower <= labels[:, None]) & (labels[:, None] <= issued.upper)


def widths(issued):
    return issued.upper - issued.lower
