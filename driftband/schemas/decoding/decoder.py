"""A batch of messages to events and rejects."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np

from driftband.errors import UserError
from driftband.schemas.batches import Events
from driftband.schemas.decoding.json import JsonParser, too_deep
from driftband.schemas.decoding.mapping import Mapping
from driftband.schemas.decoding.parser import TOO_MANY, Parser
from driftband.schemas.decoding.reader import SideReader
from driftband.schemas.decoding.tables import WHOLE_MESSAGE, Envelopes, Path, Refusal, Table
from driftband.schemas.limits import MAX_DEPTH, MAX_EVENTS, MAX_QUOTED_BYTES
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings
from driftband.schemas.settings.formats import InputSettings, Side

Decoded = tuple[Events, list[tuple[int, Reject]]]
_Part = tuple[Events, np.ndarray | None]


class Decoder:
    """Reads one topic, or one stream of plain events. `sides` has both when they share it."""

    def __init__(self, settings: Settings, sides: Sequence[Side]) -> None:
        # Labels come first, as they do among records with equal times.
        wanted: list[Side] = ["labels"] if settings.forecast is not None else sorted(set(sides))
        mappings = [Mapping(getattr(settings, side), side) for side in wanted]
        _check_sharing([mapping.settings for mapping in mappings])
        self._readers = [SideReader(mapping) for mapping in mappings]
        self._input = mappings[0].settings
        paths = {path for mapping in mappings for path in mapping.paths.values()}
        self._objects = Parser(self._input, paths)
        self.parser = _parser(settings, self._input, paths)

    def decode(
        self, values: list[bytes | None], keys: list[bytes | None], timestamps: Callable[[], np.ndarray]
    ) -> Decoded:
        """`Events.position`, and the number beside a reject, is the message's index in `values`.

        `timestamps` gives Kafka's, in milliseconds or -1, and is called only if a record needs one.
        Raises `RegistryUnavailable`, after which the same call may be made again.
        """
        refusals: list[Refusal] = []
        messages, index = self._admit(values, refusals)
        tables = self.parser.parse(messages, index, refusals) if messages else []
        return self._read(
            self.parser, values, tables, Envelopes(keys, timestamps, self.parser.keys), refusals
        )

    def from_objects(
        self,
        items: Sequence[Any],
        keys: Sequence[Any] | None = None,
        timestamps: Callable[[], np.ndarray] | None = None,
    ) -> Decoded:
        """The same for dicts and pydantic models."""
        refusals: list[Refusal] = []
        tables = self._objects.parse(items, np.arange(len(items)), refusals)
        return self._read(self._objects, items, tables, Envelopes(keys, timestamps), refusals)

    def _admit(self, values: list[Any], refusals: list[Refusal]) -> tuple[list[bytes], np.ndarray]:
        """Turn away, unparsed, what is empty or past a limit."""
        try:
            sizes = np.frombuffer(bytes(map(len, values)), np.uint8)  # the usual message is under 256 bytes
            if np.count_nonzero(sizes) == len(values):
                return values, np.arange(len(values))
        except (TypeError, ValueError):
            sizes = np.array([len(value) if value else 0 for value in values], np.int64)
        is_json, limit = self._input.format == "json", self._input.max_bytes
        admitted = (sizes > 0) & (sizes.astype(np.int64) <= limit)
        for at in np.flatnonzero(~admitted).tolist():
            reason = f"the message has {sizes[at]} bytes, more than max_bytes = {limit}"
            if not sizes[at]:
                reason = (
                    "a tombstone: the message has no value" if values[at] is None else "the message is empty"
                )
            refusals.append(Refusal(at, WHOLE_MESSAGE, reason))
        for at in np.flatnonzero(admitted & (sizes > 255)).tolist() if is_json else ():
            if too_deep(values[at]):
                admitted[at] = False
                refusals.append(Refusal(at, WHOLE_MESSAGE, f"nested more than {MAX_DEPTH} deep"))
        return list(compress(values, admitted.tolist())) if refusals else values, np.flatnonzero(admitted)

    def _read(
        self,
        parser: Parser,
        originals: Sequence[Any],
        tables: list[Table],
        envelopes: Envelopes,
        refusals: list[Refusal],
    ) -> Decoded:
        parts: list[_Part] = []
        for table in filter(len, tables):
            before = len(refusals)
            for reader, own in self._share(table, envelopes, refusals):
                events, elements, refused = reader.read(own, envelopes)
                refusals += refused
                if len(events):
                    parts.append((events, elements))
            parser.learn(table, refusals[before:])
        events = self._in_order(parts)
        if len(events) + len(refusals) > MAX_EVENTS:
            events, refusals = _without_floods(events, refusals)
        return events, _rejects(parser, originals, refusals) if refusals else []

    def _share(
        self, table: Table, envelopes: Envelopes, refusals: list[Refusal]
    ) -> list[tuple[SideReader, Table]]:
        """A record goes to each side whose `when` it meets and whose value it has."""
        first = self._readers[0].mapping
        if len(self._readers) == 1 and not first.settings.when and not first.has_series:
            return [(self._readers[0], table)]
        wanted = [reader.mapping.wanted(table, envelopes) for reader in self._readers]
        owned = [w & r.mapping.filled(table, envelopes) for w, r in zip(wanted, self._readers, strict=True)]
        for row in np.flatnonzero(np.any(wanted, 0) & ~np.any(owned, 0)).tolist():
            reasons = [r.mapping.no_value for w, r in zip(wanted, self._readers, strict=True) if w[row]]
            element = WHOLE_MESSAGE if table.element is None else int(table.element[row])
            refusals.append(Refusal(int(table.message[row]), element, "; or ".join(reasons)))
        return [
            (reader, table if rows.all() else table.take(np.flatnonzero(rows)))
            for reader, rows in zip(self._readers, owned, strict=True)
            if rows.any()
        ]

    def _in_order(self, parts: list[_Part]) -> Events:
        if not parts:
            return Events.empty()
        if len(parts) == 1 and not any(reader.mapping.has_series for reader in self._readers):
            return parts[0][0]
        events = Events.concat([events for events, _ in parts])
        elements = np.concatenate([np.zeros(len(e), np.int64) if at is None else at for e, at in parts])
        return events.take(np.argsort(events.position * (MAX_EVENTS + 1) + elements.clip(0), kind="stable"))


def _parser(settings: Settings, mapping: InputSettings, paths: Collection[Path]) -> Parser:
    return JsonParser(mapping, paths)


def _check_sharing(sides: list[InputSettings]) -> None:
    if len(sides) == 1:
        return
    labels, predictions = sides
    for key in ("format", "each", "max_bytes"):
        if getattr(labels, key) != getattr(predictions, key):
            raise UserError(f"predictions and labels share a topic, so give both the same `{key}`")
    if labels.paths("value") == predictions.paths("value") and not (labels.when and predictions.when):
        raise UserError(
            "predictions and labels share a topic and nothing tells them apart; "
            'give each its own `value`, or a `when` such as { type = "label" }'
        )


def _without_floods(events: Events, refusals: list[Refusal]) -> tuple[Events, list[Refusal]]:
    origins = np.concatenate([events.position, np.array([r.message for r in refusals], np.int64)])
    if not (floods := set(np.flatnonzero(np.bincount(origins) > MAX_EVENTS).tolist())):
        return events, refusals
    kept = [refusal for refusal in refusals if refusal.message not in floods]
    kept += [Refusal(message, WHOLE_MESSAGE, TOO_MANY) for message in floods]
    return events.take(~np.isin(events.position, list(floods))), kept


def _rejects(parser: Parser, originals: Sequence[Any], refusals: list[Refusal]) -> list[tuple[int, Reject]]:
    elements = cache(lambda message: parser.quote_elements(originals[message]))
    rejects, last = [], None
    for message, element, reason, stream in sorted(refusals, key=itemgetter(0, 1)):
        record = None
        # A record with several bad series is quoted once, or the rejects could dwarf the input.
        if originals[message] is not None and (message, element) != last:
            whole = element == WHOLE_MESSAGE
            quoted = parser.quote(originals[message]) if whole else elements(message)[element]
            record = quoted[:MAX_QUOTED_BYTES].decode(errors="backslashreplace")
        last = message, element
        reason = reason if element == WHOLE_MESSAGE else f"element {element}: {reason}"
        rejects.append((message, Reject(reason=reason, stream=stream, record=record)))
    return rejects
