"""`driftband`, with small batches and snapshots in many pieces, that can signal itself at a chosen call.

SIGNAL_AT is `KILL|STOP module:Class.method before|after N PROCESS`, for the N-th call in that process.
FINAL_STATE names a file for the counts of the streams at the end. SMALL_BATCHES asks for nothing more.
DEFER_OUTCOMES defers those of every batch but the first.
Workers started by `--workers` are instrumented too.
"""

import json
import os
import pkgutil
import select
import signal
import sys
import time
from dataclasses import asdict
from pathlib import Path

from driftband.cli import main
from driftband.dataflows import inbox, run, source, supervisor, worker
from driftband.dataflows.kafka import reader
from driftband.operators.processor import processor

reader._MESSAGES_A_READ, source._READS_A_BATCH, inbox._BYTES_A_BATCH = 150, 1, 30_000
source._BYTES_AHEAD = source._LEAST_BYTES_AHEAD = 200_000
processor._STREAMS_A_PIECE, worker._ROWS_TO_OVERLAP = 2, 100
supervisor._PROGRAM = [sys.executable, __file__]


def signal_at(name, place, when, count, process):
    own = sys.argv[sys.argv.index("--process-id") + 1] if "--process-id" in sys.argv else "0"
    owner, _, method = place.rpartition(".")
    owner = pkgutil.resolve_name(f"driftband.{owner}")
    original, calls = getattr(owner, method), 0

    def wrapped(*arguments, **options):
        nonlocal calls
        calls += 1
        due = calls == int(count) and own == process
        if due and when == "before":
            os.kill(os.getpid(), signal.Signals[f"SIG{name}"])
        result = original(*arguments, **options)
        if due and when == "after":
            os.kill(os.getpid(), signal.Signals[f"SIG{name}"])
        return result

    setattr(owner, method, wrapped)


def record_final_state(path, original=run.run):
    def wrapped(*arguments, **options):
        streams = original(*arguments, **options)
        stats, state = streams.stream_stats(), {"totals": asdict(streams.totals())}
        names = ("predictions", "labels", "matched", "waiting", "judged", "covered", "last_ts")
        for row, stream in enumerate(stats.stream):
            state[stream] = {name: int(getattr(stats, name)[row]) for name in names}
        Path(path).write_text(json.dumps(state))

    run.run = wrapped


if __name__ == "__main__":
    if "FAKETIME_TIMESTAMP_FILE" in os.environ:  # libfaketime refuses the call with which Python sleeps
        time.sleep = lambda seconds: select.select([], [], [], seconds)
    if point := os.environ.get("SIGNAL_AT"):
        signal_at(*point.split())
    if "DEFER_OUTCOMES" in os.environ:
        worker._ROWS_TO_OVERLAP = worker._SECONDS_BETWEEN_OUTCOMES = 10**9
    if path := os.environ.get("FINAL_STATE"):
        record_final_state(path)
    sys.exit(main())
