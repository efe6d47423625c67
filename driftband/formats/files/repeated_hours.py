"""The hour that happens twice when summer time ends. In a file of local times, the order of rows tells which."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from driftband.formats.decoding import conversion
from driftband.formats.decoding.tables import Column, ColumnTable, Path, Table
from driftband.schemas.settings.formats import InputSettings
from driftband.schemas.times import BAD_TIME, Nanoseconds, TimeRule, span_of

_SEASON = 10 * span_of("d")  # no zone repeats an hour twice in so short a time


class RepeatedHours:
    """`observe` all the blocks, then `settle`; on a later pass, `correct` each."""

    def __init__(self, mapping: InputSettings, time: Path, series: Sequence[Path]) -> None:
        self._second_time, self._time, self._series = TimeRule(mapping, fold=1), time, series
        self._ambiguous: dict[Hashable, list[tuple[int, int, int]]] = defaultdict(list)  # row, first and second time
        self._trend = 0  # above zero if time mostly runs forward through the file
        self._late = np.zeros((0, 2), np.int64)  # rows, ascending, and their times

    def observe(self, table: Table, column: Column, times: np.ndarray, first_row: int) -> None:
        seconds = conversion.times(column, self._second_time).values
        self._trend += int(np.sign(np.diff(times[times > BAD_TIME])).sum())
        if len(rows := np.flatnonzero(seconds != times)):
            names = [map(repr, found.as_list()) for path in self._series if (found := table.take(rows).column(path))]
            for row, *name in zip(rows.tolist(), *names, strict=True):
                self._ambiguous[tuple(name)].append((first_row + row, int(times[row]), int(seconds[row])))

    def settle(self) -> None:
        late = [self._late]
        for ambiguous in self._ambiguous.values():
            table = np.array(ambiguous[::-1] if self._trend < 0 else ambiguous)
            for hour in np.split(table, np.flatnonzero(np.abs(np.diff(table[:, 1])) > _SEASON) + 1):
                late.append(hour[_turn(hour[:, 1], hour[0, 2] - hour[0, 1]) :, ::2])
        self._late = (found := np.concatenate(late))[found[:, 0].argsort()]

    def __bool__(self) -> bool:
        return len(self._late) > 0

    def correct(self, table: Table, first_row: int) -> Table:
        start, stop = np.searchsorted(self._late[:, 0], [first_row, first_row + len(table)])
        if start == stop or (column := table.column(self._time)) is None:
            return table
        values = list(column.as_list())
        for row, time in self._late[start:stop].tolist():
            values[row - first_row] = Nanoseconds(time)
        return ColumnTable(table.records | {self._time: Column.scan(values)}, table.message)


def _turn(times: np.ndarray, shift: int) -> int:
    """Where the clock went back: at its one step backwards, or its one long one. Hourly readings just repeat."""
    steps = np.diff(times)
    for turns in (steps < 0, steps <= -shift // 2, (steps == 0) & (len(steps) == 1)):
        if np.count_nonzero(turns) == 1:
            return int(turns.argmax()) + 1
    return len(times)
