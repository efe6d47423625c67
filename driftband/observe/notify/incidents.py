"""Groups alerts into incidents, so that streams that break together make one page. Reads no clock.

An incident gathers streams only until it is sent, since nobody would hear of one that joined later. What keeps a
storm to a few pages is that each of its incidents gathers for longer than the one before.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from driftband.schemas.settings.serving import NotifySettings

Plain = dict[str, Any]  # an alert, as JSON
_MOST_NAMED = 20
_BACKOFF = 3
_NUMBER = re.compile(r"\d+")


@dataclass(eq=False)
class Incident:
    """Times are epoch seconds."""

    id: str
    severity: str
    began: float
    grew: float
    active: float  # when it last had an open alert, or could not tell
    wait: float = 0.0
    tags: dict[str, str] = field(default_factory=dict)
    count: int = 0
    # The first alert of each stream. Once it is announced, of each `group` of streams, with their `group_size`.
    examples: list[Plain] = field(default_factory=list)
    members: dict[str, bool] = field(default_factory=dict)  # unresolved alerts; false until seen since a restart
    announced: bool = False
    resolved: bool = False
    silenced: bool = False  # the last alert to leave it was silenced, and is not over

    def __post_init__(self) -> None:
        # Not stored, since a restart brings every open alert again.
        self._open: dict[str, set[str]] = {}  # by stream
        self._left: dict[str, float] = {}

    @property
    def open_count(self) -> int:
        return sum(self.members.values())

    @property
    def streams(self) -> list[str]:
        return list(self._open)

    def is_watching(self, stream: str, since: float) -> bool:
        """Whether the stream has an open alert here, or had one after `since`."""
        return bool(self._open.get(stream)) or self._left.get(stream, since) > since

    def hold(self, alert: Plain, now: float) -> None:
        if alert["stream"] not in self._open and not self.announced:
            self.examples.append(alert)
        self._open.setdefault(alert["stream"], set()).add(alert["alert_id"])
        self.members[alert["alert_id"]], self.active = True, now

    def release(self, alert: Plain, now: float, silenced: bool) -> None:
        del self.members[alert["alert_id"]]
        self._open.get(alert["stream"], set()).discard(alert["alert_id"])
        self._left[alert["stream"]], self.silenced = now, silenced

    def forget(self, stream: str) -> None:
        """So that nobody is told of it, unless it joins again."""
        self.examples = [alert for alert in self.examples if alert["stream"] != stream]
        self._open.pop(stream, None)

    def announce(self) -> None:
        """Too many streams are named by pattern, the largest families first, so that the odd one out is seen."""
        if self.announced:
            return
        families, groups = defaultdict[str, list[Plain]](list), list[Plain]()
        for alert in {alert["stream"]: alert for alert in self.examples}.values():
            families[_NUMBER.sub("*", alert["stream"])].append(alert)
        excess = sum(map(len, families.values())) - _MOST_NAMED
        for pattern, alerts in sorted(families.items(), key=lambda family: -len(family[1])):
            if excess > 0 and len(alerts) > 1:
                groups.append(alerts[0] | {"group": pattern, "group_size": len(alerts)})
                excess -= len(alerts) - 1
            else:
                groups += alerts
        groups.sort(key=lambda alert: len(families[_NUMBER.sub("*", alert["stream"])]))
        if excess > 0:
            rest = groups[_MOST_NAMED - 1 :]
            size = sum(alert.get("group_size", 1) for alert in rest)
            groups[_MOST_NAMED - 1 :] = [rest[0] | {"group": "*", "group_size": size}]
        self.examples, self.announced = groups, True


class Incidents:
    def __init__(self, settings: NotifySettings, stored: list[dict[str, Any]], now: float) -> None:
        self._settings = settings
        self.all = [Incident(**item) for item in stored]
        for incident in self.all:
            incident.members, incident.active = dict.fromkeys(incident.members, False), now

    def holds(self, alert: Plain) -> Incident | None:
        return next((i for i in self.all if alert["alert_id"] in i.members and not i.resolved), None)

    def add(self, alert: Plain, now: float) -> None:
        """`alert` is the latest state of one alert, which may have fired and resolved since the last look."""
        if (incident := self.holds(alert)) is None:
            incident = self._incident_for(alert, now)
            incident.grew, incident.count = now, incident.count + 1
        incident.hold(alert, now)
        if alert["state"] == "resolved":
            incident.release(alert, now, silenced=False)

    def silence(self, alert: Plain, now: float) -> None:
        if incident := self.holds(alert):
            incident.release(alert, now, silenced=True)
            if not incident.announced:
                incident.count -= 1
                incident.forget(alert["stream"])
                if not incident.examples:
                    self.all.remove(incident)

    def advance(self, now: float, complete: bool) -> None:
        """`complete`: every process has told all that it knows, so an alert that none named is over."""
        for incident in self.all:
            if not complete or not incident.announced or incident.open_count:
                incident.active = now
            if now - incident.began >= incident.wait:
                incident.announce()
            if now - incident.active > self._settings.settle.total_seconds():
                incident.resolved = True

    def _incident_for(self, alert: Plain, now: float) -> Incident:
        settings, tags = self._settings, alert.get("tags") or {}
        gap, wait = settings.group_gap.total_seconds(), settings.group_wait.total_seconds()
        alike = [i for i in self.all if (i.severity, i.tags) == (alert["severity"], tags) and not i.resolved]
        for incident in alike:
            if not incident.announced or incident.is_watching(alert["stream"], now - settings.settle.total_seconds()):
                return incident
        for incident in alike:
            if now - incident.grew <= gap:
                wait = max(wait, min(_BACKOFF * max(incident.wait, 1.0), gap))
        number, taken = int(now * 1_000), {incident.id for incident in self.all}
        while (name := f"{alert['severity']}-{number}") in taken:
            number += 1
        self.all.append(Incident(name, alert["severity"], began=now, grew=now, active=now, wait=wait, tags=tags))
        return self.all[-1]
