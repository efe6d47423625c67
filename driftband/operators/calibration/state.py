"""The arrays behind a bank: what they hold, how they grow, and how they are saved and restored."""

import copy
import math
from typing import Any, NamedTuple, Self

import numpy as np

from driftband.errors import UserError
from driftband.operators.arrays import grown
from driftband.operators.calibration import methods
from driftband.operators.calibration.methods import recent
from driftband.operators.calibration.scores import Scoring, Shape, scoring_for
from driftband.operators.calibration.upgrade import upgraded
from driftband.operators.steps import NOT_PUBLISHED
from driftband.schemas.settings.calibration import Rule

# A ticket's facts: its `Prediction`, its series' age when it was issued, its centre, and its learnt limits.
VALUE, BAND_LOWER, BAND_UPPER, SCALE, WEIGHT, ISSUED_AT, CENTER, FLOOR, CEILING, FACTS = range(10)
# What was published for each level.
LOWER, UPPER, STATUS, _PUBLISHED = range(4)
# What a setting is taken to be where it was not stored. Only `method.cdf` can be absent, and only with these values.
_UNSTORED = "empirical or kernel"
_ROUNDING = 1e-6  # so that a miss rate of 1 - 0.9 counts as a tenth


class Goals(NamedTuple):
    """One entry a track."""

    miss_rates: np.ndarray
    warmups: np.ndarray
    losses: np.ndarray  # scratch space


class States(NamedTuple):
    """One row a slot: see `Series`."""

    shared: np.ndarray
    tracks: np.ndarray
    window: np.ndarray
    ages: np.ndarray


class Tickets(NamedTuple):
    """One row a ticket. The last three are its `Memo`."""

    facts: np.ndarray
    published: np.ndarray
    radii: np.ndarray
    memo_shared: np.ndarray
    memo_tracks: np.ndarray


class KernelState(NamedTuple):
    """All that a kernel needs of a `CalibrationState`."""

    config: Any
    scoring: Scoring
    goals: Goals
    states: States
    tickets: Tickets


class CalibrationState:
    """The state of many series, a row of `states` each, and of their waiting predictions, a row of `tickets` each."""

    def __init__(self, rule: Rule, shape: int, snapshot: dict[str, Any] | None = None) -> None:
        self.levels = rule.levels
        self.scoring = scoring_for(rule, shape)
        task = self.scoring.task(self.levels)
        self.plan = plan = methods.plan(rule.method, task)
        tracks = len(task.miss_rates)
        # Of n + 1 exchangeable scores, the newest is the largest once in n + 1: fewer labels can bound nothing.
        fewest = [math.ceil(1 / miss_rate - 1 - _ROUNDING) or 1 for miss_rate in task.miss_rates]
        warmups = fewest if rule.method.warmup is None else [rule.method.warmup] * tracks
        self.goals = Goals(task.miss_rates, np.array(warmups, np.int64), np.zeros(tracks))
        self.states = States(
            shared=np.zeros((0, plan.shared)),
            tracks=np.zeros((0, tracks, plan.per_track)),
            window=np.zeros((0, 1 if task.mirrored else task.sides, recent.width(plan.window, plan.ranked))),
            ages=np.zeros((0, tracks + 1), np.int64),
        )
        self.tickets = Tickets(
            facts=np.zeros((0, FACTS)),
            published=np.zeros((0, len(self.levels), _PUBLISHED)),
            radii=np.zeros((0, tracks)),
            memo_shared=np.zeros((0, plan.memo_shared)),
            memo_tracks=np.zeros((0, tracks, plan.memo_per_track)),
        )
        self.slots_used = self.tickets_used = 0
        # The settings that give the stored numbers their meaning.
        self._meaning = {
            "method.name": rule.method.name,
            "score": Shape(shape).name.lower(),
            "sides": "both" if task.classes else rule.sides,
            "risk.loss": rule.risk.loss,
            **dict(plan.fixed),
        }
        if snapshot is not None:
            slots, tickets = np.arange(len(snapshot["states"]["ages"])), np.arange(len(snapshot["tickets"]["facts"]))
            self.open(slots)
            self.restore(slots, tickets, snapshot)

    @property
    def kernel_state(self) -> KernelState:
        return KernelState(self.plan.config, self.scoring, self.goals, self.states, self.tickets)

    def without_tickets(self) -> Self:
        """A copy of the series."""
        twin = copy.copy(self)
        twin.states, twin.tickets = States(*map(np.copy, self.states)), Tickets(*(a[:0] for a in self.tickets))
        twin.tickets_used = 0
        return twin

    def open(self, slots: np.ndarray) -> None:
        reused = slots[slots < self.slots_used]
        self.slots_used = max(self.slots_used, int(slots.max(initial=-1)) + 1)
        self.states = States(*(grown(array, self.slots_used) for array in self.states))
        for array in self.states:
            array[reused] = 0

    def reserve(self, tickets: int) -> None:
        if tickets > self.tickets_used:
            self.tickets_used = tickets
            self.tickets = Tickets(*(grown(array, tickets) for array in self.tickets))

    def snapshot(self, slots: np.ndarray | None = None, tickets: np.ndarray | None = None) -> dict[str, Any]:
        """A copy of these slots and tickets, or of all."""
        slots = np.arange(self.slots_used) if slots is None else slots
        tickets = np.arange(self.tickets_used) if tickets is None else tickets
        return {
            "settings": dict(self._meaning),
            "levels": list(self.levels),
            "states": {name: array[slots] for name, array in self.states._asdict().items()},
            "tickets": {name: array[tickets] for name, array in self.tickets._asdict().items()},
        }

    def misfit(self, snapshot: dict[str, Any]) -> str | None:
        """Why a snapshot cannot be restored under these settings."""
        for setting in self._meaning | snapshot["settings"]:
            value = self._meaning.get(setting, _UNSTORED)
            if (stored := snapshot["settings"].get(setting, _UNSTORED)) != value:
                return (
                    f"{setting} is {value!r}, but the stored state was learnt with {stored!r}: "
                    "set it back, or start from an empty state"
                )
        return None

    def restore(self, slots: np.ndarray, ticket_numbers: np.ndarray, snapshot: dict[str, Any]) -> None:
        """Fill these open slots and these tickets with a snapshot's rows."""
        if misfit := self.misfit(snapshot):
            raise UserError(misfit)
        snapshot = upgraded(snapshot)
        states, tickets = States(**snapshot["states"]), Tickets(**snapshot["tickets"])
        sides = self.scoring.sides
        distances = np.abs(np.subtract.outer(self.levels, snapshot["levels"]))
        nearest, added = distances.argmin(axis=1), distances.min(axis=1) > 0
        tracks = (nearest[:, None] * sides + np.arange(sides)).ravel()
        same_window = states.window.shape[1:] == self.states.window.shape[1:]
        restored = States(
            states.shared,
            states.tracks.take(tracks, axis=1),
            states.window if same_window else recent.resized(states.window, self.plan.window, self.plan.ranked),
            states.ages.take([*tracks, -1], axis=1),
        )
        waiting = Tickets(
            tickets.facts,
            tickets.published.take(nearest, axis=1),
            tickets.radii.take(tracks, axis=1),
            tickets.memo_shared,
            tickets.memo_tracks.take(tracks, axis=1),
        )
        # Kernels check no index, so rows of another width must never reach them.
        for found, wanted in zip((*restored, *waiting), (*self.states, *self.tickets), strict=True):
            if found.shape[1:] != wanted.shape[1:]:
                raise UserError("the stored state does not fit this version of method.name: start afresh")
        new_tracks = np.flatnonzero(added.repeat(sides))
        restored.tracks[:, new_tracks] = restored.ages[:, new_tracks] = 0
        waiting.published[:, added] = np.nan, np.nan, NOT_PUBLISHED
        self.reserve(int(ticket_numbers.max(initial=-1)) + 1)
        for array, rows in zip(self.states, restored, strict=True):
            array[slots] = rows
        for array, rows in zip(self.tickets, waiting, strict=True):
            array[ticket_numbers] = rows
