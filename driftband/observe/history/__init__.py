"""The outcomes behind the charts, in bounded memory."""

import operator
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftband.observe.history.thinning import FEWEST_ROWS, ROW, thin
from driftband.observe.variants import Variant, Variants
from driftband.schemas.batches import NS_PER_MS, REGION_MISSED, Results, Status, widths
from driftband.schemas.columns import Columns
from driftband.schemas.texts import Texts

Series = dict[Variant, np.ndarray]  # one stream's rows
_FLUSH_ROWS = 4_096
_FLUSH_BATCHES = 64


def hashes(streams: Texts | list[str]) -> np.ndarray:
    """Rows name their stream by hash, so that no table of names has to be kept or evicted from."""
    return Texts.of(streams).hashes().view(np.int64)


def of_streams(rows: np.ndarray, names: list[str]) -> np.ndarray:
    """A copy. Far quicker than `np.isin`, which sorts the rows."""
    if not names:
        return rows[:0].copy()
    keys, streams = np.sort(hashes(names)), rows["stream"]
    return rows.compress((keys if len(keys) == 1 else keys.take(keys.searchsorted(streams), mode="clip")) == streams)


class Selection(NamedTuple):
    """A copy of some streams' rows."""

    rows: np.ndarray
    variants: dict[int, Variant]

    def by_stream(self, names: list[str]) -> list[Series]:
        rows = self.rows[np.lexsort((self.rows["variant"], self.rows["stream"]))]
        edges = np.flatnonzero((np.diff(rows["stream"]) != 0) | (np.diff(rows["variant"]) != 0)) + 1
        found: dict[int, Series] = {}
        for group in np.split(rows, edges) if len(rows) else ():
            found.setdefault(int(group["stream"][0]), {})[self.variants[group["variant"][0]]] = group
        return [found.get(key, {}) for key in hashes(names).tolist()]


@dataclass(slots=True)
class _Queued(Columns):
    """The part of an `Outcomes` that is kept."""

    stream: np.ndarray  # hashes
    ts: np.ndarray
    value: np.ndarray
    level: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    label: np.ndarray
    covered: np.ndarray
    status: np.ndarray
    classes: Texts | None = None
    model: np.ndarray | None = None
    horizon: np.ndarray | None = None
    region: np.ndarray | None = None


_copied_columns = operator.attrgetter(*list(_Queued.__dataclass_fields__)[1:])


class History:
    """A log of outcomes in order of arrival, thinned to `room` rows whenever it has outgrown them."""

    def __init__(self, room: int, recent_share: float) -> None:
        self._room, self._recent_share = room, recent_share
        self._rows, self._used = np.zeros(0, ROW), 0
        self._variants = Variants()
        self._pending: list[_Queued] = []
        self._pending_rows = 0
        self._fired: list[int] = []
        self._streams = 0
        self._lock = threading.Lock()

    def observe(self, results: Results) -> None:
        """Small batches only queue up here, and share the cost of being copied."""
        if not results.outcomes or not self._room:
            return
        with self._lock:
            for batch in results.outcomes:
                self._pending.append(_Queued(hashes(batch.stream), *_copied_columns(batch)))
                self._pending_rows += len(batch.ts)
            if fired := [alert for alert in results.alerts if alert.state == "firing"]:
                self._fired += (hashes([alert.stream for alert in fired]) ^ [alert.ts for alert in fired]).tolist()
            self._streams = results.totals.streams
            if self._pending_rows >= _FLUSH_ROWS or len(self._pending) >= _FLUSH_BATCHES:
                self._flush()

    def select(self, names: list[str]) -> Selection:
        with self._lock:
            self._flush()
            return Selection(of_streams(self._rows[: self._used], names), self._variants.by_number())

    def restore(self, streams: Sequence[Series]) -> None:
        """Put rows of an earlier run ahead of this one's."""
        with self._lock:
            parts = []
            for variant, rows in (item for series in streams for item in series.items() if self._room):
                rows["variant"] = self._variants[variant]
                parts.append(rows)
            self._rows = np.concatenate([*parts, self._rows[: self._used]])
            self._used = len(self._rows)

    def _flush(self) -> None:
        if not self._pending_rows:
            self._pending = []
            return
        batch, fired = _Queued.concat(self._pending), self._fired
        self._pending, self._pending_rows, self._fired = [], 0, []
        room = max(self._room, FEWEST_ROWS * self._streams)
        limit = room + max(2 * self._room, room // 2)
        if self._used + len(batch) > len(self._rows):
            larger = np.zeros(max(2 * limit, self._used) + len(batch), ROW)  # pages take memory only once written
            larger[: self._used] = self._rows[: self._used]
            self._rows = larger
        self._fill(self._rows[self._used : self._used + len(batch)], batch, fired)
        self._used += len(batch)
        if self._used > limit:
            kept = thin(self._rows[: self._used], room, self._recent_share)
            # Each series keeps a few rows, so those of streams, models and horizons that are gone have to leave by age.
            self._used = min(kept, room + room // 4)
            if self._used < kept:
                self._rows[: self._used] = self._rows[kept - self._used : kept]
                self._variants.keep(set(np.unique(self._rows["variant"][: self._used]).tolist()))

    def _fill(self, rows: np.ndarray, batch: _Queued, fired: list[int]) -> None:
        for name in ("stream", "ts", "label", "value", "lower", "upper", "covered"):
            rows[name] = getattr(batch, name)
        rows["warmup"] = warmup = batch.status == Status.WARMUP
        rows["outcomes"], rows["judged"], rows["misses"] = 1, ~warmup, ~(warmup | batch.covered)
        rows["alerted"] = np.isin(batch.stream ^ (batch.ts // NS_PER_MS), fired) if fired else False
        rows["variant"], rows["before_gap"] = self._variants.number(batch), False
        rows["region_missed"] = False if batch.region is None else batch.region & REGION_MISSED
        if batch.classes is not None:
            is_set = np.isnan(batch.lower)
            rows["lower"][is_set], rows["upper"][is_set] = 0, widths(batch.lower, batch.upper, batch.classes[is_set])
