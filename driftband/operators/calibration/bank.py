"""Many series under one rule and one shape, advanced a batch at a time."""

import math
from typing import Any

import numpy as np

from driftband.jit import long_kernel
from driftband.operators.calibration import classes, driver, scores
from driftband.operators.calibration.class_tables import NO_TABLES, many_tables, strangers
from driftband.operators.calibration.scores import Prediction, Shape
from driftband.operators.calibration.state import CENTER, LOWER, STATUS, UPPER, CalibrationState, KernelState
from driftband.operators.steps import NOT_PUBLISHED, Issued, Judged, Steps
from driftband.schemas.batches import Events, Status
from driftband.schemas.settings.calibration import Rule
from driftband.schemas.texts import Shares, TextTable
from driftband.schemas.texts.lists import runs
from driftband.schemas.texts.shares import Offers

Arrays = tuple[np.ndarray, ...]


@long_kernel
def _advance(
    state: KernelState, steps: Arrays, given: np.ndarray, sets: Arrays, issued: Arrays, judged: Arrays
) -> None:
    learns, slots, tickets, labels = steps
    rows, ends = sets
    center, lower, upper, status = issued
    value, was_lower, was_upper, was_status, covered, loss, error, band_covered, delay = judged
    scoring, out, seen = state.scoring, 0, 0
    for step in range(len(learns)):
        driver.prefetch_ticket(state.tickets, np.int64(tickets[min(step + 4, len(learns) - 1)]))
        slot, ticket, label = np.int64(slots[step]), np.int64(tickets[step]), labels[step]
        facts, published = state.tickets.facts[ticket], state.tickets.published[ticket]
        if not learns[step]:
            prediction = Prediction(given[0, out], given[1, out], given[2, out], given[3, out], given[4, out])
            driver.issue(state, slot, ticket, prediction)
            center[out] = facts[CENTER]
            for level in range(len(published)):
                lower[out, level], upper[out, level] = published[level, LOWER], published[level, UPPER]
                status[out, level] = published[level, STATUS]
            out += 1
            continue
        first, last = (ends[seen], ends[seen + 1]) if len(ends) else (0, 0)
        delay[seen] = driver.learn(state, slot, ticket, label, rows[first:last])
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
        self._state = CalibrationState(rule, shape, snapshot)
        self.wants_number = shape != Shape.CLASSES
        self._probs = None  # by ticket
        if not self.wants_number:
            self._probs = TextTable(Shares.of([] if snapshot is None else snapshot["probs"]))

    def open(self, slots: np.ndarray) -> None:
        """Start these slots afresh."""
        self._state.open(slots)

    def advance(self, steps: Steps, events: Events) -> tuple[Issued, Judged]:
        self._state.reserve(int(steps.ticket.max(initial=-1)) + 1)
        rows = steps.row[~steps.learn]
        given = np.full((len(Prediction._fields), len(rows)), math.nan)
        for field, name in enumerate(Prediction._fields):
            if (column := getattr(events, name)) is not None:
                given[field] = column[rows]
        if self._probs is None:
            return self._run(steps, steps.label, given, NO_TABLES)
        offered = events.probs[rows] if len(rows) and events.probs is not None else Shares.of([])
        self._probs.put(steps.ticket[~steps.learn], offered, self._state.tickets_used)
        return self._run_classes(steps, given, offered.offers(), self._probs[steps.ticket[steps.learn]].offers())

    def snapshot(self, slots: np.ndarray | None = None, tickets: np.ndarray | None = None) -> dict[str, Any]:
        probs = [] if self._probs is None else self._probs[slice(None) if tickets is None else tickets].tolist()
        return self._state.snapshot(slots, tickets) | {"probs": probs}

    def misfit(self, snapshot: dict[str, Any]) -> str | None:
        return self._state.misfit(snapshot)

    def labels_needed(self, slots: np.ndarray) -> np.ndarray:
        """By slot and level, how many more labels the warm-up takes."""
        firsts = np.arange(len(self._state.levels)) * self._state.scoring.sides
        return np.maximum(self._state.goals.warmups[firsts] - self._state.states.ages[slots[:, None], firsts], 0)

    def restore(self, slots: np.ndarray, tickets: np.ndarray, snapshot: dict[str, Any]) -> None:
        self._state.restore(slots, tickets, snapshot)
        if self._probs is not None:
            self._probs.put(tickets, Shares.of(snapshot["probs"]), self._state.tickets_used)

    def _run(self, steps: Steps, labels: np.ndarray, given: np.ndarray, sets: Arrays) -> tuple[Issued, Judged]:
        levels, issues = len(self._state.levels), given.shape[1]
        learns = len(steps) - issues
        issued: tuple[Any, ...] = (np.empty(issues), *_table(issues, levels))
        judged: tuple[Any, ...] = (
            np.empty(learns),
            *_table(learns, levels),
            np.empty((learns, levels), bool),
            np.empty((learns, levels)),
            np.empty(learns),
            np.empty(learns, np.int8),
            np.empty(learns, np.int32),
        )
        _advance(self._state.kernel_state, (steps.learn, steps.slot, steps.ticket, labels), given, sets, issued, judged)
        return Issued(*issued), Judged(*judged)

    def _run_classes(self, steps: Steps, given: np.ndarray, offered: Offers, settled: Offers) -> tuple[Issued, Judged]:
        loss, numbers = self._state.scoring.loss, steps.label[steps.learn]
        tables = many_tables(
            settled, numbers, None if steps.label_classes is None else steps.label_classes[steps.learn]
        )
        labels, found, errors = np.zeros(len(steps)), np.empty(len(numbers)), np.empty(len(numbers))
        classes.score_all(loss, *tables, found, errors)
        labels[steps.learn] = found
        issued, judged = self._run(steps, labels, given, tables)
        classes.judge_all(loss, *tables, judged.upper, judged.covered, judged.loss)
        judged.covered[judged.status == NOT_PUBLISHED] = False
        judged.error[:], judged.band_covered[:] = errors, -1
        judged.stranger = strangers(*tables)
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
