"""Column batches: what moves between decoder, join, calibrators and encoder.

Times are int64 epoch nanoseconds.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from driftband.schemas.columns import Columns
from driftband.schemas.notices import Alert, Reject
from driftband.schemas.texts import NO_TEXTS, Shares, Texts
from driftband.schemas.texts.lists import members

NS_PER_MS, NS_PER_SECOND = 1_000_000, 1_000_000_000
_HELD_AS = dict.fromkeys(("stream", "id", "classes", "label_classes", "group", "ellipsoid"), Texts) | {"probs": Shares}


class Source(NamedTuple):
    """Where records came from: a Kafka partition or a file."""

    topic: str | None = None
    partition: int | None = None
    file: str | None = None

    def locate(self, position: int) -> dict[str, Any]:
        """The fields with which a reject points at one record."""
        if self.topic is not None:
            return {"topic": self.topic, "partition": self.partition, "offset": position}
        return {} if self.file is None else {"file": self.file, "line": position}


@dataclass(slots=True)
class _Named(Columns):
    """Its `Texts` may be given as arrays of objects."""

    def __post_init__(self) -> None:
        for name, kind in _HELD_AS.items():
            if isinstance(column := getattr(self, name, None), np.ndarray):
                setattr(self, name, kind.of(column))


@dataclass(slots=True)
class Events(_Named):
    """A batch of predictions and labels as numpy columns, with every default filled in.

    `calibrate` takes it on either input, and checks nothing, so it must be valid. Text may be given as arrays of `str`.
    Times are int64 epoch nanoseconds. `id_given` is false where the id only stands for `ts`, so that a repeat is no
    duplicate, and `position` is the number by which a reject points at a row. In an optional column, a blank is NaN,
    `None` or the smallest int64.

    >>> import numpy as np
    >>> from driftband import Events
    >>> events = Events(
    ...     is_label=np.array([False, True]),
    ...     stream=np.array(["pump", "pump"]),
    ...     id=np.array(["42", "42"]),
    ...     id_given=np.array([True, True]),
    ...     ts=np.array([1_767_225_600, 1_767_225_660]) * 10**9,
    ...     value=np.array([41.5, 41.9]),
    ...     position=np.arange(2),
    ... )
    >>> len(events), events.stream[0]
    (2, 'pump')
    """

    is_label: np.ndarray  # bool
    stream: Texts
    id: Texts  # one taken from a time is that time in epoch ms, with a fraction only if it has one
    id_given: np.ndarray  # bool; false when the id came from `ts`, so that a repeat is no duplicate
    ts: np.ndarray  # int64
    value: np.ndarray  # float64; NaN for a prediction with only `probs`, and for a label that is no number
    position: np.ndarray  # int64: Kafka offset or file line
    source: np.ndarray | None = None  # Source
    target_ts: np.ndarray | None = None  # int64
    model: np.ndarray | None = None  # str
    horizon: np.ndarray | None = None  # int, float or str, as given
    lower: np.ndarray | None = None  # float64
    upper: np.ndarray | None = None  # float64
    scale: np.ndarray | None = None  # float64, above zero
    weight: np.ndarray | None = None  # float64, not below zero
    probs: Shares | None = None
    classes: Texts | None = None  # a label's class (str) or classes (list[str]), when not a JSON number
    carried: np.ndarray | None = None  # dict of input fields to repeat in the output
    pair: np.ndarray | None = None  # uint64; when not 0, the stream's rows join on this instead of `id`
    ts_from_kafka: np.ndarray | None = None  # bool; the record has no time of its own, so a repeat gets a new one
    group: Texts | None = None
    features: np.ndarray | None = None  # list[float]

    @classmethod
    def empty(cls) -> Self:
        flags, times = np.empty(0, bool), np.empty(0, np.int64)
        return cls(flags, NO_TEXTS, NO_TEXTS, flags, times, np.empty(0), times)


class Status(IntEnum):
    OK = 0
    WARMUP = 1
    UNBOUNDED = 2
    EMPTY = 3


STATUS_NAMES = [status.name.lower() for status in Status]
# Of a joint region's outcomes, one has the first bit, and one the second if the region missed.
REGION_COUNTED, REGION_MISSED = 1, 2


@dataclass(slots=True)
class Intervals(_Named):
    """One row for each prediction and level. An unbounded side is infinite; a class set has NaN bounds."""

    stream: Texts
    id: Texts
    ts: np.ndarray
    value: np.ndarray
    level: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    center: np.ndarray
    status: np.ndarray  # int8 Status
    classes: Texts | None = None  # list[str]
    model: np.ndarray | None = None
    horizon: np.ndarray | None = None
    carried: np.ndarray | None = None
    ellipsoid: Texts | None = None  # list[float]


@dataclass(slots=True)
class Outcomes(_Named):
    """One row for each interval that met its label. `ts` is the label's, `value` the prediction's."""

    stream: Texts
    id: Texts
    ts: np.ndarray
    value: np.ndarray
    level: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    label: np.ndarray  # float64; NaN for a class
    covered: np.ndarray  # bool
    status: np.ndarray  # int8 Status of the interval
    classes: Texts | None = None  # list[str]: the published set
    label_classes: Texts | None = None  # str or list[str]
    p_value: np.ndarray | None = None  # float64; NaN while the series has too few errors
    model: np.ndarray | None = None
    horizon: np.ndarray | None = None
    carried: np.ndarray | None = None
    all_covered: np.ndarray | None = None  # bool, or `None`
    region: np.ndarray | None = None  # uint8: REGION_COUNTED and REGION_MISSED; not published

    def missed(self) -> np.ndarray:
        """The rows whose label was outside their interval or their ellipsoid."""
        return np.flatnonzero(
            ~self.covered if self.all_covered is None else ~self.covered | np.equal(self.all_covered, False)
        )


def widths(lower: np.ndarray, upper: np.ndarray, classes: Texts | None) -> np.ndarray:
    """Of intervals, or the sizes of class sets."""
    if classes is not None:
        return np.diff(members(classes)[0]).astype(float)
    with np.errstate(all="ignore"):
        return upper - lower


class Clock(NamedTuple):
    """Time as data: a source reads the wall clock, so that nothing after it has to.

    Send one to either input of `calibrate` each second if the `labels` alert should fire in total silence, and idle
    streams be evicted. `wall` is epoch nanoseconds. `live` says that every input is at its end, so that a silence is
    real and no backlog. `resumed` marks the first reading after a start: the time since the last was not watched.

    >>> import time
    >>> from datetime import timedelta
    >>> from bytewax.inputs import SimplePollingSource
    >>> from driftband import Clock
    >>> class Ticks(SimplePollingSource):
    ...     def next_item(self):
    ...         return Clock(wall=time.time_ns(), live=True)
    >>> Ticks(timedelta(seconds=1)).next_item().live
    True
    """

    wall: int
    live: bool
    resumed: bool = False


@dataclass(slots=True)
class Totals:
    """Running totals. Each side balances: read = matched + waiting + duplicate + expired + rejected."""

    predictions: int = 0
    predictions_matched: int = 0
    predictions_waiting: int = 0
    predictions_duplicate: int = 0
    predictions_expired: int = 0
    predictions_rejected: int = 0
    labels: int = 0
    labels_matched: int = 0
    labels_waiting: int = 0
    labels_duplicate: int = 0
    labels_expired: int = 0
    labels_rejected: int = 0
    unreadable: int = 0  # rejected before they became a prediction or a label
    streams: int = 0
    streams_evicted: int = 0

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(getattr(self, name) + getattr(other, name) for name in self.__dataclass_fields__))


@dataclass(slots=True)
class Results:
    """All that was made of one batch. A stream's rows are in order. `outcomes` holds hits too."""

    totals: Totals
    intervals: list[Intervals] = field(default_factory=list)
    outcomes: list[Outcomes] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)

    def chosen_outcomes(self, which: str) -> list[Outcomes]:
        """The outcomes that the `outcomes` setting publishes."""
        if which == "misses":
            return [batch.take(rows) for batch in self.outcomes if len(rows := batch.missed())]
        return self.outcomes if which == "all" else []


@dataclass(slots=True)
class StreamStats(Columns):
    """One row for each stream, over its whole life. Coverage is at its lowest level, past warm-up."""

    stream: np.ndarray
    predictions: np.ndarray
    labels: np.ndarray
    matched: np.ndarray  # predictions that met their label and were learnt from
    waiting: np.ndarray  # predictions that have not yet
    judged: np.ndarray
    covered: np.ndarray
    level: np.ndarray
    mean_width: np.ndarray  # of finite intervals, or the mean size of class sets; NaN before the first
    last_ts: np.ndarray
