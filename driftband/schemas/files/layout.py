"""Which of a file's columns hold which fields."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from driftband.errors import UserError
from driftband.schemas.decoding.mapping import Mapping
from driftband.schemas.files.blocks import Format, Request, Role
from driftband.schemas.files.cells import columns_at
from driftband.schemas.settings import Settings
from driftband.schemas.settings.formats import KEY, TIMESTAMP, WHOLE, InputSettings, Side, split_path

_TIME_NAMES = ("ts", "timestamp", "datetime", "time", "date", "ds")
_ROLES = {
    "stream": Role.NAME,
    "model": Role.NAME,
    "id": Role.ID,
    "ts": Role.TIME,
    "target_ts": Role.TIME,
    "horizon": Role.HORIZON,
    "probs": Role.PROBS,
}
_OF_THE_ROW = {"stream", "id", "ts", "when", "each", "time_unit", "timezone", "time_format"}
_LISTED = 20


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
    spare = _listed([name for name in file.names if name not in used])
    one_stream = request.mapping.stream is None
    assumed = {"stream": "it is one stream"} if one_stream else {}
    assumed |= {} if layout.timed else {"ts": "its rows are taken in order"}
    return [
        f"{path} has no column {field!r}, so {guess}; to use one of {spare} set {request.side}.{field}"
        for field, guess in assumed.items()
        if spare
    ]


def folded(name: str) -> str:
    return name.strip().casefold()


def known_names(settings: Settings) -> set[str]:
    """The names by which a header is recognised."""
    mappings = Mapping(settings.predictions, "predictions"), Mapping(settings.labels, "labels")
    mapped = {folded(".".join(path)) for mapping in mappings for path in mapping.paths.values()}
    return mapped | {"prediction", "label", *_TIME_NAMES}


def side_layout(path: Path, file: Format, side: Side, settings: Settings) -> Layout:
    header = _Header(path, file)
    return header.layout(side, getattr(settings, side), values=("value", side.removesuffix("s")))


def table_layout(path: Path, file: Format, settings: Settings) -> Layout:
    """Predictions beside their labels, or else readings. Either section may map the row's fields."""
    header, predictions, labels = _Header(path, file), settings.predictions, settings.labels
    predicts = predictions.value or predictions.probs or header.find("prediction") or header.find("probs")
    if settings.forecast or not predicts:
        if not (labels.value or settings.forecast) and header.find("label"):
            fix = "predictions.value, or to forecast a column of readings name that with labels.value"
            raise header.lacks("prediction", fix)
        return header.layout("labels", _completed(labels, predictions), ("value",))._replace(numeric=True)

    if isinstance(labels.value, list):
        raise UserError("a table of predictions has one label a row; give labels.value one column")
    label = header.resolve(labels.value or "label", "labels.value")
    mapping = _completed(predictions, labels)
    if labels.ts and not predictions.ts and header.has_time_besides(labels.ts):
        mapping = mapping.model_copy(update={"ts": None})
    if not (mapping.ts or header.time("predictions")):
        mapping = mapping.model_copy(update={"ts": mapping.target_ts or header.find("target_ts")})
    request, timed, *_ = header.layout("predictions", mapping, ("prediction",), taken=[label])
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


class _Header:
    def __init__(self, path: Path, file: Format) -> None:
        self._path, self._names, self._sampled = path, file.names, file.sampled

    def layout(
        self, side: Side, mapping: InputSettings, values: Sequence[str], taken: Sequence[str] = ()
    ) -> Layout:
        """`values` are the names that the value may have when it is not mapped."""
        found: dict[str, Any] = {}
        for field in Mapping(mapping, side).sources:
            given = getattr(mapping, field)
            if given in (KEY, TIMESTAMP) or (
                given == WHOLE and not self._sampled
            ):  # settings shared with a topic
                given = None
            if isinstance(given, list):
                found[field] = [self.resolve(source, f"{side}.{field}") for source in given]
            elif given is not None:
                found[field] = self.resolve(given, f"{side}.{field}")
            elif field == "ts":
                found[field] = self.time(side)
            else:
                names = values if field == "value" else [field]
                found[field] = next(filter(None, map(self.find, names)), None)
        if not (found["value"] or found.get("probs")):
            raise self.lacks(values[0], f"{side}.value")
        if found["value"] == "*" and not self._sampled:
            used = {s for f in found.values() for s in (f if isinstance(f, list) else [f])} | {*taken}
            found["value"] = [
                source for name in self._names if name and (source := _source(name)) not in used
            ]
        present = {field for field, source in found.items() if source}
        # Mapping a field makes it required, which an optional one under its own name is not.
        found |= {
            field: None
            for field in ("id", "target_ts")
            if not getattr(mapping, field) and found.get(field) == field
        }
        found["value"] = found["value"] or values[0]
        found["when"] = {
            self.resolve(source, f"{side}.when"): allowed for source, allowed in mapping.when.items()
        }
        found["carry"] = [self.resolve(source, f"{side}.carry") for source in mapping.carry]
        mapping = mapping.model_copy(update=found)
        return Layout(Request(self._roles(Mapping(mapping, side), present), side, mapping), "ts" in present)

    def _roles(self, mapping: Mapping, present: set[str]) -> dict[tuple[str, ...], Role]:
        roles = dict.fromkeys(mapping.paths.values(), Role.CARRIED)
        for field in present:
            role = _ROLES.get(field, Role.TRUTH if mapping.side == "labels" else Role.NUMBER)
            for path in filter(None, map(mapping.paths.get, mapping.sources[field])):
                both = {role, roles[path]}
                roles[path] = Role.TIME_AND_ID if both == {Role.TIME, Role.ID} else max(both)
        return roles

    def find(self, name: str) -> str | None:
        """The path of the column with this name, in any letter case."""
        matches = [n for n in self._names if n == name] or [
            n for n in self._names if folded(n) == folded(name)
        ]
        if len(matches) > 1:
            raise UserError(f"{self._path} has {len(matches)} columns named {name}; rename all but one")
        if matches:
            return _source(matches[0])
        return name if name == "probs" and columns_at((name,), self._names) else None

    def time(self, side: Side) -> str | None:
        name = next(filter(None, map(self.find, _TIME_NAMES)), None)
        if name and folded(name) == "time" and (date := self.find("date")):
            raise UserError(
                f"{self._path} has columns {date} and {name}; "
                f'set {side}.ts to one, or to "{date}+{name}" for both'
            )
        return name

    def has_time_besides(self, source: str) -> bool:
        return any(self.find(name) for name in _TIME_NAMES if name not in folded(source).split("+"))

    def resolve(self, source: str, setting: str) -> str:
        path = split_path(source)
        if source[0] in "$=" or source == "*":
            return source
        if found := self.find(".".join(path)):
            return found
        if not (self._sampled or columns_at(path, self._names)):
            raise self.lacks(source, setting)
        return source

    def lacks(self, name: str, setting: str) -> UserError:
        return UserError(
            f"{self._path} has no column {name!r}, only {_listed(self._names)}; name it with {setting}"
        )


def _listed(names: Sequence[str]) -> str:
    shown = [repr(name[:40]) for name in names if name]
    return ", ".join(shown[:_LISTED]) + (", ..." if len(shown) > _LISTED else "")


def _source(name: str) -> str:
    return name.replace(".", "\\.")
