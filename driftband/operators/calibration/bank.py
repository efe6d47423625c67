"""Many series under one rule and one shape, advanced a batch at a time."""

import math
from typing import Any

import numpy as np

from driftband.jit import long_kernel
from driftband.operators.arrays import grown
from driftband.operators.calibration import classes, driver, scores
from driftband.operators.calibration.scores import Prediction, Shape, shape_problem, shapes
from driftband.operators.calibration.store import CENTER, LOWER, STATUS, UPPER, Engine, Store
from driftband.operators.steps import NOT_PUBLISHED, Issued, Judged, Steps
from driftband.schemas.batches import Events, Status, objects
from driftband.schemas.settings.calibration import Rule

__all__ = ["Bank", "shape_problem", "shapes"]

Arrays = tuple[np.ndarray, ...]
_NO_CLASSES = (np.empty((0, 2)), np.empty(0, np.int64))


@long_kernel
def _advance(engine: Engine, steps: Arrays, given: np.ndarray, sets: Arrays, issued: Arrays, judged: Arrays) -> None:
    learns, slots, tickets, labels = steps
    rows, ends = sets
    center, lower, upper, status = issued
    value, was_lower, was_upper, was_status, covered, loss, error, band_covered, delay = judged
    scoring, out, seen = engine.scoring, 0, 0
    for step in range(len(learns)):
        driver.prefetch_ticket(engine.tickets, np.int64(tickets[min(step + 4, len(learns) - 1)]))
        slot, ticket, label = np.int64(slots[step]), np.int64(tickets[step]), labels[step]
        facts, published = engine.tickets.facts[ticket], engine.tickets.published[ticket]
        if not learns[step]:
            prediction = Prediction(given[0, out], given[1, out], given[2, out], given[3, out], given[4, out])
            driver.issue(engine, slot, ticket, prediction)
            center[out] = facts[CENTER]
            for level in range(len(published)):
                lower[out, level], upper[out, level] = published[level, LOWER], published[level, UPPER]
                status[out, level] = published[level, STATUS]
            out += 1
            continue
        first, last = (ends[seen], ends[seen + 1]) if len(ends) else (0, 0)
        delay[seen] = driver.learn(engine, slot, ticket, label, rows[first:last])
        value[seen], band_lower, band_upper, scale = facts[0], facts[1], facts[2], facts[3]
        error[seen] = scores.clipped((label - facts[0]) / (scale if scale > 0 else 1.0))
        band_covered[seen] = int(band_lower <= label <= band_upper) if band_lower <= band_upper else -1
        for level in range(len(published)):
            low, high = published[level, LOWER], published[level, UPPER]
            was_lower[seen, level], was_upper[seen, level] = low, high
            was_status[seen, level] = published[level, STATUS]
            covered[seen, level] = inside = low <= label <= high
            loss[seen, level] = 0.0 if inside else 1.0
            if scoring.loss == scores.DISTANCE and (label < low or label > high):
                loss[seen, level] = min(max(low - label, label - high) / scoring.cap, 1.0)
        seen += 1


def _table(rows: int, levels: int) -> Arrays:
    return np.empty((rows, levels)), np.empty((rows, levels)), np.empty((rows, levels), np.int8)


class Bank:
    def __init__(self, rule: Rule, shape: int, snapshot: dict[str, Any] | None = None) -> None:
        self._store = Store(rule, shape, snapshot)
        self.wants_number = shape != Shape.CLASSES
        self._probs = objects([] if snapshot is None else snapshot["probs"])  # by ticket

    def open(self, slots: np.ndarray) -> None:
        """Start these slots afresh."""
        self._store.open(slots)

    def advance(self, steps: Steps, events: Events) -> tuple[Issued, Judged]:
        self._store.reserve(int(steps.ticket.max(initial=-1)) + 1)
        rows = steps.row[~steps.learn]
        given = np.full((len(Prediction._fields), len(rows)), math.nan)
        for field, name in enumerate(Prediction._fields):
            if (column := getattr(events, name)) is not None:
                given[field] = column[rows]
        if self.wants_number:
            return self._run(steps, steps.label, given, _NO_CLASSES)
        assert events.probs is not None or not len(rows)
        return self._run_classes(steps, given, objects([]) if events.probs is None else events.probs[rows])

    def snapshot(self) -> dict[str, Any]:
        snapshot = self._store.snapshot()
        waiting = self._probs[: len(snapshot["tickets"]["facts"])]
        return snapshot | {"probs": [dict(probs or {}) for probs in waiting]}

    def _run(self, steps: Steps, labels: np.ndarray, given: np.ndarray, sets: Arrays) -> tuple[Issued, Judged]:
        levels, issues = len(self._store.levels), given.shape[1]
        learns = len(steps) - issues
        issued = (np.empty(issues), *_table(issues, levels))
        judged = (
            np.empty(learns),
            *_table(learns, levels),
            np.empty((learns, levels), bool),
            np.empty((learns, levels)),
            np.empty(learns),
            np.empty(learns, np.int8),
            np.empty(learns, np.int32),
        )
        _advance(self._store.engine, (steps.learn, steps.slot, steps.ticket, labels), given, sets, issued, judged)
        return Issued(*issued), Judged(*judged)

    def _run_classes(self, steps: Steps, given: np.ndarray, offered: np.ndarray) -> tuple[Issued, Judged]:
        loss, settled = self._store.scoring.loss, steps.ticket[steps.learn]
        self._probs = grown(self._probs, len(self._store.tickets.facts))
        self._probs[steps.ticket[~steps.learn]] = offered
        probs = self._probs[settled]
        self._probs[settled] = None
        numbers = steps.label[steps.learn].tolist()
        names = [None] * len(numbers) if steps.label_classes is None else steps.label_classes[steps.learn]
        truths = [
            classes.true_classes(number if name is None else name) for name, number in zip(names, numbers, strict=True)
        ]
        pairs = list(zip(probs, truths, strict=True))
        labels = np.zeros(len(steps))
        labels[steps.learn] = [classes.score_of(loss, *pair) for pair in pairs]
        sets = _NO_CLASSES
        if loss != scores.MISS:
            rows = [classes.loss_rows(loss, *pair) for pair in pairs]
            flat = np.array([row for each in rows for row in each], float).reshape(-1, 2)
            sets = (flat, np.cumsum([0, *map(len, rows)]))
        issued, judged = self._run(steps, labels, given, sets)
        self._fill_sets(issued, offered)
        chosen = self._fill_sets(judged, probs)
        for level, column in enumerate(chosen.T if pairs else ()):
            verdicts = [classes.judge(loss, *each) for each in zip(column, truths, strict=True)]
            judged.covered[:, level], judged.loss[:, level] = zip(*verdicts, strict=True)
        judged.covered[judged.status == NOT_PUBLISHED] = False
        turned = loss == scores.FALSE_DISCOVERIES
        judged.error[:] = [classes.worst_score(*pair) for pair in pairs] if turned else labels[steps.learn]
        judged.band_covered[:] = -1
        return issued, judged

    def _fill_sets(self, table: Issued | Judged, probs: np.ndarray) -> np.ndarray:
        """Replace the radii, which the kernel leaves in `upper`, by their sets."""
        loss = self._store.scoring.loss
        radii = zip(probs.repeat(table.upper.shape[1]), table.upper.ravel().tolist(), strict=True)
        chosen = objects([classes.set_of(loss, *each) for each in radii])
        table.classes = chosen.reshape(table.upper.shape)
        table.status[(table.status == Status.OK) & ~table.classes.astype(bool)] = Status.EMPTY
        table.lower[:] = table.upper[:] = math.nan
        return table.classes
