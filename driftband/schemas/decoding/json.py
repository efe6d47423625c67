"""JSON messages: an object, an array of them or a bare value, with or without a Schema Registry prefix."""

import re
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic_core import from_json

from driftband.schemas.decoding.parser import Parser, attempt, places
from driftband.schemas.decoding.shapes import Shape, StructTable, fits_a_struct, loose_type
from driftband.schemas.decoding.tables import (
    ObjectTable,
    Path,
    Refusal,
    Table,
    UnreadableError,
)
from driftband.schemas.limits import MAX_DEPTH, MAX_EVENTS
from driftband.schemas.settings.formats import InputSettings

_PREFIX_BYTES = 5
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_raw_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode


def too_deep(message: bytes) -> bool:
    """Measured, since the depth at which a parser gives up depends on the stack it is called from."""
    if len(message) < 4_096 and message.count(b"{") + message.count(b"[") <= MAX_DEPTH:
        return False
    marks = (_ESCAPE.sub(b"", message) if b"\\" in message else message).translate(_STEPS, _NOT_STRUCTURE)
    steps = np.frombuffer(marks, np.int8)
    brackets = np.flatnonzero(steps != ord('"'))
    quoted = (brackets - np.arange(len(brackets))) & 1
    return bool((steps[brackets] * (1 - quoted)).cumsum().max(initial=0) > MAX_DEPTH)


def _unframed(message: bytes) -> bytes:
    return message[_PREFIX_BYTES:] if message[0] == 0 else message


class JsonParser(Parser):
    def __init__(self, settings: InputSettings, paths: Collection[Path]) -> None:
        super().__init__(settings, paths)
        self._shape = Shape(paths) if fits_a_struct(paths) and not settings.each else None
        loose = loose_type(paths) if self._shape else Any
        self._loosely = msgspec.json.Decoder(loose | list[loose] if self._shape else Any).decode  # type: ignore[valid-type]
        self._one: Any = None
        self._many: Any = None

    def load(self, message: bytes) -> Any:
        text = _unframed(message)
        try:
            return self._loosely(text)
        except (ValueError, RecursionError):
            pass
        try:
            # This also reads the NaN and Infinity that Python writes, which matter only in a mapped field.
            return from_json(text)
        except ValueError as error:
            hint = '; for Avro or Protobuf set format = "registry"' if text is not message else ""
            raise UnreadableError(f"Invalid JSON: {error}{hint}") from None

    def parse(self, messages: Sequence[bytes], index: np.ndarray, refusals: list[Refusal]) -> list[Table]:
        # A topic's messages are mostly alike, so the middle one picks what to try. Any that differ fail it.
        sample = messages[len(messages) // 2]
        texts = list(map(_unframed, messages)) if sample[0] == 0 else messages
        tables: list[Table] = []
        if self._shape is None and not self.settings.each:
            records, failed = attempt(self._loosely, texts)
            kinds = set(map(type, records))
            if kinds <= ({int, float, str} if self._bare else {dict}):
                tables.append(ObjectTable(records, np.delete(index, failed)))
            else:
                failed = list(range(len(texts)))
        elif self._shape is None or self._one is None:
            failed = list(range(len(texts)))
        elif _unframed(sample)[:1] == b"[":
            return self._arrays(self._shape, messages, texts, index, refusals)
        else:
            records, failed = attempt(self._one, texts)
            tables.append(
                StructTable(self._shape, records, np.delete(index, failed) if failed else index, None)
            )
        if failed:
            tables.append(
                self.tabulate(
                    zip(index[failed].tolist(), map(messages.__getitem__, failed), strict=True), refusals
                )
            )
        return tables

    def _arrays(
        self,
        shape: Shape,
        messages: Sequence[bytes],
        texts: Sequence[bytes],
        index: np.ndarray,
        refusals: list[Refusal],
    ) -> list[Table]:
        arrays, failed = attempt(self._many, texts)
        counts = np.fromiter(map(len, arrays), np.int64, len(arrays))
        origins = np.repeat(np.delete(index, failed) if failed else index, counts)
        tables: list[Table] = [StructTable(shape, list(chain.from_iterable(arrays)), origins, places(counts))]
        if failed:
            tables.append(
                self.tabulate(
                    zip(index[failed].tolist(), map(messages.__getitem__, failed), strict=True), refusals
                )
            )
        return tables

    def learn(self, table: Table, refusals: list[Refusal]) -> None:
        if self._shape is None or not isinstance(table, ObjectTable) or table.element is None:
            return
        refused = {refusal[:2] for refusal in refusals}
        origins = zip(table.message.tolist(), table.element.tolist(), strict=True)
        valid = [row for row, origin in enumerate(origins) if origin not in refused]
        if valid and self._shape.learn(table.take(np.array(valid))):
            struct = self._shape.struct
            self._one = msgspec.json.Decoder(struct).decode
            array = Annotated[list[struct], msgspec.Meta(max_length=MAX_EVENTS)]  # type: ignore[valid-type]
            self._many = msgspec.json.Decoder(array).decode

    def quote_elements(self, message: bytes) -> Sequence[bytes]:
        if not self.settings.each:
            try:
                return list(map(bytes, _raw_elements(_unframed(message))))
            except ValueError:
                pass
        return super().quote_elements(message)
