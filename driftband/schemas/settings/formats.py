"""How records are read and written."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from driftband.schemas.limits import MAX_SERIES
from driftband.schemas.settings.base import Section, TimeZone

Side = Literal["predictions", "labels"]
TimeUnit = Literal["auto", "d", "s", "ms", "us", "ns"]
FieldPath = Annotated[str, Field(min_length=1, max_length=256)]
FieldPaths = FieldPath | Annotated[list[FieldPath], Field(min_length=1, max_length=MAX_SERIES)]
Plain = str | bool | int

KEY, TIMESTAMP, WHOLE, AHEAD, CONSTANT = "$key", "$timestamp", "$", "$ahead", "="
ABSENT, ANY = "$absent", "*"
SEPARATOR = "/"
PREDICTION_ONLY = ("horizon", "model", "lower", "upper", "scale", "weight", "probs", "group", "features")


def split_path(path: str) -> tuple[str, ...]:
    """The names along a dotted path. A backslash keeps a dot or a bar inside a name."""
    return () if path == WHOLE else tuple(re.sub(r"\\([.|])", r"\1", name) for name in re.split(r"(?<!\\)\.", path))


def escaped(name: str) -> str:
    """The path of the field with this very name."""
    return re.sub(r"[.|]", r"\\\g<0>", name)


def alternatives(source: str) -> list[str]:
    """The places to look, in order. `a|b` may also be one field's name, so that is the first."""
    parts = [] if source.startswith(CONSTANT) else re.split(r"(?<!\\)\|", source)
    return [source, *filter(None, parts)] if len(parts) > 1 else [source]


class InputSettings(Section):
    """Where one side's fields are. A path is a column's name, or dotted names into a nested record.
    `a|b` is the first of several that is present."""

    format: Literal["json", "arrow"] = Field(
        "json", description="`arrow`: IPC streams. `json` also covers Avro and Protobuf once `registry.url` is set."
    )
    stream: FieldPaths | None = Field(
        None,
        description="A path, `$key`, a constant such as `=orders`, or a list of them to join with `/`. "
        "Left out: `stream`, else the Kafka key.",
    )
    id: FieldPaths | None = Field(None, description="Like `stream`. Left out: `id`, else `target_ts`, else `ts`.")
    ts: FieldPath | None = Field(None, description="A path or `$timestamp`. Left out: `ts`, else the Kafka timestamp.")
    value: FieldPaths | None = Field(
        None,
        description="A path; `$` for a bare value; a list of paths, or `fields.*` or `tags.*.value`, for several "
        "series in one record. Left out: `value`.",
    )
    series: Literal["stream", "model"] = Field(
        "stream", description="With several values, each field's name ends the stream's name or is the model."
    )
    target_ts: FieldPath | None = Field(
        None, description="The path of the time that the record is about. A label has one only if mapped."
    )
    horizon: FieldPath | None = Field(None, description="A path, a constant, or `$ahead` for `target_ts` minus `ts`.")
    horizon_unit: Literal["mo", "w", "d", "h", "m", "s"] | None = Field(
        None, description="What `$ahead` is rounded to, and in one table what a horizon that is a number counts."
    )
    model: FieldPath | None = Field(None, description="A path, or a constant such as `=prophet`.")
    lower: FieldPath | None = Field(None, description="The path of the model's own lower bound.")
    upper: FieldPath | None = Field(None, description="The path of the model's own upper bound.")
    scale: FieldPath | None = Field(None, description="The path of the model's estimate of its error.")
    weight: FieldPath | None = Field(None, description="The path of the likelihood ratio.")
    probs: FieldPath | None = Field(None, description="The path of the class probabilities.")
    group: FieldPath | None = Field(None, description="The path of the group within which coverage is held too.")
    features: FieldPaths | None = Field(
        None,
        description="The path of a list of numbers, or a path for each. Left out: `features`, if a method reads it.",
    )
    carry: list[FieldPath] = Field(
        default_factory=list, description="Paths of fields to repeat in the output, under `carried`."
    )
    when: dict[FieldPath, Plain | list[Plain] | dict[Literal["not"], Plain | list[Plain]]] = Field(
        default_factory=dict,
        description="Read only the records whose paths hold these values. `$absent` is one, and `{ not = ... }` "
        "allows all others.",
    )
    ignore: list[FieldPath] = Field(
        default_factory=list,
        description="Fields that no wildcard matches and no default reads, by name or by a pattern such as `*_raw`.",
    )
    each: FieldPath | None = Field(
        None, description="The path of an array of records inside the message; they inherit its other fields."
    )
    decimals: dict[FieldPath, Annotated[int, Field(ge=-100, le=100)]] = Field(
        default_factory=dict, description="Paths of Kafka Connect decimals (base64), each with its scale."
    )
    time_unit: TimeUnit = Field(
        "auto", description="The unit of epoch numbers. `auto` goes by size, and is right from 1974 on."
    )
    timezone: TimeZone = Field("UTC", description="The IANA zone of times written without an offset.")
    time_format: str | None = Field(
        None, description="A `strptime` pattern, such as `%d/%m/%Y %H:%M`, for times that are not ISO 8601."
    )
    max_bytes: int = Field(1_048_576, ge=1_024, description="A larger message is rejected unread.")

    # Many records have `features` of their own, of any size and shape, which should cost nothing unless wanted.
    _features_wanted: bool = PrivateAttr(False)

    def wanting_features(self) -> Self:
        wanting = self.model_copy()
        wanting._features_wanted = True
        return wanting

    def reads_by_default(self, field: str) -> bool:
        return not self.ignores(field) and (field != "features" or self._features_wanted)

    def paths(self, field: str) -> list[str]:
        """Where an event's field is: as mapped, or else under its own name."""
        mapped = getattr(self, field) or field
        return [mapped] if isinstance(mapped, str) else mapped

    def ignores(self, *names: str) -> bool:
        """Whether a field that goes by any of these names is to be left out."""
        return any(name == pattern or fnmatchcase(name, pattern) for pattern in self.ignore for name in names)

    @model_validator(mode="after")
    def _arrow_has_no_envelope(self) -> Self:
        if self.format == "arrow" and self.each:
            raise ValueError("each row of an Arrow message is a record already; leave out `each`")
        return self


class OutputSettings(Section):
    format: Literal["json", "json-array", "arrow", "avro", "json-schema", "protobuf"] = Field(
        "json",
        description="`json`: one event a message. `json-array` and `arrow`: many intervals or outcomes of a "
        "stream in each. `avro`, `json-schema` and `protobuf`: through the Schema Registry.",
    )


class RegistrySettings(Section):
    url: str | None = Field(None, repr=False, description="The Confluent Schema Registry, for Avro and Protobuf.")
    client: dict[str, str | bool | int | float] = Field(
        default_factory=dict, repr=False, description="Passed to its client, as `basic.auth.user.info` is."
    )
