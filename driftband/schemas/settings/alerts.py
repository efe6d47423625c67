"""When to alert."""

import re
from datetime import date, time, timedelta
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from driftband.schemas.settings.base import Duration, Section, TimeZone

Kind = Literal["anomaly", "coverage", "drift", "labels"]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
_OUR_LABELS = ("alertname", "incident", "pipeline", "severity", "stream")
_LONGEST_TAG = 256


def _check_tags(tags: dict[str, str]) -> dict[str, str]:
    """They become Alertmanager's labels, so they follow its rules."""
    for name, value in tags.items():
        if not re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", name) or name in _OUR_LABELS:
            raise ValueError(f"name a tag with letters, digits and _, and not {', '.join(_OUR_LABELS)}")
        if not 0 < len(value) <= _LONGEST_TAG:
            raise ValueError(f"a tag's value has from 1 to {_LONGEST_TAG} characters")
    return tags


Tags = Annotated[dict[str, str], Field(max_length=32), AfterValidator(_check_tags)]


class QuietHours(Section):
    """A time when no labels are expected, such as a closed market. It does not count as silence."""

    start: time = Field(time(0), description='The local time at which it starts, such as "16:00".')
    end: time = Field(time(0), description="When it ends: on the next day, unless later than `start`.")
    days: tuple[Weekday, ...] | None = Field(
        None, description="The weekdays on which it starts. Left out: all, or none if `dates` is given."
    )
    dates: tuple[date, ...] = Field((), description="Single dates on which it starts, such as holidays.")
    timezone: TimeZone = Field("UTC", description='An IANA name, such as "America/New_York".')

    @model_validator(mode="after")
    def _local_and_limited(self) -> Self:
        if self.start.tzinfo or self.end.tzinfo:
            raise ValueError("write `start` and `end` without an offset, and name the zone in `timezone`")
        if self.start == self.end and self.days is None and not self.dates:
            raise ValueError("these quiet hours never end; give `start` and `end`, `days` or `dates`")
        return self


class AlertSettings(Section):
    kinds: tuple[Kind, ...] = Field(get_args(Kind), description="The kinds to raise; `[]` for none.")
    false_alarms_per_million: float = Field(
        1.0, ge=1e-9, le=10_000, description="Sensitivity: alerts allowed in a million healthy labels."
    )
    false_pages_per_month: float = Field(
        1.0, ge=1e-9, description="Alerts of severity `page` allowed in a healthy month, over all streams."
    )
    anomaly_sensitivity: float = Field(
        1.0, ge=0.01, le=10, description="For `anomaly` warnings: 2 halves the margin beyond the usual readings."
    )
    tolerance: float = Field(
        0.2,
        ge=0.05,
        le=10,
        description="The excess of misses that raises no `coverage` alert: 0.2 accepts 88% at level 0.9.",
    )
    band_level: float | None = Field(
        None, gt=0, lt=1, description="What the model's own band claims to cover. Left out: the `level` nearest to 0.9."
    )
    settle_labels: int = Field(
        500, ge=20, description="Labels after which drifted errors, or moved readings, count as the new normal."
    )
    settle_time: Duration = Field(
        timedelta(minutes=15), description="The least event time before they count as the new normal."
    )
    min_silence: Duration = Field(
        timedelta(seconds=30), description="The shortest silence that raises a `labels` alert."
    )
    max_silence: Duration | None = Field(
        None, description="A silence that raises a `labels` alert whatever the rhythm, even before any label."
    )
    page_silence: Duration = Field(timedelta(minutes=10), description="The shortest silence that pages.")
    unmatched_labels: int = Field(
        50, ge=1, description="Labels after which a stream that has never joined raises a `labels` alert."
    )
    quiet: tuple[QuietHours, ...] = Field((), description="Times when no labels are expected.")

    @model_validator(mode="after")
    def _silences_are_ordered(self) -> Self:
        if self.min_silence <= timedelta(0):
            raise ValueError("`min_silence` must be above zero")
        if self.max_silence is not None and self.max_silence < self.min_silence:
            raise ValueError("`max_silence` is below `min_silence`; raise the one or lower the other")
        return self
