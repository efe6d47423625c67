"""What text columns would cost as Arrow arrays: `uv run -m bench.texts`.

Every operation on `Texts` is recorded while pairs are decoded, calibrated and encoded. Each is then timed again, and so
is pyarrow's counterpart. Text comes from JSON and goes back to it, so Arrow also pays to gather it from the messages
and to quote it again. Neither pays for hashing, or for storing the ids that wait.
"""

import json
import time
from functools import partial
from unittest import mock

import numpy as np
import pyarrow as pa

from driftband.formats.decoding import Decoder
from driftband.formats.encoding import Encoder
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Events
from driftband.schemas.settings import Settings
from driftband.schemas.texts import Texts

STREAMS, TURNS = 1_000, 60


def arrow(texts):
    return pa.array(texts.tolist(), pa.string())


def rows_of(texts, rows):
    if isinstance(rows, slice):
        return partial(arrow(texts).__getitem__, rows)
    return partial(arrow(texts).filter if rows.dtype == bool else arrow(texts).take, rows)


def joined(parts):
    """One part alone is being gathered from a buffer, which pyarrow cannot do."""
    return partial(pa.concat_arrays, list(map(arrow, parts))) if len(parts) > 1 else partial(Texts.concat, parts)


COUNTERPARTS = {
    "__getitem__": rows_of,
    "concat": joined,
    "distinct": lambda texts: arrow(texts).dictionary_encode,
    "tolist": lambda texts: arrow(texts).to_pylist,
    "repeat": lambda texts, count: partial(arrow(texts).take, np.arange(len(texts)).repeat(count)),
    "of_integers": lambda numbers: partial(pa.array(numbers).cast, pa.string()),
    "as_json": lambda texts: partial(Texts.of_utf8, *texts.as_utf8()),
}


def least_seconds(calls, repeats=20):
    def once():
        started = time.thread_time()
        for call in calls:
            call()
        return time.thread_time() - started

    return min(once() for _ in range(repeats))


def recorded(work):
    """The outermost operations, as (name, arguments)."""
    calls, depth = [], [0]

    def spy(name, original):
        def method(*arguments):
            calls.extend([(name, arguments)] * (not depth[0]))
            depth[0] += 1
            try:
                return original(*arguments)
            finally:
                depth[0] -= 1

        return staticmethod(method) if name in ("concat", "of_integers") else method

    with mock.patch.multiple(Texts, **{name: spy(name, getattr(Texts, name)) for name in COUNTERPARTS}):
        work()
    return calls


def measure(pairs):
    settings, random = Settings(), np.random.default_rng(0)
    decoders = [Decoder(settings, [side]) for side in ("predictions", "labels")]
    processor, encoder = StreamProcessor(settings), Encoder(settings)

    def batch(turn):
        rows = [{"stream": f"sensor-{n % STREAMS}", "id": n, "ts": n} for n in range(turn * pairs, (turn + 1) * pairs)]
        sides = [[json.dumps(row | {"value": round(random.normal(), 4)}).encode() for row in rows] for _ in decoders]

        def work():
            events = Events.concat([d.decode(side, list, list)[0] for d, side in zip(decoders, sides, strict=True)])
            list(encoder.encode(processor.process(events.take(events.ts.argsort(kind="stable")))))

        return work

    for turn in range(TURNS):
        batch(turn)()
    calls = recorded(batch(TURNS))
    ours = least_seconds([partial(getattr(Texts, name), *arguments) for name, arguments in calls])
    theirs = least_seconds([COUNTERPARTS[name](*arguments) for name, arguments in calls])
    whole = min(least_seconds([batch(TURNS + turn)], 1) for turn in range(1, 20))
    costs = (f"{seconds / pairs * 1e6:.2f}" for seconds in (whole, ours, theirs))
    print(
        f"{pairs:6,} pairs a batch:",
        "{} µs a pair; texts {}, with pyarrow {}:".format(*costs),
        f"{(theirs - ours) / whole:+.1%}",
    )


if __name__ == "__main__":
    for size in (100, 1_000, 5_000):
        measure(size)
