"""JSON messages: an object, an array of them or a bare value, with or without a Schema Registry prefix."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic_core import from_json

from driftband.formats.decoding.nesting import crowded, too_deep
from driftband.formats.decoding.parser import (
    PREFIX_BYTES,
    TOO_MANY,
    Messages,
    Parser,
    UnreadableError,
    as_json,
    attempt,
    spread,
    without,
)
from driftband.formats.decoding.scanning import stencil
from driftband.formats.decoding.tables import WHOLE_MESSAGE, ObjectTable, Path, Refusal, Table
from driftband.schemas.limits import MAX_DEPTH, MAX_EVENTS
from driftband.schemas.settings.formats import InputSettings

_STENCILS_A_BATCH = 3
_LONGEST_SAMPLE = 16_384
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


def stencil_from(message: bytes) -> stencil.Stencil | None:
    text = _unframed(message)
    try:
        record = bytes(_raw_elements(text)[0]) if (in_arrays := _is_array(text)) else text
        if len(record) > _LONGEST_SAMPLE or too_deep(b"[%b]" % record) or type(msgspec.json.decode(record)) is not dict:
            return None
    except (ValueError, RecursionError, IndexError):
        return None
    return stencil.cut(message[: len(message) - len(text)], record, in_arrays)


class JsonParser(Parser):
    """Reads what it can through stencils, the rest through msgspec, and takes apart what that refuses."""

    def __init__(self, settings: InputSettings, paths: Collection[Path]) -> None:
        super().__init__(settings, paths)
        record: Any = int | float | str | dict if self.bare else dict
        self._one = msgspec.json.Decoder(record).decode
        self._many = msgspec.json.Decoder(Annotated[list[record], msgspec.Meta(max_length=MAX_EVENTS)]).decode
        self._stencil: stencil.Stencil | None = None  # that fitted the most of the last batch

    def load(self, message: bytes) -> Any:
        return load_json(message)

    def parse(self, messages: Messages, refusals: list[Refusal]) -> list[Table]:
        if self.settings.each:
            return [self.load_all(load_json, messages, refusals)]
        tables, known, most = list[Table](), self._stencil, 0
        for _ in range(_STENCILS_A_BATCH):
            if (chosen := known or stencil_from(messages.values[len(messages.values) // 2])) is None:
                break
            table, unfit = stencil.apply(chosen, messages, self.paths)
            tables.append(table)
            if len(table) > most:
                self._stencil, most = chosen, len(table)
            if not len(unfit):
                return tables
            too_varied = not known and len(unfit) > len(messages.values) * 3 / 4
            messages, known = messages.take(unfit), None
            if too_varied:
                break
        return tables + self._by_library(messages, refusals)

    def _by_library(self, messages: Messages, refusals: list[Refusal]) -> list[Table]:
        # A topic's messages are mostly alike, so one of them picks what to try. Any that differ will fail it.
        texts = messages.values
        sample = texts[len(texts) // 2]
        if sample[0] == 0:
            texts = [text if text[0] else text[PREFIX_BYTES:] for text in texts]
        if suspects := crowded(messages):
            deep = {at for at in suspects if too_deep(_unframed(messages.values[at]))}
            texts = [b"" if at in deep else text for at, text in enumerate(texts)]
        if _is_array(_unframed(sample)):
            found, errors = attempt(self._many, texts)
            origins = without(messages.origins, errors)
            table = ObjectTable(list(chain.from_iterable(found)), *spread(origins, list(map(len, found))))
        else:
            found, errors = attempt(self._one, texts)
            table = ObjectTable(found, without(messages.origins, errors))
        if not errors:
            return [table]
        return [table, self._apart(messages.take(np.array(list(errors))), refusals)]

    def _apart(self, messages: Messages, refusals: list[Refusal]) -> Table:
        texts: list[Any] = []
        places: list[tuple[int, int]] = []
        for origin, message in zip(messages.origins.tolist(), messages.values, strict=True):
            try:
                if _is_array(text := _shallow(message)):
                    elements = _split(text)
                    texts += elements
                    places += [(origin, element) for element in range(len(elements))]
                else:
                    texts.append(text)
                    places.append((origin, WHOLE_MESSAGE))
            except UnreadableError as error:
                refusals.append(Refusal(origin, WHOLE_MESSAGE, str(error)))
        where = np.array(places, np.int64).reshape(-1, 2)
        found, errors = attempt(partial(_parsed, msgspec.json.decode), texts)
        refusals += (Refusal(int(where[at, 0]), int(where[at, 1]), error) for at, error in errors.items())
        loose = ObjectTable(found, *np.delete(where, list(errors), 0).T)
        return self.only_records(loose, refusals)

    def quote_elements(self, message: bytes) -> Sequence[bytes]:
        if self.settings.each:
            return super().quote_elements(message)
        return list(map(bytes, _split(_unframed(message))))
