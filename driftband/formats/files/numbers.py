"""Numbers as spreadsheets write them: with a decimal comma, grouped digits, an accountant's minus or a unit."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from driftband.errors import UserError

_OTHER = {".": ",", ",": "."}
_GAPS = " '\u00a0\u202f\u2019"


_AMOUNT = rf"[-+(\u2212]?[0-9.,](?:[0-9.,{_GAPS}]*[0-9])?(?:[eE][-+]?[0-9]+)?[-)]?"
_UNIT = r"[%‰°µμΩ℃℉$€£¥A-Za-z][^\s,.:]{0,11}"
_WITH_UNIT = rf"^(?P<sign>-?)(?P<before>[$€£¥]?)\s?(?P<amount>{_AMOUNT})\s?(?P<after>(?:{_UNIT})?)$"
_NO_NUMBER = "?"
_is_amount = re.compile(_WITH_UNIT).match


def is_number(text: str) -> bool:
    """In any spelling, with or without a unit. 31.01.2026 is not."""
    return bool(_is_amount(text)) and not re.match(r"\d\d?\.\d\d?\.\d|\d{8}T\d", text) and any(map(str.isdigit, text))


def _grammar(mark: str) -> str:
    whole = rf"[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]}{_GAPS}][0-9]{{3}})+|[0-9]*"
    return rf"^[-+]?(?:{whole})(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"


def _signed(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace("\u2212", "-", literal=True)
    return cells.str.replace(r"^\(([^()]+)\)$|^([^-]+)-$", "-${1}${2}")


class Units:
    """The unit of each column, which is the commonest in the first block that has numbers there."""

    def __init__(self) -> None:
        self.by_column: dict[str, str] = {}

    def without(self, cells: pl.Series, may_be_classes: bool) -> pl.Series:
        """The amounts. A cell in another unit, or in none, is left as text that is no number."""
        unit = self.by_column.get(cells.name)
        if unit == "" or cells.null_count() == len(cells):
            return cells
        if unit is None and cells.cast(pl.Float64, strict=False).null_count() == cells.null_count():
            self.by_column[cells.name] = ""
            return cells
        parts = cells.str.extract_groups(_WITH_UNIT).struct.unnest()
        units = parts["before"] + parts["after"]
        if unit is None and units.null_count() < len(units):
            unit = units.drop_nulls().mode().sort()[0]
            # "2 stars" and "3a" are classes.
            is_class = may_be_classes and unit[:1].isalpha() and not parts["amount"].str.contains("[.,]").any()
            unit = self.by_column[cells.name] = "" if is_class else unit
        if not unit:
            return cells
        others = cells.zip_with(units.is_null(), cells + _NO_NUMBER)
        return (parts["sign"] + parts["amount"]).zip_with((units == unit).fill_null(False), others).alias(cells.name)


class Numbers:
    """One file's numbers. Its decimal mark is settled by the first block that has one."""

    def __init__(self, path: Path, mark: str | None, separator: str | None) -> None:
        self._path, self._mark, self._separator = path, mark, separator

    def settle(self, columns: Sequence[pl.Series], lines: np.ndarray) -> None:
        if self._mark or not columns:
            return
        cells = _signed(pl.concat([column.rename("") for column in columns]))
        point, comma = (cells.str.contains(_grammar(mark)) for mark in ".,")
        lead = int((point & ~comma).sum()) - int((comma & ~point).sum())
        if lead:
            self._mark = "." if lead > 0 else ","
            return
        # Only a file with semicolons is likely to mean a thousand by 1.000.
        doubtful = (point & comma & cells.str.contains("[.,]" if self._separator == ";" else ",")).arg_true()
        if len(doubtful):
            row = doubtful[0]
            raise UserError(
                f"{self._path} line {lines[row % len(lines)]}: {cells[row]} may have decimals or thousands; "
                'set files.decimal to "." or ","'
            )
        if (point & comma & cells.str.contains(".", literal=True)).any():
            self._mark = "."

    def read(self, cells: pl.Series) -> pl.Series:
        """Floats; null for a cell that is no number."""
        mark = self._mark or "."
        if mark == "." and (plain := cells.cast(pl.Float64, strict=False)).null_count() == cells.null_count():
            return plain
        cells = _signed(cells)
        bare = cells.str.replace_all(f"[{_OTHER[mark]}{_GAPS}]", "").str.replace(",", ".", literal=True)
        return bare.set(~cells.str.contains(_grammar(mark)).fill_null(False), None).cast(pl.Float64, strict=False)
