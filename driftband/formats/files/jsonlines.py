"""JSON Lines, or a JSON document, parsed as the messages of a topic are."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from driftband.errors import UserError
from driftband.formats.decoding.json import layout_from, load_json
from driftband.formats.decoding.mapping import Mapping
from driftband.formats.decoding.messages import Messages
from driftband.formats.decoding.parser import Parser
from driftband.formats.decoding.scanning.stencil import Stencil
from driftband.formats.decoding.tables import Checked, Column, ColumnTable, Refusal, Table
from driftband.formats.files.blocks import SAMPLED_ROWS, BadLine, Block, Format, Request, Role
from driftband.formats.files.dates import Dates
from driftband.formats.files.json_document import document_lines, is_document
from driftband.formats.files.lines import NOT_TEXT, UNDECODABLE, first_lines, line_blocks, without_bad, without_long
from driftband.schemas.settings import Settings
from driftband.schemas.settings.formats import InputSettings
from driftband.schemas.texts import Texts

_DOCUMENT_ROWS = 50_000  # in a block
_SPACES = str.maketrans("\u00a0\u202f", "  ")
_TEXT = pl.col("text")


class JsonLines(Format):
    sampled = True

    def __init__(self, path: Path, settings: Settings, mapping: InputSettings) -> None:
        self._path, self._encoding, self._dates = path, settings.files.encoding, Dates(path, settings.files)
        lines = first_lines(path, self._encoding, mapping.max_bytes, SAMPLED_ROWS)
        self._whole = document_lines(path, self._encoding) if is_document(lines["text"].to_list()) else None
        lines = lines if self._whole is None else self._whole.head(SAMPLED_ROWS)
        outer = _block(lines, mapping.model_copy(update={"each": None}), [()], 0)
        if not len(outer.table):
            cause = (
                f"line {min(outer.bad_lines).line}: {min(outer.bad_lines).reason}" if outer.bad_lines else "it is empty"
            )
            raise UserError(f"{path} should have an array of JSON records, or one on each line; {cause}")
        tables = [outer.table, _block(lines, mapping, [()], 0).table] if mapping.each else [outer.table]
        self.first_cells = defaultdict(list)
        for record in (record for table in tables if (whole := table.column(())) for record in whole.as_list()):
            for name, value in record.items() if type(record) is dict else ():
                self.first_cells[name].append(value)
        self.names = list(self.first_cells)

    def blocks(self, request: Request) -> Iterator[Block]:
        paths = {*request.roles, *Mapping(request.mapping, request.side).paths.values()}
        for lines, progress in self._lines(request.mapping.max_bytes):
            block = _block(lines, request.mapping, paths, progress)
            columns = {path: block.table.column(path) for path in paths}
            for path, role in request.roles.items():
                if role >= Role.TIME and (column := columns[path]):
                    columns[path] = self._respelt(".".join(path), column, block.lines, request)
                elif role == Role.NAME and (column := columns[path]):
                    columns[path] = _with_plain_spaces(column)
            yield block._replace(table=ColumnTable(columns, block.table.message))

    def _lines(self, longest: int) -> Iterable[tuple[pl.DataFrame, float]]:
        if (whole := self._whole) is None:
            return line_blocks(self._path, self._encoding, longest)
        return ((part, part["line"][-1] / len(whole)) for part in whole.iter_slices(_DOCUMENT_ROWS))

    def _respelt(self, name: str, column: Column, lines: np.ndarray, request: Request) -> Column | None:
        """A file's times may be written in all the ways that a CSV file's may."""
        if isinstance(column.values, np.ndarray):
            cells = pl.Series(name, column.values)
        elif column.kinds & {str, Checked}:
            cells = pl.Series(name, [one if type(one) is str else None for one in column.as_list()], pl.String)
        else:
            numbers = [one if type(one) in (int, float) and abs(one) < 2**53 else None for one in column.as_list()]
            cells = pl.Series(name, [None if one is None else str(one) for one in numbers], pl.String)
        read = self._dates.read(cells, lines, request)
        if read.equals(cells, check_dtypes=True) and not (cells.dtype == pl.String and self._dates.is_compact(name)):
            return column
        return Column.scan([old if new is None else new for old, new in zip(column.as_list(), read, strict=True)])


def _with_plain_spaces(names: Column) -> Column:
    """An editor or a spreadsheet may have made some of a name's spaces unbreakable."""
    texts = names.values.distinct()[0] if isinstance(names.values, Texts) else names.as_list()
    if "".join(filter(str.__instancecheck__, texts)).isascii():
        return names
    plain = [name.translate(_SPACES) if type(name) is str else name for name in names.as_list()]
    return Column(plain, set(map(type, plain)))


def _table(
    lines: Messages, mapping: InputSettings, paths: Collection[tuple[str, ...]], refusals: list[Refusal]
) -> Table:
    """A block keeps the order of its lines, so a stencil serves only if all of them fit it."""
    if lines.values and not mapping.each and (layout := layout_from(lines.values[0], paths)):
        tables, unfit = Stencil(layout, paths).apply(lines, in_one_table=True)
        if not len(unfit):
            return tables[0]
    return Parser(mapping, paths).load_all(load_json, lines, refusals)


def _block(lines: pl.DataFrame, mapping: InputSettings, paths: Collection[tuple[str, ...]], progress: float) -> Block:
    bad_lines: list[BadLine] = []
    lines = without_long(lines.filter(_TEXT.str.contains(r"\S")), mapping.max_bytes, bad_lines)
    lines = without_bad(lines, _TEXT.str.contains(UNDECODABLE, literal=True), NOT_TEXT, bad_lines)
    texts, refusals = lines["text"], list[Refusal]()
    table = _table(Messages.of(texts.cast(pl.Binary).to_list()), mapping, paths, refusals)
    bad_lines += [BadLine(lines["line"][int(r.message)], r.reason, texts[int(r.message)]) for r in refusals]
    rows = lines[table.message]
    table.message, table.element = np.arange(len(table)), None
    return Block(table, rows["line"].to_numpy(), rows["text"].item, bad_lines, progress)
