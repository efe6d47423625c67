"""JSON messages: an object, an array of them or a bare value, with or without a Schema Registry prefix."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic_core import from_json

from driftband.formats.decoding.messages import Messages
from driftband.formats.decoding.nesting import too_deep, with_many_brackets
from driftband.formats.decoding.parser import (
    PREFIX_BYTES,
    TOO_MANY_EVENTS,
    Parser,
    UnreadableError,
    as_json,
    attempt,
    spread,
    without,
)
from driftband.formats.decoding.scanning.stencil import Layout, Stencil, layout_of
from driftband.formats.decoding.tables import WHOLE_MESSAGE, ObjectTable, Path, Refusal, Table
from driftband.schemas.limits import MAX_DEPTH, MAX_EVENTS
from driftband.schemas.settings.formats import InputSettings

_KEPT_STENCILS = 3  # each costs a pass over the batch and a table
_LONGEST_SAMPLE = 16_384  # bytes; it bounds the time spent on a sample that nothing else fits
_FEW_LEFT = 1 / 32  # of a batch; so few cost less in the library than another stencil would
_WORTH_ANOTHER = 1 / 4  # if a new layout fits less of what was left, the messages are too varied to sample again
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
        raise UnreadableError(TOO_MANY_EVENTS)
    return [one if isinstance(one, msgspec.Raw) else as_json(one) for one in elements]


def _shallow(message: bytes) -> bytes:
    if too_deep(text := _unframed(message)):
        raise UnreadableError(f"the message is nested more than {MAX_DEPTH} deep")
    return text


def load_json(message: bytes) -> Any:
    return _parsed(msgspec.json.decode, _shallow(message))


def layout_from(message: bytes, paths: Collection[Path]) -> Layout | None:
    text = _unframed(message)
    try:
        record = bytes(_raw_elements(text)[0]) if (in_arrays := _is_array(text)) else text
        if len(record) > _LONGEST_SAMPLE or too_deep(b"[%b]" % record) or type(msgspec.json.decode(record)) is not dict:
            return None
    except (ValueError, RecursionError, IndexError):
        return None
    return layout_of(message[: len(message) - len(text)], record, in_arrays, paths)


class JsonParser(Parser):
    """Reads what it can through stencils, the rest through msgspec, and takes apart what that refuses."""

    def __init__(self, settings: InputSettings, paths: Collection[Path]) -> None:
        super().__init__(settings, paths)
        record: Any = int | float | str | dict if self.bare else dict
        self._one = msgspec.json.Decoder(record).decode
        self._many = msgspec.json.Decoder(Annotated[list[record], msgspec.Meta(max_length=MAX_EVENTS)]).decode
        self._stencils: list[Stencil] = []  # first the one that fitted the most of the last batch

    def load(self, message: bytes) -> Any:
        return load_json(message)

    def parse(self, messages: Messages, refusals: list[Refusal]) -> list[Table]:
        if self.settings.each:
            return [self.load_all(load_json, messages, refusals)]
        tables, fitted, few = list[Table](), Counter[Stencil](), len(messages) * _FEW_LEFT
        known = list(self._stencils)
        for turn in range(len(known) + _KEPT_STENCILS):
            is_new = turn >= len(known)
            if (stencil := self._learn(messages.middle()) if is_new else known[turn]) is None:
                break
            found, unfit = stencil.apply(messages)
            tables += found
            fitted[stencil] += len(messages) - len(unfit)
            too_varied = is_new and len(messages) - len(unfit) < _WORTH_ANOTHER * len(messages)
            messages = messages.take(unfit)
            if len(unfit) <= few or too_varied:
                break
        self._stencils = sorted(self._stencils, key=fitted.__getitem__, reverse=True)[:_KEPT_STENCILS]
        return tables + self._by_library(messages, refusals) if len(messages) else tables

    def _learn(self, sample: bytes) -> Stencil | None:
        """The stencil that now has the sample's layout."""
        if (layout := layout_from(sample, self.paths)) is None:
            return None
        for stencil in self._stencils:
            if stencil.shape == layout.shape:
                stencil.add(layout)
                return stencil
        self._stencils.append(Stencil(layout, self.paths))
        return self._stencils[-1]

    def _by_library(self, messages: Messages, refusals: list[Refusal]) -> list[Table]:
        # A topic's messages are mostly alike, so one of them picks what to try. Any that differ will fail it.
        texts, sample = messages.values, messages.middle()
        if sample[0] == 0:
            texts = [text if text[0] else text[PREFIX_BYTES:] for text in texts]
        if suspects := with_many_brackets(messages):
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
        return [table, self._one_by_one(messages.take(np.array(list(errors))), refusals)]

    def _one_by_one(self, messages: Messages, refusals: list[Refusal]) -> Table:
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
