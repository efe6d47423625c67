"""Calibration of one series in plain Python, with no dataflow: a value at a time, or whole arrays."""

import copy
import functools
import warnings
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Mapping
from math import isfinite, nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftband.errors import UserError
from driftband.operators.calibration import classes, inputs, single
from driftband.operators.calibration.answers import Bands, ClassSet, Interval
from driftband.operators.calibration.class_tables import one_table
from driftband.operators.calibration.scores import Shape, candidates
from driftband.operators.calibration.state import STATUS, UPPER, CalibrationState
from driftband.operators.steps import NOT_PUBLISHED
from driftband.schemas.batches import NS_PER_SECOND, STATUS_NAMES, Status
from driftband.schemas.settings.calibration import Rule

_UNDRAINED_LABELS = 20  # in a row, after which a queue is no passing backlog
_NUMBERS = (float, int)
_NO_FEATURES = np.empty(0)
_new_tuple = tuple.__new__  # three times as fast as a named tuple's constructor


class Calibrator:
    """Online conformal intervals or class sets for one series.

    Keywords are those of the settings file: `level`, `method`, `score`, `sides`, `risk` and `bounds`.
    `method` may be just a name. Of the waiting predictions, `max_waiting` with an id are kept, and as many
    without; beyond that the oldest is forgotten. Without ids, each label is taken for that of the oldest
    prediction, and `delay` says how many are meant to wait for theirs: if more do for long, that is warned of.
    """

    def __init__(
        self, *, snapshot: Mapping[str, Any] | None = None, max_waiting: int = 100_000, delay: int = 1, **settings: Any
    ) -> None:
        if max_waiting < 1:
            raise UserError("max_waiting must be at least 1")
        self._rule = inputs.rule(settings)
        if self._rule.pool or self._rule.joint:
            raise UserError("`pool` and `joint` span several series: use a FrameCalibrator")
        self._features, self._tally = self._rule.method.features_read, np.zeros((len(self._rule.levels), 2), np.int64)
        self._one_level = not isinstance(self._rule.level, list)
        self._max_waiting, self._delay = max_waiting, inputs.delay(delay)
        self._left = self._undrained = 0  # waiting after the last label, and the labels for which that has not shrunk
        self._shape: Shape | None = None
        self._named: OrderedDict[str | int, int] = OrderedDict()  # tickets that wait, by id
        self._unnamed: deque[int] = deque()
        self._forgotten = 0  # unnamed predictions that were dropped, whose labels must not settle later ones
        self._probs: dict[int, Mapping[str, float]] = {}  # by ticket
        self._free: list[int] = []
        self._plain = self._numeric = False  # the calls that can skip the general checks
        self._issue: Callable[..., Any] = self._first_issue
        self._learn: Callable[..., Any] = self._first_learn
        if snapshot:
            self._restore(snapshot)

    def predict(
        self,
        value: float | None = None,
        id: str | int | None = None,
        lower: float | None = None,
        upper: float | None = None,
        scale: float | None = None,
        weight: float | None = None,
        probs: Mapping[Any, float] | None = None,
        ts: Any = None,
        features: ArrayLike | None = None,
    ) -> Any:
        """The `Interval`, or for `probs` the `ClassSet`. With a list of levels, a list of them, ascending.

        `ts` is the time that the prediction is about.
        """
        seconds = nan if ts is None else inputs.times("ts", ts).item() / NS_PER_SECOND
        context = _NO_FEATURES if features is None else inputs.features(features, 1, self._features)[0]
        if id is not None and id in self._named:
            raise UserError(f"a prediction with id {id!r} is already waiting for its label")
        bare = lower is None and upper is None and scale is None and weight is None and probs is None
        if bare and self._plain and isinstance(value, _NUMBERS) and -1e308 < value < 1e308:
            lower = upper = scale = weight = nan
        else:
            given = dict(value=value, lower=lower, upper=upper, scale=scale, weight=weight, probs=probs)
            (value, lower, upper, scale, weight), probs = self._checked(given)
        if not self._free:
            self._add_tickets(1)
        ticket = self._free.pop()
        if id is None:
            self._unnamed.append(ticket)
            if len(self._unnamed) > self._max_waiting:
                self._release(self._unnamed.popleft())
                self._forgotten += 1
        else:
            self._named[id] = ticket
            if len(self._named) > self._max_waiting:
                self._release(self._named.popitem(last=False)[1])
        low, high, center, status = self._issue(
            self._kernel_state, ticket, value, lower, upper, scale, weight, seconds, context
        )
        if self._numeric and self._one_level:
            return _new_tuple(Interval, (low, high, center, STATUS_NAMES[status]))
        if probs is not None:
            self._probs[ticket] = probs
        answers = self._intervals(ticket, center) if probs is None else self._sets(ticket, probs)
        return answers[0] if self._one_level else answers

    def peek(self, value: float | None = None, **fields: Any) -> Any:
        """What `predict` would return. Nothing changes, and no prediction waits."""
        # Issuing moves a method's state, so a copy does it.
        twin = copy.copy(self)
        twin._named, twin._unnamed, twin._probs, twin._free = OrderedDict(), deque(), {}, []
        twin._issue = twin._first_issue
        if self._shape is not None:
            twin._state = self._state.without_tickets()
        return twin.predict(value, **fields)

    def update(self, label: Any, id: str | int | None = None) -> Any:
        """Learn the label of the prediction with this `id`, or else of the oldest that has no id.

        Returns whether it was covered, or a list by level. `None` is an interval forgotten or never issued, or
        the answer to a label of NaN or `None`, which is one that never came.
        """
        if not (self._unnamed if id is None else id in self._named):
            which = "without an id" if id is None else f"with id {id!r}"
            raise UserError(f"no prediction {which} is waiting for a label")
        if not (self._numeric and isinstance(label, float) and isfinite(label)):
            read = functools.partial(inputs.number, "label") if self._numeric else classes.true_classes
            label = None if inputs.is_missing(label) else read(label)
        if self._forgotten and id is None:
            self._forgotten -= 1
            return None
        ticket = self._unnamed.popleft() if id is None else self._named.pop(id)
        if id is None and (self._unnamed or self._left):
            self._watch_queue()
        if label is None:
            self._release(ticket)
            return None
        if self._numeric:
            covered = self._learn(self._kernel_state, ticket, label, self._tally)
            if self._one_level:
                self._free.append(ticket)
                return covered
            published = self._state.tickets.published[ticket].tolist()
            inside = [low <= label <= high for low, high, _ in published]
        else:
            published, inside = self._state.tickets.published[ticket].tolist(), self._learn_classes(ticket, label)
            counted = np.array([level[STATUS] not in (NOT_PUBLISHED, Status.WARMUP) for level in published])
            self._tally += np.column_stack([counted, counted & inside])
        verdicts = [
            None if level[STATUS] == NOT_PUBLISHED else hit for level, hit in zip(published, inside, strict=True)
        ]
        self._release(ticket)
        return verdicts[0] if self._one_level else verdicts

    def run(
        self,
        values: ArrayLike,
        labels: ArrayLike,
        delay: int = 1,
        *,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        scale: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        ts: ArrayLike | None = None,
        features: ArrayLike | None = None,
    ) -> Bands:
        """Intervals for a history in which each label became known `delay` rows later. NaN is no label.

        `values` may begin with NaN, for rows with no prediction yet. `ts` defaults to a pandas index of times.
        Every label has been learnt on return.
        """
        delay, index = inputs.delay(delay), inputs.index_of(labels, values)
        given = dict(value=values, lower=lower, upper=upper, scale=scale, weight=weight)
        known = inputs.labels(labels, index)
        rows, levels = len(known), len(self._rule.levels)
        begun = np.logical_or.accumulate(~np.isnan(inputs.column("value", values, rows)))
        if ts is None and index is not None and index.dtype.kind == "M":
            ts = index
        seconds = inputs.column("ts", None if ts is None else inputs.times("ts", ts, index) / NS_PER_SECOND, rows)
        columns, context = inputs.columns(given, begun, index), inputs.features(features, rows, self._features)
        self._settle(inputs.shape_for(self._rule, self._shape, given))
        in_flight, made = max(1, min(delay, rows)), slice(rows - np.count_nonzero(begun), None)
        self._add_tickets(in_flight - len(self._free))
        bands = Bands.blank(rows, levels)
        # Copies are all of one type, so the kernel is compiled once whichever fields are given.
        arguments = tuple(column[made].copy() for column in (*columns, seconds)), context[made], known[made]
        out = tuple(column[made] for column in bands)
        single.run(self._kernel_state, np.array(self._free[-in_flight:]), *arguments, out, self._tally)
        return Bands(*(column.reshape(rows) for column in bands)) if self._one_level else bands

    def coverage(self) -> Any:
        """The share of labels that were covered so far, past the warm-up, or a list by level. NaN before the first."""
        shares = [covered / judged if judged else nan for judged, covered in self._tally.tolist()]
        return shares[0] if self._one_level else shares

    def snapshot(self) -> dict[str, Any]:
        """A copy of all that was learnt and all that waits, for `Calibrator(snapshot=...)`."""
        if self._shape is None:
            return {}
        return {
            "shape": int(self._shape),
            "store": self._state.snapshot(),
            "named": [list(entry) for entry in self._named.items()],
            "unnamed": list(self._unnamed),
            "forgotten": self._forgotten,
            "tally": [[level, *counts] for level, counts in zip(self._rule.levels, self._tally.tolist(), strict=True)],
            "probs": [[ticket, dict(probs)] for ticket, probs in self._probs.items()],
        }

    def __reduce__(self) -> tuple[Callable[[], "Calibrator"], tuple[()]]:
        settings = self._rule.model_dump(include=set(Rule.model_fields))
        settings |= {"max_waiting": self._max_waiting, "delay": self._delay}
        return functools.partial(Calibrator, snapshot=self.snapshot(), **settings), ()

    def _restore(self, snapshot: Mapping[str, Any]) -> None:
        allowed = candidates(self._rule)
        self._settle(Shape(snapshot["shape"]) if snapshot["shape"] in allowed else allowed[0], snapshot["store"])
        self._named, self._unnamed = OrderedDict(snapshot["named"]), deque(snapshot["unnamed"])
        self._probs, self._forgotten = dict(snapshot["probs"]), snapshot["forgotten"]
        tally = {level: counts for level, *counts in snapshot.get("tally", [])}
        self._tally[:] = [tally.get(level, (0, 0)) for level in self._rule.levels]
        self._free = sorted(set(range(self._state.tickets_used)) - {*self._named.values(), *self._unnamed})

    def _checked(self, given: dict[str, Any]) -> tuple[list[float], dict[str, float] | None]:
        shape = inputs.shape_for(self._rule, self._shape, given)
        fields = inputs.fields(given)
        probs = inputs.probabilities(given["probs"]) if shape == Shape.CLASSES else None
        self._settle(shape)
        return fields, probs

    def _settle(self, shape: Shape, stored: dict[str, Any] | None = None) -> None:
        if self._shape is None:
            self._state = CalibrationState(self._rule, shape, stored)
            if stored is None:
                self._state.open(np.zeros(1, int))
            self._kernel_state = self._state.kernel_state
            self._shape, self._plain, self._numeric = shape, shape == Shape.RESIDUAL, shape != Shape.CLASSES

    def _add_tickets(self, count: int) -> None:
        if count > 0:
            before = self._state.tickets_used
            self._state.reserve(before + max(count, before))
            self._free += range(before, self._state.tickets_used)
            self._kernel_state = self._state.kernel_state

    def _watch_queue(self) -> None:
        left, before, self._left = len(self._unnamed), self._left, len(self._unnamed)
        self._undrained = self._undrained + (left >= before) if left >= self._delay else 0
        if self._undrained == _UNDRAINED_LABELS and left >= before:
            warnings.warn(
                f"each label is being matched with the prediction made {left} before the latest. If labels do come "
                f"that late, pass delay={left + 1} to Calibrator. If not, a prediction got no label: give ids, "
                "call update(None) for it, or use peek() to only look",
                stacklevel=3,
            )

    def _release(self, ticket: int) -> None:
        self._free.append(ticket)
        self._probs.pop(ticket, None)

    def _first_issue(self, *arguments: Any) -> Any:
        self._issue = single.compiled(single.issue, self._kernel_state, 0, nan, nan, nan, nan, nan, nan, _NO_FEATURES)
        return self._issue(*arguments)

    def _first_learn(self, *arguments: Any) -> Any:
        self._learn = single.compiled(single.learn if self._numeric else single.learn_classes, *arguments)
        return self._learn(*arguments)

    def _intervals(self, ticket: int, center: float) -> list[Any]:
        published = self._state.tickets.published[ticket].tolist()
        return [Interval(low, high, center, STATUS_NAMES[int(status)]) for low, high, status in published]

    def _radii(self, ticket: int) -> np.ndarray:
        return self._state.tickets.published[ticket : ticket + 1, :, UPPER].copy()

    def _sets(self, ticket: int, probs: Mapping[str, float]) -> list[Any]:
        radii, names = self._radii(ticket), sorted(probs, key=probs.__getitem__, reverse=True)
        sizes, shares = np.empty(radii.shape, np.int64), np.array(list(probs.values()))
        classes.size_all(self._state.scoring.loss, shares, np.array([0, len(probs)]), radii, sizes)
        statuses = self._state.tickets.published[ticket, :, STATUS].tolist()
        return [
            ClassSet(names[:size], "empty" if status == Status.OK and not size else STATUS_NAMES[int(status)])
            for size, status in zip(sizes[0].tolist(), statuses, strict=True)
        ]

    def _learn_classes(self, ticket: int, truth: Collection[str]) -> list[bool]:
        loss, radii, table = self._state.scoring.loss, self._radii(ticket), one_table(self._probs[ticket], truth)
        score, covered = np.empty(1), np.empty(radii.shape, bool)
        classes.score_all(loss, *table, score, np.empty(1))
        classes.judge_all(loss, *table, radii, covered, np.empty(radii.shape))
        self._learn(self._kernel_state, ticket, score.item(), table[0])
        return covered[0].tolist()
