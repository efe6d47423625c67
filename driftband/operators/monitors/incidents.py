"""The open alerts of one monitor. Each gets one `firing` event and one `resolved`, under one id.

A *topic* is one thing watched about a slot: its kind, and for coverage the level too. A warning that grows
into a page stays open beside that page, which has an id of its own, and the two resolve together.
"""

import hashlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from driftband.operators.monitors.budget import EXCUSED, PAGE, QUIET
from driftband.schemas.batches import NS_PER_MS
from driftband.schemas.notices import Alert

Name = tuple[str, str | None, int | float | str | None]  # stream, model, horizon

EVICTED = "The stream was evicted, and is no longer watched."
ACKNOWLEDGED = "This was acknowledged as the new normal."
RESET = "The stream was reset, and is being learnt afresh."


class Finding(NamedTuple):
    """What a test has to say when its alarm changes. An ending needs only the message."""

    message: str
    cause: str | None = None
    since: int | None = None  # epoch nanoseconds
    figures: dict[str, float] | None = None


def _named(message: str, model: str | None, horizon: int | float | str | None) -> str:
    parts = [f"{word} {value}" for word, value in (("model", model), ("horizon", horizon)) if value is not None]
    return f"{message.removesuffix('.')} ({', '.join(parts)})." if parts else message


class Incidents:
    def __init__(self, watches: Callable[[int, str], bool]) -> None:
        """`watches` says whether the settings of a slot ask for a topic."""
        self._watches = watches
        self._open: dict[int, dict[str, list[Alert]]] = {}
        self._unwatched: list[tuple[int, str]] = []

    def update(
        self, slot: int, topic: str, alarm: int, ts: int, name: Name, serial: int, find: Callable[[], Finding]
    ) -> list[Alert]:
        """Bring the alerts into line with a test's alarm. `serial` tells apart incidents at one time."""
        opened = self._open.get(slot, {}).get(topic, [])
        if alarm in (QUIET, EXCUSED):
            return self._resolve(slot, topic, ts, find().message) if opened else []
        paging = alarm == PAGE
        if not self._watches(slot, topic) or (opened and (opened[-1].severity == "page" or not paging)):
            return []
        finding = find()
        identity = repr((name, topic, ts, serial, alarm)).encode()
        alert = Alert.model_validate(
            {
                "alert_id": hashlib.blake2b(identity, digest_size=12).hexdigest(),
                "stream": name[0],
                "model": name[1],
                "horizon": name[2],
                "kind": topic.split()[0],
                "state": "firing",
                "ts": ts // NS_PER_MS,
                "severity": "page" if paging else "warning",
                "message": _named(finding.message, *name[1:]),
                "since": None if finding.since is None else min(finding.since, ts) // NS_PER_MS,
                "cause": finding.cause,
                "figures": {key: x for key, x in (finding.figures or {}).items() if math.isfinite(x)},
                "escalates": opened[0].alert_id if opened else None,
            }
        )
        self._open.setdefault(slot, {})[topic] = [*opened, alert]
        return [alert]

    def retire(self, ts: int) -> list[Alert]:
        """Resolve what was open when the settings stopped watching it."""
        alerts = []
        for slot, topic in self._unwatched:
            if topic in self._open.get(slot, ()):
                alerts += self._resolve(slot, topic, ts, "The settings changed, and this is no longer watched.")
        self._unwatched.clear()
        return alerts

    def close(self, slots: list[int], ts: int, why: str) -> list[Alert]:
        return [
            alert
            for slot in slots
            for topic in list(self._open.get(slot, ()))
            for alert in self._resolve(slot, topic, ts, why)
        ]

    def _resolve(self, slot: int, topic: str, ts: int, message: str) -> list[Alert]:
        opened = self._open[slot].pop(topic)
        if not self._open[slot]:
            del self._open[slot]
        ending = {
            "state": "resolved",
            "ts": ts // NS_PER_MS,
            "message": _named(message, opened[0].model, opened[0].horizon),
        }
        return [alert.model_copy(update=ending) for alert in opened]

    def alerts(self) -> list[Alert]:
        return [alert for topics in self._open.values() for opened in topics.values() for alert in opened]

    def snapshot(self, slots: np.ndarray) -> list:
        """Each open topic of these slots, after its slot's place among them."""
        return [
            [place, topic, [alert.model_dump() for alert in opened]]
            for place, slot in enumerate(slots.tolist() if self._open else ())
            for topic, opened in self._open.get(slot, {}).items()
        ]

    def restore(self, slots: np.ndarray, stored: list) -> None:
        for place, topic, alerts in stored:
            self._open.setdefault(slot := int(slots[place]), {})[topic] = [Alert(**fields) for fields in alerts]
            if not self._watches(slot, topic):
                self._unwatched.append((slot, topic))
