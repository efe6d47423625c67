"""What every method is given, and what it must do.

A *track* is one side of one level: track `i` has side `i % sides`, and levels ascend. For each prediction a
method gives every track a *radius*. A label gives every side a *score*, and a track misses when the score
exceeds the radius. Bounds, class sets, nesting and warm-up are not the method's concern.

A method's module has a `plan(settings, task) -> Plan`, and calls `register` once with two parts:

    issue(config, series, memo, request) -> float
        Fills `memo.radii` (infinity is unbounded; never NaN) and any notes of its own. Returns its forecast
        of side 0's score, or 0. That is published as the centre, and is not added to the radii.
    learn(config, series, memo, feedback) -> None
        Gets back the memo of the prediction that the label settles, however late.

State starts as zeros. A level added to stored state starts as zeros beside the old shared state; predictions
that waited from before teach it a loss equal to its miss rate, with the nearest level's memo.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

# Scores and weights are clipped to this size, so that a sum of their products stays finite.
LARGEST = 1e150


class Task(NamedTuple):
    miss_rates: np.ndarray  # float64 [track]
    sides: int  # 1 or 2
    mirrored: bool  # there are two sides, and side 1's score is minus side 0's
    signed: bool  # side 0's score is a signed residual, so a forecast of it moves the centre
    classes: bool  # scores lie between 0 and 1
    risk: bool  # a loss may be a fraction; it is still 0 whenever the score is within the radius


class Plan(NamedTuple):
    """A method's constants, and how many float64 it needs. Only `window` may depend on the levels."""

    config: Any  # a NamedTuple of numbers, whose class has a name of its own and picks the method
    shared: int = 0
    per_track: int = 0
    memo_shared: int = 0
    memo_per_track: int = 0
    window: int = 0  # scores kept by `recent.remember`
    ranked: bool = False  # kept by `ranked.remember` instead
    fixed: tuple[tuple[str, Any], ...] = ()  # settings whose change would make nonsense of stored state


class Series(NamedTuple):
    """One series' state. A method writes `shared`, `tracks` and, through its helpers, `window`."""

    shared: np.ndarray  # float64
    tracks: np.ndarray  # float64 [track, per_track]
    window: np.ndarray  # float64 [1 if mirrored else side, ...]
    ages: np.ndarray  # int64 [track]: labels learnt, this one included; `ages[-1]` is the series' own
    miss_rates: np.ndarray  # float64 [track]
    warmups: np.ndarray  # int64 [track]: radii are published from this age on
    sides: int
    mirrored: bool


class Memo(NamedTuple):
    """What waits with a prediction. It holds leftovers until `issue` writes it."""

    radii: np.ndarray  # float64 [track]
    shared: np.ndarray  # float64
    tracks: np.ndarray  # float64 [track, memo_per_track]
    limits: np.ndarray  # float64 [2]: a floor and a ceiling for finite bounds. They come infinite, and may be left so


class Request(NamedTuple):
    """The prediction. For a signed score, its label will be `value + scale * score` on side 0."""

    value: float
    scale: float  # 0 when the score is not signed
    weight: float
    half_width: float  # of the model's own band, else 0
    time: float  # epoch seconds: the time that it is about, else when it was made; NaN if unknown
    features: np.ndarray  # float64; NaN where there is none


class Feedback(NamedTuple):
    scores: tuple[float, float]  # by side
    losses: np.ndarray  # float64 [track]: `err`, judged on the memo's radius
    delay: int  # 1 + the labels learnt since the prediction was issued
    weight: float
    label: float


def issue(config: Any, series: Series, memo: Memo, request: Request) -> float:
    raise TypeError("only kernels call this")


def learn(config: Any, series: Series, memo: Memo, feedback: Feedback) -> None:
    raise TypeError("only kernels call this")


def register(config_class: type, issue_part: Any, learn_part: Any) -> None:
    """Make kernels run these parts for a config of this class.

    numba cannot cache a kernel that takes a function, but it can choose one by an argument's type.
    """

    def offer(hook: Any, chosen: Any) -> None:
        @overload(hook, jit_options=chosen.targetoptions, strict=False)
        def when_ours(config: Any, series: Any, memo: Any, given: Any) -> Any:
            return chosen.py_func if config.instance_class is config_class else None

    offer(issue, issue_part)
    offer(learn, learn_part)
