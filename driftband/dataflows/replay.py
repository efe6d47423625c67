"""The pipeline on files."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path

from driftband.dataflows.recording import Recorded, Recording, recorded
from driftband.dataflows.samples import Samples
from driftband.dataflows.summary import Summary
from driftband.dataflows.warm_start import load_calibration
from driftband.errors import UserError
from driftband.formats.files import Reader
from driftband.formats.stored import SHARDS
from driftband.operators.merge import ENOUGH, Backlog, releasable, release, time_order
from driftband.operators.shard import Shard, route
from driftband.schemas.batches import Events
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings

Chunk = tuple[Events, list[Reject]]


def merged(readers: Sequence[Reader]) -> Iterator[Chunk]:
    if len(readers) == 1:
        yield from readers[0]
        return
    chunks, backlogs = [iter(reader) for reader in readers], [Backlog() for _ in readers]
    while not all(backlog.at_end for backlog in backlogs):
        rejects = []
        for source, backlog in zip(chunks, backlogs, strict=True):
            if backlog.rows < ENOUGH and not backlog.at_end:
                events, bad = next(source, (None, []))
                backlog.at_end = events is None
                rejects += bad
                if events is not None:
                    backlog.push(events, events.position)
        released = release(backlogs, releasable(backlogs))
        yield released.take(time_order(released)), rejects


def replay(
    readers: Sequence[Reader], settings: Settings, out: Path, progress: Callable[[float], None] = lambda _: None
) -> tuple[Summary, list[Shard]]:
    """Replay one table, or a file of labels and a file of predictions, in that order."""
    warm = load_calibration(settings.state.warm_start)
    shards = [Shard(index, settings, snapshot) for index, snapshot in enumerate(warm)]
    recording, samples = Recording(out), Samples()

    def advance(shard: Shard, events: Events) -> Recorded:
        return recorded(shard.process(events))

    def calibrate(chunks: Iterable[Chunk], threads: Executor) -> Iterator[Recorded]:
        """The shards run side by side, and are heard in a fixed order, so the files do not depend on timing."""
        running: dict[int, Future[Recorded]] = {}
        for events, rejects in chunks:
            samples.observe(events)
            recording.reject_unreadable(rejects)
            for index, part in route(events):
                before = running.pop(index).result() if index in running else None
                running[index] = threads.submit(advance, shards[index], part)
                yield from [before] if before else []
            progress(sum(reader.progress for reader in readers) / len(readers))
        yield from map(Future.result, running.values())

    with ThreadPoolExecutor(min(SHARDS, os.cpu_count() or 1)) as threads:
        for item in calibrate(merged(readers), threads):
            recording.write(item)
    recording.finish(shards)

    summary, books = recording.summary, recording.summary.books
    if not books.predictions_matched:
        accepted = books.predictions - books.predictions_rejected, books.labels - books.labels_rejected
        if summary.first_reject and not all(accepted):
            side = "label" if accepted[0] else "prediction" if accepted[1] else "record"
            raise UserError(
                f"every {side} was rejected; the first: {summary.first_reject.reason} (see {out}/rejects.jsonl)"
            )
        raise UserError(samples.nothing_joins())
    return summary, shards
