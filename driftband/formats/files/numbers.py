"""Numbers as spreadsheets write them: with a decimal comma, grouped digits, or an accountant's minus."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from driftband.errors import UserError

_OTHER = {".": ",", ",": "."}
_GAPS = " '\u00a0\u202f\u2019"


def _grammar(mark: str) -> str:
    whole = rf"[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]}{_GAPS}][0-9]{{3}})+|[0-9]*"
    return rf"^[-+]?(?:{whole})(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"


def _signed(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace("\u2212", "-", literal=True)
    return cells.str.replace(r"^\(([^()]+)\)$|^([^-]+)-$", "-${1}${2}")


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
