"""The open alerts of one monitor. An incident gets one `firing` event and one `resolved`, under one id."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from driftband.schemas.batches import NS_PER_MS
from driftband.schemas.notices import Alert

Name = tuple[str, str | None, int | float | str | None]  # stream, model, horizon


class Incidents:
    def __init__(self, snapshot: list | None = None) -> None:
        self._open: dict[int, dict[str, Alert]] = {}
        for slot, topic, fields in snapshot or []:
            self._open.setdefault(slot, {})[topic] = Alert(**fields)

    def fire(self, slot: int, topic: str, name: Name, ts: int, serial: int, **fields: Any) -> Alert:
        """`serial` tells apart incidents of one series that share a time."""
        identity = repr((name, topic, ts, serial)).encode()
        alert = Alert(
            alert_id=hashlib.blake2b(identity, digest_size=12).hexdigest(),
            stream=name[0],
            model=name[1],
            horizon=name[2],
            state="firing",
            ts=ts // NS_PER_MS,
            **fields,
        )
        self._open.setdefault(slot, {})[topic] = alert
        return alert

    def resolve(self, slot: int, topic: str, ts: int, message: str) -> Alert:
        alert = self._open[slot].pop(topic)
        if not self._open[slot]:
            del self._open[slot]
        return alert.model_copy(update={"state": "resolved", "ts": ts // NS_PER_MS, "message": message})

    def close(self, slots: np.ndarray, ts: int) -> list[Alert]:
        return [
            self.resolve(slot, topic, ts, "The stream was evicted, and is no longer watched.")
            for slot in slots.tolist()
            for topic in list(self._open.get(slot, ()))
        ]

    def alerts(self) -> Iterable[Alert]:
        return (alert for topics in self._open.values() for alert in topics.values())

    def snapshot(self) -> list:
        return [
            [slot, topic, alert.model_dump()]
            for slot, topics in self._open.items()
            for topic, alert in topics.items()
        ]
