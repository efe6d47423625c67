"""How an incident is told to Alertmanager, to a webhook, and to chat and paging services."""

import base64
import html
import logging
import re
import time
import urllib.request
from datetime import UTC, datetime
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit

import orjson
from pydantic import SecretStr

from driftband.errors import UserError
from driftband.observe.notify.incidents import Incident, Plain
from driftband.observe.text import printable
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 60
# Alertmanager forgets an alert at its end time, and all of them when it restarts.
_REFRESH_SECONDS, _LIFETIME_SECONDS = 60, 1_800
_MOST_LISTED = 1_000  # streams
_LEAST_TEXT = 140
# Slack, Google Chat and Teams, whose webhooks take only their own formats.
_CHAT_HOSTS = re.compile(r"hooks\.slack(-gov)?\.com|chat\.googleapis\.com|.+\.(logic\.azure|powerplatform)\.[a-z.]+")
# Each service has its own markup for mentions, and all of them need angle brackets. Markdown links need `](`.
_INERT = str.maketrans("<>", "\u2039\u203a")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with an empty GET, which looks like success, and take the headers along."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Target:
    """Remembers what one receiver has been told, and tells it the rest."""

    def __init__(self, name: str, settings: Settings, view_url: str, repeat_seconds: float) -> None:
        """`name` is logged, so it holds no secret."""
        self._name, self._pipeline, self._view_url = name, settings.name, view_url
        self._repeat_seconds = repeat_seconds
        self._told: dict[str, tuple[bool, float]] = {}
        self._pause = self._retry_at = 0.0

    def send(self, incident: Incident, resolved: bool, now: float) -> str | None:
        """Return the cause of a failure."""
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
        if problem := self.send(incident, resolved, now):
            self._pause = min(max(1, 2 * self._pause), _LONGEST_PAUSE_SECONDS)
            self._retry_at = time.time() + self._pause
            log.warning("could not deliver an incident; will retry", extra={"to": self._name, "cause": problem})
            return "failed"
        self._pause, self._told[incident.id] = 0, (resolved, now)
        return "sent"

    def is_done_with(self, incident: Incident) -> bool:
        return self._told.get(incident.id, (False,))[0]

    def forget(self, incident: Incident) -> None:
        self._told.pop(incident.id, None)

    def _link(self, alert: Plain) -> str:
        return f"{self._view_url}/#stream={quote(alert['stream'], safe='')}"

    def _summary(self, incident: Incident) -> str:
        streams = sum(alert.get("group_size", 1) for alert in incident.examples)
        if streams == 1:
            return f"{self._pipeline}: {_line(incident.examples[0])}"
        return f"{self._pipeline}: {streams:,} streams: {', '.join(map(_group, incident.examples))}"

    def headline(self, incident: Incident, resolved: bool) -> str:
        state = "firing" if not resolved else "silenced" if incident.silenced else "resolved"
        return f"[{state}] {self._summary(incident)}"


class _JsonTarget(Target):
    def __init__(self, url: str, settings: Settings, view_url: str, repeat_seconds: float) -> None:
        self._headers = {name: value.get_secret_value() for name, value in settings.notify.headers.items()}
        parts = urlsplit(url)
        # The path of a webhook is often its password, so only the host is ever logged.
        credentials, _, host = parts.netloc.rpartition("@")
        if credentials:
            self._headers["Authorization"] = "Basic " + base64.b64encode(unquote(credentials).encode()).decode()
        self._url = parts._replace(netloc=host).geturl()
        super().__init__(host, settings, view_url, repeat_seconds)

    def body(self, incident: Incident, resolved: bool, now: float) -> Any:
        raise NotImplementedError

    def send(self, incident: Incident, resolved: bool, now: float) -> str | None:
        headers = {"Content-Type": "application/json"} | self._headers
        request = urllib.request.Request(self._url, orjson.dumps(self.body(incident, resolved, now)), headers)
        try:
            urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
        except HTTPError as error:
            return f"status {error.code}"
        except OSError as error:
            return str(error)
        except (HTTPException, ValueError) as error:
            return type(error).__name__
        return None


def _group(alert: Plain) -> str:
    return printable(f"{alert['group']} ({alert['group_size']:,})" if "group" in alert else alert["stream"])


def _line(alert: Plain) -> str:
    such_as = f", such as {printable(alert['stream'])}" if "group" in alert else ""
    return f"{_group(alert)}{such_as}: {printable(alert['message'])}"


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class Alertmanager(_JsonTarget):
    """Gets an alert for each stream that an incident names, so that its routes and silences can match them."""

    def __init__(self, url: str, settings: Settings, view_url: str) -> None:
        super().__init__(url.rstrip("/") + "/api/v2/alerts", settings, view_url, _REFRESH_SECONDS)

    def body(self, incident: Incident, resolved: bool, now: float) -> Any:
        labels = {"pipeline": self._pipeline, "severity": incident.severity, "incident": incident.id}
        return [
            {
                "labels": incident.tags
                | {"alertname": "DriftbandIncident", "stream": alert.get("group", alert["stream"])}
                | labels,
                "annotations": {
                    "summary": _escaped(self._summary(incident)),
                    "description": _escaped(_line(alert)),
                },
                "startsAt": _iso(incident.began),
                "endsAt": _iso(now if resolved else now + _LIFETIME_SECONDS),
                "generatorURL": self._link(alert),
            }
            for alert in incident.examples
        ]


class Webhook(_JsonTarget):
    def __init__(self, url: str, settings: Settings, view_url: str) -> None:
        super().__init__(url, settings, view_url, settings.notify.repeat.total_seconds())

    def body(self, incident: Incident, resolved: bool, now: float) -> Any:
        return {
            "text": f"{_escaped(self.headline(incident, resolved))} {self._link(incident.examples[0])}",
            "pipeline": self._pipeline,
            "incident": incident.id,
            "state": "resolved" if resolved else "firing",
            "severity": incident.severity,
            "tags": incident.tags,
            "alert_count": incident.count,
            "open_count": incident.open_count,
            "streams": incident.streams[:_MOST_LISTED],
            "alerts": incident.examples,
            "url": self._link(incident.examples[0]),
        }


class Provider(Target):
    """Slack, PagerDuty or another service, in the format that Apprise knows for it."""

    def __init__(self, plugin: Any, settings: Settings, view_url: str) -> None:
        super().__init__(str(plugin.service_name), settings, view_url, settings.notify.repeat.total_seconds())
        plugin.redirects = plugin.include_image = False
        self._plugin = plugin

    def send(self, incident: Incident, resolved: bool, now: float) -> str | None:
        from apprise import Apprise

        plugin, link, notes = self._plugin, self._link(incident.examples[0]), list[Any]()
        details = list(map(_line, incident.examples)) if len(incident.examples) > 1 and not resolved else []
        text = "\n".join([self.headline(incident, resolved), *details]).translate(_INERT).replace("](", "] (")
        if "pagerduty" in plugin.schemas():
            plugin.action, plugin.dedup, plugin.click = "map", f"{self._pipeline}/{incident.id}", link
            plugin.source, plugin.details = self._pipeline, incident.tags | {"alerts": text}
            text = text.partition("\n")[0][: plugin.body_maxlen]
        else:
            # Escaping makes the text longer, and the link must survive the cut.
            text = f"{text[: max(plugin.body_maxlen * 3 // 4 - len(link), _LEAST_TEXT)]}\n{link}"
        kind = "success" if resolved else "failure" if incident.severity == "page" else "warning"
        if Apprise(plugin).notify(
            text, notify_type=kind, body_format="text", log_callback=lambda note, _: notes.append(note.message)
        ):
            return None
        # Apprise's own words may hold a key.
        status = re.search(r"error=(\d{3})\b", " ".join(notes))
        return f"status {status[1]}" if status else "no answer"


def targets(settings: Settings, view_url: str) -> list[Target]:
    notify = settings.notify
    found: list[Target] = [Alertmanager(url.get_secret_value(), settings, view_url) for url in notify.alertmanager]
    for url in map(SecretStr.get_secret_value, notify.webhook):
        known = _CHAT_HOSTS.fullmatch(urlsplit(url).hostname or "") and _plugin(url)
        found.append(Provider(known, settings, view_url) if known else Webhook(url, settings, view_url))
    urls = [f"pagerduty://{key}@{key}" for key in map(SecretStr.get_secret_value, notify.pagerduty)]
    for url in [*urls, *map(SecretStr.get_secret_value, notify.apprise)]:
        if not (plugin := _plugin(url)):
            raise UserError("notify.apprise has a URL that Apprise cannot use; try it with `apprise --dry-run URL`")
        found.append(Provider(plugin, settings, view_url))
    return found


def _plugin(url: str) -> Any:
    # Importing it, and its plugins, takes a good part of a second.
    from apprise import Apprise

    return Apprise.instantiate(url)


def _escaped(text: str) -> str:
    """Chat tools read `<!channel>` and `<url|words>` as markup, and a stream could be named so."""
    return html.escape(text, quote=False)
