"""A text file as blocks of numbered lines."""

import io
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from driftband.errors import UserError
from driftband.formats.files.blocks import BadLine, unpacked

BLOCK_CHARACTERS = 4 * 2**20  # roughly 100,000 rows
UNDECODABLE = "\ufffd"
NOT_TEXT = "it has bytes that are not text in files.encoding; set that to the file's, such as cp1252"


def line_blocks(path: Path, encoding: str, longest: int) -> Iterator[tuple[pl.DataFrame, float]]:
    """Frames of `line` and `text`, each with the share of the file read. A line past `longest` may be cut."""
    first = 1
    with unpacked(path) as (content, progress), io.TextIOWrapper(content, encoding, "replace") as text:
        try:
            while block := text.read(BLOCK_CHARACTERS):
                block += (end := text.readline(longest + 1))
                while end and not end.endswith("\n"):
                    end = text.readline(longest)
                lines = pl.Series([block.removesuffix("\n")]).str.split("\n")[0]
                numbers = pl.int_range(first, first + len(lines), eager=True)
                yield pl.DataFrame({"line": numbers, "text": lines}), progress()
                first += len(lines)
        except UnicodeError as error:
            raise UserError(f"{path} is not in {encoding} ({error}); set files.encoding") from None


def first_lines(path: Path, encoding: str, longest: int, count: int) -> pl.DataFrame:
    for lines, _ in line_blocks(path, encoding, longest):
        return lines.head(count)
    raise UserError(f"{path} is empty; give a file with rows")


def without_bad(lines: pl.DataFrame, bad: pl.Expr, reason: str, bad_lines: list[BadLine]) -> pl.DataFrame:
    """The lines that are not `bad`. The others are added to `bad_lines`."""
    mask = lines.select(bad.fill_null(False)).to_series()
    if not mask.any():
        return lines
    bad_lines += [BadLine(line, reason, text) for line, text in lines.filter(mask).select("line", "text").rows()]
    return lines.filter(~mask)


def without_long(lines: pl.DataFrame, longest: int, bad_lines: list[BadLine]) -> pl.DataFrame:
    reason = f"the line is longer than max_bytes = {longest}"
    return without_bad(lines, pl.col("text").str.len_bytes() > longest, reason, bad_lines)
