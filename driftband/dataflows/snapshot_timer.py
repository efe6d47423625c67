"""When a worker takes a snapshot: once that costs far less than the work it would save a restart."""

import time
from collections.abc import Callable
from datetime import timedelta

_WORK_TO_COST, _LEAST_WORK_SECONDS = 10, 10
# With little work, one is taken at this age, or later if snapshots would take more than this share of the time.
_OLDEST_SECONDS, _SHARE_OF_TIME = 600, 0.005
_SHARE_OF_RETENTION = 0.25  # a restart needs the journal and the input since the last snapshot
_SECONDS_A_MESSAGE, _SECONDS_A_REJECT = 1.5e-6, 1.5e-5  # to read one again
_SECONDS_A_STREAM = 5e-5  # to store one, until that has been timed
_SECONDS_BETWEEN_LOOKS = 0.5  # since counting the streams that changed is a pass over all


class SnapshotTimer:
    def __init__(self, interval: timedelta | None, retention_seconds: float) -> None:
        self._interval, self._latest = interval, _SHARE_OF_RETENTION * retention_seconds
        self._seconds_a_stream = _SECONDS_A_STREAM
        self.start()

    def start(self) -> None:
        """A snapshot begins."""
        self._started, self._work, self._next_look = time.monotonic(), 0.0, _SECONDS_BETWEEN_LOOKS

    def finish(self, streams: int) -> float:
        """So many have been stored. Returns the seconds that it took."""
        seconds = time.monotonic() - self._started
        if streams:
            self._seconds_a_stream = seconds / streams
        return seconds

    def add_work(self, seconds: float, messages: int, rejects: int) -> None:
        self._work += seconds + _SECONDS_A_MESSAGE * messages + _SECONDS_A_REJECT * rejects

    def is_due(self, changed_streams: Callable[[], int]) -> bool:
        if (age := time.monotonic() - self._started) < self._next_look:
            return False
        self._next_look = age + _SECONDS_BETWEEN_LOOKS
        if self._interval is not None or age >= self._latest:
            return age >= min(self._latest, (self._interval or timedelta()).total_seconds())
        if self._work < _LEAST_WORK_SECONDS and age < _OLDEST_SECONDS:
            return False
        cost = self._seconds_a_stream * changed_streams()
        return self._work >= _WORK_TO_COST * cost or age >= max(_OLDEST_SECONDS, cost / _SHARE_OF_TIME)
