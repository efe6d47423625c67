"""Many series under one rule and one shape, advanced a batch at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from driftband.jit import long_kernel
from driftband.operators.calibration import classes, driver, scores
from driftband.operators.calibration.class_tables import NO_TABLES, many_tables, unknown_classes
from driftband.operators.calibration.layers.base import SeriesName
from driftband.operators.calibration.layers.stack import Stack
from driftband.operators.calibration.scores import Prediction, Shape
from driftband.operators.calibration.state import CENTER, LOWER, STATUS, UPPER, CalibrationState, KernelState
from driftband.operators.steps import NOT_PUBLISHED, Issued, Judged, Steps
from driftband.schemas.batches import NS_PER_MS, NS_PER_SECOND, Events, Status
from driftband.schemas.columns import NO_TIME
from driftband.schemas.settings.calibration import Rule
from driftband.schemas.texts import Shares, TextTable
from driftband.schemas.texts.lists import runs
from driftband.schemas.texts.shares import Offers

Arrays = tuple[np.ndarray, ...]
# A table with no time has its row numbers for milliseconds, and those are on no calendar.
_ROW_NUMBERS_END = 10**9 * NS_PER_MS
_PREFETCH_STEPS = 4  # about as long as a read from memory takes


@long_kernel
def _advance(state: KernelState, steps: Arrays, given: Arrays, sets: Arrays, issued: Arrays, judged: Arrays) -> None:
    order, learnt, learns, slots, tickets, labels = steps
    (fields, times, features), (rows, ends) = given, sets
    center, lower, upper, status = issued
    value, was_lower, was_upper, was_status, covered, loss, error, band_covered, delay = judged
    scoring = state.scoring
    for turn, step in enumerate(order):
        driver.prefetch_ticket(state.tickets, np.int64(tickets[order[min(turn + _PREFETCH_STEPS, len(order) - 1)]]))
        out, seen = step - learnt[step], learnt[step] - 1  # its row among the issued, or the judged
        slot, ticket, label = np.int64(slots[step]), np.int64(tickets[step]), labels[step]
        facts, published = state.tickets.facts[ticket], state.tickets.published[ticket]
        if not learns[step]:
            prediction = Prediction(fields[0, out], fields[1, out], fields[2, out], fields[3, out], fields[4, out])
            driver.issue(state, slot, ticket, prediction, times[out], features[out])
            center[out] = facts[CENTER]
            for level in range(len(published)):
                lower[out, level], upper[out, level] = published[level, LOWER], published[level, UPPER]
                status[out, level] = published[level, STATUS]
            continue
        first, last = (ends[seen], ends[seen + 1]) if len(ends) else (0, 0)
        delay[seen] = driver.learn(state, slot, ticket, label, rows[first:last])
        value[seen], band_lower, band_upper, scale, _ = driver.prediction_at(state.tickets, ticket)
        error[seen] = scores.clipped((label - value[seen]) / (scale if scale > 0 else 1.0))
        band_covered[seen] = int(band_lower <= label <= band_upper) if band_lower <= band_upper else -1
        for level in range(len(published)):
            low, high = published[level, LOWER], published[level, UPPER]
            was_lower[seen, level], was_upper[seen, level] = low, high
            was_status[seen, level] = published[level, STATUS]
            covered[seen, level] = inside = low <= label <= high
            loss[seen, level] = 0.0 if inside else 1.0
            if scoring.loss == scores.DISTANCE and (label < low or label > high):
                loss[seen, level] = min(max(low - label, label - high) / scoring.cap, 1.0)


def _bounds(rows: int, levels: int) -> Arrays:
    """Room for `lower`, `upper` and `status`."""
    return np.empty((rows, levels)), np.empty((rows, levels)), np.empty((rows, levels), np.int8)


def _padded(features: np.ndarray | None, rows: np.ndarray, width: int) -> np.ndarray:
    table = np.full((len(rows), width), math.nan)
    for row, numbers in enumerate(features[rows].tolist() if width and features is not None else ()):
        table[row, : len(numbers or ())] = numbers or ()
    return table


class Bank:
    """Takes `Steps`, and answers with what it issued and how the labels fared. See `operators/steps.py`."""

    def __init__(self, rule: Rule, shape: int) -> None:
        self._state = CalibrationState(rule, shape)
        self._layers, self._features = Stack(rule, self._state), rule.method.features_read
        self.wants_number, self.needs_names = shape != Shape.CLASSES, self._layers.needs_names
        self._probs = None if self.wants_number else TextTable(Shares.of([]))  # by ticket

    def open(self, slots: np.ndarray, names: Sequence[SeriesName] = ()) -> None:
        """Start these slots afresh. If it `needs_names`, they say which series learn from each other."""
        self._state.open(slots)
        self._layers.open(slots, names)

    def close(self, slots: np.ndarray) -> np.ndarray:
        """Returns some slots that stay, whose snapshots must now carry the state that they shared with these."""
        return self._layers.close(slots)

    def advance(self, steps: Steps, events: Events) -> tuple[Issued, Judged]:
        self._state.reserve(int(steps.ticket.max(initial=-1)) + 1)
        if self._probs is None:
            return self._run(steps, steps.label, events, NO_TABLES)
        rows = steps.row[~steps.learn]
        offered = events.probs[rows] if len(rows) and events.probs is not None else Shares.of([])
        self._probs.put(steps.ticket[~steps.learn], offered, self._state.tickets_used)
        return self._run_classes(steps, events, offered.offers(), self._probs[steps.ticket[steps.learn]].offers())

    def snapshot(self, slots: np.ndarray | None = None, tickets: np.ndarray | None = None) -> dict[str, Any]:
        """A copy of these slots and tickets, or of all."""
        slots = np.arange(self._state.slots_used) if slots is None else slots
        tickets = np.arange(self._state.tickets_used) if tickets is None else tickets
        probs = [] if self._probs is None else self._probs[tickets].tolist()
        return self._state.snapshot(slots, tickets) | {"probs": probs, "layers": self._layers.snapshot(slots, tickets)}

    def misfit(self, snapshot: dict[str, Any]) -> str | None:
        return self._state.misfit(snapshot)

    def joint_sets(self, slots: np.ndarray) -> np.ndarray:
        """A number that the parts of one joint region have in common, or -1."""
        return self._layers.joint_sets(slots)

    def labels_needed(self, slots: np.ndarray) -> np.ndarray:
        """By slot and level, how many more labels the warm-up takes."""
        firsts = np.arange(len(self._state.levels)) * self._state.scoring.sides
        return np.maximum(self._state.goals.warmups[firsts] - self._state.states.ages[slots[:, None], firsts], 0)

    def restore(self, slots: np.ndarray, tickets: np.ndarray, snapshot: dict[str, Any]) -> None:
        self._state.restore(slots, tickets, snapshot)
        self._layers.restore(slots, tickets, snapshot.get("layers", {}))
        if self._probs is not None:
            self._probs.put(tickets, Shares.of(snapshot["probs"]), self._state.tickets_used)

    def _given(self, events: Events, rows: np.ndarray) -> Arrays:
        fields = np.full((len(Prediction._fields), len(rows)), math.nan)
        for field, name in enumerate(Prediction._fields):
            if (column := getattr(events, name)) is not None:
                fields[field] = column[rows]
        times = events.ts[rows]
        if events.target_ts is not None:
            times = np.where((targets := events.target_ts[rows]) == NO_TIME, times, targets)
        seconds = np.where((times >= 0) & (times < _ROW_NUMBERS_END), math.nan, times / NS_PER_SECOND)
        return fields, seconds, _padded(events.features, rows, self._features)

    def _run(self, steps: Steps, labels: np.ndarray, events: Events, sets: Arrays) -> tuple[Issued, Judged]:
        rows = steps.row[~steps.learn]
        levels, issues, given = len(self._state.levels), len(rows), self._given(events, rows)
        learns = len(steps) - issues
        issued: tuple[Any, ...] = (np.empty(issues), *_bounds(issues, levels))
        judged: tuple[Any, ...] = (
            np.empty(learns),
            *_bounds(learns, levels),
            np.empty((learns, levels), bool),
            np.empty((learns, levels)),
            np.empty(learns),
            np.empty(learns, np.int8),
            np.empty(learns, np.int32),
        )
        # A series' steps run together, while its state is in the processor's cache. 16 bits sort in linear time.
        order = steps.slot.astype(np.uint16).argsort(kind="stable")
        columns = order, steps.learn.cumsum(), steps.learn, steps.slot, steps.ticket, labels
        _advance(self._state.kernel_state, columns, given, sets, issued, judged)
        answers = Issued(*issued), Judged(*judged)
        self._layers.advance(steps, labels, events, *answers, sets)
        return answers

    def _run_classes(self, steps: Steps, events: Events, offered: Offers, settled: Offers) -> tuple[Issued, Judged]:
        loss, numbers = self._state.scoring.loss, steps.label[steps.learn]
        tables = many_tables(
            settled, numbers, None if steps.label_classes is None else steps.label_classes[steps.learn]
        )
        labels, found, errors = np.zeros(len(steps)), np.empty(len(numbers)), np.empty(len(numbers))
        classes.score_all(loss, *tables, found, errors)
        labels[steps.learn] = found
        issued, judged = self._run(steps, labels, events, tables)
        classes.judge_all(loss, *tables, judged.upper, judged.covered, judged.loss)
        judged.covered[judged.status == NOT_PUBLISHED] = False
        judged.error[:], judged.band_covered[:] = errors, -1
        judged.stranger = unknown_classes(*tables)
        self._fill_sets(issued, offered)
        self._fill_sets(judged, settled)
        return issued, judged

    def _fill_sets(self, answers: Issued | Judged, offers: Offers) -> None:
        """Replace the radii, which the kernel leaves in `upper`, by their sets."""
        sizes = np.empty((len(answers), len(self._state.levels)), np.int64)
        classes.size_all(self._state.scoring.loss, offers.shares, offers.edges, answers.upper, sizes)
        answers.classes = runs(offers.names, offers.edges[:-1].repeat(len(self._state.levels)), sizes.ravel())
        answers.status[(answers.status == Status.OK) & (sizes == 0)] = Status.EMPTY
        answers.lower[:] = answers.upper[:] = math.nan
