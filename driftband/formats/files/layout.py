"""Which of a file's columns hold which fields."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from driftband.errors import UserError
from driftband.formats.decoding.mapping import Mapping
from driftband.formats.files import conventions
from driftband.formats.files.blocks import Format, Request, Role
from driftband.formats.files.header import TIME_NAMES, Header, folded
from driftband.formats.files.horizons import Wait, wait_for
from driftband.schemas.limits import MAX_SERIES
from driftband.schemas.settings import Settings
from driftband.schemas.settings.formats import ANY, KEY, TIMESTAMP, WHOLE, InputSettings, Side, alternatives, split_path

_ROLES = {
    "stream": Role.NAME,
    "model": Role.NAME,
    "group": Role.NAME,
    "features": Role.CARRIED,
    "id": Role.ID,
    "ts": Role.TIME,
    "target_ts": Role.TIME,
    "horizon": Role.HORIZON,
    "probs": Role.PROBS,
    "carry": Role.CARRIED,
}
_OF_THE_ROW = {"stream", "id", "ts", "when", "each", "time_unit", "timezone", "time_format", "ignore"}


class Layout(NamedTuple):
    request: Request
    fields: dict[str, list[str]]  # those that the file has, and their paths
    label: str | None = None  # in a table of predictions, the path of each row's label
    label_ts: str | None = None  # and of the time at which it became known
    numeric: bool = False  # a label that is no number is a mistake, and no class

    @property
    def timed(self) -> bool:
        return "ts" in self.fields


def known_names(settings: Settings) -> set[str]:
    """The names by which a header is recognised."""
    mappings = Mapping(settings.predictions, "predictions"), Mapping(settings.labels, "labels")
    mapped = {folded(".".join(path)) for mapping in mappings for path in mapping.paths.values()}
    return mapped | {"prediction", "label", *TIME_NAMES, *conventions.NAMES}


def side_layout(path: Path, file: Format, side: Side, settings: Settings) -> Layout:
    header, values = Header(path, file, mapping := getattr(settings, side)), ("value", side.removesuffix("s"))
    mapping = conventions.with_stream(header, mapping)
    if side == "labels":
        return _layout(header, side, conventions.with_truth(header, mapping, values), values)
    mapping = mapping if header.find("value") else conventions.with_forecasts(header, mapping)
    layout = _layout(header, side, conventions.with_times(header, mapping), values)
    joins_own_time = settings.join.by == "id" and not {"id", "target_ts"} & layout.fields.keys()
    if joins_own_time and any(wait != Wait() for wait in _waits(header, layout)):
        raise UserError(
            f"{path} has horizons, but each prediction would join the label of its own time; name the time when it "
            "was made with predictions.ts, and the time that it is about with predictions.target_ts"
        )
    return layout


def table_layout(path: Path, file: Format, settings: Settings, delay: int) -> Layout:
    """Predictions beside their labels, or else readings. Either section may map the row's fields."""
    predictions, labels = settings.predictions, settings.labels
    header = Header(path, file, predictions, labels)
    if not (settings.forecast or header.find("value")) and folded(str(labels.value or "y")) == "y":
        predictions = conventions.with_forecasts(header, predictions)
    if settings.forecast or not (predictions.value or predictions.probs or header.find("prediction", "probs")):
        return _readings(header, _completed(labels, predictions), bool(settings.forecast))

    if isinstance(labels.value, list):
        raise UserError("a table of predictions has one label a row; give labels.value one column")
    label = header.resolve(conventions.with_truth(header, labels, ("label",)).value or "label", "labels.value")  # type: ignore[arg-type]
    mapping = conventions.with_stream(header, _completed(predictions, labels))
    if labels.ts and not predictions.ts and header.has_time_besides(labels.ts):
        mapping = mapping.model_copy(update={"ts": None})
    mapping = conventions.with_times(header, mapping)
    if not (mapping.ts or header.time("predictions")):
        mapping = mapping.model_copy(update={"ts": mapping.target_ts or header.find("target_ts")})
    request, fields, *_ = layout = _layout(header, "predictions", mapping, ("prediction",), label)
    if not layout.timed and any(wait.span or wait.months for wait in _waits(header, layout)):
        raise header.lacks("ts", "predictions.ts, since a horizon in time needs one")
    numeric = Role.PROBS not in request.roles.values()
    request.roles.update(dict.fromkeys(map(split_path, alternatives(label)), Role.NUMBER if numeric else Role.CLASS))
    alike = [label, *(source for field in ("value", "lower", "upper") for source in fields.get(field, ()))]
    label_ts = None
    if labels.ts not in (None, TIMESTAMP, mapping.ts):
        label_ts = header.resolve(labels.ts, "labels.ts")
        request.roles.setdefault(split_path(label_ts), Role.TIME)
    if delay == 1 and not (
        label_ts or "horizon" in fields or fields.get("target_ts", []) not in ([], fields.get("ts"))
    ):
        conventions.check_no_wait_is_hidden(
            header, [label, *chain(*fields.values()), *mapping.carry], request.mapping.ts
        )
    return Layout(request._replace(comparable=set(map(split_path, alike))), fields, label, label_ts, numeric)


def _readings(header: Header, mapping: InputSettings, asked_for: bool) -> Layout:
    if not (mapping.value or asked_for) and header.find("label"):
        raise header.lacks(
            "prediction", "predictions.value, or to forecast a column of readings name that with labels.value"
        )
    mapping = conventions.with_truth(header, conventions.with_stream(header, mapping), ("value",))
    if mapping.value in (None, WHOLE) and not header.find("value") and not (header.sampled and mapping.value):
        mapping = conventions.as_wide(header, mapping.model_copy(update={"value": None}))
    layout = _layout(header, "labels", mapping, ("value",))
    roles = layout.request.roles
    roles.update({path: Role.NUMBER for path, role in roles.items() if role == Role.TRUTH})
    return layout._replace(numeric=True)


def _waits(header: Header, layout: Layout) -> set[Wait]:
    """What the first horizons imply."""
    horizons = {str(cell) for source in layout.fields.get("horizon", ()) for cell in header.cells(source)}
    return {wait_for(horizon, layout.request.mapping.horizon_unit) for horizon in horizons}


def _completed(own: InputSettings, other: InputSettings) -> InputSettings:
    borrowed = (other.model_fields_set & _OF_THE_ROW) - own.model_fields_set
    return own.model_copy(update={key: getattr(other, key) for key in borrowed})


def _layout(header: Header, side: Side, mapping: InputSettings, values: Sequence[str], label: str = "") -> Layout:
    """`values` are the names that the value may have when it is not mapped."""
    found = {field: _locate(header, side, mapping, field, values) for field in Mapping(mapping, side).sources}
    if not (found["value"] or found.get("probs")):
        raise header.lacks(values[0], f"{side}.value")
    present = {field: [at] if isinstance(at, str) else at for field, at in found.items() if at}
    if found["value"] == ANY and not header.sampled:
        used = [label, *chain(*present.values()), *mapping.when, *mapping.carry]
        found["value"] = present["value"] = header.numeric(used)
        if not found["value"]:
            raise header.lacks(values[0], f"{side}.value")
        if len(found["value"]) > MAX_SERIES:
            raise UserError(f"{header.path} has over {MAX_SERIES} series in a row; leave some out with {side}.ignore")
    found["value"] = found["value"] or values[0]
    for field in ("id", "target_ts"):
        if found.get(field) == field:  # mapping a field would make it required
            found[field] = getattr(mapping, field)
    found["when"] = {header.resolve(source, f"{side}.when"): allowed for source, allowed in mapping.when.items()}
    found["carry"] = [header.resolve(source, f"{side}.carry") for source in mapping.carry]
    mapping = mapping.model_copy(update=found)
    return Layout(Request(_roles(Mapping(mapping, side), present), side, mapping), present)


def _locate(header: Header, side: Side, mapping: InputSettings, field: str, values: Sequence[str]) -> Any:
    given = getattr(mapping, field)
    only_in_a_topic = (KEY, TIMESTAMP) if header.sampled else (KEY, TIMESTAMP, WHOLE)
    if isinstance(given, list):
        return [header.resolve(source, f"{side}.{field}") for source in given]
    if given is not None and given not in only_in_a_topic:
        return header.resolve(given, f"{side}.{field}")
    if field == "ts":
        return header.time(side)
    streams = [header.resolve(source, f"{side}.stream") for source in mapping.paths("stream") if mapping.stream]
    if field == "id" and header.find(field) in streams:
        return None
    return header.find(*(values if field == "value" else [field]))


def _roles(mapping: Mapping, present: dict[str, list[str]]) -> dict[tuple[str, ...], Role]:
    roles: dict[tuple[str, ...], Role] = {}
    for field, sources in (present | {"carry": [*mapping.settings.carry, *mapping.settings.when]}).items():
        role = _ROLES.get(field, Role.TRUTH if mapping.side == "labels" else Role.NUMBER)
        for path in (mapping.paths[source] for source in chain(*map(alternatives, sources)) if source in mapping.paths):
            both = {role, roles.get(path, role)}
            roles[path] = Role.TIME_AND_ID if both == {Role.TIME, Role.ID} else max(both)
    return roles
