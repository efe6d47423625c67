"""When to save which shard.

Bytewax snapshots at a fixed interval, stops all input meanwhile, and holds several copies of what it writes. So
its epochs are kept short and nearly empty, and a shard is handed to it only now and then, one at a time.
"""

import time
from datetime import timedelta

from driftband.operators.shard import SHARDS

_ROUND_SECONDS = 10
_IDLE_ROUND_SECONDS = 600
# Saving takes at most this share of the time, unless that would leave many rows to repeat after a crash.
_USUAL_SHARE, _LARGEST_SHARE = 1 / 150, 1 / 12
_ROWS_A_ROUND = 8_000_000


class SaveSchedule:
    def __init__(self, round_length: timedelta | None) -> None:
        self._fixed = None if round_length is None else round_length.total_seconds()
        self._last, self._cost = time.monotonic(), 0.0
        self._rows, self._stale = 0, SHARDS

    def count(self, rows: int) -> None:
        self._rows += rows
        if rows:
            self._stale = SHARDS

    def due(self) -> int:
        """How many shards to save now."""
        waited = time.monotonic() - self._last
        if not self._stale:
            return int(waited >= _IDLE_ROUND_SECONDS / SHARDS)
        if self._fixed is not None:
            return min(SHARDS, int(waited * SHARDS / max(self._fixed, 1e-3)))
        share = _LARGEST_SHARE if self._rows * SHARDS > _ROWS_A_ROUND else _USUAL_SHARE
        return int(waited >= max(_ROUND_SECONDS / SHARDS, self._cost / share))

    def saved(self, shards: int, seconds: float) -> None:
        self._last, self._cost = time.monotonic(), seconds / shards
        self._rows, self._stale = 0, max(0, self._stale - shards)
