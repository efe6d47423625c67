"""Reads a file as batches of events in time order."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from driftband.schemas.batches import NS_PER_MS, Events, Source, objects
from driftband.schemas.files.delay import LabelDelay
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings

CHUNK_ROWS = 100_000


class Reader:
    """Chunks of events, each with the rejects met on the way. `progress` runs from 0 to 1."""

    def __init__(self, path: Path, side: str | None, delay: int = 1) -> None:
        self.progress = 0.0
        self._path, self._side, self._delay = path, side, delay
        if path.suffix == ".parquet":
            frame = pl.read_parquet(path)
        else:
            frame = pl.read_csv(path, infer_schema=False) if path.suffix == ".csv" else pl.read_ndjson(path)
        frame = frame.rename({"timestamp": "ts"}, strict=False).with_row_index("line", 2)
        self.readings_only = side is None and "prediction" not in frame
        if "ts" not in frame:
            ts = pl.int_range(pl.len()) * NS_PER_MS
        elif frame["ts"].cast(pl.Int64, strict=False).null_count():
            ts = pl.col("ts").str.to_datetime(time_unit="ns").cast(pl.Int64)
        else:
            ts = pl.col("ts").cast(pl.Int64) * NS_PER_MS
        self._frame = frame.with_columns(ts=ts).sort("ts", maintain_order=True)

    def __iter__(self) -> Iterator[tuple[Events, list[Reject]]]:
        delay = LabelDelay(self._delay)
        for rows in self._frame.iter_slices(CHUNK_ROWS):
            self.progress += len(rows) / len(self._frame)
            if self._side or self.readings_only:
                yield self._events(rows, "value", self._side != "predictions"), []
                continue
            predictions = self._events(rows, "prediction", False)
            predictions.pair = predictions.position.astype(np.uint64)
            truth = rows["label"].cast(pl.Float64).to_numpy()
            labelled = np.flatnonzero(~np.isnan(truth))
            labels = replace(predictions, is_label=~predictions.is_label, value=truth).take(labelled)
            yield delay.interleave(predictions, labels, labelled), []
        if len(last := delay.finish()):
            yield last, []

    def _events(self, rows: pl.DataFrame, value: str, is_label: bool) -> Events:
        def text(column: pl.Series) -> np.ndarray:
            return column.cast(pl.String).to_numpy()

        return Events(
            np.full(len(rows), is_label),
            text(rows["stream"]) if "stream" in rows else np.full(len(rows), "default", object),
            text(rows["id"] if "id" in rows else rows["ts"] // NS_PER_MS),
            np.full(len(rows), "id" in rows),
            rows["ts"].to_numpy(writable=True),
            rows[value].cast(pl.Float64).to_numpy(writable=True),
            rows["line"].cast(pl.Int64).to_numpy(writable=True),
            objects([Source(file=str(self._path))]).repeat(len(rows)),
        )


def read_side(path: Path, side: Literal["predictions", "labels"], settings: Settings) -> Reader:
    """One side, in time order. Rows with equal times keep the file's order."""
    return Reader(path, side)


def read_table(path: Path, settings: Settings, delay: int) -> Reader:
    """One table, in the order of processing. A table of readings gives only labels."""
    return Reader(path, None, delay)
