"""The pipeline on files."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from driftband.dataflows.recording import Recording
from driftband.dataflows.samples import Samples
from driftband.dataflows.summary import Summary
from driftband.dataflows.warm_start import load_calibration
from driftband.errors import UserError
from driftband.formats.files import Reader
from driftband.operators.merge import FOREVER, Merge
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Events, Results
from driftband.schemas.columns import NO_TIME
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings

Chunk = tuple[Events, list[Reject]]
_CHUNKS_AHEAD = 2  # so that no thread waits for work, and little is held in memory


def merged(readers: Sequence[Reader], by_stream: bool = False) -> Iterator[Chunk]:
    if len(readers) == 1:
        yield from readers[0]
        return
    merge, reached = Merge(by_stream), {iter(reader): NO_TIME for reader in readers}
    while reached:
        slowest = min(reached, key=reached.__getitem__)
        events, rejects = next(slowest, (None, []))
        if events is None:
            del reached[slowest]
        elif len(events):
            merge.add(events)
            reached[slowest] = int(events.ts[-1])
        yield merge.release(min(reached.values(), default=FOREVER))[0], rejects


def replay(
    readers: Sequence[Reader], settings: Settings, out: Path, progress: Callable[[float], None] = lambda _: None
) -> tuple[Summary, StreamProcessor]:
    """Replay one table, or a file of labels and a file of predictions, in that order."""
    processor, samples, last_ts = StreamProcessor(settings, replaying=True), Samples(), NO_TIME
    for header, piece in load_calibration(settings.state.warm_start):
        processor.restore(piece, header)
    recording = Recording(out, [reader.name for reader in readers])

    def write(rejects: list[Reject], results: Future[Results]) -> None:
        recording.write_unreadable(rejects)
        recording.write(results.result())

    # Reading, calibrating and writing run side by side, each in order.
    with ThreadPoolExecutor(1) as calibrating, ThreadPoolExecutor(1) as writing:
        running: deque[Future[None]] = deque()
        for events, rejects in merged(readers, processor.routing.shares):
            samples.observe(events)
            last_ts = int(events.ts[-1]) if len(events) else last_ts
            running.append(writing.submit(write, rejects, calibrating.submit(processor.process, events)))
            if len(running) > _CHUNKS_AHEAD:
                running.popleft().result()
            progress(sum(reader.progress for reader in readers) / len(readers))
        for item in running:
            item.result()
    recording.write(processor.finish(last_ts))
    recording.finish(processor)
    summary, totals = recording.summary, recording.summary.totals
    if not totals.predictions_matched:
        accepted = totals.predictions - totals.predictions_rejected, totals.labels - totals.labels_rejected
        if summary.first_reject and not all(accepted):
            side = "label" if accepted[0] else "prediction" if accepted[1] else "record"
            raise UserError(
                f"every {side} was rejected; the first: {summary.first_reject.reason} (see {out}/rejects.jsonl)"
            )
        raise UserError(samples.nothing_joins())
    return summary, processor
