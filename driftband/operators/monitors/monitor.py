"""What the three monitors share: their settings as kernels read them, and their open alerts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from driftband.operators.monitors.budget import warning_evidence
from driftband.operators.monitors.incidents import Incidents
from driftband.schemas.notices import Alert
from driftband.schemas.settings.alerts import AlertSettings
from driftband.schemas.settings.base import nanoseconds


def kernel_rules(settings: Sequence[AlertSettings], **own_fields: type) -> np.ndarray:
    """One record for each pattern. `watched` counts its streams or series; it and the `own_fields` start at zero."""
    shared = [_numbers(one) for one in settings]
    fields = dict.fromkeys(shared[0], float) | {"watched": int} | own_fields
    rules = np.zeros(len(settings), np.dtype(list(fields.items()), align=True))
    for name in shared[0]:
        rules[name] = [numbers[name] for numbers in shared]
    return rules


def _numbers(settings: AlertSettings) -> dict[str, float]:
    return {
        "warning": warning_evidence(settings.false_alarms_per_million),
        "false_pages": settings.false_pages_per_month,
        "sensitivity": settings.anomaly_sensitivity,
        "settle_labels": settings.settle_labels,
        "settle_ns": nanoseconds(settings.settle_time),
        "min_silence": settings.min_silence.total_seconds(),
        "max_silence": settings.max_silence.total_seconds() if settings.max_silence else math.inf,
        "page_silence": settings.page_silence.total_seconds(),
        "unmatched_labels": settings.unmatched_labels,
    }


class Monitor(ABC):
    """Its kernel stops at each row that changes an alarm, so that Python can describe it from the state as it then is.

    Columns are given to the kernel in one layout and one set of types, so that it is compiled once.
    """

    def __init__(self, watches: Callable[[int, str], bool]) -> None:
        self._incidents = Incidents(watches)

    @abstractmethod
    def open(self, slots: np.ndarray) -> None:
        """These slots start afresh."""

    def close(self, slots: np.ndarray, ts: int, why: str) -> list[Alert]:
        self.open(slots)
        return self._incidents.close(slots.tolist(), ts, why)

    def open_alerts(self) -> list[Alert]:
        return self._incidents.alerts()
