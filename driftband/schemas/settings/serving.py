"""The live view, metrics, logs, and delivery of alerts to people."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from driftband.schemas.settings.base import Duration, Section

DEFAULT_PORT = 8470
_URL = re.compile(r"(?=[!-~]+$)https?://([^/?#\[\]]*@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?([/?].*)?")


def _check_url(url: SecretStr) -> SecretStr:
    if not _URL.fullmatch(url.get_secret_value()):
        raise ValueError("write a URL that starts with http:// or https://")
    return url


def _check_header(value: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[ -~]*", value.get_secret_value()):
        raise ValueError("a header's value must be one line of ASCII")
    return value


def _check_key(key: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[A-Za-z0-9]{32}", key.get_secret_value()):
        raise ValueError("an integration key is 32 letters and digits")
    return key


_OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
SecretUrls = Annotated[list[Annotated[SecretStr, AfterValidator(_check_url)]], _OneOrMore]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class HttpSettings(Section):
    """The live view, metrics and probes. They are read-only and have no password."""

    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on.")
    port: int | None = Field(
        None,
        ge=1,
        le=65_528,
        description="The port of a machine's first process; its others take the next ones. "
        f"Left out: {DEFAULT_PORT}, or any free port if that is taken.",
    )
    public_url: str | None = Field(
        None, description="Where people reach the live view, for the link in a page. Left out: this listener."
    )
    history: int = Field(
        500_000, ge=0, description="Outcomes kept for the live charts, or ten a stream if that is more. 0 keeps none."
    )
    stalled_after: Duration = Field(
        timedelta(minutes=3), description="`/healthz` fails once the dataflow has not turned for this long."
    )
    stream_metrics: list[str] = Field(
        default_factory=list, max_length=1_000, description="Streams that get Prometheus series of their own."
    )


class NotifySettings(Section):
    """Delivery of alerts to people, grouped into incidents. Off until a URL is given."""

    alertmanager: SecretUrls = Field(
        default_factory=list, description="Alertmanager's base URL, or one for each member of its cluster."
    )
    webhook: SecretUrls = Field(
        default_factory=list,
        description="A URL, or several. Slack's, Teams' and Google Chat's get their own formats, and any other JSON.",
    )
    pagerduty: Annotated[list[Annotated[SecretStr, AfterValidator(_check_key)]], _OneOrMore] = Field(
        default_factory=list, description="The integration key of a PagerDuty service (Events API v2), or several."
    )
    apprise: Annotated[list[SecretStr], _OneOrMore] = Field(
        default_factory=list, description="An Apprise URL, or several, for any other service that Apprise knows."
    )
    headers: dict[HeaderName, Annotated[SecretStr, AfterValidator(_check_header)]] = Field(
        default_factory=dict, description="Sent to Alertmanager and JSON webhooks, such as `Authorization`."
    )
    severity: Literal["page", "warning"] = Field("page", description="The least severity to deliver.")
    group_wait: Duration = Field(
        timedelta(seconds=10), description="How long a new incident gathers alerts before it is sent."
    )
    group_gap: Duration = Field(
        timedelta(minutes=5),
        description="While alerts come this close together, each incident gathers for longer, up to this long.",
    )
    settle: Duration = Field(
        timedelta(minutes=2), description="An incident resolves once it has had no open alert for this long."
    )
    repeat: Duration = Field(timedelta(hours=4), description="How often a webhook is reminded of an open incident.")
    max_age: Duration = Field(
        timedelta(hours=1), description="An alert older than this, in event time, is sent only if it still holds."
    )

    @property
    def has_receiver(self) -> bool:
        return bool(self.alertmanager or self.webhook or self.pagerduty or self.apprise)


class LogSettings(Section):
    """Logs go to standard error."""

    level: Literal["debug", "info", "warning", "error"] = Field("info", description="The least level shown.")
    format: Literal["json", "text"] | None = Field(
        None, description="Left out: `text` on a terminal, else `json`, one object a line."
    )
