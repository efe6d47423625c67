"""CSV and its kin.

A whole-file CSV parser lets one stray quote swallow the rows after it, and knows no line numbers. So the file
is cut into lines first. Polars splits those whose quotes hide nothing; the standard library takes the rest.
"""

import csv
from collections.abc import Iterator, Set
from pathlib import Path

import polars as pl

from driftband.formats.files.blocks import SAMPLED_ROWS, BadLine, Block, Format, Request
from driftband.formats.files.cells import Cells, columns_at
from driftband.formats.files.csv_header import cells_of, find_header
from driftband.formats.files.lines import NOT_TEXT, UNDECODABLE, first_lines, line_blocks, without_bad, without_long
from driftband.schemas.settings import Settings
from driftband.schemas.settings.formats import InputSettings

_LINES_IN_A_ROW = 100  # at most, so that a stray quote is found out soon
_BAD_QUOTES = "a quote is not closed, or has text straight after it"
_TEXT, _CELLS = pl.col("text"), pl.col("cells")


class Delimited(Format):
    def __init__(self, path: Path, settings: Settings, mapping: InputSettings, known: Set[str]) -> None:
        self._path, self._encoding = path, settings.files.encoding
        top = first_lines(path, self._encoding, mapping.max_bytes, SAMPLED_ROWS)["text"].to_list()
        self.header_lines, self._separator, self.names, self.aliases = find_header(path, top, settings.files, known)
        rows = [cells_of(text, self._separator) for text in top[self.header_lines.stop - 1 :]]
        self._places = {name: place for place, name in reversed(list(enumerate(self.names)))}
        self.first_cells = {name: [row[at] for row in rows if at < len(row)] for name, at in self._places.items()}
        self._cells = Cells(path, settings.files, self._separator)

    def blocks(self, request: Request) -> Iterator[Block]:
        used = {name for path in request.roles for name in columns_at(path, self.names)}
        carried = pl.DataFrame(schema={"line": pl.Int64, "text": pl.String})
        for lines, progress in line_blocks(self._path, self._encoding, request.mapping.max_bytes):
            bad_lines: list[BadLine] = []
            lines = without_long(
                lines.filter(pl.col("line") >= self.header_lines.stop), request.mapping.max_bytes, bad_lines
            )
            rows, carried = self._split(pl.concat([carried, lines]), bad_lines, more=True)
            yield self._block(rows, used, request, bad_lines, progress)
        if len(carried):
            bad_lines = []
            yield self._block(self._split(carried, bad_lines, more=False)[0], used, request, bad_lines, 1.0)

    def _block(
        self, rows: pl.DataFrame, used: set[str], request: Request, bad_lines: list[BadLine], progress: float
    ) -> Block:
        rows = self._fitting(rows, bad_lines)
        cell = {name: _CELLS.list.get(self._places[name]).str.strip_chars() for name in used}
        if rows["text"].str.contains(UNDECODABLE, literal=True).any():
            garbled = pl.any_horizontal(c.str.contains(UNDECODABLE, literal=True) for c in cell.values())
            rows = without_bad(rows, garbled, NOT_TEXT, bad_lines)
        lines = rows["line"].to_numpy()
        table = self._cells.table(rows.select(c.alias(name) for name, c in cell.items()), lines, request)
        return Block(table, lines, rows["text"].item, bad_lines, progress, self._cells.units())

    def _fitting(self, rows: pl.DataFrame, bad_lines: list[BadLine]) -> pl.DataFrame:
        """Empty rows are dropped. In a row with too few or too many cells, any cell may be out of place."""
        rows = rows.filter(_TEXT.str.contains(rf'[^\s"{_escaped(self._separator)}]'))
        named = max(place for place, name in enumerate(self.names, 1) if name)
        if (rows["cells"].list.len() == len(self.names)).all():
            return rows
        surplus = _CELLS.list.slice(len(self.names)).list.join("").str.contains(r"\S")
        rows = without_bad(rows, surplus, f"the row has more cells than the header's {len(self.names)}", bad_lines)
        return without_bad(
            rows, _CELLS.list.len() < named, f"the row has fewer cells than the header's {named}", bad_lines
        )

    def _split(self, lines: pl.DataFrame, bad_lines: list[BadLine], more: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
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
                bad_lines.append(BadLine(numbers[start], _BAD_QUOTES, texts[start]))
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


def _escaped(separator: str) -> str:
    return rf"\x{ord(separator):02x}"
