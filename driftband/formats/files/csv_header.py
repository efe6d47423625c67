"""Finds the header among a CSV file's first lines: under titles, stacked on several lines, or missing."""

import csv
import re
from collections import Counter
from collections.abc import Set
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from driftband.errors import UserError
from driftband.formats.files.header import TIME_NAMES, folded, is_date
from driftband.schemas.settings.files import FileSettings
from driftband.schemas.settings.formats import SEPARATOR

_SEPARATORS = "\t,;|"  # a lone column takes the first, so its commas stay in its numbers
_HEADER_WITHIN = 100  # lines
_MOST_STACKED = 4  # lines above the one with the names, and as many below
_DATUM = re.compile(r"[-+(\u2212$€£]*[.,]?[0-9]")
Row = list[str]


class CsvHeader(NamedTuple):
    lines: range  # numbered from 1
    separator: str
    names: Row
    aliases: dict[str, str]  # the other names that a stacked header gives to the time


def cells_of(text: str, separator: str) -> Row:
    cells = next(csv.reader([text[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
    return [cell.replace("\u00a0", " ").strip() for cell in cells]


def find_header(path: Path, top: list[str], settings: FileSettings, known: Set[str]) -> CsvHeader:
    """The header is the early line with the most `known` names, or failing that the most words."""
    split = {
        mark: [cells_of(text, mark) for text in top[:_HEADER_WITHIN]] for mark in settings.separator or _SEPARATORS
    }
    if not any(any(row) for rows in split.values() for row in rows):
        raise UserError(f"{path} is empty; give a file with a header and rows")
    if settings.columns:
        return _given(path, split, settings.columns)

    def rank(place: tuple[str, int]) -> tuple[int, int, int]:
        names = set(map(folded, split[place[0]][place[1]])) - {""}
        return len(names & known), sum(not _DATUM.match(name) for name in names), len(names)

    separator, at = max(((mark, at) for at in range(len(top[:_HEADER_WITHIN])) for mark in split), key=rank)
    if "\0" in top[at]:
        raise UserError(
            f'{path} is not CSV text in {settings.encoding}; if it is UTF-16, set files.encoding = "utf-16"'
        )
    if not rank((separator, at))[0] and _is_all_data(split):
        raise UserError(f'{path} has no header; name its columns in order, as in files.columns = ["ts", "", "value"]')
    return _stacked(split[separator], at, separator)


def _given(path: Path, split: dict[str, list[Row]], names: Row) -> CsvHeader:
    widths = {mark: Counter(len(row) for row in rows if row).most_common(1)[0][0] for mark, rows in split.items()}
    for mark in sorted(widths, key=",".__eq__):  # a comma may also be a decimal mark
        if widths[mark] == len(names):
            return CsvHeader(range(1, 1), mark, names, {})
    raise UserError(
        f'{path} has {max(widths.values())} columns and files.columns {len(names)}; put "" for any not wanted'
    )


def _is_all_data(split: dict[str, list[Row]]) -> bool:
    """Whether the first row has its numbers where the second has."""
    rows = max((list(filter(any, rows))[:2] for rows in split.values()), key=lambda rows: sum(map(len, rows)))
    shapes = [[bool(_DATUM.match(cell)) for cell in row] for row in rows]
    return any(shapes[0]) and shapes[0] == shapes[-1]


def _names_only_the_index(row: Row) -> bool:
    """pandas ends a stacked header with such a row."""
    return len(row) > 1 and bool(row[0]) and not any(row[1:])


def _stacked(rows: list[Row], at: int, separator: str) -> CsvHeader:
    """More lines may hold units or tickers. They tell apart the columns that would otherwise share a name."""
    width = len(rows[at])

    def fits(row: Row) -> bool:
        return len(row) == width and any(row)

    time = next((place for place, name in enumerate(rows[at]) if folded(name) in TIME_NAMES), 0)
    above = list(takewhile(fits, rows[:at][::-1][:_MOST_STACKED]))[::-1]
    below = list(takewhile(lambda row: fits(row) and not re.search("[0-9]", row[time]), rows[at + 1 :][:_MOST_STACKED]))
    data = next(filter(any, rows[at + 1 + len(below) :]), [])
    dated = len(data) > time and is_date(data[time])
    has_numbers = any(_DATUM.match(cell) for row in below for cell in row)
    if not dated or (has_numbers and not _names_only_the_index(below[-1])):
        below = []
    if dated and above and _names_only_the_index(rows[at]) and any(data[1:]):
        stack = [*above, rows[at]]
        names = above[0]
    else:
        names = rows[at]
        stack = above[-1:] * bool(_repeated(names)) + [names, *below]
    last = at + 1 + len(below)
    lines, aliases = range(last - len(stack) + 1, last + 1), {}
    names = _made_distinct(names, stack)
    if len(stack) > 1 and _names_only_the_index(stack[-1]):
        names[0], aliases = stack[-1][0], {row[0]: stack[-1][0] for row in stack}
    if dated and not names[time]:
        names[time] = "time"
    return CsvHeader(lines, separator, names, aliases)


def _made_distinct(names: Row, stack: list[Row]) -> Row:
    """A blank in the top row, above something, is part of a merged cell."""
    top = list(stack[0])
    for place in range(1, len(top)):
        if not top[place] and any(row[place] for row in stack[1:]):
            top[place] = top[place - 1]
    names = top if names is stack[0] else names
    twins, columns = _repeated(names), zip(top, *stack[1:], strict=True)
    return [
        SEPARATOR.join(filter(None, column)) if name in twins or not name else name
        for name, column in zip(names, columns, strict=True)
    ]


def _repeated(names: Row) -> set[str]:
    return {name for name, count in Counter(names).items() if name and count > 1}
