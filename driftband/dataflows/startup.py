"""What process 0 does before anyone reads: it fences earlier copies, and works out where each worker goes on."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.control import WORKERS, Claim, Manifest, make_claim, read_manifests, records
from driftband.dataflows.kafka.journal import read_entries
from driftband.dataflows.kafka.snapshots import Snapshots, load
from driftband.dataflows.kafka.topics import Position, moved, offsets_of
from driftband.dataflows.kafka.writer import Writer, Writers
from driftband.dataflows.upgrade import OldState, find_old_state
from driftband.dataflows.warm_start import load_calibration
from driftband.dataflows.worker import Recovery, Worker, unless_recovering
from driftband.errors import UserError
from driftband.operators.merge import Merge
from driftband.operators.processor import Routing, StreamProcessor

log = logging.getLogger(__name__)

Positions = dict[str, Position]
Fill = Callable[[StreamProcessor, Merge, int, int], None]  # puts in the streams of one worker among so many


class Plan(NamedTuple):
    """What one worker is told."""

    claim: Claim
    workers: int
    recovery: Recovery
    positions: Positions  # from which all readers start
    ends: dict[str, list[int]] | None  # at which they stop
    journal_end: int


def plan_start(kafka: Connection, workers: int, until_caught_up: bool) -> tuple[list[Plan], Writers]:
    """Returns each worker's plan, and worker 0's writers."""
    # Looked at before the claim too, so that a start that is refused leaves no trace.
    old = None if WORKERS in dict(records(kafka, committed=False)) else find_old_state(kafka)
    claim = make_claim(kafka, workers)
    with ThreadPoolExecutor(min(claim.writers, 16)) as threads:
        writers = list(threads.map(partial(Writers.open, kafka, claim), range(claim.writers)))
    recoveries = _recoveries(kafka, read_manifests(kafka))
    old = None if recoveries else old or find_old_state(kafka)
    reached = _furthest(recoveries) if recoveries else old.positions if old else {}
    positions = _fit(kafka, reached)
    if _must_deal(kafka, [recovery.manifest for recovery in recoveries], workers) or positions != reached:
        # All workers' manifests must change together, so their work is finished here, one worker at a time.
        manifests = [_settle(kafka, writers[n], n, recoveries, reached) for n in range(len(recoveries))]
        manifests = _rearrange(kafka, writers[0].snapshots, manifests, workers, positions, old)
        recoveries = [Recovery(manifest, [], manifest.entry) for manifest in manifests]
    ends = kafka.topics.ends(kafka.topics.layouts(kafka.settings.input_sides())) if until_caught_up else None
    journal_end = kafka.end(kafka.journal)
    return [Plan(claim, workers, recovery, positions, ends, journal_end) for recovery in recoveries], writers[0]


def _must_deal(kafka: Connection, manifests: list[Manifest], workers: int) -> bool:
    """Whether stored streams may belong to other workers now."""
    then = (Routing.of(kafka.settings.with_output_settings(manifest.settings)) for manifest in manifests)
    return len(manifests) != workers or (workers > 1 and set(then) != {Routing.of(kafka.settings)})


def _recoveries(kafka: Connection, manifests: list[Manifest]) -> list[Recovery]:
    recoveries = [Recovery(manifest, [], manifest.entry) for manifest in manifests]
    if not (unfinished := [manifest for manifest in manifests if not manifest.final]):
        return recoveries
    journal_id = kafka.topics.layouts([kafka.journal])[kafka.journal].id
    first, end = kafka.topics.start(kafka.journal), kafka.end(kafka.journal)
    start = min(manifest.journal_offset if manifest.journal_id == journal_id else -1 for manifest in unfinished)
    if start < first or start > end:
        problem = f"the last run did not stop cleanly, and the topic {kafka.journal} has lost records since"
        unless_recovering(kafka.settings, f"{problem}, so some output may be published again", "restore them")
        start = first
    for entry in read_entries(kafka, start, end, committed=False):
        if entry.worker < len(recoveries):
            manifest, entries, _ = recoveries[entry.worker]
            if not manifest.final and entry.number > (entries[-1].number if entries else manifest.entry):
                entries.append(entry)
    published = {entry.worker: entry.number for entry in read_entries(kafka, start, end, committed=True)}
    return [recovery._replace(published=published.get(n, recovery.published)) for n, recovery in enumerate(recoveries)]


def _furthest(recoveries: list[Recovery]) -> Positions:
    positions = recoveries[0].manifest.positions
    for manifest, entries, _ in recoveries:
        positions = moved(positions, [*offsets_of(manifest.positions), *(at for e in entries for at in e.offsets)])
    return positions


def _fit(kafka: Connection, positions: Positions) -> Positions:
    """To the input topics as they are now: new ones, added partitions, and losses."""
    settings, topics = kafka.settings, kafka.topics
    topics.require(settings.input_sides())
    layouts = topics.layouts(settings.input_sides())
    starts, ends, fitted = topics.starts(layouts), topics.ends(layouts), dict(positions)

    def lost(problem: str) -> None:
        if settings.kafka.on_lost_input == "stop":
            raise UserError(f'{problem}; to go on from the oldest record left, set kafka.on_lost_input = "skip"')
        log.warning("%s; going on from the oldest record left", problem)

    for topic, layout in layouts.items():
        known = positions.get(topic)
        offsets = list((ends if settings.kafka.start == "latest" and not known else starts)[topic])
        fitted[topic] = Position(layout.id, offsets)
        if known and known.id != layout.id:
            lost(f"the topic {topic!r} was deleted and recreated")
            continue
        for number, offset in enumerate(known.offsets[: layout.partitions] if known else ()):
            start, end, where = starts[topic][number], ends[topic][number], f"{topic!r} partition {number}"
            if start <= offset <= end:
                offsets[number] = offset
            elif offset < start:
                lost(f"retention removed unread offsets {offset} to {start - 1} of {where}")
            else:
                lost(f"{where} was recreated or truncated: it ends at {end}, before offset {offset}")
    return fitted


def _settle(
    kafka: Connection, writers: Writers, number: int, recoveries: list[Recovery], reached: Positions
) -> Manifest:
    """The manifest of a worker that has published all it owes, as far as `reached` and the last command obeyed."""
    recovery, next_command = recoveries[number], max(other.next_command for other in recoveries)
    if recovery.entries or recovery.manifest.positions != reached or recovery.next_command < next_command:
        worker = Worker(kafka, writers, number, len(recoveries))
        worker.recover(recovery, reached, None)
        worker.obey_up_to(next_command)
        worker.store(final=True)
        return worker.manifest
    return replace(recovery.manifest, final=True)


def _rearrange(
    kafka: Connection, writer: Writer, before: list[Manifest], workers: int, positions: Positions, old: OldState | None
) -> list[Manifest]:
    """Commit manifests for `workers` at `positions`, dealing the streams out anew if need be."""
    settings, stores = kafka.settings, [Snapshots(kafka, writer, number, workers) for number in range(workers)]
    manifests = [replace(manifest, positions=positions) for manifest in before]
    if dealing := _must_deal(kafka, before, workers):
        blank = Manifest(settings.output_settings(), positions, max((m.entry for m in before), default=0))
        fill: Fill = partial(_from_manifests, kafka, before) if before else old.fill if old else partial(_warm, kafka)
        manifests = []
        for number, store in enumerate(stores):
            kafka.retry.on_wait("its streams to be dealt out")
            processor, merge = StreamProcessor(settings, workers), Merge()
            fill(processor, merge, number, workers)
            # With as many workers as before, the keys are the same, and the stored side must outlive this.
            side = before[number].side if len(before) == workers else blank.side
            manifests.append(store.write(replace(blank, side=side), processor, merge).result())

    def write() -> None:
        for store, manifest in zip(stores, manifests, strict=True):
            store.send_manifest(manifest)
        writer.send(kafka.control, WORKERS, str(workers).encode(), 0)
        for number, manifest in enumerate(before if dealing else ()):
            Snapshots(kafka, writer, number, len(before)).send_deletion(manifest)

    writer.commit(write)
    return manifests


def _from_manifests(
    kafka: Connection, manifests: list[Manifest], processor: StreamProcessor, merge: Merge, worker: int, workers: int
) -> None:
    for manifest in manifests:
        load(kafka, manifest, processor, merge, worker, workers)
    processor.restore_commands([manifest.header for manifest in manifests])
    for manifest in manifests[worker::workers]:
        processor.add_totals(manifest.header)


def _warm(kafka: Connection, processor: StreamProcessor, _: Merge, worker: int, workers: int) -> None:
    for header, piece in load_calibration(kafka.settings.state.warm_start):
        processor.restore(piece, header, worker, workers)
