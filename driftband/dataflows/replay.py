"""The pipeline on files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import bytewax.operators as op
import orjson
from bytewax.dataflow import Dataflow
from bytewax.testing import TestingSource

from driftband.dataflows.engine import execute
from driftband.dataflows.samples import Samples
from driftband.dataflows.summary import Summary
from driftband.dataflows.warm_start import load_calibration
from driftband.errors import UserError
from driftband.observe.report import Report
from driftband.operators.merge import ENOUGH, Backlog, releasable, release, time_order
from driftband.operators.shard import Shard, route
from driftband.schemas.batches import Events, Results, Standings
from driftband.schemas.encoding.rows import CACHED_ROWS, json_lines
from driftband.schemas.files import Reader
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings

Chunk = tuple[Events, list[Reject]]
_ROLES = ("intervals", "outcomes", "alerts", "rejects")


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


class Recording:
    """The output folder: every event, the summary and the report."""

    def __init__(self, folder: Path) -> None:
        self.summary, self._report, self._folder = Summary(), Report(), folder
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            self._files = {role: stack.enter_context((folder / f"{role}.jsonl").open("wb")) for role in _ROLES}
            self._stack = stack.pop_all()

    def observe(self, results: Results) -> None:
        self.summary.observe(results)
        self._report.observe(results)
        for role, batches in (("intervals", results.intervals), ("outcomes", results.outcomes)):
            self._files[role].writelines(json_lines(piece) for batch in batches for piece in batch.pieces(CACHED_ROWS))
        self._files["alerts"].write(json_lines(results.alerts))
        self._files["rejects"].write(json_lines(results.rejects))

    def finish(self, shards: Sequence[Shard]) -> None:
        self._stack.close()
        summary = self.summary.as_dict()
        (self._folder / "summary.json").write_bytes(orjson.dumps(summary, option=orjson.OPT_INDENT_2))
        self._report.write(self._folder / "report.html", Standings.concat([s.standings() for s in shards]), summary)


def replay(
    readers: Sequence[Reader], settings: Settings, out: Path, progress: Callable[[float], None] = lambda _: None
) -> tuple[Summary, list[Shard]]:
    """Replay one table, or a file of labels and a file of predictions, in that order."""
    warm = load_calibration(settings.state.warm_start)
    shards = [Shard(index, settings, snapshot) for index, snapshot in enumerate(warm)]
    recording, samples = Recording(out), Samples()

    def calibrate(chunk: Chunk) -> Iterator[Results]:
        events, rejects = chunk
        samples.observe(events)
        if rejects:
            recording.summary.count_unreadable(len(rejects))
            yield Results(0, shards[0].books(), rejects=rejects)
        for shard, part in route(events):
            yield shards[shard].process(part)
        progress(sum(reader.progress for reader in readers) / len(readers))

    flow = Dataflow("replay")
    chunks = op.input("read", flow, TestingSource(merged(readers)))
    results = op.flat_map("calibrate", chunks, calibrate)
    op.inspect("write", results, lambda _, found: recording.observe(found))
    execute(flow, epoch_interval=timedelta(days=1))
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
