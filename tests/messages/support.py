import json
import math

import numpy as np
import pyarrow as pa

from driftband.formats.decoding import Decoder
from driftband.schemas.batches import Intervals, Outcomes, Results, Totals
from driftband.schemas.columns import NO_TIME, objects
from driftband.schemas.notices import Alert, Reject
from driftband.schemas.settings import parse_settings

NOW_MS = 1_767_225_600_000
NOW = NOW_MS * 1_000_000
LETTERS = 'ab,"\\/[]{}: \0\n\t\x1f\x7fé\u2028😀'


def decoder(side="predictions", settings=None, **mapping):
    return Decoder(parse_settings({side: mapping} | (settings or {})), [side])


def rows(events):
    """Each row as a dict, without its blanks."""
    columns = {name: column.tolist() for name, column in events.columns().items() if name != "ts_from_kafka"}
    return [
        {name: value for name, value in zip(columns, row, strict=True) if not _is_blank(name, value)}
        for row in zip(*columns.values(), strict=True)
    ]


def _is_blank(name, value):
    return value is None or (name, value) == ("target_ts", NO_TIME) or (isinstance(value, float) and math.isnan(value))


def some_texts(rng, count, letters=LETTERS):
    return ["".join(rng.choices(letters, k=rng.choice([0, 1, 2, 2, 30]))) for _ in range(count)]


def as_bytes(message):
    return message if message is None or isinstance(message, bytes) else json.dumps(message).encode()


def decode(reader, messages, key=b"key"):
    """Rows and rejects. The second pass, with the stencil cut in the first, must give the same."""
    values = list(map(as_bytes, messages))
    passes = [reader.decode(values, ([key] * len(values)).copy, lambda: np.full(len(values), NOW_MS)) for _ in "12"]
    first, second = ((rows(events), rejects) for events, rejects in passes)
    assert first == second
    return first


def pick(found, *names):
    return [tuple(row.get(name) for name in names) for row in found]


def reasons(rejects):
    return [reject.reason for _, reject in rejects]


def sample_results():
    """One of everything: a band, an unbounded one and a class set."""
    inf, nan = np.inf, np.nan
    shared = {
        "stream": objects(["pump", "é\n", "pump"]),
        "id": objects(["1", "2", "3"]),
        "ts": np.array([NOW + 999_999, 0, -NOW]),
        "value": np.array([1.5, 0.0, nan]),
        "level": np.full(3, 0.9),
        "lower": np.array([1.0, -inf, nan]),
        "upper": np.array([2.0, inf, nan]),
        "status": np.array([0, 2, 0], np.int8),
        "classes": objects([None, None, ["cat", "3"]]),
        "model": objects(["m", None, None]),
        "horizon": objects([3, None, "3h"]),
        "carried": objects([{"site": 7}, None, None]),
    }
    labels = {"label": np.array([2.5, 0.0, 3.0]), "label_classes": objects(["2.5", None, "3"])}
    alert = {"alert_id": "a", "kind": "drift", "state": "firing", "severity": "page", "message": "Look."}
    return Results(
        Totals(),
        [Intervals(center=np.array([1.4, 0.0, nan]), **shared)],
        [Outcomes(covered=np.array([False, True, True]), **labels, **shared)],
        [Alert(stream="pump", ts=NOW_MS, figures={"ratio": 3.0}, horizon=3, **alert)],
        [Reject(reason="Bad.", topic="labels", partition=0, offset=2**40, ids=["1"])],
    )


def ipc(table, rows_a_batch=2, **options):
    table, sink = pa.table(table), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=rows_a_batch)
    return sink.getvalue().to_pybytes()
