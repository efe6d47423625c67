"""What the parsers of all formats share."""

import reprlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from driftband.formats.decoding.messages import Messages
from driftband.formats.decoding.tables import WHOLE_MESSAGE, ObjectTable, Path, Refusal, Table
from driftband.schemas.limits import MAX_EVENTS, MAX_EXPANDED_BYTES
from driftband.schemas.settings.formats import InputSettings, split_path

_FEW_ELEMENTS = 16  # cannot multiply a message enough to be worth measuring
CAUSE_CHARACTERS = 200  # of a library's own words, in a reason
PREFIX_BYTES = 5  # of a message written through the Schema Registry: a zero, then the schema's id
TOO_MANY_EVENTS = f"the message holds more than {MAX_EVENTS} events"
EXPANDS_TOO_FAR = f"the message would expand to more than {MAX_EXPANDED_BYTES} bytes"


class UnreadableError(ValueError):
    """A message that cannot be parsed. The text is the reject's reason."""


def as_json(record: Any) -> bytes:
    try:
        return to_json(record, bytes_mode="base64", fallback=reprlib.repr)
    except ValueError:
        return b"(cannot be written as JSON)"


def is_utf8(text: bytes | memoryview) -> bool:
    try:
        str(text, "utf-8")
    except UnicodeDecodeError:
        return False
    return True


def attempt(parse: Callable[[Any], Any], values: Sequence[Any]) -> tuple[list[Any], dict[int, str]]:
    """The results, and the errors by index. The loop is in C, and resumes after a failure."""
    results: list[Any] = []
    errors: dict[int, str] = {}
    remaining = map(parse, values)
    while True:
        try:
            results.extend(remaining)
            return results, errors
        except (ValueError, RecursionError) as error:
            errors[len(results) + len(errors)] = str(error)  # an exception would hold the batch in a cycle


def without(column: np.ndarray, rows: Collection[int]) -> np.ndarray:
    return np.delete(column, list(rows)) if rows else column


def spread(origins: np.ndarray, lengths: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each element of arrays of these lengths, its message and its place there."""
    counts = np.asarray(lengths, np.int64)
    return np.repeat(origins, counts), np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


class Parser:
    """Tables from plain objects. A format adds the step from bytes."""

    def __init__(self, settings: InputSettings, paths: Collection[Path]) -> None:
        self.settings, self.paths = settings, paths
        self._each = split_path(settings.each) if settings.each else None
        self.top_names = {path[0] for path in paths if path}
        self.bare = () in paths

    def parse(self, messages: Messages, refusals: list[Refusal]) -> list[Table]:
        raise NotImplementedError

    def load(self, message: Any) -> Any:
        """All of one message as plain objects. Raises `UnreadableError`."""
        return _fields(message)

    def read_keys(self, keys: list[Any]) -> list[Any]:
        return keys

    def quote_elements(self, message: Any) -> Sequence[bytes]:
        """The records in a message's array, for rejects."""
        return [as_json(record) for record in self._elements(self.load(message))]

    def load_all(self, load: Callable[[bytes], Any], messages: Messages, refusals: list[Refusal]) -> Table:
        loaded, errors = attempt(load, messages.values)
        refusals += (Refusal(int(messages.origins[at]), WHOLE_MESSAGE, error) for at, error in errors.items())
        return self.tabulate(loaded, without(messages.origins, errors), refusals)

    def tabulate(self, objects: Sequence[Any], origins: np.ndarray, refusals: list[Refusal]) -> Table:
        """Each object is a record, an array of them, or the envelope of one."""
        if self._each is None and set(map(type, objects)) <= {dict}:
            return ObjectTable(objects, origins)
        arrays, single = [], np.zeros(len(objects), bool)
        for at, item in enumerate(map(_fields, objects)):
            try:
                single[at] = alone = self._each is None and not isinstance(item, list)
                arrays.append([item] if alone else self._inheriting(item))
            except UnreadableError as error:
                refusals.append(Refusal(int(origins[at]), WHOLE_MESSAGE, str(error)))
                arrays.append([])
        rows, elements = spread(np.arange(len(objects)), list(map(len, arrays)))
        elements[single[rows]] = WHOLE_MESSAGE
        records = [record for array in arrays for record in array]
        return self.only_records(ObjectTable(records, origins[rows], elements), refusals)

    def only_records(self, table: Table, refusals: list[Refusal]) -> Table:
        is_record = [isinstance(one, dict) or (self.bare and one is not None) for one in table.records]
        if all(is_record):
            return table
        odd = table.take(np.flatnonzero(np.logical_not(is_record)))
        wrong = 'the record should be an object; for a bare value set value = "$"'
        refusals += odd.refuse(["the record is null" if one is None else wrong for one in odd.records])
        return table.take(np.flatnonzero(is_record))

    def _elements(self, item: Any) -> list[Any]:
        for name in self._each or ():
            item = item.get(name) if isinstance(item, dict) else None
        if not isinstance(item, list):
            raise UnreadableError(f"each ({self.settings.each}): Input should be an array")
        if len(item) > MAX_EVENTS:
            raise UnreadableError(TOO_MANY_EVENTS)
        return item

    def _inheriting(self, item: Any) -> list[Any]:
        elements = self._elements(item)
        if not isinstance(item, dict):
            return list(map(_fields, elements))
        shared = {name: item[name] for name in self.top_names if name in item}
        if (
            len(elements) > _FEW_ELEMENTS
            and len(as_json(_around(shared, elements))) * len(elements) > MAX_EXPANDED_BYTES
        ):
            raise UnreadableError(EXPANDS_TOO_FAR)
        return [shared | one if isinstance(one, dict) else one for one in elements]


def _around(envelope: Any, elements: list[Any]) -> Any:
    if not isinstance(envelope, dict):
        return envelope
    return {name: _around(value, elements) for name, value in envelope.items() if value is not elements}


def _fields(item: Any) -> Any:
    """A pydantic model or a dataclass as a dict."""
    return item if isinstance(item, dict | list) else getattr(item, "__dict__", item)
