"""Parquet. A row's line is its number, from 1."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import polars as pl

from driftband.errors import UserError
from driftband.formats.decoding.parser import as_json
from driftband.formats.files.blocks import SAMPLED_ROWS, Block, Format, Request, unpacked
from driftband.formats.files.cells import Cells, columns_at
from driftband.schemas.settings import Settings

MAGIC = b"PAR1"
BLOCK_ROWS = 100_000  # enough that the fixed cost of each call to polars is lost in them


class Parquet(Format):
    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._cells = path, Cells(path, settings.files, separator=None)
        with path.open("rb") as raw:
            zipped = raw.read(len(MAGIC)) != MAGIC
        if zipped:  # Parquet is read from its end, which gzip cannot seek to
            self._copy = NamedTemporaryFile(prefix="driftband-")  # noqa: SIM115
            with unpacked(path) as (content, _):
                shutil.copyfileobj(content, self._copy)
            self._copy.flush()
            path = Path(self._copy.name)
        with self._explained():
            self._scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
            self.names = self._scan.collect_schema().names()
            self._rows = self._scan.select(pl.len()).collect().item()

    @cached_property
    def first_cells(self) -> dict[str, list[Any]]:  # type: ignore[override]
        with self._explained():
            head = self._scan.head(SAMPLED_ROWS).collect()
        # Not every date has a Python object.
        return {
            cells.name: (cells.cast(pl.String) if cells.dtype in (pl.Date, pl.Datetime) else cells).to_list()
            for cells in head
        }

    def blocks(self, request: Request) -> Iterator[Block]:
        used = {name for path in request.roles for name in columns_at(path, self.names)}
        scan, start = self._scan.select(pl.nth([self.names.index(name) for name in used])), 0
        with self._explained():
            for frame in scan.collect_batches(chunk_size=BLOCK_ROWS):
                yield self._block(frame, start, request)
                start += len(frame)

    def _block(self, frame: pl.DataFrame, start: int, request: Request) -> Block:
        whole = cache(lambda: self._scan.slice(start, len(frame)).collect())
        lines = np.arange(start, start + len(frame)) + 1

        def quote(row: int) -> str:
            return as_json(whole().row(row, named=True)).decode()

        table = self._cells.table(frame, lines, request)
        return Block(table, lines, quote, [], (start + len(frame)) / max(self._rows, 1))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"{self._path} is not a whole Parquet file ({cause}); write it again") from None
