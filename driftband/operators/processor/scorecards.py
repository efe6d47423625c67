"""How well each series has done at each level, and its latest interval. Warm-up counts towards no figure."""

import math
from typing import Any

import numpy as np

from driftband.jit import inlined, lean_kernel
from driftband.operators.arrays import grown, with_fields
from driftband.operators.steps import NOT_PUBLISHED
from driftband.schemas.batches import REGION_COUNTED, REGION_MISSED, Intervals, Outcomes, Status, widths
from driftband.schemas.texts import NO_TEXTS, Texts, TextTable

# These add up across series. `bounded` intervals have a finite width, and `scored` ones a finite score.
# A joint region is counted by one of its parts, so those counts mean something only when added over all of them.
COUNTS = ("warmup", "judged", "covered", "bounded", "scored", "regions", "regions_missed")
SUMS = ("widths", "errors", "scores")
TALLY = np.dtype([*((name, "i8") for name in COUNTS), *((name, "f8") for name in SUMS)])
_LATEST = [("ts", "i8"), ("value", "f8"), ("lower", "f8"), ("upper", "f8"), ("status", "i1"), ("published", "?")]
SCORECARD = np.dtype(TALLY.descr + _LATEST, align=True)
_WARMUP, _UNBOUNDED = int(Status.WARMUP), int(Status.UNBOUNDED)
_LARGEST_TERM = 1e290  # so that no sum overflows


@inlined
def _score(columns: tuple, row: int) -> float:
    """Each score is least, on average, for the true quantiles, or for the classes likelier than the miss rate."""
    levels, _, lowers, uppers, sizes, labels, covered, status = columns
    lower, upper, label, miss_rate = lowers[row], uppers[row], labels[row], 1 - levels[row]
    if math.isnan(lower):
        return sizes[row] + (0.0 if covered[row] else 1 / miss_rate)
    missed_by = max(lower - label, label - upper, 0.0)
    if math.isinf(lower) == math.isinf(upper) or status[row] == _UNBOUNDED:
        return sizes[row] + 2 * missed_by / miss_rate
    bound = upper if math.isinf(lower) else lower
    return missed_by * (1 / miss_rate - 1) if missed_by > 0 else abs(bound - label)


@lean_kernel
def _score_all(columns: tuple, scores: np.ndarray) -> None:
    for row in range(len(scores)):
        scores[row] = _score(columns, row)


@lean_kernel
def _tally(tallies: np.ndarray, places: np.ndarray, columns: tuple) -> None:
    _, values, _, _, sizes, labels, covered, status = columns
    for row in range(len(places)):
        tally = tallies[places[row]]
        if status[row] == _WARMUP:
            tally.warmup += 1
            continue
        tally.judged += 1
        tally.covered += covered[row]
        error, score = abs(labels[row] - values[row]), _score(columns, row)
        if math.isfinite(error):
            tally.errors += error
        if math.isfinite(sizes[row]):
            tally.bounded += 1
            tally.widths += min(sizes[row], _LARGEST_TERM)
        if math.isfinite(score):
            tally.scored += 1
            tally.scores += min(score, _LARGEST_TERM)


@lean_kernel
def _note_latest(cards: np.ndarray, places: np.ndarray, columns: tuple) -> None:
    ts, value, lower, upper, status = columns
    for row in range(len(places)):
        card = cards[places[row]]
        card.ts, card.value, card.lower, card.upper = ts[row], value[row], lower[row], upper[row]
        card.status, card.published = status[row], True


def _columns(outcomes: Outcomes) -> tuple[np.ndarray, ...]:
    bounds = outcomes.lower, outcomes.upper
    verdicts = widths(*bounds, outcomes.classes), outcomes.label, outcomes.covered, outcomes.status
    return outcomes.level, outcomes.value, *bounds, *verdicts


def interval_scores(outcomes: Outcomes) -> np.ndarray:
    _score_all(_columns(outcomes), scores := np.empty(len(outcomes)))
    return scores


def tally(cards: np.ndarray, places: np.ndarray, outcomes: Outcomes) -> None:
    """Add each outcome to the scorecard at its place."""
    _tally(cards, places, _columns(outcomes))
    if outcomes.region is not None:
        for name, bit in (("regions", REGION_COUNTED), ("regions_missed", REGION_MISSED)):
            np.add.at(cards[name], places[outcomes.region & bit > 0], 1)


class Scorecards:
    """Those of one cohort, by slot and level."""

    def __init__(self, levels: np.ndarray) -> None:
        self._levels = levels
        self.cards = np.zeros((0, len(levels)), SCORECARD)
        self._sets: TextTable[Texts] | None = None  # the latest class sets

    def open(self, slots: np.ndarray) -> None:
        self.cards = grown(self.cards, int(slots.max(initial=-1)) + 1)
        self.cards[slots] = np.zeros(1, SCORECARD)
        if self._sets:
            self._put_sets(self._places(slots), Texts.nulls(len(slots) * len(self._levels)))

    def publish(self, slots: np.ndarray, intervals: Intervals) -> None:
        columns = intervals.ts, intervals.value, intervals.lower, intervals.upper, intervals.status
        _note_latest(self.cards.ravel(), places := self._places(slots), columns)
        if intervals.classes is not None:
            self._put_sets(places, intervals.classes)

    def judge(self, slots: np.ndarray, status: np.ndarray, outcomes: Outcomes) -> None:
        places = self._places(slots)
        published = places if len(places) == len(outcomes) else places[status.ravel() != NOT_PUBLISHED]
        tally(self.cards.ravel(), published, outcomes)

    def latest_sets(self, slots: np.ndarray) -> list[list[str] | None]:
        places = self._places(slots)
        return self._sets[places].tolist() if self._sets else [None] * len(places)

    def snapshot(self, slots: np.ndarray) -> dict[str, Any]:
        sets = self.latest_sets(slots) if self._sets else None
        return {"levels": self._levels.tolist(), "cards": self.cards.take(slots, axis=0), "sets": sets}

    def restore(self, slots: np.ndarray, stored: dict[str, Any]) -> None:
        """A level that is new starts from nothing."""
        _, ours, theirs = np.intersect1d(self._levels, stored["levels"], return_indices=True)
        self.cards[slots[:, None], ours] = with_fields(stored["cards"][:, theirs], SCORECARD)
        if stored["sets"]:
            rows = np.arange(len(slots))[:, None] * len(stored["levels"]) + theirs
            places = self._places(slots).reshape(len(slots), -1)[:, ours]
            self._put_sets(places.ravel(), Texts.of(stored["sets"])[rows.ravel()])

    def _places(self, slots: np.ndarray) -> np.ndarray:
        count, wide = len(self._levels), slots.astype(np.int64)
        return wide if count == 1 else (wide[:, None] * count + np.arange(count)).ravel()

    def _put_sets(self, places: np.ndarray, sets: Texts) -> None:
        self._sets = self._sets or TextTable(NO_TEXTS)
        self._sets.put(places, sets, self.cards.size)
