"""Which of a file's columns hold which fields."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from driftband.errors import UserError
from driftband.formats.decoding.mapping import Mapping
from driftband.formats.files.blocks import Format, Request, Role
from driftband.formats.files.cells import columns_at
from driftband.formats.files.header import TIME_NAMES, Header, folded, listed
from driftband.schemas.settings import Settings
from driftband.schemas.settings.formats import KEY, TIMESTAMP, WHOLE, InputSettings, Side, split_path

_ROLES = {
    "stream": Role.NAME,
    "model": Role.NAME,
    "id": Role.ID,
    "ts": Role.TIME,
    "target_ts": Role.TIME,
    "horizon": Role.HORIZON,
    "probs": Role.PROBS,
    "carry": Role.CARRIED,
}
_OF_THE_ROW = {"stream", "id", "ts", "when", "each", "time_unit", "timezone", "time_format"}


class Layout(NamedTuple):
    request: Request
    timed: bool
    label: str | None = None  # in a table of predictions, the path of each row's label
    label_ts: str | None = None  # and of the time at which it became known
    numeric: bool = False  # a label that is no number is a mistake, and no class


def assumptions(path: Path, file: Format, layout: Layout) -> list[str]:
    """What was assumed for want of a column, when the file has others that may have been meant."""
    request = layout.request
    used = {name for path in request.roles for name in columns_at(path, file.names)}
    spare = listed([name for name in file.names if name not in used])
    one_stream = request.mapping.stream is None
    assumed = {"stream": "it is one stream"} if one_stream else {}
    assumed |= {} if layout.timed else {"ts": "its rows are taken in order"}
    return [
        f"{path} has no column {field!r}, so {guess}; to use one of {spare} set {request.side}.{field}"
        for field, guess in assumed.items()
        if spare
    ]


def known_names(settings: Settings) -> set[str]:
    """The names by which a header is recognised."""
    mappings = Mapping(settings.predictions, "predictions"), Mapping(settings.labels, "labels")
    mapped = {folded(".".join(path)) for mapping in mappings for path in mapping.paths.values()}
    return mapped | {"prediction", "label", *TIME_NAMES}


def side_layout(path: Path, file: Format, side: Side, settings: Settings) -> Layout:
    header = Header(path, file)
    return _layout(header, side, getattr(settings, side), values=("value", side.removesuffix("s")))


def table_layout(path: Path, file: Format, settings: Settings) -> Layout:
    """Predictions beside their labels, or else readings. Either section may map the row's fields."""
    header, predictions, labels = Header(path, file), settings.predictions, settings.labels
    predicts = predictions.value or predictions.probs or header.find("prediction") or header.find("probs")
    if settings.forecast or not predicts:
        if not (labels.value or settings.forecast) and header.find("label"):
            fix = "predictions.value, or to forecast a column of readings name that with labels.value"
            raise header.lacks("prediction", fix)
        return _layout(header, "labels", _completed(labels, predictions), ("value",))._replace(numeric=True)

    if isinstance(labels.value, list):
        raise UserError("a table of predictions has one label a row; give labels.value one column")
    label = header.resolve(labels.value or "label", "labels.value")
    mapping = _completed(predictions, labels)
    if labels.ts and not predictions.ts and header.has_time_besides(labels.ts):
        mapping = mapping.model_copy(update={"ts": None})
    if not (mapping.ts or header.time("predictions")):
        mapping = mapping.model_copy(update={"ts": mapping.target_ts or header.find("target_ts")})
    request, timed, *_ = _layout(header, "predictions", mapping, ("prediction",), label)
    numeric = Role.PROBS not in request.roles.values()
    request.roles[split_path(label)] = Role.TRUTH if numeric else Role.CLASS
    label_ts = None
    if labels.ts not in (None, TIMESTAMP, mapping.ts):
        label_ts = header.resolve(labels.ts, "labels.ts")
        request.roles.setdefault(split_path(label_ts), Role.TIME)
    return Layout(request, timed, label, label_ts, numeric)


def _completed(own: InputSettings, other: InputSettings) -> InputSettings:
    borrowed = (other.model_fields_set & _OF_THE_ROW) - own.model_fields_set
    return own.model_copy(update={key: getattr(other, key) for key in borrowed})


def _layout(header: Header, side: Side, mapping: InputSettings, values: Sequence[str], label: str = "") -> Layout:
    """`values` are the names that the value may have when it is not mapped."""
    found = {field: _locate(header, side, mapping, field, values) for field in Mapping(mapping, side).sources}
    if not (found["value"] or found.get("probs")):
        raise header.lacks(values[0], f"{side}.value")
    present = {field: [at] if isinstance(at, str) else at for field, at in found.items() if at}
    if found["value"] == "*" and not header.sampled:
        found["value"] = present["value"] = header.others([label, *chain(*present.values())])
    found["value"] = found["value"] or values[0]
    for field in ("id", "target_ts"):
        if found.get(field) == field:  # mapping a field would make it required
            found[field] = getattr(mapping, field)
    found["when"] = {header.resolve(source, f"{side}.when"): allowed for source, allowed in mapping.when.items()}
    found["carry"] = [header.resolve(source, f"{side}.carry") for source in mapping.carry]
    mapping = mapping.model_copy(update=found)
    return Layout(Request(_roles(Mapping(mapping, side), present), side, mapping), "ts" in present)


def _locate(header: Header, side: Side, mapping: InputSettings, field: str, values: Sequence[str]) -> Any:
    given = getattr(mapping, field)
    only_in_a_topic = (KEY, TIMESTAMP) if header.sampled else (KEY, TIMESTAMP, WHOLE)
    if isinstance(given, list):
        return [header.resolve(source, f"{side}.{field}") for source in given]
    if given is not None and given not in only_in_a_topic:
        return header.resolve(given, f"{side}.{field}")
    if field == "ts":
        return header.time(side)
    return next(filter(None, map(header.find, values if field == "value" else [field])), None)


def _roles(mapping: Mapping, present: dict[str, list[str]]) -> dict[tuple[str, ...], Role]:
    roles: dict[tuple[str, ...], Role] = {}
    for field, sources in (present | {"carry": [*mapping.settings.carry, *mapping.settings.when]}).items():
        role = _ROLES.get(field, Role.TRUTH if mapping.side == "labels" else Role.NUMBER)
        for path in (mapping.paths[source] for source in sources if source in mapping.paths):
            both = {role, roles.get(path, role)}
            roles[path] = Role.TIME_AND_ID if both == {Role.TIME, Role.ID} else max(both)
    return roles
