"""A guess at the mapping for a sample of records, from the names of their fields and what they hold.

A wrong guess that happens to parse is worse than none, so a field is proposed only for a reason.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from driftband.schemas.settings.formats import (
    ABSENT,
    AHEAD,
    ANY,
    CONSTANT,
    WHOLE,
    InputSettings,
    Side,
    escaped,
    split_path,
)
from driftband.schemas.times import TimeRule

Leaves = dict[str, list[Any]]  # the values seen at each path

# Likeliest first.
_STREAMS = (
    "stream unique_id series symbol ticker s sensor_id sensorid sensor device_id deviceid device nodeid tag name host"
)
_TIMES = "ts timestamp time event_time t date"
_VALUES: dict[Side, str] = {
    "predictions": "value prediction predicted forecast yhat y_pred pred median mean score",
    "labels": "value label actual truth y y_true target price p amount reading v",
}
_DEBEZIUM_NOISE = ("before", "source", "schema", "transaction", "op")
# Fields about a message or a reading's health, which are neither a reading nor a stream's name.
_BOOKKEEPING = re.compile(
    r"(?i)(?:^|[._])(?:seq|sequence\w*|offset|partition|alias|datatype|\w*version"
    r"|status\w*|quality|q|\w*code|error)(?:\.|$)"
)
_HEALTH = ("statuscode", "statuscode.symbol", "statuscode.code", "status", "quality", "q", "properties.quality")
_GOOD = (True, 192, "Good", "GOOD", "good", "OK", "ok")  # 192 is good in OPC DA and Sparkplug
_SPARKPLUG_VALUE = re.compile(r"(?:int|long|float|double)_?[vV]alue")
_PLAUSIBLE_TIMES = range(946_684_800 * 10**9, 4_102_444_800 * 10**9)  # this century
_MOST_FIELDS, _JUDGED = 200, 20
_times = TimeRule(InputSettings())


def _walk(record: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(record, dict):
        noise = _DEBEZIUM_NOISE if record.keys() & {"after", "payload"} else ()
        for name, value in record.items():
            if name not in noise:
                yield from _walk(value, (*path, escaped(str(name))))
    elif record is not None:
        yield ".".join(path) or WHOLE, record


def _gather(records: Iterable[Any]) -> Leaves:
    found: Leaves = defaultdict(list)
    for record in records:
        for path, value in _walk(record, ()):
            if path in found or len(found) < _MOST_FIELDS:
                found[path].append(value)
    return dict(found)


def _records(messages: list[Any]) -> tuple[list[Any], Leaves, str | None]:
    """The records; and if an array in each message holds them, the fields around it and its path."""
    records = [one for message in messages for one in (message if isinstance(message, list) else [message])]
    for path, values in (around := _gather(records)).items():
        if isinstance(values[0], list) and values[0] and isinstance(values[0][0], dict):
            return [one for value in values if isinstance(value, list) for one in value], around, path
    return records, {}, None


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


def _tagged(paths: list[str]) -> str | None:
    """OPC UA's `Payload.TAG.Value`, with a wildcard for the tag."""
    tags = [path for path in map(split_path, paths) if len(path) > 2 and path[-1].lower() == "value"]
    shapes = {".".join(map(escaped, (*path[:-2], ANY, path[-1]))) for path in tags}
    return shapes.pop() if len(shapes) == 1 and (len(tags) > 1 or tags[0][-3] == "Payload") else None


def _value(numbers: list[str], side: Side) -> str | list[str] | None:
    """A known shape, a known name, the only number, or numbers that stand side by side."""
    if typed := [path for path in numbers if _SPARKPLUG_VALUE.fullmatch(path)]:
        return "|".join(typed)
    if (tagged := _tagged(numbers)) or not numbers:
        return tagged
    if likeliest := _likeliest(numbers, _VALUES[side]):
        namesakes = [path for path in numbers if _name(path) == _name(likeliest) and "." in likeliest]
        return namesakes if len(namesakes) > 1 else likeliest
    if len(numbers) == 1:
        return numbers[0]
    return numbers if len({path.rpartition(".")[0] for path in numbers}) == 1 else None


def _healthy(value: str, own: Leaves) -> dict[str, Any] | None:
    """`when`, so that no reading of bad quality is learnt. `None` if there is no telling which are good."""
    parent = value.rpartition(".")[0] + "." * ("." in value)
    beside = re.compile(re.escape(parent).replace(re.escape(ANY), r"(?:\\.|[^.])+") + "(.*)")
    seen: Leaves = defaultdict(list)
    for path, values in own.items():
        if (found := beside.fullmatch(path)) and found[1].lower() in _HEALTH:
            seen[parent + found[1]] += values
    when: dict[str, Any] = {f"{parent}StatusCode": [ABSENT, 0]} if ANY in value and not seen else {}
    for path, values in seen.items():
        is_code = "statuscode" in path.lower()
        good = [one for one in (*_GOOD, *[0] * is_code) if any(type(v) is type(one) and v == one for v in values)]
        if not (good or is_code):
            return None
        when[path] = [*good, ABSENT]
    if _SPARKPLUG_VALUE.match(value):
        when[value] = {"not": ABSENT}
    return when


def _times_of(fields: Leaves, side: Side) -> tuple[list[str], dict[str, Any]]:
    times = [p for p, values in fields.items() if all(_times.one(v) in _PLAUSIBLE_TIMES for v in values[:_JUDGED])]
    if side == "predictions" and len(times) == 2:
        made, target = sorted(times, key=lambda path: _times.one(fields[path][0]))
        if _times.one(fields[target][0]) - _times.one(fields[made][0]) >= 10**9:
            return times, {"ts": made, "target_ts": target, "horizon": AHEAD}
    return times, {"ts": _likeliest(times, _TIMES) or (times[0] if len(times) == 1 else None)}


def suggest_mapping(messages: list[Any], side: Side, keyed: bool, other_side: list[Any]) -> dict[str, Any]:
    """Keys for `[predictions]` or `[labels]`, or none at all. A field that needs no mapping is left out."""
    records, around, each = _records(messages)
    own = _gather(records)
    fields = own | {path: values for path, values in around.items() if path not in own}
    envelope = messages[0] if messages and isinstance(messages[0], dict) else {}
    decimals = {path: scale for path, scale in _decimal_scales(envelope.get("schema")).items() if path in fields}
    times, found = _times_of(fields, side)
    if each and (own_time := _likeliest((path for path in times if path in own), _TIMES)) and "target_ts" not in found:
        found["ts"] = own_time
    rest = [path for path in fields if path not in times and not _BOOKKEEPING.search(path)]

    # A name must be in nearly every record, or the others would be rejected.
    usual = [p for p in rest if len(fields[p]) >= 0.9 * (len(records) if p in own else len(messages))]
    names = [path for path in usual if _texts(fields[path]) and path not in decimals]
    other_records, other_around, _ = _records(other_side)
    elsewhere = set().union(*map(_texts, (other_around | _gather(other_records)).values()))
    repeating = [p for p in names if not _is_number(fields[p][0]) and 2 <= 2 * len(_texts(fields[p])) <= len(fields[p])]
    stream = "id" if {"id", "v", "q", "t"} <= own.keys() else None  # Kepware
    stream = stream or _likeliest([path for path in names if "@" not in str(fields[path][0])], _STREAMS)
    if not (stream or keyed):
        likely = (p for p in repeating if _name(p).endswith(("id", "name")) or _texts(fields[p]) <= elsewhere)
        stream = next((path for path in likely if len(_texts(fields[path])) > 1), None)
        if not stream and any(len(_texts(fields[path])) > 1 for path in repeating):
            return {}  # one of those may tell streams apart
    found["stream"] = stream or (None if keyed else f"{CONSTANT}all")

    varied = [
        p for p in names if p != stream and 2 * len(_texts(fields[p])) > len(fields[p]) and (p in own or not each)
    ]
    varied = [p for p in varied if _name(p) not in _VALUES[side].split() and not _SPARKPLUG_VALUE.fullmatch(p)]
    shared = [path for path in varied if 4 * len(_texts(fields[path]) & elsewhere) > len(fields[path])]
    found["id"] = _likeliest(varied, "id") or next((p for p in shared + varied if _name(p).endswith("id")), None)
    found["id"] = found["id"] or next(iter(shared), None)

    numbers = [p for p in rest if p in own and (p in decimals or all(map(_is_number, fields[p][:_JUDGED])))]
    found["value"] = value = _value([path for path in numbers if path not in (found["id"], stream)], side)
    if not value or (when := _healthy(value if isinstance(value, str) else value[0], own)) is None:
        return {}
    found |= {"each": each, "decimals": decimals, "when": when}
    return {key: value for key, value in found.items() if value and value != key}
