"""The outcomes behind the charts, in bounded memory."""

import itertools
import operator
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from driftband.observe.history.thinning import FEWEST_ROWS, ROW, thin
from driftband.schemas.batches import NS_PER_MS, Results, widths
from driftband.schemas.columns import Columns
from driftband.schemas.texts import Texts

_FLUSH_ROWS = 4_096
_FLUSH_BATCHES = 64


def hashes(streams: Texts | list[str]) -> np.ndarray:
    """Rows name their stream by hash, so that no table of names has to be kept or evicted from."""
    return Texts.of(streams).hashes().view(np.int64)


class _Variant(NamedTuple):
    model: str | None
    horizon: int | float | str | None
    level: float
    classes: bool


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
    classes: Texts | None = None
    model: np.ndarray | None = None
    horizon: np.ndarray | None = None


_copied_columns = operator.attrgetter(*list(_Queued.__dataclass_fields__)[1:])


class History:
    """A log of outcomes in order of arrival, thinned to `room` rows whenever it has outgrown them."""

    def __init__(self, room: int, recent_share: float) -> None:
        self._room, self._recent_share = room, recent_share
        self._rows, self._used = np.zeros(0, ROW), 0
        self._variants: list[_Variant] = []
        self._numbers: dict[tuple[Any, ...], int] = {}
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

    def rows(self, stream: str | None = None) -> np.ndarray:
        """A copy of one stream's rows, or of all."""
        with self._lock:
            self._flush()
            rows = self._rows[: self._used]
            return rows.compress(np.ones(len(rows), bool) if stream is None else rows["stream"] == hashes([stream]))

    def series(self, rows: np.ndarray) -> list[dict[str, Any]]:
        """One stream's rows as the page draws them: columns for each model, horizon and level."""
        rows = rows[np.argsort(rows["variant"], kind="stable")]
        groups = np.split(rows, np.flatnonzero(np.diff(rows["variant"])) + 1) if len(rows) else []
        return [self._variants[group["variant"][0]]._asdict() | _columns(group) for group in groups]

    def _number(self, variant: tuple[Any, ...]) -> int:
        if variant not in self._numbers:
            self._numbers[variant] = len(self._variants)
            self._variants.append(_Variant(*variant))
        return self._numbers[variant]

    def _flush(self) -> None:
        if not self._pending_rows:
            self._pending = []
            return
        batch, fired = _Queued.concat(self._pending), self._fired
        self._pending, self._pending_rows, self._fired = [], 0, []
        room = max(self._room, FEWEST_ROWS * self._streams)
        limit = room + max(2 * self._room, room // 2)
        if self._used + len(batch) > len(self._rows):
            larger = np.zeros(2 * limit + len(batch), ROW)  # pages take memory only once written
            larger[: self._used] = self._rows[: self._used]
            self._rows = larger
        self._fill(self._rows[self._used : self._used + len(batch)], batch, fired)
        self._used += len(batch)
        if self._used > limit:
            kept = thin(self._rows[: self._used], room, self._recent_share)
            # Each series keeps a few rows, so those of streams that are gone have to leave by age.
            self._used = min(kept, room + room // 4)
            if self._used < kept:
                self._rows[: self._used] = self._rows[kept - self._used : kept]

    def _fill(self, rows: np.ndarray, batch: _Queued, fired: list[int]) -> None:
        rows["stream"] = batch.stream
        rows["ts"], rows["label"], rows["covered"] = batch.ts, batch.label, batch.covered
        rows["outcomes"], rows["misses"] = 1, ~batch.covered
        rows["alerted"] = np.isin(batch.stream ^ (batch.ts // NS_PER_MS), fired) if fired else False
        with np.errstate(all="ignore"):
            rows["below"], rows["above"] = batch.label - batch.lower, batch.upper - batch.label
            rows["error"] = batch.label - batch.value
        is_set = np.isnan(batch.lower)
        if batch.classes is not None:
            rows["below"][is_set], rows["above"][is_set] = 0, widths(batch.lower, batch.upper, batch.classes[is_set])

        if batch.model is None and batch.horizon is None and (is_set.all() or not is_set.any()):
            for level in batch.level[:1] if np.ptp(batch.level) == 0 else np.unique(batch.level):
                rows["variant"][batch.level == level] = self._number((None, None, float(level), bool(is_set[0])))
        else:
            names = (itertools.repeat(None) if c is None else c.tolist() for c in (batch.model, batch.horizon))
            variants = zip(*names, batch.level.tolist(), is_set.tolist(), strict=False)
            rows["variant"] = np.fromiter(map(self._number, variants), np.int32, len(rows))


def _columns(rows: np.ndarray) -> dict[str, np.ndarray]:
    names = ("label", "error", "below", "above", "outcomes", "misses")
    return {name: np.ascontiguousarray(rows[name]) for name in names} | {
        "ts": rows["ts"] // 1_000 / 1_000,
        "covered": rows["covered"].astype(np.uint8),
    }
