"""What every section of the settings shares."""

import re
from datetime import timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


def _read_duration(value: Any) -> Any:
    if isinstance(value, timedelta) or (isinstance(value, str) and value.startswith("P")):
        return value
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(us|ms|[smhdw])", str(value))
    if not found:
        raise ValueError('write a duration with its unit, such as "500ms", "90s", "15m", "12h" or "7d"')
    return timedelta(seconds=float(found[1]) * _SECONDS[found[2]])


Duration = Annotated[
    timedelta,
    Field(le=timedelta(days=36_500)),
    BeforeValidator(_read_duration),
    WithJsonSchema({"type": "string", "examples": ["500ms", "90s", "7d"]}),
]


def _known_zone(name: str) -> str:
    try:
        return name if name == "UTC" else ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is no IANA time zone, such as America/New_York") from None


TimeZone = Annotated[str, AfterValidator(_known_zone)]


def nanoseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1) * 1_000
