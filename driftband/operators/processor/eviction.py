"""When to sweep for idle streams and series, and the clock by which they are idle.

That clock is the wall's, counted while the pipeline is at the end of its input. Event times will not do: each device
has its own, and one that uploads a year of readings would make its neighbours look a year older.
"""

from dataclasses import dataclass

from driftband.schemas.batches import Clock

_ROWS_BETWEEN_SWEEPS = 65_536  # the kernels are fastest on long runs
_STREAMS_A_ROW = 4  # a sweep looks at every stream, so a larger fleet is swept less often
_SECONDS_BETWEEN_SWEEPS = 60


@dataclass
class Sweeps:
    """They fall at counts of rows, so batch sizes change nothing, and each minute while live."""

    count: int = 0
    rows_to_go: int = 0
    wall: int | None = None  # at the last clock
    seconds: float = 0.0  # watched, up to the last sweep that found any stream active
    uncounted: float = 0.0  # watched since then
    waited: float = 0.0  # watched since the last sweep
    evicted: int = 0

    def plan(self, streams: int, limit: int) -> None:
        self.rows_to_go = min(max(_ROWS_BETWEEN_SWEEPS, streams // _STREAMS_A_ROW), max(limit // 8, 16))

    def watch(self, clock: Clock) -> None:
        if clock.live and not clock.resumed and self.wall is not None:
            self.waited += max(clock.wall - self.wall, 0) / 1e9
        self.wall = clock.wall

    @property
    def due(self) -> bool:
        return self.rows_to_go <= 0 or self.waited >= _SECONDS_BETWEEN_SWEEPS

    def begin(self, any_active: bool, idle_seconds: float) -> None:
        """A pause in all input counts for only part of the idle time, so that afterwards every stream gets its turn."""
        self.count, self.uncounted, self.waited = self.count + 1, self.uncounted + self.waited, 0.0
        if any_active:
            self.seconds, self.uncounted = self.seconds + min(self.uncounted, idle_seconds / 4), 0.0
