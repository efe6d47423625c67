"""How an incident is told to Alertmanager and to a webhook."""

import base64
import html
import logging
import time
import urllib.request
from datetime import UTC, datetime
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit

import orjson

from driftband.observe.notify.incidents import Incident
from driftband.observe.text import printable
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 60
# Alertmanager forgets an alert at its end time, and all of them when it restarts.
_REFRESH_SECONDS, _LIFETIME_SECONDS = 60, 1_800


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with an empty GET, which looks like success, and take the headers along."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Target:
    """Remembers what one URL has been told, and tells it the rest."""

    def __init__(self, url: str, settings: Settings, view_url: str, repeat_seconds: float) -> None:
        self._pipeline, self._view_url, self._repeat_seconds = settings.name, view_url, repeat_seconds
        self._headers = {name: value.get_secret_value() for name, value in settings.notify.headers.items()}
        parts = urlsplit(url)
        # The path of a webhook is often its password, so only the host is ever logged.
        credentials, _, self._host = parts.netloc.rpartition("@")
        if credentials:
            self._headers["Authorization"] = "Basic " + base64.b64encode(unquote(credentials).encode()).decode()
        self._url = parts._replace(netloc=self._host).geturl()
        self._told: dict[str, tuple[bool, float]] = {}
        self._pause = self._retry_at = 0.0

    def body(self, incident: Incident, resolved: bool, now: float) -> Any:
        raise NotImplementedError

    def tell(self, incident: Incident, now: float, settle_seconds: float) -> str | None:
        """Post what is due, if anything is, and return `sent` or `failed`."""
        told_resolved, told_at = self._told.get(incident.id, (False, None))
        if told_resolved or not incident.announced or now < self._retry_at:
            return None
        # An incident that came and went during an outage still pages, and lasts long enough to be noticed.
        resolved = incident.resolved and told_at is not None and now - told_at >= settle_seconds
        if told_at is not None and not resolved and (incident.resolved or now - told_at < self._repeat_seconds):
            return None
        if problem := self._post(self.body(incident, resolved, now)):
            self._pause = min(max(1, 2 * self._pause), _LONGEST_PAUSE_SECONDS)
            self._retry_at = time.time() + self._pause
            log.warning("could not deliver an incident; will retry", extra={"to": self._host, "cause": problem})
            return "failed"
        self._pause, self._told[incident.id] = 0, (resolved, now)
        return "sent"

    def is_done_with(self, incident: Incident) -> bool:
        return self._told.get(incident.id, (False,))[0]

    def forget(self, incident: Incident) -> None:
        self._told.pop(incident.id, None)

    def _post(self, body: Any) -> str | None:
        headers = {"Content-Type": "application/json"} | self._headers
        request = urllib.request.Request(self._url, orjson.dumps(body), headers)
        try:
            urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
        except HTTPError as error:
            return f"status {error.code}"
        except OSError as error:
            return str(error)
        except (HTTPException, ValueError) as error:
            return type(error).__name__
        return None

    def _link(self, incident: Incident) -> str:
        return f"{self._view_url}/#stream={quote(incident.examples[0]['stream'], safe='')}"

    def _summary(self, incident: Incident) -> str:
        if incident.count == 1:
            return f"{self._pipeline}: {_line(incident.examples[0])}"
        first = printable(incident.examples[0]["stream"])
        counts = f"{incident.count:,} alerts, {incident.open_count:,} open"
        return f"{self._pipeline}: {counts}, starting with {first}"


def _line(alert: dict[str, Any]) -> str:
    named = alert["stream"] in alert["message"]
    return printable(alert["message"] if named else f"{alert['stream']}: {alert['message']}")


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class Alertmanager(Target):
    def __init__(self, url: str, settings: Settings, view_url: str) -> None:
        super().__init__(url.rstrip("/") + "/api/v2/alerts", settings, view_url, _REFRESH_SECONDS)

    def body(self, incident: Incident, resolved: bool, now: float) -> Any:
        labels = {"pipeline": self._pipeline, "severity": incident.severity, "incident": incident.id}
        return [
            {
                "labels": {"alertname": "DriftbandIncident"} | labels,
                "annotations": {
                    "summary": _escaped(self._summary(incident)),
                    "description": _escaped("\n".join(map(_line, incident.examples))),
                },
                "startsAt": _iso(incident.began),
                "endsAt": _iso(now if resolved else now + _LIFETIME_SECONDS),
                "generatorURL": self._link(incident),
            }
        ]


class Webhook(Target):
    def __init__(self, url: str, settings: Settings, view_url: str) -> None:
        super().__init__(url, settings, view_url, settings.notify.repeat.total_seconds())

    def body(self, incident: Incident, resolved: bool, now: float) -> Any:
        state = "resolved" if resolved else "firing"
        return {
            "text": f"[{state}] {_escaped(self._summary(incident))} {self._link(incident)}",
            "pipeline": self._pipeline,
            "incident": incident.id,
            "state": state,
            "severity": incident.severity,
            "alert_count": incident.count,
            "open_count": incident.open_count,
            "alerts": incident.examples,
            "url": self._link(incident),
        }


def _escaped(text: str) -> str:
    """Chat tools read `<!channel>` and `<url|words>` as markup, and a stream could be named so."""
    return html.escape(text, quote=False)
