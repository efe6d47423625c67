"""A batch of messages to events and rejects."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np

from driftband.errors import UserError
from driftband.formats import needing
from driftband.formats.decoding.json import JsonParser
from driftband.formats.decoding.mapping import Mapping
from driftband.formats.decoding.messages import Messages
from driftband.formats.decoding.parser import TOO_MANY_EVENTS, Parser, as_json
from driftband.formats.decoding.reader import SideReader
from driftband.formats.decoding.tables import WHOLE_MESSAGE, Envelopes, Path, Refusal, Table
from driftband.schemas.batches import Events
from driftband.schemas.limits import MAX_EVENTS, MAX_QUOTED_BYTES
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings
from driftband.schemas.settings.formats import InputSettings, Side

Decoded = tuple[Events, list[tuple[int, Reject]]]


class Decoder:
    """Reads one topic, or one stream of plain events. `sides` has both when they share it."""

    def __init__(self, settings: Settings, sides: Sequence[Side], topic: str | None = None) -> None:
        # Labels come first, as they do among records with equal times.
        wanted: list[Side] = ["labels"] if settings.forecast is not None else sorted(set(sides))
        mappings = [Mapping(getattr(settings, side), side) for side in wanted]
        if len(mappings) > 1:
            _check_sharing(settings.predictions, settings.labels)
        self._readers = [SideReader(mapping) for mapping in mappings]
        self._input = mappings[0].settings
        self._has_series = any(mapping.has_series for mapping in mappings)
        paths = dict.fromkeys(path for mapping in mappings for path in mapping.paths.values())
        self._objects = Parser(self._input, paths)
        self.parser = _parser(settings, mappings, paths, topic or settings.topics.of(wanted[0])[0])

    def decode(
        self, values: list[bytes | None], keys: Callable[[], list[bytes | None]], timestamps: Callable[[], np.ndarray]
    ) -> Decoded:
        """`Events.position`, and the number beside a reject, is the message's index in `values`.

        `keys` and `timestamps` are called only if a record needs one. Timestamps are milliseconds, or -1.
        Raises `RegistryUnavailable`, after which the same call may be made again.
        """
        refusals: list[Refusal] = []
        messages = self._admit(values, refusals)
        tables = self.parser.parse(messages, refusals) if len(messages) else []
        envelopes = Envelopes(cache(keys), timestamps, self.parser.read_keys)
        return _finish(self._read(tables, envelopes, refusals), refusals, values, self.parser)

    def from_objects(
        self,
        items: Sequence[Any],
        keys: Sequence[Any] | None = None,
        timestamps: Callable[[], np.ndarray] | None = None,
    ) -> Decoded:
        """The same for dicts and pydantic models."""
        refusals: list[Refusal] = []
        table = self._objects.tabulate(items, np.arange(len(items)), refusals)
        events = self._read([table], Envelopes(None if keys is None else lambda: keys, timestamps), refusals)
        return _finish(events, refusals, items, self._objects)

    def from_table(self, table: Table, envelopes: Envelopes) -> tuple[Events, list[Refusal]]:
        """The same for records that are already in columns."""
        refusals: list[Refusal] = []
        return self._read([table], envelopes, refusals), refusals

    def _admit(self, values: list[Any], refusals: list[Refusal]) -> Messages:
        """Turn away, unparsed, what is empty or too large."""
        messages, limit = Messages.of(values), self._input.max_bytes
        sizes = messages.sizes
        if np.count_nonzero(admitted := (sizes > 0) & (sizes <= limit)) == len(values):
            return messages
        for at in np.flatnonzero(~admitted).tolist():
            empty = "a tombstone: the message has no value" if values[at] is None else "the message is empty"
            reason = f"the message has {sizes[at]} bytes, over max_bytes = {limit}" if sizes[at] else empty
            refusals.append(Refusal(at, WHOLE_MESSAGE, reason))
        return messages.take(admitted)

    def _read(self, tables: list[Table], envelopes: Envelopes, refusals: list[Refusal]) -> Events:
        parts: list[tuple[Events, np.ndarray | None]] = []
        for table in filter(len, tables):
            for reader, own in self._share(table, envelopes, refusals):
                events, elements, refused = reader.read(own, envelopes)
                refusals += refused
                if len(events):
                    parts.append((events, elements))
        if not parts:
            return Events.empty()
        if len(parts) == 1 and not self._has_series:
            return parts[0][0]
        events = Events.concat([events for events, _ in parts])
        elements = np.concatenate([np.zeros(len(part), np.int64) if at is None else at for part, at in parts])
        return events.take(np.argsort(events.position * (MAX_EVENTS + 1) + elements.clip(0), kind="stable"))

    def _share(self, table: Table, envelopes: Envelopes, refusals: list[Refusal]) -> list[tuple[SideReader, Table]]:
        """A record goes to each side whose `when` it meets and whose value it has."""
        mappings = [reader.mapping for reader in self._readers]
        if len(mappings) == 1 and not self._input.when and not self._has_series:
            return [(self._readers[0], table)]
        wanted = np.array([mapping.wanted(table, envelopes) for mapping in mappings])
        owned = wanted & [mapping.filled(table, envelopes) for mapping in mappings]
        if len(blank := np.flatnonzero(wanted.any(0) & ~owned.any(0))):
            reasons = [mapping.no_value for mapping in mappings]
            refusals += table.take(blank).refuse(["; or ".join(compress(reasons, w)) for w in wanted.T[blank]])
        return [
            (reader, table if rows.all() else table.take(np.flatnonzero(rows)))
            for reader, rows in zip(self._readers, owned, strict=True)
            if rows.any()
        ]


def _parser(settings: Settings, mappings: list[Mapping], paths: Collection[Path], topic: str) -> Parser:
    mapping = mappings[0].settings
    if mapping.format == "arrow":
        with needing("arrow"):
            from driftband.formats.decoding.arrow import ArrowParser
        return ArrowParser(mapping, paths)
    if settings.registry.url is None:
        return JsonParser(mapping, paths)
    with needing("registry"):
        from driftband.formats.decoding.framed import FramedParser
    return FramedParser(mappings, paths, settings.registry, topic)


def _check_sharing(predictions: InputSettings, labels: InputSettings) -> None:
    for key in ("format", "each", "max_bytes"):
        if getattr(labels, key) != getattr(predictions, key):
            raise UserError(f"predictions and labels share a topic, so give both the same `{key}`")
    told_apart = labels.when and predictions.when and labels.when != predictions.when
    if labels.paths("value") == predictions.paths("value") and not told_apart:
        raise UserError(
            "predictions and labels share a topic and nothing tells them apart; "
            'give each its own `value`, or a `when` such as { type = "label" }'
        )


def _finish(events: Events, refusals: list[Refusal], originals: Sequence[Any], parser: Parser) -> Decoded:
    if len(events) + len(refusals) > MAX_EVENTS:
        origins = np.concatenate([events.position, np.array([r.message for r in refusals], np.int64)])
        if overfull := set(np.flatnonzero(np.bincount(origins) > MAX_EVENTS).tolist()):
            refusals = [refusal for refusal in refusals if refusal.message not in overfull]
            refusals += [Refusal(message, WHOLE_MESSAGE, TOO_MANY_EVENTS) for message in overfull]
            events = events.take(~np.isin(events.position, list(overfull)))
    return events, _rejects(refusals, originals, parser) if refusals else []


def _rejects(refusals: list[Refusal], originals: Sequence[Any], parser: Parser) -> list[tuple[int, Reject]]:
    elements = cache(lambda message: parser.quote_elements(originals[message]))
    rejects, last = [], None
    for message, element, reason, stream in sorted(refusals, key=itemgetter(0, 1, 2)):
        original, record = originals[message], None
        # A record with several bad series is quoted once, or the rejects could dwarf the input.
        if original is not None and (message, element) != last:
            if element != WHOLE_MESSAGE:
                original = elements(message)[element]
            quoted = original if isinstance(original, bytes) else as_json(original)
            record = quoted[:MAX_QUOTED_BYTES].decode(errors="backslashreplace")
        last = message, element
        if element != WHOLE_MESSAGE:
            reason = f"element {element}: {reason}"
        elif reason.startswith("Invalid JSON") and originals[message][0] == 0:
            reason += "; for Avro or Protobuf set registry.url"
        rejects.append((message, Reject(reason=reason, stream=stream, record=record)))
    return rejects
