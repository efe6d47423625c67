"""A guess at the mapping for a sample of records, from the names of their fields and what they hold."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from driftband.schemas.settings.formats import AHEAD, CONSTANT, WHOLE, InputSettings, Side
from driftband.schemas.times import TimeRule

Leaves = dict[str, list[Any]]  # the values seen at each path

# Likeliest first.
_STREAMS = "stream unique_id series symbol ticker s sensor_id sensorid sensor device_id deviceid device name host"
_TIMES = "ts timestamp time event_time t date"
_VALUES: dict[Side, str] = {
    "predictions": "value prediction predicted forecast yhat y_pred pred median mean score",
    "labels": "value label actual truth y y_true target price p amount reading",
}
_DEBEZIUM_NOISE = ("before", "source", "schema", "transaction", "op")
_PLAUSIBLE_TIMES = range(946_684_800 * 10**9, 4_102_444_800 * 10**9)  # this century
_MOST_FIELDS, _JUDGED = 200, 20
_times = TimeRule(InputSettings())


def _walk(record: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(record, dict):
        noise = _DEBEZIUM_NOISE if record.keys() & {"after", "payload"} else ()
        for name, value in record.items():
            if name not in noise:
                yield from _walk(value, (*path, str(name).replace(".", "\\.")))
    elif record is not None:
        yield ".".join(path) or WHOLE, record


def _gather(records: Iterable[Any]) -> Leaves:
    found: Leaves = defaultdict(list)
    for record in records:
        for path, value in _walk(record, ()):
            if path in found or len(found) < _MOST_FIELDS:
                found[path].append(value)
    return dict(found)


def leaves(messages: list[Any]) -> tuple[Leaves, str | None]:
    """The fields of the messages' records, and the path of the array that holds those, if one does."""
    found = _gather(one for message in messages for one in (message if isinstance(message, list) else [message]))
    for path, values in found.items():
        if isinstance(values[0], list) and values[0] and isinstance(values[0][0], dict):
            return found | _gather(one for value in values if isinstance(value, list) for one in value), path
    return found, None


def _name(path: str) -> str:
    return path.rpartition(".")[2].lower()


def _likeliest(paths: Iterable[str], names: str) -> str | None:
    by_name = {_name(path): path for path in reversed(list(paths))}
    return next((by_name[name] for name in names.split() if name in by_name), None)


def _is_number(value: Any) -> bool:
    try:
        return not isinstance(value, bool) and math.isfinite(float(value))
    except (TypeError, ValueError, OverflowError):
        return False


def _texts(values: list[Any]) -> set[str]:
    return {str(value) for value in values if type(value) in (str, int)}


def _decimal_scales(schema: Any, path: tuple[str, ...] = ("payload",)) -> dict[str, int]:
    """From the schema that Kafka Connect's JSON converter puts beside the payload."""
    try:
        if schema.get("name") == "org.apache.kafka.connect.data.Decimal":
            return {".".join(path): int(schema["parameters"]["scale"])}
        found = [_decimal_scales(field, (*path, field["field"])) for field in schema.get("fields", ())]
        return {path: scale for scales in found for path, scale in scales.items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}


def suggest_mapping(messages: list[Any], side: Side, keyed: bool, other_side: list[Any]) -> dict[str, Any]:
    """Keys for `[predictions]` or `[labels]`. A field that needs no mapping is left out."""
    fields, each = leaves(messages)
    envelope = messages[0] if messages and isinstance(messages[0], dict) else {}
    decimals = {path: scale for path, scale in _decimal_scales(envelope.get("schema")).items() if path in fields}
    times = [p for p, values in fields.items() if all(_times.one(v) in _PLAUSIBLE_TIMES for v in values[:_JUDGED])]
    rest = [path for path in fields if path not in times]
    names = [path for path in rest if _texts(fields[path]) and path not in decimals]
    found: dict[str, Any] = {"each": each, "ts": _likeliest(times, _TIMES) or next(iter(times), None)}

    if side == "predictions" and len(times) == 2:
        made, target = sorted(times, key=lambda path: _times.one(fields[path][0]))
        if _times.one(fields[target][0]) - _times.one(fields[made][0]) >= 10**9:
            found |= {"ts": made, "target_ts": target, "horizon": AHEAD}

    words = [path for path in names if not _is_number(fields[path][0]) and len(_texts(fields[path])) > 1]
    stream = _likeliest([path for path in names if "@" not in str(fields[path][0])], _STREAMS)
    repeating = (path for path in words if 2 * len(_texts(fields[path])) <= len(fields[path]))
    found["stream"] = stream or (None if keyed else next(repeating, f"{CONSTANT}all"))

    elsewhere = set().union(*map(_texts, leaves(other_side)[0].values()))
    varied = [p for p in names if p != found["stream"] and 2 * len(_texts(fields[p])) > len(fields[p])]
    varied = [path for path in varied if _name(path) not in _VALUES[side].split()]
    shared = [path for path in varied if 4 * len(_texts(fields[path]) & elsewhere) > len(fields[path])]
    found["id"] = _likeliest(names, "id") or next((p for p in shared + varied if _name(p).endswith("id")), None)
    found["id"] = found["id"] or next(iter(shared), None)

    numbers = [p for p in rest if p in decimals or all(map(_is_number, fields[p][:_JUDGED]))]
    numbers = [path for path in numbers if path not in (found["id"], found["stream"])]
    found["value"] = _likeliest(numbers, _VALUES[side]) or (numbers[0] if len(numbers) == 1 else numbers)
    found["decimals"] = decimals
    return {key: value for key, value in found.items() if value and value != key}
