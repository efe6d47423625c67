"""Groups alerts into incidents, so that streams that break together make one page. Reads no clock."""

from dataclasses import dataclass, field
from typing import Any

from driftband.schemas.settings.serving import NotifySettings

_EXAMPLES = 10
_LONGEST_GATHERING_SECONDS = 3_600


@dataclass(eq=False)
class Incident:
    """Times are epoch seconds."""

    id: str
    severity: str
    began: float
    grew: float
    active: float  # when it last had an open alert, or could not tell
    count: int = 0
    examples: list[dict[str, Any]] = field(default_factory=list)
    members: dict[str, bool] = field(default_factory=dict)  # unresolved alerts; false until seen since a restart
    announced: bool = False
    resolved: bool = False

    @property
    def open_count(self) -> int:
        return sum(self.members.values())


class Incidents:
    def __init__(self, settings: NotifySettings, stored: list[dict[str, Any]], now: float) -> None:
        self._settings = settings
        self.all = [Incident(**item) for item in stored]
        for incident in self.all:
            incident.members, incident.active = dict.fromkeys(incident.members, False), now

    def add(self, alert: dict[str, Any], now: float) -> None:
        """`alert` is the latest state of one alert, which may have fired and resolved since the last look."""
        if self._settings.severity == "page" and alert["severity"] != "page":
            return
        holders = [i for i in self.all if alert["alert_id"] in i.members and not i.resolved]
        if all(incident.severity != alert["severity"] for incident in holders):
            incident = self._gathering(alert, now)
            incident.grew, incident.count = now, incident.count + 1
            if len(incident.examples) < _EXAMPLES:
                incident.examples.append(alert)
            holders.append(incident)
        for incident in holders:
            incident.members[alert["alert_id"]], incident.active = True, now
            if alert["state"] == "resolved":
                del incident.members[alert["alert_id"]]

    def advance(self, now: float, complete: bool) -> None:
        """`complete`: every process has told all that it knows, so an alert that none named is over."""
        for incident in self.all:
            if not complete or not incident.announced or incident.open_count:
                incident.active = now
            if now - incident.began >= self._settings.group_wait.total_seconds():
                incident.announced = True
            if now - incident.active > self._settings.settle.total_seconds():
                incident.resolved = True

    def _gathering(self, alert: dict[str, Any], now: float) -> Incident:
        for incident in self.all:
            recent = now - incident.grew <= self._settings.group_gap.total_seconds()
            young = now - incident.began <= _LONGEST_GATHERING_SECONDS
            if incident.severity == alert["severity"] and recent and young and not incident.resolved:
                return incident
        name = f"{alert['severity']}-{int(now * 1_000)}"
        self.all.append(Incident(name, alert["severity"], began=now, grew=now, active=now))
        return self.all[-1]
