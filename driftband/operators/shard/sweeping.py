"""When a shard looks for idle streams, and what time it thinks it is then."""

from dataclasses import dataclass

import numpy as np

from driftband.schemas.batches import NO_TIME, Clock

_NS_PER_SECOND = 10**9
_WALL_BETWEEN_SWEEPS = 60 * _NS_PER_SECOND


@dataclass
class Sweeps:
    """Sweeps fall at fixed counts of records, so batch sizes change nothing, and each minute while live."""

    count: int = 0
    rows_since: int = 0
    wall: int | None = None  # at the last sweep
    now: int = NO_TIME  # event time
    seconds: float = 0.0  # event time that has passed

    def due(self, clock: Clock | None) -> bool:
        if clock is None or not clock.live:
            return False
        if self.wall is None:
            self.wall = clock.wall
        return clock.wall - self.wall >= _WALL_BETWEEN_SWEEPS

    def advance(self, stream_clocks: np.ndarray, clock: Clock | None, idle_seconds: float) -> None:
        """Take the time from the median active stream, which one wrong clock does not move.

        A jump counts for only part of the idle time: after a pause in all input, every stream gets its turn.
        """
        self.count, self.rows_since, self.wall = self.count + 1, 0, clock and clock.wall
        if not len(stream_clocks):
            return
        now = int(np.sort(stream_clocks)[(len(stream_clocks) - 1) // 2])
        now = min(now, clock.wall) if clock else now
        if self.now != NO_TIME:
            self.seconds += max(0, min((now - self.now) / _NS_PER_SECOND, idle_seconds / 4))
        self.now = now
