"""Protobuf messages to plain objects."""

import base64
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 (loads the types that a registry takes as given)
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from driftband.formats.decoding.parser import PREFIX_BYTES, UnreadableError
from driftband.schemas.times import Nanoseconds


def _add(pool: Any, file: Any, added: set[str]) -> Any:
    for name in set(file.dependency) - added:
        built_in = descriptor_pool.Default().FindFileByName(name).serialized_pb
        _add(pool, descriptor_pb2.FileDescriptorProto.FromString(built_in), added)
    added.add(file.name)
    return pool.AddSerializedFile(file.SerializeToString())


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
    """`texts` has base64 file descriptors by name: the writer's last, after those that it imports."""
    pool, added = descriptor_pool.DescriptorPool(), set[str]()
    for name, text in texts.items():
        file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text))
        file.name = name
        if name not in added:
            described = _add(pool, file, added)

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
