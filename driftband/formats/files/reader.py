"""Reads a file as batches of events in time order."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from driftband.errors import UserError
from driftband.formats.decoding import conversion
from driftband.formats.files.blocks import Format, Role, unpacked
from driftband.formats.files.delay import LabelDelay
from driftband.formats.files.delimited import Delimited
from driftband.formats.files.jsonlines import JsonLines
from driftband.formats.files.layout import Layout, known_names, side_layout, table_layout
from driftband.formats.files.notes import notes_on
from driftband.formats.files.occurrences import Occurrences
from driftband.formats.files.ordering import Sorter
from driftband.formats.files.parquet import MAGIC, Parquet
from driftband.formats.files.repeated_hours import RepeatedHours
from driftband.formats.files.rows import RowReader
from driftband.schemas.batches import Events, Source
from driftband.schemas.columns import NO_TIME, objects
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings
from driftband.schemas.settings.formats import InputSettings, Side, alternatives, split_path
from driftband.schemas.times import BAD_TIME, TimeRule

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .xls begin
_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{")
_SORTING_SHARE = 0.2  # of a replay's work, roughly
_SNIFFED_BYTES = 1_024


class Reader:
    """Chunks of events, each with the rejects met on the way. It may be iterated again.

    `progress` runs from 0 to 1. `timed` is false when there is no time column, so that row numbers stand in.
    `notes` say how the file is read.
    """

    def __init__(
        self, path: Path, file: Format, layout: Layout, delay: int | None = None, shared: bool = False
    ) -> None:
        self._shared = shared
        self.name, self.progress, self.timed = path.name, 0.0, layout.timed
        self._source = Source(file=str(path))
        self.notes = notes_on(path, file, layout, delay)
        self.readings_only = delay is not None and layout.label is None
        self._path, self._file, self._layout, self._delay = path, file, layout, delay

    def __iter__(self) -> Iterator[tuple[Events, list[Reject]]]:
        delay = (
            LabelDelay(self._delay, self._layout.request.mapping.horizon_unit, self._shared)
            if self._delay and self._layout.label
            else None
        )
        occurrences = Occurrences()
        for events, rejects in self._by_time():
            events.source = objects([self._source]).repeat(len(events))
            if delay and self.timed:
                occurrences.mark(events)
            if len(events) or rejects:
                yield delay.apply(events) if delay else events, rejects
        if delay and len(last := delay.finish()):
            yield last, []

    def _by_time(self) -> Iterator[tuple[Events, list[Reject]]]:
        rows, anything = RowReader(self._source, self._layout), False
        (in_order, repeated), row = self._scan_times(), 0
        sorter = None if in_order and not repeated else Sorter()
        for block in self._file.blocks(self._layout.request):
            events, rejects = rows.read(block._replace(table=repeated.correct(block.table, row)) if repeated else block)
            row += len(block.table)
            anything = anything or bool(len(events) or rejects)
            self.progress = block.progress * (_SORTING_SHARE if sorter else 1)
            if sorter:
                sorter.add(events)
            yield Events.empty() if sorter else events, rejects
        if not anything:
            cause = "that meets `when`" if self._layout.request.mapping.when else "below its header"
            raise UserError(f"{self._path} has no row {cause}; give a file with data")
        for events, share in sorter or ():
            self.progress = _SORTING_SHARE + (1 - _SORTING_SHARE) * share
            yield events, []

    def _scan_times(self) -> tuple[bool, RepeatedHours | None]:
        """A quick pass over the times: whether they are in order, and which fall in the second of a repeated hour."""
        request, last, in_order, row = self._layout.request, NO_TIME, True, 0
        if not self.timed:
            return True, None
        path, rule = split_path(request.mapping.paths("ts")[0]), TimeRule(request.mapping)
        if path not in request.roles or len(alternatives(str(request.mapping.ts))) > 1:
            return False, None  # the time is not in one column
        series, repeated = [], None
        if request.mapping.timezone != "UTC":
            series = [at for at, role in request.roles.items() if role in (Role.NAME, Role.HORIZON)]
            repeated = RepeatedHours(request.mapping, path, series)
        for block in self._file.blocks(request._replace(roles={at: request.roles[at] for at in (path, *series)})):
            if column := block.table.column(path):
                times = conversion.times(column, rule).values
                if repeated is not None:
                    repeated.observe(block.table, column, times, row)
                times = np.append(last, times[times > BAD_TIME])
                in_order, last = in_order and not (times[1:] < times[:-1]).any(), times[-1]
            row += len(block.table)
            if not in_order and repeated is None:
                break
        if repeated is not None:
            repeated.settle()
        return in_order, repeated


def read_side(path: Path, side: Side, settings: Settings) -> Reader:
    """One side, in time order. Rows with equal times keep the file's order."""
    file = _open(path, settings, getattr(settings, side))
    return Reader(path, file, side_layout(path, file, side, settings))


def read_table(path: Path, settings: Settings, delay: int) -> Reader:
    """One table, in the order of processing. A table of readings gives only labels."""
    file = _open(path, settings, settings.labels if settings.labels.each else settings.predictions)
    reader = Reader(path, file, table_layout(path, file, settings, delay), delay, settings.shares_state())
    if reader.readings_only and delay != 1:
        raise UserError(f"{path} has readings and no predictions; set forecast.horizon in place of --delay")
    return reader


def _open(path: Path, settings: Settings, mapping: InputSettings) -> Format:
    if not path.is_file():
        cause = "is not a regular file, and is read twice" if path.exists() else "does not exist"
        raise UserError(f"{path} {cause}; give a CSV, JSON or Parquet file")
    try:
        with unpacked(path) as (content, _):
            start = content.read(_SNIFFED_BYTES)
    except PermissionError:
        raise UserError(f"{path} may not be read; change its permissions") from None
    if start.startswith(MAGIC):
        return Parquet(path, settings)
    if start.startswith(_WORKBOOKS):
        raise UserError(f"{path} is a workbook or a zip archive; save the sheet as CSV, or unpack it")
    is_json = {".jsonl", ".ndjson", ".json"} & set(map(str.lower, path.suffixes[-2:]))
    if is_json or _JSON.match(start):
        return JsonLines(path, settings, mapping)
    return Delimited(path, settings, mapping, known_names(settings))
