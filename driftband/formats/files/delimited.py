"""CSV and its kin.

A whole-file CSV parser lets one stray quote swallow the rows after it, and knows no line numbers. So the file
is cut into lines first. Polars splits those whose quotes hide nothing; the standard library takes the rest.
"""

import csv
from collections.abc import Iterator, Set
from pathlib import Path

import polars as pl

from driftband.errors import UserError
from driftband.formats.files.blocks import Block, Flaw, Request
from driftband.formats.files.cells import Cells, columns_at
from driftband.formats.files.header import folded
from driftband.formats.files.lines import NOT_TEXT, UNDECODABLE, first_lines, line_blocks, sift, within
from driftband.schemas.settings import Settings
from driftband.schemas.settings.formats import InputSettings

_SEPARATORS = "\t,;|"  # a lone column takes the first, so its commas stay in its numbers
_HEADER_WITHIN = 100  # lines
_LINES_IN_A_ROW = 100
_BAD_QUOTES = "a quote is not closed, or has text straight after it"
_TEXT, _CELLS = pl.col("text"), pl.col("cells")


class Delimited:
    sampled = False

    def __init__(self, path: Path, settings: Settings, mapping: InputSettings, known: Set[str]) -> None:
        """The header is the early line with the most `known` names, or failing that the most cells."""
        self._path, self._encoding = path, settings.files.encoding
        lines = first_lines(path, self._encoding, mapping.max_bytes, _HEADER_WITHIN)
        top = lines["text"].str.slice(0, csv.field_size_limit()).to_list()
        candidates = [
            (line, separator, _header(text, separator))
            for line, text in enumerate(top, 1)
            for separator in settings.files.separator or _SEPARATORS
        ]
        if not any(any(names) for _, _, names in candidates):
            raise UserError(f"{path} is empty; give a file with a header and rows")

        def rank(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
            names = set(map(folded, candidate[2])) - {""}
            return len(names & known), len(names)

        self._header_line, self._separator, self.names = max(candidates, key=rank)
        if "\0" in top[self._header_line - 1]:
            raise UserError(
                f'{path} is not CSV text in {self._encoding}; if it is UTF-16, set files.encoding = "utf-16"'
            )
        self._cells = Cells(path, settings.files, self._separator)

    def blocks(self, request: Request) -> Iterator[Block]:
        used = {name for path in request.roles for name in columns_at(path, self.names)}
        carried = pl.DataFrame(schema={"line": pl.Int64, "text": pl.String})
        for lines, progress in line_blocks(self._path, self._encoding, request.mapping.max_bytes):
            flaws: list[Flaw] = []
            lines = within(lines.filter(pl.col("line") > self._header_line), request.mapping.max_bytes, flaws)
            rows, carried = self._split(pl.concat([carried, lines]), flaws, more=True)
            yield self._block(rows, used, request, flaws, progress)
        if len(carried):
            flaws = []
            yield self._block(self._split(carried, flaws, more=False)[0], used, request, flaws, 1.0)

    def _block(self, rows: pl.DataFrame, used: set[str], request: Request, flaws: list[Flaw], progress: float) -> Block:
        rows = self._fitting(rows, flaws)
        cell = {name: _CELLS.list.get(self.names.index(name)).str.strip_chars() for name in used}
        if rows["text"].str.contains(UNDECODABLE, literal=True).any():
            garbled = pl.any_horizontal(c.str.contains(UNDECODABLE, literal=True) for c in cell.values())
            rows = sift(rows, garbled, NOT_TEXT, flaws)
        lines = rows["line"].to_numpy()
        table = self._cells.table(rows.select(**cell), lines, request)
        return Block(table, lines, rows["text"].item, flaws, progress)

    def _fitting(self, rows: pl.DataFrame, flaws: list[Flaw]) -> pl.DataFrame:
        """Empty rows are dropped. In a row with too few or too many cells, any cell may be out of place."""
        rows = rows.filter(_TEXT.str.contains(rf'[^\s"{_escaped(self._separator)}]'))
        named = max(place for place, name in enumerate(self.names, 1) if name)
        if (rows["cells"].list.len() == len(self.names)).all():
            return rows
        surplus = _CELLS.list.slice(len(self.names)).list.join("").str.contains(r"\S")
        rows = sift(rows, surplus, f"the row has more cells than the header's {len(self.names)}", flaws)
        return sift(rows, _CELLS.list.len() < named, f"the row has fewer cells than the header's {named}", flaws)

    def _split(self, lines: pl.DataFrame, flaws: list[Flaw], more: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Rows with their `cells`, and the last lines if they begin a row that the next block may end."""
        if not lines["text"].str.contains('"', literal=True).any():
            return lines.with_columns(cells=_TEXT.str.split(self._separator)), lines.clear()
        separator = _escaped(self._separator)
        cell = rf'(?: *"[^"{separator}]*" *|[^"{separator}]*)'
        simple = lines["text"].str.contains(rf"^{cell}(?:{separator}{cell})*$")
        texts, numbers = lines["text"].to_list(), lines["line"].to_list()
        hard, taken, end = [], simple.to_numpy(writable=True), 0
        rest = lines.clear()
        for start in (~simple).arg_true():
            if start < end:
                continue
            cells, count = self._parse(texts[start : start + _LINES_IN_A_ROW])
            if cells is None and more and start + count == len(texts) and count < _LINES_IN_A_ROW:
                taken[start:], rest = False, lines[start:]
                break
            if cells is None or (count > 1 and len(cells) != len(self.names)):
                flaws.append(Flaw(numbers[start], _BAD_QUOTES, texts[start]))
                continue
            end = start + count
            taken[start:end] = False
            hard.append((numbers[start], "\n".join(texts[start:end]), cells))
        unquoted = _TEXT.str.replace_all('"', "", literal=True)
        rows = lines.filter(taken).with_columns(cells=unquoted.str.split(self._separator))
        columns = zip(*hard, strict=True) if hard else ([], [], [])
        return pl.concat([rows, pl.DataFrame(dict(zip(rows.columns, columns, strict=True)), rows.schema)]).sort(
            "line"
        ), rest

    def _parse(self, texts: list[str]) -> tuple[list[str] | None, int]:
        """The cells of the row that starts on the first of these lines, and how many lines were read."""
        reader = csv.reader(
            (text + "\n" for text in texts), delimiter=self._separator, skipinitialspace=True, strict=True
        )
        try:
            return next(reader), reader.line_num
        except csv.Error:
            return None, reader.line_num


def _header(text: str, separator: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]


def _escaped(separator: str) -> str:
    return rf"\x{ord(separator):02x}"
