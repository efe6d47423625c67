"""Seeded traffic in every shape that is timed: one pair a millisecond, each label 2.5 s after its prediction."""

import io
import json
import struct
from dataclasses import dataclass, field

import fastavro
import numpy as np
import orjson
import polars as pl
import pyarrow as pa

START_MS, LABEL_DELAY_MS = 1_700_000_000_000, 2_500
EVENTS_A_MESSAGE = 500
AVRO = {
    "type": "record",
    "name": "Event",
    "fields": [
        {"name": name, "type": kind}
        for name, kind in (("stream", "string"), ("id", "string"), ("ts", "long"), ("value", "double"))
    ],
}


def pairs(first, last, streams=1_000, skewed=False):
    """A frame of predictions and a frame of labels."""
    rng, index = np.random.default_rng(first), np.arange(first, last)
    numbers = (rng.zipf(1.2, len(index)) if skewed else index) % streams
    events = pl.DataFrame({"stream": numbers, "id": index if skewed else index // streams, "ts": START_MS + index})
    events = events.with_columns(pl.format("sensor-{}", "stream").alias("stream"), pl.col("id").cast(pl.String))
    forecasts = rng.normal(20, 5, len(index))
    labels = (forecasts + rng.normal(size=len(index))).round(3)
    return (
        events.with_columns(value=forecasts.round(3)),
        events.with_columns(ts=pl.col("ts") + LABEL_DELAY_MS, value=labels),
    )


def as_json(frame, is_label, keys=None):
    return (frame["stream"] if keys is None else keys).to_list(), frame.write_ndjson().encode().splitlines()


def nested(frame, is_label):
    data = pl.struct(s="stream", t=pl.col("id").cast(pl.Int64), p=pl.col("value").cast(pl.String), T="ts")
    return as_json(frame.select(kind=pl.lit("trade"), data=data), is_label, frame["stream"])


def unrounded(frame, is_label):
    """As a Python service writes: every id different, every digit of a float, and spaces."""
    frame = frame.with_columns(id=pl.format("order-{}-{}", "stream", "id"), value=pl.col("value") / 3)
    return frame["stream"].to_list(), [json.dumps(event).encode() for event in frame.iter_rows(named=True)]


def irregular(frame, is_label):
    """No layout is usual, so nearly all go to the JSON library."""
    return as_json(frame.with_columns(tags=pl.int_ranges(pl.col("ts") // 3 % 9)), is_label)


def partly_bad(frame, is_label):
    """One in a hundred is cut short."""
    keys, values = as_json(frame, is_label)
    for row in np.flatnonzero(np.random.default_rng(is_label).random(len(values)) < 0.01).tolist():
        values[row] = values[row][:-10]
    return keys, values


def without_ids(frame, is_label):
    return as_json(frame.drop("id"), is_label)


def classes(frame, is_label):
    if is_label:
        return as_json(frame.with_columns(value=pl.format("c{}", pl.col("value").round().cast(int) % 3)), is_label)
    odds = np.random.default_rng(0).dirichlet([2, 2, 2], len(frame)).round(3)
    probs = pl.DataFrame({f"c{n}": odds[:, n] for n in range(3)}).to_struct("probs")
    return as_json(frame.drop("value").with_columns(probs), is_label)


def avro(frame, is_label):
    schema, values = fastavro.parse_schema(AVRO), []
    for event in frame.iter_rows(named=True):
        body = io.BytesIO()
        fastavro.schemaless_writer(body, schema, event)
        values.append(struct.pack(">bI", 0, 1) + body.getvalue())
    return frame["stream"].to_list(), values


def json_arrays(frame, is_label):
    values = [orjson.dumps(part.to_dicts()) for part in frame.iter_slices(EVENTS_A_MESSAGE)]
    return list(map(str, range(len(values)))), values


def arrow(frame, is_label):
    values = []
    for part in frame.iter_slices(EVENTS_A_MESSAGE):
        body, table = io.BytesIO(), part.to_arrow()
        with pa.ipc.new_stream(body, table.schema) as writer:
            writer.write_table(table)
        values.append(body.getvalue())
    return list(map(str, range(len(values)))), values


def on_both_sides(**mapping):
    return {f"{side}.{key}": path for side in ("predictions", "labels") for key, path in mapping.items()}


@dataclass(frozen=True)
class Shape:
    encode: object = as_json
    streams: int = 1_000
    skewed: bool = False
    partitions: tuple = (4, 4)
    settings: dict = field(default_factory=dict)
