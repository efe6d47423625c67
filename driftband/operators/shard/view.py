"""What those who watch a shard may ask of it."""

from typing import Protocol

from driftband.schemas.batches import Books, Standings
from driftband.schemas.notices import Alert


class ShardView(Protocol):
    def books(self) -> Books: ...
    def standings(self) -> Standings: ...
    def open_alerts(self) -> list[Alert]: ...


class LastView:
    """A shard's answers at one moment, which outlive its memory."""

    def __init__(self, shard: ShardView) -> None:
        self._books, self._standings, self._alerts = shard.books(), shard.standings(), shard.open_alerts()

    def books(self) -> Books:
        return self._books

    def standings(self) -> Standings:
        return self._standings

    def open_alerts(self) -> list[Alert]:
        return self._alerts
