"""What those who watch a shard may ask of it."""

from typing import Protocol

from driftband.schemas.batches import StreamStats, Totals
from driftband.schemas.notices import Alert


class ShardView(Protocol):
    def books(self) -> Totals: ...
    def stream_stats(self) -> StreamStats: ...
    def open_alerts(self) -> list[Alert]: ...


class LastView:
    """A shard's answers at one moment, which outlive its memory."""

    def __init__(self, shard: ShardView) -> None:
        self._books, self._standings, self._alerts = shard.books(), shard.stream_stats(), shard.open_alerts()

    def books(self) -> Totals:
        return self._books

    def stream_stats(self) -> StreamStats:
        return self._standings

    def open_alerts(self) -> list[Alert]:
        return self._alerts
