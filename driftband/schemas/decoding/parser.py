"""What the parsers of all formats share."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from driftband.schemas.decoding.tables import (
    WHOLE_MESSAGE,
    ObjectTable,
    Path,
    Refusal,
    Table,
    UnreadableError,
)
from driftband.schemas.limits import MAX_EVENTS
from driftband.schemas.settings.formats import InputSettings, split_path

TOO_MANY = f"the message holds more than {MAX_EVENTS} events"


def as_json(record: Any) -> bytes:
    """Any record as text for a reject."""
    try:
        return to_json(record, bytes_mode="base64", fallback=repr)
    except ValueError:
        return ascii(record).encode()


def attempt(parse: Callable[[Any], Any], values: Sequence[Any]) -> tuple[list[Any], list[int]]:
    """The results, and the indexes at which there is none. The loop is in C, and resumes after a failure."""
    results: list[Any] = []
    failed: list[int] = []
    remaining = map(parse, values)
    while True:
        try:
            results.extend(remaining)
            return results, failed
        except (ValueError, TypeError, RecursionError):
            failed.append(len(results) + len(failed))


def places(counts: np.ndarray) -> np.ndarray:
    """0, 1, ... within each of several runs."""
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


class Parser:
    """Messages to tables. As it stands it takes plain objects; a format overrides `load` or `parse`."""

    def __init__(self, settings: InputSettings, paths: Collection[Path]) -> None:
        self.settings = settings
        self._top_names = {path[0] for path in paths if path}
        self._bare = () in paths
        self._each = split_path(settings.each) if settings.each else None

    def load(self, message: Any) -> Any:
        """One message as plain objects. Raises `UnreadableError`."""
        return message if isinstance(message, dict | list) else getattr(message, "__dict__", message)

    def parse(self, messages: Sequence[Any], index: np.ndarray, refusals: list[Refusal]) -> list[Table]:
        if self._each is None and set(map(type, messages)) == {dict}:
            return [ObjectTable(list(messages), index)]
        return [self.tabulate(zip(index.tolist(), messages, strict=True), refusals)]

    def learn(self, table: Table, refusals: list[Refusal]) -> None:
        """Told which of a table's records were refused, once it has been read."""

    def keys(self, keys: list[Any]) -> list[Any]:
        return keys

    def quote(self, message: Any) -> bytes:
        """The original, for a reject."""
        return message if isinstance(message, bytes) else as_json(message)

    def quote_elements(self, message: Any) -> Sequence[bytes]:
        return [as_json(record) for record in self._elements(self.load(message))]

    def tabulate(self, messages: Iterable[tuple[int, Any]], refusals: list[Refusal]) -> ObjectTable:
        records: list[Any] = []
        origins: list[int] = []
        elements: list[int] = []
        for origin, message in messages:
            try:
                loaded = self.load(message)
                if self._each is None and not isinstance(loaded, list):
                    records.append(self._record(loaded))
                    origins.append(origin)
                    elements.append(WHOLE_MESSAGE)
                    continue
                found = self._elements(loaded)
            except UnreadableError as error:
                refusals.append(Refusal(origin, WHOLE_MESSAGE, str(error)))
                continue
            for place, element in enumerate(found):
                try:
                    element = self._record(element)
                except UnreadableError as error:
                    refusals.append(Refusal(origin, place, str(error)))
                    continue
                records.append(element if self._each is None else self._inherit(loaded, element))
                origins.append(origin)
                elements.append(place)
        return ObjectTable(records, np.array(origins, np.int64), np.array(elements, np.int64))

    def _elements(self, loaded: Any) -> list[Any]:
        for name in self._each or ():
            loaded = loaded.get(name) if isinstance(loaded, dict) else None
        if not isinstance(loaded, list):
            raise UnreadableError(f"each ({self.settings.each}): Input should be an array")
        if len(loaded) > MAX_EVENTS:
            raise UnreadableError(TOO_MANY)
        return loaded

    def _inherit(self, envelope: dict[str, Any], element: Any) -> Any:
        if not isinstance(element, dict) or not isinstance(envelope, dict):
            return element
        return {name: envelope[name] for name in self._top_names if name in envelope} | element

    def _record(self, loaded: Any) -> Any:
        if isinstance(loaded, dict) or (self._bare and loaded is not None):
            return loaded
        if loaded is None:
            raise UnreadableError("the record is null")
        raise UnreadableError('the record should be an object; for a bare value set value = "$"')
