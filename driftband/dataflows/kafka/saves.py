"""Which shard is saved when, and the bookmark that records it.

Bytewax snapshots at a fixed interval, stops all input meanwhile, and holds several copies of what it writes. So
its epochs are kept short and nearly empty, and a shard is handed to it only now and then, one at a time.
"""

import time
from datetime import timedelta
from typing import Any

import msgspec

from driftband.dataflows.kafka.journal import Entry
from driftband.formats.stored import SHARDS, seal, unseal

_ROUND_SECONDS = 10
_IDLE_ROUND_SECONDS = 600
# Saving takes at most this share of the time, unless that would leave many rows to repeat after a crash.
_USUAL_SHARE, _LARGEST_SHARE = 1 / 150, 1 / 12
_ROWS_A_ROUND, _ROWS_A_POSITION = 8_000_000, 4


class Bookmark(msgspec.Struct):
    """The source's snapshot."""

    saves: list[Entry]  # for each shard, the entry at which it was last saved, with the setup of that moment
    latest: Entry


class Saves:
    def __init__(self, round_length: timedelta | None, stored: Any) -> None:
        self.bookmark = stored and msgspec.json.decode(unseal(stored, "the source's position"), type=Bookmark)
        self.loaded = [entry.number for entry in self.bookmark.saves] if self.bookmark else [0] * SHARDS
        self._fixed = None if round_length is None else round_length.total_seconds()
        self._last, self._cost = time.monotonic(), 0.0
        self._rows, self._stale = 0, SHARDS

    @property
    def seen(self) -> int:
        return self.bookmark.latest.number if self.bookmark else 0

    def note(self, entry: Entry, rows: int) -> None:
        if self.bookmark:
            self.bookmark.latest = entry
        # A restart holds every entry since the oldest save, and an entry grows with the partitions.
        self._rows += rows + _ROWS_A_POSITION * sum(map(len, entry.positions.values()))
        if rows:
            self._stale = SHARDS

    def due(self) -> int:
        """How many shards to save now."""
        waited = time.monotonic() - self._last
        if not self._stale:
            return int(waited >= _IDLE_ROUND_SECONDS / SHARDS)
        if self._rows * SHARDS > _ROWS_A_ROUND and waited >= self._cost / _LARGEST_SHARE:
            return 1
        if self._fixed is not None:
            return min(SHARDS, int(waited * SHARDS / max(self._fixed, 1e-3)))
        return int(waited >= max(_ROUND_SECONDS / SHARDS, self._cost / _USUAL_SHARE))

    def choose(self, count: int, here: Entry) -> list[int]:
        """The shards saved longest ago, which from now on count as saved `here`."""
        self.bookmark = self.bookmark or Bookmark([here] * SHARDS, here)
        saves = self.bookmark.saves
        shards = sorted(range(SHARDS), key=lambda shard: saves[shard].number)[:count]
        for shard in shards:
            saves[shard] = here
        return shards

    def finished(self, shards: int, seconds: float) -> None:
        self._last, self._cost = time.monotonic(), seconds / shards
        self._rows, self._stale = 0, max(0, self._stale - shards)

    def snapshot(self) -> Any:
        return self.bookmark and seal(msgspec.json.encode(self.bookmark))
