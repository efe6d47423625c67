"""Calibration of one series in plain Python, with no dataflow: a value at a time, or whole arrays."""

import functools
import sys
import warnings
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping
from math import isfinite, nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftband.errors import UserError
from driftband.operators.calibration import answers, classes, inputs, single
from driftband.operators.calibration.answers import Bands, ClassSet, Interval
from driftband.operators.calibration.class_tables import one_table
from driftband.operators.calibration.scores import Shape, candidates
from driftband.operators.calibration.state import CalibrationState
from driftband.operators.steps import NOT_PUBLISHED
from driftband.schemas.batches import NS_PER_SECOND, STATUS_NAMES
from driftband.schemas.settings.calibration import Rule

_UNDRAINED_LABELS = 20  # in a row, after which a queue is no passing backlog
_NUMBERS = (float, int)
_LARGEST = sys.float_info.max
_NO_FEATURES = np.empty(0)
_new_tuple = tuple.__new__  # three times as fast as a named tuple's constructor


class Calibrator:
    """Online conformal intervals or class sets for one series, in plain Python.

    Each prediction gets an interval, and each label moves later intervals, so that in the long run a share `level` of
    the labels is covered. [Methods](methods.md) says what each method guarantees.

    Keywords are the calibration keys of the [settings](settings.md#top-level): `level`, `method`, `score`, `sides`,
    `risk` and `bounds`. `method` is a name, or a dict of a name and its options. There are three more:

    | Keyword | Meaning |
    | --- | --- |
    | `snapshot` | What to go on from: see `Calibrator.snapshot`. |
    | `max_waiting` | So many predictions with an id may wait, and as many without. Then the oldest is forgotten. |
    | `delay` | How many predictions without an id are meant to be waiting when a label comes, its own included. |

    A calibrator keeps the [score](methods.md#scores) of its first prediction, and later ones must have the fields that
    it needs. It can be pickled, and is not safe to share between threads. Groups, pools and joint regions need a
    `FrameCalibrator`.

    >>> from driftband import Calibrator
    >>> calibrator = Calibrator(level=0.8, method={"name": "aci", "step": 0.01})
    >>> for label in [19.0, 21.0, 20.5, 19.5] * 50:
    ...     interval = calibrator.predict(20.0)
    ...     covered = calibrator.update(label)
    >>> round(interval.lower), round(interval.upper), interval.status
    (19, 21, 'ok')
    """

    def __init__(
        self, *, snapshot: Mapping[str, Any] | None = None, max_waiting: int = 100_000, delay: int = 1, **settings: Any
    ) -> None:
        if max_waiting < 1:
            raise UserError("max_waiting must be at least 1")
        self._rule = inputs.rule(settings)
        if self._rule.pool or self._rule.joint:
            raise UserError("`pool` and `joint` span several series: use a FrameCalibrator")
        self._features, levels = self._rule.method.features_read, len(self._rule.levels)
        self._tally = np.zeros((levels, 2), np.int64)  # see `answers.coverage`
        self._sets, self._verdicts = np.empty((levels, 2), np.int64), np.empty(levels, np.int64)  # kernels answer here
        self._one_level = not isinstance(self._rule.level, list)
        self._max_waiting, self._delay = max_waiting, inputs.delay(delay)
        self._left = self._undrained = 0  # waiting after the last label, and the labels for which that has not shrunk
        self._shape: Shape | None = None
        self._named: OrderedDict[str | int, int] = OrderedDict()  # tickets that wait, by id
        self._unnamed: deque[int] = deque()
        self._forgotten = 0  # unnamed predictions that were dropped, whose labels must not settle later ones
        self._probs: dict[int, Mapping[str, float]] = {}  # by ticket
        self._free: list[int] = []
        self._plain = self._of_classes = False  # what `_shape` says, but quicker to ask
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
        """The `Interval` for a `value`, or the `ClassSet` for `probs`. With a list of levels, a list, ascending.

        The prediction then waits for `Calibrator.update`. Give it an `id` if labels may come out of order, or never.
        `ts` is the time that it is about, from which `auto` learns the calendar. The rest are as in
        [a prediction](events.md).

        >>> from driftband import Calibrator
        >>> classifier, probs = Calibrator(level=0.9), {"cat": 0.58, "dog": 0.4, "fox": 0.02}
        >>> for label in ["cat", "dog"] * 50:
        ...     answer = classifier.predict(probs=probs)
        ...     covered = classifier.update(label)
        >>> answer
        ClassSet(classes=['cat', 'dog'], status='ok')
        """
        seconds = nan if ts is None else inputs.times("ts", ts).item() / NS_PER_SECOND
        context = _NO_FEATURES if features is None else inputs.features(features, 1, self._features)[0]
        if id is not None and id in self._named:
            raise UserError(f"a prediction with id {id!r} is already waiting for its label")
        # The two usual calls skip the general checks, which would take most of their time.
        bare = lower is None and upper is None and scale is None and weight is None
        if bare and probs is None and self._plain and isinstance(value, _NUMBERS) and -_LARGEST < value < _LARGEST:
            lower = upper = scale = weight = nan
        elif bare and probs is not None and value is None and self._of_classes:
            probs = inputs.probabilities(probs)
            value = lower = upper = scale = weight = nan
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
        if probs is not None:
            self._probs[ticket] = probs
            sets = self._class_sets(ticket, probs)
            return sets[0] if self._one_level else sets
        if self._one_level:
            return _new_tuple(Interval, (low, high, center, STATUS_NAMES[status]))
        published = self._state.tickets.published[ticket].tolist()
        return [Interval(low, high, center, STATUS_NAMES[int(status)]) for low, high, status in published]

    def peek(self, value: float | None = None, **fields: Any) -> Any:
        """What `Calibrator.predict` would return. Nothing changes, and no prediction waits.

        >>> from driftband import Calibrator
        >>> calibrator = Calibrator()
        >>> _ = calibrator.run([20.0] * 100, [19.0, 21.0] * 50)
        >>> calibrator.peek(20.0) == calibrator.predict(20.0)
        True
        """
        # Issuing moves a method's state, so a copy does it. `copy.copy` would go through a whole snapshot.
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._named, twin._unnamed, twin._probs, twin._free = OrderedDict(), deque(), {}, []
        twin._issue = twin._first_issue
        if self._shape is not None:
            twin._state = self._state.without_tickets()
        return twin.predict(value, **fields)

    def update(self, label: Any, id: str | int | None = None) -> Any:
        """Learn the label of the prediction with this `id`, or else of the oldest that has no id.

        A label is a number, a class, or a list of classes. Returns whether the answer that was given for that
        prediction covered it, or a list by level. `None` means that there was nothing to judge: the prediction was
        forgotten, the level is newer than it, or the label is NaN or `None`, which stands for one that never came.

        Without ids, a label that is left out pairs every later one with the wrong prediction. So there is a warning
        when more predictions than `delay` have been waiting for 20 labels. An unknown or forgotten id is an error.

        >>> from driftband import Calibrator
        >>> calibrator = Calibrator(method="cop")
        >>> _ = calibrator.run([20.0] * 100, [19.0, 21.0] * 50)
        >>> _ = calibrator.predict(21.0, id="monday"), calibrator.predict(22.0, id="tuesday")
        >>> calibrator.update(40.0, id="tuesday"), calibrator.update(21.2, id="monday")
        (False, True)
        """
        if not (self._unnamed if id is None else id in self._named):
            which = "without an id" if id is None else f"with id {id!r}"
            raise UserError(f"no prediction {which} is waiting for a label")
        if self._of_classes:
            label = None if inputs.is_missing(label) else classes.true_classes(label)
        elif not (isinstance(label, float) and isfinite(label)):
            label = None if inputs.is_missing(label) else inputs.number("label", label)
        if self._forgotten and id is None:
            self._forgotten -= 1
            return None
        ticket = self._unnamed.popleft() if id is None else self._named.pop(id)
        if id is None and (self._unnamed or self._left):
            self._watch_queue()
        if label is None:
            self._release(ticket)
            return None
        self._free.append(ticket)
        if self._of_classes:
            table = one_table(self._probs.pop(ticket), label)
            self._learn(self._kernel_state, ticket, table, self._tally, self._verdicts)
            if self._one_level:
                return single.VERDICTS[self._verdicts.item()]
            return [single.VERDICTS[verdict] for verdict in self._verdicts.tolist()]
        covered = self._learn(self._kernel_state, ticket, label, self._tally)
        if self._one_level:
            return covered
        published = self._state.tickets.published[ticket].tolist()
        return [None if status == NOT_PUBLISHED else low <= label <= high for low, high, status in published]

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
        """The `Bands` for a history of numbers, in which each label became known `delay` rows later.

        A label of NaN is one that never came. `values` may begin with NaN, as in `run(y.shift(1), y)`, and those rows
        have no bounds. The keywords are those of `Calibrator.predict`, as arrays; `ts` defaults to a pandas index of
        times. On return every label has been learnt, so the calibrator is ready for live values.

        >>> import numpy as np
        >>> from driftband import Calibrator
        >>> labels = np.random.default_rng(0).normal(size=5_000)
        >>> bands = Calibrator(level=0.9).run(np.zeros(5_000), labels, delay=3)
        >>> print(np.mean((bands.lower <= labels) & (labels <= bands.upper)).round(1))
        0.9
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
        bands = answers.blank_bands(rows, levels)
        # Copies are all of one type, so the kernel is compiled once whichever fields are given.
        arguments = tuple(column[made].copy() for column in (*columns, seconds)), context[made], known[made]
        out = tuple(column[made] for column in bands)
        single.run(self._kernel_state, np.array(self._free[-in_flight:]), *arguments, out, self._tally)
        return Bands(*(column.reshape(rows) for column in bands)) if self._one_level else bands

    def coverage(self) -> Any:
        """The share of labels that were covered so far, past the warm-up, or a list by level. NaN before the first.

        >>> import numpy as np
        >>> from driftband import Calibrator
        >>> calibrator = Calibrator(level=[0.5, 0.9])
        >>> _ = calibrator.run(np.zeros(5_000), np.random.default_rng(0).normal(size=5_000))
        >>> [round(share, 1) for share in calibrator.coverage()]
        [0.5, 0.9]
        """
        return answers.coverage(self._tally, not self._one_level)

    def snapshot(self) -> dict[str, Any]:
        """A copy of all that was learnt and all that waits, as dicts, lists and numpy arrays.

        Give it to a new calibrator with the same settings. Only the levels may differ.

        >>> from driftband import Calibrator
        >>> calibrator = Calibrator()
        >>> _ = calibrator.run([20.0] * 100, [19.0, 21.0] * 50)
        >>> restored = Calibrator(snapshot=calibrator.snapshot())
        >>> restored.predict(20.0) == calibrator.predict(20.0)
        True
        """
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
        """The first prediction fixes the score, and so the arrays."""
        if self._shape is None:
            self._state = CalibrationState(self._rule, shape, stored)
            if stored is None:
                self._state.open(np.zeros(1, int))
            self._kernel_state = self._state.kernel_state
            self._shape, self._plain, self._of_classes = shape, shape == Shape.RESIDUAL, shape == Shape.CLASSES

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
        """Puts the compiled kernel in its own place, as `_first_learn` does."""
        self._issue = single.compiled(single.issue, self._kernel_state, 0, nan, nan, nan, nan, nan, nan, _NO_FEATURES)
        return self._issue(*arguments)

    def _first_learn(self, *arguments: Any) -> Any:
        self._learn = single.compiled(single.learn_classes if self._of_classes else single.learn, *arguments)
        return self._learn(*arguments)

    def _class_sets(self, ticket: int, probs: Mapping[str, float]) -> list[ClassSet]:
        names, shares = sorted(probs, key=probs.__getitem__, reverse=True), np.array(list(probs.values()))
        single.size_sets(self._state.scoring.loss, self._state.tickets.published, ticket, shares, self._sets)
        return [_new_tuple(ClassSet, (names[:size], STATUS_NAMES[status])) for size, status in self._sets.tolist()]
