"""`driftband`, with small batches and short epochs, that can kill itself at a chosen call.

KILL_AT is `module:Class.method:before|after:N`. STANDINGS names a file for the final state of the shards.
SMALL_BATCHES asks for nothing more.
LARGEST_SNAPSHOT lowers that limit.
LOSE_ROWS makes the input read differently the second time.
"""

import importlib
import json
import os
import signal
import sys
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

from driftband.cli import main
from driftband.dataflows import run, worker
from driftband.dataflows.kafka import inputs, reader

reader._ROWS_A_READ, inputs._READS_A_BATCH = 150, 1
run._EPOCH = timedelta(milliseconds=150)


def kill_at(module, name, when, count):
    owner, method = name.split(".")
    owner = getattr(importlib.import_module(f"driftband.{module}"), owner)
    original, calls = getattr(owner, method), 0

    def wrapped(*arguments, **options):
        nonlocal calls
        calls += 1
        due = calls == int(count)
        if due and when == "before":
            os.kill(os.getpid(), signal.SIGKILL)
        result = original(*arguments, **options)
        if due:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, method, wrapped)


def lose_a_row_of_each_repeated_batch(original=inputs.Inputs.repeat_batch):
    def wrapped(*arguments):
        events, rejects = original(*arguments)
        return events.take(slice(1, None)), rejects

    inputs.Inputs.repeat_batch = wrapped


def record_standings(path, original=run.run):
    def wrapped(*arguments, **options):
        shards = original(*arguments, **options)
        Path(path).write_text(json.dumps(final_state(shards)))

    run.run = wrapped


def final_state(shards):
    names = ("predictions", "labels", "matched", "waiting", "judged", "covered", "last_ts")
    state = {f"shard {index}": asdict(shard.books()) for index, shard in shards.items()}
    for stream_stats in (shard.stream_stats() for shard in shards.values()):
        for row, stream in enumerate(stream_stats.stream):
            state[stream] = {name: int(getattr(stream_stats, name)[row]) for name in names}
    return state


if __name__ == "__main__":
    if point := os.environ.get("KILL_AT"):
        kill_at(*point.split(":"))
    if path := os.environ.get("STANDINGS"):
        record_standings(path)
    if size := os.environ.get("LARGEST_SNAPSHOT"):
        worker._LARGEST_SNAPSHOT = int(size)
    if os.environ.get("LOSE_ROWS"):
        lose_a_row_of_each_repeated_batch()
    sys.exit(main())
