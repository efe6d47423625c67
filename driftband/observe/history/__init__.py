"""The outcomes behind the charts, in bounded memory."""

import itertools
import threading
from collections import defaultdict
from typing import Any

import numpy as np

from driftband.observe.history.thinning import FEWEST_ROWS, ROW, thin
from driftband.operators.arrays import grown
from driftband.schemas.batches import NS_PER_MS, Outcomes, Results

_FLUSH_ROWS = 4_096
_FLUSH_BATCHES = 64


def hashes(streams: np.ndarray) -> np.ndarray:
    """Rows name their stream by hash, so that no table of names has to be kept or evicted from."""
    return np.fromiter(map(hash, streams.tolist()), np.int64, len(streams))


class History:
    """A log of outcomes in order of arrival, thinned to `room` rows whenever it has outgrown them."""

    def __init__(self, room: int, recent_share: float) -> None:
        self._room, self._recent_share = room, recent_share
        self._rows, self._used = np.zeros(0, ROW), 0
        self._variants: defaultdict[tuple[Any, ...], int] = defaultdict(itertools.count().__next__)
        self._pending: list[Outcomes] = []
        self._pending_rows = 0
        self._fired: list[int] = []
        self._streams = 0
        self._lock = threading.Lock()

    def observe(self, results: Results) -> None:
        """Small batches only queue up here, and share the cost of being copied."""
        if not results.outcomes or not self._room:
            return
        with self._lock:
            self._pending += results.outcomes
            self._pending_rows += sum(len(batch.ts) for batch in results.outcomes)
            self._fired += [hash(a.stream) ^ a.ts for a in results.alerts if a.state == "firing"]
            self._streams = results.books.streams
            if self._pending_rows >= _FLUSH_ROWS or len(self._pending) >= _FLUSH_BATCHES:
                self._flush()

    def rows(self, stream: str | None = None) -> np.ndarray:
        """A copy of one stream's rows, or of all."""
        with self._lock:
            self._flush()
            rows = self._rows[: self._used]
            return rows.copy() if stream is None else rows[rows["stream"] == hash(stream)]

    def series(self, rows: np.ndarray) -> list[dict[str, Any]]:
        """One stream's rows as the page draws them: columns for each model, horizon and level."""
        with self._lock:
            variants = list(self._variants)
        return [
            dict(zip(("model", "horizon", "level", "classes"), variants[variant], strict=True))
            | _columns(rows[rows["variant"] == variant])
            for variant in sorted(set(rows["variant"].tolist()))
        ]

    def _flush(self) -> None:
        if not self._pending_rows:
            self._pending = []
            return
        batch, fired = Outcomes.concat(self._pending), self._fired
        self._pending, self._pending_rows, self._fired = [], 0, []
        self._rows = grown(self._rows, self._used + len(batch))
        self._fill(self._rows[self._used : self._used + len(batch)], batch, fired)
        self._used += len(batch)

        room = max(self._room, FEWEST_ROWS * self._streams)
        if self._used > room + max(2 * self._room, room // 2):
            kept = thin(self._rows[: self._used], room, self._recent_share)
            # Each series keeps a few rows, so those of streams that are gone have to leave by age.
            self._used = min(kept, room + room // 4)
            if self._used < kept:
                self._rows[: self._used] = self._rows[kept - self._used : kept]

    def _fill(self, rows: np.ndarray, batch: Outcomes, fired: list[int]) -> None:
        rows["stream"] = streams = hashes(batch.stream)
        rows["ts"], rows["label"], rows["covered"] = batch.ts, batch.label, batch.covered
        rows["outcomes"], rows["misses"] = 1, ~batch.covered
        rows["alerted"] = np.isin(streams ^ (batch.ts // NS_PER_MS), fired) if fired else False
        with np.errstate(over="ignore"):
            rows["below"], rows["above"] = batch.label - batch.lower, batch.upper - batch.label
        is_set = np.isnan(batch.lower)
        if batch.classes is not None:
            rows["below"][is_set], rows["above"][is_set] = 0, list(map(len, batch.classes[is_set]))

        plain = batch.model is None and batch.horizon is None and batch.classes is None
        if plain:
            for level in batch.level[:1] if np.ptp(batch.level) == 0 else np.unique(batch.level):
                rows["variant"][batch.level == level] = self._variants[None, None, float(level), False]
        else:
            names = (
                itertools.repeat(None) if c is None else c.tolist() for c in (batch.model, batch.horizon)
            )
            variants = zip(*names, batch.level.tolist(), is_set.tolist(), strict=False)
            rows["variant"] = np.fromiter(map(self._variants.__getitem__, variants), np.int32, len(rows))


def _columns(rows: np.ndarray) -> dict[str, np.ndarray]:
    names = ("label", "below", "above", "outcomes", "misses")
    return {name: np.ascontiguousarray(rows[name]) for name in names} | {
        "ts": rows["ts"] // 1_000 / 1_000,
        "covered": rows["covered"].astype(np.uint8),
    }
