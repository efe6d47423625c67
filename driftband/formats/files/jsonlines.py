"""JSON Lines, parsed as the messages of a topic are."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from driftband.errors import UserError
from driftband.formats.decoding.json import load_json, stencil_from
from driftband.formats.decoding.mapping import Mapping
from driftband.formats.decoding.parser import Messages, Parser
from driftband.formats.decoding.scanning import stencil
from driftband.formats.decoding.tables import Refusal, Table
from driftband.formats.files.blocks import Block, Flaw, Request
from driftband.formats.files.lines import NOT_TEXT, UNDECODABLE, first_lines, line_blocks, sift, within
from driftband.schemas.settings import Settings
from driftband.schemas.settings.formats import InputSettings

_SAMPLE = 1_000
_TEXT = pl.col("text")


class JsonLines:
    sampled = True

    def __init__(self, path: Path, settings: Settings, mapping: InputSettings) -> None:
        self._path, self._encoding = path, settings.files.encoding
        lines = first_lines(path, self._encoding, mapping.max_bytes, _SAMPLE)
        outer = _block(lines, mapping.model_copy(update={"each": None}), [()], 0)
        if not len(outer.table):
            cause = f"line {min(outer.flaws).line}: {min(outer.flaws).reason}" if outer.flaws else "it is empty"
            raise UserError(f"{path} should have one JSON record on each line; {cause}")
        tables = [outer.table, _block(lines, mapping, [()], 0).table] if mapping.each else [outer.table]
        records = [record for table in tables if (whole := table.column(())) for record in whole.as_list()]
        self.names = list({name: None for record in records if type(record) is dict for name in record})

    def blocks(self, request: Request) -> Iterator[Block]:
        paths = {*request.roles, *Mapping(request.mapping, request.side).paths.values()}
        for lines, progress in line_blocks(self._path, self._encoding, request.mapping.max_bytes):
            yield _block(lines, request.mapping, paths, progress)


def _table(
    lines: Messages, mapping: InputSettings, paths: Collection[tuple[str, ...]], refusals: list[Refusal]
) -> Table:
    """A block keeps the order of its lines, so a stencil serves only if all of them fit it."""
    if lines.values and not mapping.each and (chosen := stencil_from(lines.values[0])):
        table, unfit = stencil.apply(chosen, lines, paths)
        if not len(unfit):
            return table
    return Parser(mapping, paths).load_all(load_json, lines, refusals)


def _block(lines: pl.DataFrame, mapping: InputSettings, paths: Collection[tuple[str, ...]], progress: float) -> Block:
    flaws: list[Flaw] = []
    lines = within(lines.filter(_TEXT.str.contains(r"\S")), mapping.max_bytes, flaws)
    lines = sift(lines, _TEXT.str.contains(UNDECODABLE, literal=True), NOT_TEXT, flaws)
    texts, refusals = lines["text"], list[Refusal]()
    messages = Messages(
        texts.cast(pl.Binary).to_list(), np.arange(len(texts)), texts.str.len_bytes().to_numpy().astype(int)
    )
    table = _table(messages, mapping, paths, refusals)
    flaws += [Flaw(lines["line"][int(r.message)], r.reason, texts[int(r.message)]) for r in refusals]
    rows = lines[table.message]
    table.message, table.element = np.arange(len(table)), None
    return Block(table, rows["line"].to_numpy(), rows["text"].item, flaws, progress)
