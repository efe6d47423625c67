"""Protobuf messages to plain objects."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from google.protobuf import message_factory
from google.protobuf.message import DecodeError

from driftband.formats.decoding.parser import PREFIX_BYTES, UnreadableError
from driftband.formats.protoc import describe
from driftband.schemas.times import Nanoseconds


def _message_indexes(message: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the file's types follows, and where: a count, then that many indexes, as zigzag varints."""
    numbers: list[int] = []
    at = PREFIX_BYTES
    while not numbers or len(numbers) <= numbers[0]:
        width = 2 if message[at] > 127 else 1
        numbers.append((message[at] & 127 | (message[at + 1] << 7 if width == 2 else 0)) >> 1)
        at += width
    return tuple(numbers[1:]) or (0,), at


def _plain(message: Any) -> Any:
    """Unlike protobuf's JSON this keeps zeros, which are absent on the wire, and 64-bit integers."""
    kind = message.DESCRIPTOR
    if kind.full_name == "google.protobuf.Timestamp":
        return Nanoseconds(message.seconds * 10**9 + message.nanos)
    if kind.file.name == "google/protobuf/wrappers.proto":
        return message.value
    record: dict[str, Any] = {}
    for field in kind.fields:
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = field.message_type.fields_by_name["value"]
            record[field.name] = {name: _value(entry, value[name]) for name in sorted(value)}
        elif field.is_repeated:
            record[field.name] = [_value(field, one) for one in value]
        elif value != "":
            record[field.name] = _value(field, value)
    return record


def _value(field: Any, value: Any) -> Any:
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return _plain(value) if field.message_type else value


def protobuf_loader(texts: dict[str, str]) -> Callable[[bytes], Any]:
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
            return _plain(parser(indexes)(message[start:]))
        except (DecodeError, IndexError, UnicodeDecodeError):
            raise UnreadableError("Invalid Protobuf: the message does not fit its schema") from None

    return load
