"""Kafka keys as names, whichever of the usual serializers wrote them."""

import contextlib
import re
from typing import Any

import msgspec

from driftband.formats.decoding.nesting import too_deep
from driftband.formats.decoding.parser import PREFIX_BYTES
from driftband.formats.decoding.tables import Column

UNREADABLE_KEY = "the key is neither text nor an integer; for Avro or Protobuf set registry.url, or map a field"
_JAVA_INTEGERS = (2, 4, 8)  # the bytes of a short, an int and a long
_PLAIN = bytes(set(range(ord(" "), 256)) - set(b'"{'))  # no sign of binary or of JSON
_BINARY = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1f]")


def key_column(keys: list[Any]) -> Column | None:
    with contextlib.suppress(TypeError, UnicodeDecodeError):
        if not b"".join(keys).translate(None, _PLAIN):
            return Column(list(map(bytes.decode, keys)), {str})
    names = {key: _name(key) for key in set(filter(bytes.__instancecheck__, keys))}
    return Column.scan([names[key] if isinstance(key, bytes) else key for key in keys])


def sole_value(key: Any) -> Any:
    """What a key's record holds, if that is one value. Kafka Connect may have put its schema beside it."""
    key = key["payload"] if isinstance(key, dict) and key.keys() == {"schema", "payload"} else key
    return next(iter(key.values())) if isinstance(key, dict) and len(key) == 1 else key


def _name(key: bytes) -> Any:
    """A key that cannot be read stays bytes, and is refused."""
    is_framed = key.startswith(b"\0") and len(key) > max(_JAVA_INTEGERS)
    text = key[PREFIX_BYTES:] if is_framed else key
    with contextlib.suppress(ValueError):
        if text.startswith((b'"', b"{")) and not too_deep(text):
            name = sole_value(msgspec.json.decode(text))
            return name if type(name) in (str, int) else text.decode()
    with contextlib.suppress(UnicodeDecodeError):
        if not _BINARY.search(key):
            return key.decode()
    return str(int.from_bytes(key, signed=True)) if len(key) in _JAVA_INTEGERS else key
