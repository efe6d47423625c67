"""Protobuf messages to plain objects."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import product
from typing import Any

from google.protobuf import message_factory
from google.protobuf.message import DecodeError

from driftband.formats.decoding.conversion import scaled_decimal
from driftband.formats.decoding.mapping import Mapping
from driftband.formats.decoding.parser import PREFIX_BYTES, UnreadableError
from driftband.formats.decoding.tables import Path
from driftband.formats.protoc import describe
from driftband.schemas.settings.formats import ANY, WHOLE, split_path
from driftband.schemas.times import Nanoseconds

Unset = dict[Path, list[set[str]]]  # by a message's path, groups of fields that are absent when all are 0


def _message_indexes(message: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the file's types follows, and where: a count, then that many indexes, as zigzag varints."""
    numbers: list[int] = []
    at = PREFIX_BYTES
    while not numbers or len(numbers) <= numbers[0]:
        width = 2 if message[at] > 127 else 1
        numbers.append((message[at] & 127 | (message[at + 1] << 7 if width == 2 else 0)) >> 1)
        at += width
    return tuple(numbers[1:]) or (0,), at


_WELL_KNOWN: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": lambda time: Nanoseconds(time.seconds * 10**9 + time.nanos),
    "google.type.Date": lambda day: f"{day.year:04}-{day.month:02}-{day.day:02}",
    "google.type.Decimal": lambda number: number.value,
    "confluent.type.Decimal": lambda number: scaled_decimal(number.value or b"\0", number.scale),
}


def _plain(message: Any, path: Path, unset: Unset) -> Any:
    """Unlike protobuf's JSON this keeps zeros, which are absent on the wire, and 64-bit integers."""
    kind = message.DESCRIPTOR
    if read := _WELL_KNOWN.get(kind.full_name):
        return read(message)
    if kind.file.name == "google/protobuf/wrappers.proto":
        return message.value
    record: dict[str, Any] = {}
    for field in kind.fields:
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = field.message_type.fields_by_name["value"]
            inside = (*path, field.name, ANY)
            record[field.name] = {name: _value(entry, value[name], inside, unset) for name in sorted(value)}
        elif field.is_repeated:
            record[field.name] = [_value(field, one, (*path, field.name), unset) for one in value]
        elif value != "":
            record[field.name] = _value(field, value, (*path, field.name), unset)
    for group in unset.get(path, ()):
        names = group & record.keys()
        if all(record[name] == 0 and not kind.fields_by_name[name].has_presence for name in names):
            for name in names:
                del record[name]
    return record


def _value(field: Any, value: Any, path: Path, unset: Unset) -> Any:
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return _plain(value, path, unset) if field.message_type else value


def never_zero(mappings: Iterable[Mapping]) -> Unset:
    """proto3 cannot tell an unset number from 0. For a time, a weight, a scale or a whole band, 0 means unset."""
    unset: Unset = defaultdict(list)
    for mapping, fields in product(mappings, (["ts"], ["target_ts"], ["weight"], ["scale"], ["lower", "upper"])):
        paths = [path for field in fields for path in mapping.paths_of(field) if path]
        for array, parent in product({(), split_path(mapping.settings.each or WHOLE)}, {path[:-1] for path in paths}):
            unset[array + parent].append({path[-1] for path in paths if path[:-1] == parent})
    return unset


def protobuf_loader(texts: dict[str, str], unset: Unset) -> Callable[[bytes], Any]:
    """`texts` has the writer's schema last, after those that it imports."""
    file, described = describe(texts)

    @lru_cache(1_000)
    def parser(indexes: tuple[int, ...]) -> Callable[[bytes], Any]:
        kind = file.message_type[indexes[0]]
        found = described.message_types_by_name[kind.name]
        for index in indexes[1:]:
            kind = kind.nested_type[index]
            found = found.nested_types_by_name[kind.name]
        return message_factory.GetMessageClass(found).FromString

    def load(message: bytes) -> Any:
        try:
            indexes, start = _message_indexes(message)
            return _plain(parser(indexes)(message[start:]), (), unset)
        except (DecodeError, IndexError, UnicodeDecodeError, AttributeError):
            raise UnreadableError("Invalid Protobuf: the message does not fit its schema") from None

    return load
