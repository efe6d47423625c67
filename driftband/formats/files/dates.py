"""Dates as people write them, respelt as ISO 8601 for the rule that topics use too."""

import re
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from driftband.errors import UserError
from driftband.formats.files.blocks import SAMPLED_ROWS, Request
from driftband.schemas.settings.files import FileSettings

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, None)}
_STANDARD = r"^(?:-?[0-9.]{1,40}|[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[-+:.0-9Z]+)?)$"
_DOTTED = r"^[0-9]+\.[0-9]+\.[0-9]+$"
_YEAR_LAST = r"^([0-9]{1,2})[-/]([0-9]{1,2})[-/][0-9]{4}"
_SPELT = re.compile(
    r"(\d{1,4}|[a-z]{3,9})([-/. ]) ?(\d{1,2}|[a-z]{3,9})[-/., ]{1,2}(\d{1,4})"
    r"(?:[t, ]{1,2}(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?([ap]m)? ?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?"
)
_SERIAL_EPOCH, _SECONDS_A_DAY = datetime(1899, 12, 30), 86_400  # a spreadsheet counts days from then
_SERIALS = (25_569, 73_051)  # 1970 to 2100
_COMPACT = r"^(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])$"
_HOUR, _SIXTY = "(?:[01][0-9]|2[0-3])", "[0-5][0-9]"
# As epoch numbers, these would be in 1970, in the 2030s, or in 1976.
_DISGUISED = {
    r"^(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])$": "%Y%m",
    f"{_COMPACT[:-1]}{_HOUR}$": "%Y%m%d%H",
    f"{_COMPACT[:-1]}{_HOUR}{_SIXTY}$": "%Y%m%d%H%M",
    f"{_COMPACT[:-1]}{_HOUR}{_SIXTY}{_SIXTY}$": "%Y%m%d%H%M%S",
}
_MOSTLY = 0.9  # of a column's numbers must look like dates, so that a few bad cells do not decide
_LAST_SERIAL = 1e6  # the year 4637; far beyond it `datetime` overflows


class Dates:
    """One file's times. Whether the day comes first is settled by the first block in which it matters."""

    def __init__(self, path: Path, settings: FileSettings) -> None:
        self._path, self._day_first, self._serial = path, settings.day_first, settings.serial_dates
        self._compact, self._counting = set[str](), set[str]()  # columns of numbers, once they have been looked at

    def read(self, cells: pl.Series, lines: np.ndarray, request: Request) -> pl.Series:
        """A column of text or numbers, in a form that `TimeRule` reads. What is no time stays as it is."""
        if request.mapping.time_format:
            return cells.cast(pl.String)
        if (
            request.mapping.time_unit == "auto"
            and not self._serial
            and cells.name not in self._compact | self._counting
        ):
            self._look_at_numbers(cells, request.side)
        if cells.name in self._compact:
            return cells.cast(pl.String)
        if cells.name in self._counting and cells.dtype == pl.String:  # a count that passes 20260101 is no date
            cells = cells.str.replace(_COMPACT, "${0}.0")
        if self._serial:
            cells = odd = cells.cast(pl.String)
        elif cells.dtype == pl.String:
            odd = cells.filter(~cells.str.contains(_STANDARD) | cells.str.contains(_DOTTED))
        else:
            return cells
        if not len(odd := odd.drop_nulls().unique()):
            return cells
        if self._day_first is None:
            self._settle(cells, lines)
        return cells.replace(odd, [self._respelt(text) or text for text in odd])

    def is_compact(self, name: str) -> bool:
        """Whether the column has dates such as 20260101."""
        return name in self._compact

    def _look_at_numbers(self, cells: pl.Series, side: str) -> None:
        """46023.5 and 20260101 are also epoch seconds in 1970, where nobody means to be."""
        texts = cells.head(SAMPLED_ROWS).cast(pl.String).str.replace(",", ".", literal=True)
        texts = texts.filter(texts.cast(pl.Float64, strict=False).is_not_null())
        if 2 * len(texts) <= min(len(cells), SAMPLED_ROWS):
            return
        if texts.cast(pl.Float64).is_between(*_SERIALS).all():
            meaning, fix = "a spreadsheet's date", "files.serial_dates = true"
        elif pattern := next((p for digits, p in _DISGUISED.items() if texts.str.contains(digits).all()), None):
            meaning, fix = "a date", f'{side}.time_format = "{pattern}"'
        else:
            (self._compact if texts.str.contains(_COMPACT).mean() > _MOSTLY else self._counting).add(cells.name)  # type: ignore[operator]
            return
        raise UserError(
            f"{self._path}: {texts[0]} in column {cells.name} may be {meaning} or a count of time; "
            f"set {fix}, or {side}.time_unit"
        )

    def _settle(self, cells: pl.Series, lines: np.ndarray) -> None:
        first, second = (cells.str.extract(_YEAR_LAST, group).cast(pl.Int8) for group in (1, 2))
        if lead := int((first > 12).sum()) - int((second > 12).sum()):
            self._day_first = lead > 0
        elif len(doubtful := (first != second).arg_true()):
            raise UserError(
                f"{self._path} line {lines[doubtful[0]]}: {cells[doubtful[0]]} may have the day or the month "
                "first; set files.day_first to true or false"
            )

    def _respelt(self, text: str) -> str | None:
        if re.fullmatch(r"\d{1,19}([.,]\d+)?", text):
            number = text.replace(",", ".")
            return _from_serial(float(number)) if self._serial else number
        if re.fullmatch(r"\d{4}-\d\d", text):
            return f"{text}-01"
        if not (found := _SPELT.fullmatch(text.lower())):
            return None
        first, mark, second, third, hour, minutes, half, zone = found.groups()
        if len(first) == 4 and first.isdigit():
            year, month, day = first, second, third
        elif first.isalpha() or not (second.isalpha() or self._comes_day_first(mark)):
            month, day, year = first, second, third
        else:
            day, month, year = first, second, third
        # A year of two digits stays as it is, and so is refused: 24/01/02 has three readings.
        date = f"{year}-{_MONTH_NUMBERS.get(month, month):0>2}-{day:0>2}"
        if hour is not None:
            hour = int(hour) % 12 + 12 * (half == "pm") if half and int(hour) <= 12 else int(hour)
            date += f"T{hour:02}{minutes}{'Z' if zone and zone.isalpha() else zone or ''}"
        return date if len(year) == 4 else None

    def _comes_day_first(self, mark: str) -> bool:
        return mark == "." if self._day_first is None else self._day_first


def _from_serial(days: float) -> str | None:
    """Rounded to the second, since a spreadsheet shows too few digits for more."""
    return (
        (_SERIAL_EPOCH + timedelta(seconds=round(days * _SECONDS_A_DAY))).isoformat() if days < _LAST_SERIAL else None
    )
