"""A block of rows to events and rejects, by the mapping and the rules that messages go through."""

import numpy as np

from driftband.formats.decoding import Decoder, conversion
from driftband.formats.decoding.mapping import Mapping
from driftband.formats.decoding.tables import Envelopes, Table
from driftband.formats.files.blocks import Block
from driftband.formats.files.horizons import calendar_unit
from driftband.formats.files.layout import Layout
from driftband.schemas.batches import Events, Source
from driftband.schemas.columns import NO_TIME
from driftband.schemas.events import Label
from driftband.schemas.limits import MAX_QUOTED_BYTES
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings
from driftband.schemas.settings.formats import AHEAD, InputSettings, split_path
from driftband.schemas.texts import Texts
from driftband.schemas.times import TimeRule, horizons_ahead

_Refused = list[tuple[int, str, str | None]]  # row, reason, stream
_ONE_STREAM = b"default"
_NO_NUMBER = "Input should be a number"


class RowReader:
    """One pass over one file. Without a time column, a row's time is its number in milliseconds."""

    def __init__(self, source: Source, layout: Layout) -> None:
        self._layout, self._source = layout, source
        side, mapping = layout.request.side, layout.request.mapping
        self._horizon_unit: str | None = None
        self._seeks_unit = mapping.horizon == AHEAD and not mapping.horizon_unit
        self._decoder = Decoder(Settings.model_validate({side: mapping.model_copy(update={"format": "json"})}), [side])
        self._times, self._label = TimeRule(mapping), Mapping(mapping, side).named("value", layout.label)
        self._label_mapping = Mapping(InputSettings(value=layout.label), "labels")
        self._rows_before = 0

    def read(self, block: Block) -> tuple[Events, list[Reject]]:
        """In a table, each label comes straight after its row's predictions."""
        refused: _Refused = []
        events = self._decode(block.table, refused) if len(block.table) else Events.empty()
        if events.target_ts is not None and len(events):
            self._count_ahead(events, events.target_ts)
        if self._layout.label and len(events):
            events.pair = (events.position + (self._rows_before + 1)).astype(np.uint64)
            events = self._with_labels(events, block.table, self._layout.label, refused)
        if self._layout.numeric and (text := events.is_label & np.isnan(events.value)).any():
            reason = f"{self._label}: {_NO_NUMBER}"
            refused += zip(events.position[text].tolist(), [reason] * text.sum(), events.stream[text], strict=True)
            events = events.take(~text)
        if self._layout.numeric:
            events.classes = None
            if not self._layout.label:
                events.id_given[:] = False  # each row of a table counts, whatever its id
        self._rows_before += len(block.table)
        events.position = block.lines[events.position]
        return events, self._rejects(block, refused)

    def _count_ahead(self, events: Events, target_ts: np.ndarray) -> None:
        """Unlike a message, a table shows whether its horizons are months or days."""
        if self._seeks_unit:
            self._horizon_unit, self._seeks_unit = calendar_unit(events.ts, target_ts) or "ns", False
        if self._horizon_unit and not events.is_label[0]:
            events.horizon = horizons_ahead(events.ts, target_ts, self._horizon_unit)

    def _decode(self, table: Table, refused: _Refused) -> Events:
        keys = None if self._layout.request.mapping.stream else lambda: [_ONE_STREAM] * len(table)
        envelopes = Envelopes(keys, lambda: np.arange(len(table)) + self._rows_before)
        events, refusals = self._decoder.from_table(table, envelopes)
        refused += [(refusal.message, refusal.reason, refusal.stream) for refusal in refusals]
        return events

    def _with_labels(self, predictions: Events, table: Table, source: str, refused: _Refused) -> Events:
        if (column := self._label_mapping.column(table, source, Envelopes(None, None))) is None:
            return predictions
        typed, classes = conversion.truths(column)
        rows = predictions.position
        labelled = np.append(rows[1:] != rows[:-1], True)
        if typed.absent is not None:
            labelled &= ~typed.absent[rows]
        if typed.invalid is not None:
            for at in np.flatnonzero(labelled & typed.invalid[rows]).tolist():
                problem = conversion.problem(Label, "value", column.values[rows[at]], self._times)
                refused.append((rows[at], f"{self._label}: {problem}", predictions.stream[at]))
            labelled &= ~typed.invalid[rows]
        known = self._known(table, predictions, labelled, refused)
        copies = labelled + 1
        events = predictions.take(np.repeat(np.arange(len(rows)), copies))
        labels = np.cumsum(copies)[labelled] - 1
        events.is_label[labels], events.value[labels] = True, typed.values[rows[labelled]]
        if classes is not None:
            events.classes = Texts.nulls(len(events)).replaced(labels, classes[rows[labelled]])
        if known is not None:
            events.target_ts = np.full(len(events), NO_TIME) if events.target_ts is None else events.target_ts
            events.target_ts[labels] = np.maximum(events.target_ts[labels], known[rows[labelled]])
        return events

    def _known(self, table: Table, predictions: Events, labelled: np.ndarray, refused: _Refused) -> np.ndarray | None:
        """When each label became known, if a column says so. Clears `labelled` where that is no time."""
        source = self._layout.label_ts
        if source is None or (column := table.column(split_path(source))) is None:
            return None
        typed = conversion.times(column, self._times)
        if typed.invalid is not None:
            for at in np.flatnonzero(labelled & typed.invalid[predictions.position]).tolist():
                row, labelled[at] = predictions.position[at], False
                problem = conversion.problem(Label, "ts", column.values[row], self._times)
                refused.append((row, f"ts ({source}): {problem}", predictions.stream[at]))
        return typed.values

    def _rejects(self, block: Block, refused: _Refused) -> list[Reject]:
        found: list[tuple[int, str, str | None, str]] = [(f.line, f.reason, None, f.record) for f in block.bad_lines]
        found += [(int(block.lines[row]), reason, stream, block.quote(int(row))) for row, reason, stream in refused]
        hint = f"; for another spelling set {self._layout.request.side}.time_format"
        units = f", in its column's one unit ({', '.join(block.units)})" if block.units else ""
        return [
            Reject(
                reason=reason + hint * ("ISO 8601" in reason) + units * reason.endswith(_NO_NUMBER),
                stream=stream,
                record=record[:MAX_QUOTED_BYTES],
                **self._source.locate(line),
            )
            for line, reason, stream, record in sorted(found, key=lambda reject: reject[0])
        ]
