"""JSON messages: an object, an array of them or a bare value, with or without a Schema Registry prefix."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic_core import from_json

from driftband.schemas.decoding.nesting import crowded, too_deep
from driftband.schemas.decoding.parser import (
    TOO_MANY,
    Messages,
    Parser,
    UnreadableError,
    as_json,
    attempt,
    spread,
    without,
)
from driftband.schemas.decoding.shapes import Shape, StructTable, fits_a_struct, loose_type
from driftband.schemas.decoding.tables import WHOLE_MESSAGE, ObjectTable, Path, Refusal, Table
from driftband.schemas.limits import MAX_DEPTH, MAX_EVENTS
from driftband.schemas.settings.formats import InputSettings

PREFIX_BYTES = 5  # a zero, then the schema's id
_raw_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode


def _unframed(message: bytes) -> bytes:
    return message[PREFIX_BYTES:] if message[0] == 0 else message


def _is_array(text: bytes) -> bool:
    return text.lstrip().startswith(b"[")


def _parsed(quickly: Callable[[Any], Any], text: Any) -> Any:
    """pydantic's parser has the last word. It reads Python's NaN, which is harmless where not mapped."""
    try:
        return quickly(text)
    except (ValueError, RecursionError):
        pass
    try:
        return from_json(bytes(text))
    except ValueError as error:
        raise UnreadableError(f"Invalid JSON: {error}") from None


def _split(text: bytes) -> list[Any]:
    elements = _parsed(_raw_elements, text)
    if len(elements) > MAX_EVENTS:
        raise UnreadableError(TOO_MANY)
    return [one if isinstance(one, msgspec.Raw) else as_json(one) for one in elements]


def _shallow(message: bytes) -> bytes:
    if too_deep(text := _unframed(message)):
        raise UnreadableError(f"the message is nested more than {MAX_DEPTH} deep")
    return text


def load_json(message: bytes) -> Any:
    return _parsed(msgspec.json.decode, _shallow(message))


class JsonParser(Parser):
    """Tries all messages in the expected shape, then takes what did not fit apart, a record at a time."""

    def __init__(self, settings: InputSettings, paths: Collection[Path]) -> None:
        super().__init__(settings, paths)
        self._shape = Shape(paths) if fits_a_struct(paths) and not settings.each else None
        self._loosely = msgspec.json.Decoder(loose_type(paths) if self._shape else Any).decode
        self._expect(self._shape.struct if self._shape else int | float | str | dict if self.bare else dict)

    def _expect(self, record: Any) -> None:
        self._one = msgspec.json.Decoder(record).decode
        self._many = msgspec.json.Decoder(Annotated[list[record], msgspec.Meta(max_length=MAX_EVENTS)]).decode

    def _table(self, records: list[Any], origins: np.ndarray, elements: np.ndarray | None = None) -> Table:
        if self._shape is None:
            return ObjectTable(records, origins, elements)
        return StructTable(self._shape, records, origins, elements)

    def load(self, message: bytes) -> Any:
        return load_json(message)

    def parse(self, messages: Messages, refusals: list[Refusal]) -> list[Table]:
        if self.settings.each:
            return [self.load_all(load_json, messages, refusals)]
        # A topic's messages are mostly alike, so one of them picks what to try. Any that differ will fail it.
        texts = messages.values
        sample = texts[len(texts) // 2]
        if sample[0] == 0:
            texts = [text if text[0] else text[PREFIX_BYTES:] for text in texts]
        if not (self._shape and self._shape.is_exact) and (suspects := crowded(messages)):
            deep = {at for at in suspects if too_deep(_unframed(messages.values[at]))}
            texts = [b"" if at in deep else text for at, text in enumerate(texts)]
        if arrays := _is_array(_unframed(sample)):
            found, errors = attempt(self._many, texts)
            origins = without(messages.origins, errors)
            table = self._table(list(chain.from_iterable(found)), *spread(origins, found))
        else:
            found, errors = attempt(self._one, texts)
            table = self._table(found, without(messages.origins, errors))
        if not errors:
            return [table]
        return [table, *self._apart(messages.take(np.array(list(errors))), arrays, refusals)]

    def _apart(self, messages: Messages, retry: bool, refusals: list[Refusal]) -> list[Table]:
        texts: list[Any] = []
        places: list[tuple[int, int]] = []
        for origin, message in zip(messages.origins.tolist(), messages.values, strict=True):
            try:
                if _is_array(text := _shallow(message)):
                    elements, retry = _split(text), True
                    texts += elements
                    places += [(origin, element) for element in range(len(elements))]
                else:
                    texts.append(text)
                    places.append((origin, WHOLE_MESSAGE))
                    retry |= text is not message
            except UnreadableError as error:
                refusals.append(Refusal(origin, WHOLE_MESSAGE, str(error)))
        tables, where = [], np.array(places, np.int64).reshape(-1, 2)
        if retry:
            found, errors = attempt(self._one, texts)
            tables.append(self._table(found, *np.delete(where, list(errors), 0).T))
            texts, where = [texts[at] for at in errors], where[list(errors)]
        found, errors = attempt(partial(_parsed, self._loosely), texts)
        refusals += (Refusal(*where[at].tolist(), reason=str(error)) for at, error in errors.items())  # type: ignore[misc]
        loose = ObjectTable(found, *np.delete(where, list(errors), 0).T)
        return [*tables, self.only_records(loose, refusals)]

    def learn(self, table: Table, refusals: list[Refusal]) -> None:
        if self._shape is None or not isinstance(table, ObjectTable) or table.element is None:
            return
        refused = {refusal[:2] for refusal in refusals}
        places = zip(table.message.tolist(), table.element.tolist(), strict=True)
        valid = [row for row, place in enumerate(places) if place not in refused]
        if valid and self._shape.learn(table.take(np.array(valid))):
            self._expect(self._shape.struct)

    def quote_elements(self, message: bytes) -> Sequence[bytes]:
        if self.settings.each:
            return super().quote_elements(message)
        return list(map(bytes, _split(_unframed(message))))
