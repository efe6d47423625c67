"""The built-in forecasters: one for each distinct `forecast` among the patterns."""

from datetime import timedelta
from typing import Any

import numpy as np

from driftband.operators.arrays import grown
from driftband.operators.forecast import Forecaster
from driftband.schemas.batches import Events
from driftband.schemas.settings.forecast import ForecastSettings

_NONE = -1


class Forecasts:
    def __init__(self, by_pattern: list[ForecastSettings | None], ahead: timedelta) -> None:
        distinct = [own for number, own in enumerate(by_pattern) if own and own not in by_pattern[:number]]
        self._forecasters = [Forecaster(settings, ahead=ahead) for settings in distinct]
        self._of_pattern = np.array([distinct.index(own) if own else _NONE for own in by_pattern], np.int32)
        self._of_stream = np.empty(0, np.int32)
        self.for_all = all(by_pattern)

    def __bool__(self) -> bool:
        return bool(self._forecasters)

    def serves(self, patterns: np.ndarray) -> np.ndarray:
        return self._of_pattern[patterns] != _NONE

    def open(self, streams: np.ndarray, patterns: np.ndarray) -> None:
        self._of_stream = grown(self._of_stream, int(streams.max()) + 1)
        self._of_stream[streams] = self._of_pattern[patterns]
        for number, forecaster in enumerate(self._forecasters):
            forecaster.open(streams[self._of_stream[streams] == number])

    def expand(self, events: Events, streams: np.ndarray) -> tuple[Events, np.ndarray]:
        for number, forecaster in enumerate(self._forecasters):
            events, streams = forecaster.expand(events, streams, self._of_stream[streams] == number)
        return events, streams

    def snapshot(self, streams: np.ndarray) -> list[dict[str, Any]]:
        """Each forecaster's, with the `places` of its streams among these."""
        return [
            forecaster.snapshot(streams[places]) | {"places": places}
            for number, forecaster in enumerate(self._forecasters)
            if len(places := np.flatnonzero(self._of_stream[streams] == number))
        ]

    def restore(self, streams: np.ndarray, stored: list[dict[str, Any]]) -> None:
        for part in stored:
            own = streams[part["places"]]
            for number, forecaster in enumerate(self._forecasters):
                if (chosen := self._of_stream[own] == number).any():
                    rows = {key: part[key][chosen] for key in ("streams", "fits", "recent") if part[key] is not None}
                    forecaster.restore(own[chosen], part | rows)
