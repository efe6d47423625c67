"""Writes a worker's state to the snapshots topic, and reads it back.

A *chain* is a snapshot of all a worker's streams, and then snapshots of those that changed. Messages are keyed by their
place in the chain, and chains take turns between two sets of keys. So compaction removes what is obsolete, and a
snapshot that is cut short harms nothing current. It becomes current when its manifest is committed.
"""

import itertools
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import msgspec

from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.control import Manifest, Snapshot, manifest_key
from driftband.dataflows.kafka.writer import Writer
from driftband.formats.stored import DamagedState, decode, encode
from driftband.operators.merge import Merge, as_stored, from_stored
from driftband.operators.processor import StreamProcessor
from driftband.operators.processor.processor import Stored

_LONGEST_CHAIN, _BYTES_A_LINK = 500, 200  # its manifest lists each snapshot, and must fit in a message
_CHANGED_SHARE = 0.5  # of the streams, beyond which a chain is dearer to read than a new one is to write
_PIECES_IN_HAND = 4  # copied and not yet sent


class Snapshots:
    def __init__(self, kafka: Connection, writer: Writer, worker: int, workers: int) -> None:
        self._kafka, self._writer, self._key = kafka, writer, manifest_key(workers, worker)
        self._partition = worker % kafka.topics.layouts([kafka.snapshots])[kafka.snapshots].partitions
        self._thread = ThreadPoolExecutor(1, "snapshots")
        self.bytes_written = 0

    def write(
        self, manifest: Manifest, processor: StreamProcessor, merge: Merge, whole: bool = False
    ) -> Future[Manifest]:
        """Returns once the streams are copied. The writer is busy until the manifest to commit them with is there."""
        (slots, gone), chain, side = processor.changed(), manifest.chain, manifest.side
        changed = len(slots) + sum(snapshot.streams for snapshot in chain[1:])
        longest = min(_LONGEST_CHAIN, self._kafka.room(self._kafka.control) // _BYTES_A_LINK)
        if whole or not 0 < len(chain) < longest or changed > _CHANGED_SHARE * processor.totals().streams:
            slots, gone, chain, side = processor.slots(), [], [], 1 - side
        kafka, partition = self._kafka, chain[0].partition if chain else self._partition
        start = kafka.end(kafka.snapshots, partition, committed=True)
        snapshot, sent = Snapshot(uuid.uuid4().hex, partition, start, start, 0, len(slots)), list[Future[int]]()
        opening = {"gone": gone, "held": as_stored(merge.held()), "early": list(map(as_stored, merge.early.parts))}
        for piece in itertools.chain([opening], processor.snapshot(slots)):
            if len(sent) >= _PIECES_IN_HAND:
                sent[-_PIECES_IN_HAND].result()
            first = sent[-1].result if sent else partial(_length, chain)
            sent.append(self._thread.submit(self._send, snapshot, side, first, encode(piece)))
        processor.mark_stored()
        manifest = msgspec.structs.replace(manifest, header=processor.header(), side=side)

        def finish() -> Manifest:
            messages, end = sent[-1].result() - _length(chain), kafka.end(kafka.snapshots, partition)
            return msgspec.structs.replace(manifest, chain=[*chain, snapshot._replace(end=end, messages=messages)])

        return self._thread.submit(finish)

    def send_manifest(self, manifest: Manifest) -> None:
        self._writer.send(self._kafka.control, self._key, msgspec.json.encode(manifest), 0)

    def send_deletion(self, obsolete: Manifest) -> None:
        for place in range(_length(obsolete.chain)):
            self._writer.send(
                self._kafka.snapshots, self._place(obsolete.side, place), None, obsolete.chain[0].partition
            )

    def _place(self, side: int, place: int) -> str:
        return f"{self._key}.{side}.{place}"

    def _send(self, snapshot: Snapshot, side: int, after: Callable[[], int], piece: bytes) -> int:
        """Puts it `after` so many messages of the chain, and returns how many there are then.

        A transaction for each piece keeps each short, and the producer's queue small.
        """
        topic, first, count = self._kafka.snapshots, after(), 0

        def write() -> None:
            nonlocal count
            starts = range(0, len(piece), self._kafka.room(topic))
            count = len(starts)
            for part, at in enumerate(starts):
                key, headers = self._place(side, first + part), {"snapshot": snapshot.id, "at": f"{part} {count}"}
                self._writer.send(topic, key, piece[at : at + starts.step], snapshot.partition, headers=headers)

        self._writer.commit(write)
        self.bytes_written += len(piece)
        return first + count


def _length(chain: list[Snapshot]) -> int:
    return sum(snapshot.messages for snapshot in chain)


def _pieces(kafka: Connection, chain: list[Snapshot]) -> Iterator[Stored]:
    """A piece comes twice if its commit was in doubt, and compaction may have removed some of the first copy."""
    what, parts, seen = f"a snapshot in the topic {kafka.snapshots}", list[bytes](), set[bytes | None]()
    keys, ids = list[bytes | None](), {snapshot.id.encode() for snapshot in chain}
    for message in kafka.scan(kafka.snapshots, chain[0].start, chain[-1].end, chain[0].partition):
        headers: dict[str, bytes] = dict(message.headers() or ())  # type: ignore[arg-type]
        if headers.get("snapshot") in ids and message.key() not in seen:
            part, count = map(int, headers["at"].split())
            parts, keys = (parts, keys) if part else ([], [])
            parts.append(message.value() or b"")
            keys.append(message.key())
            if len(parts) == count:
                seen.update(keys)
                yield decode(b"".join(parts), what)
    if len(seen) != _length(chain):
        raise DamagedState(f"{what} is incomplete")


def load(
    kafka: Connection, manifest: Manifest, processor: StreamProcessor, merge: Merge, owner: int = 0, count: int = 1
) -> None:
    """Put in the stored streams that belong to one `owner` among `count`."""
    opening = None
    for piece in _pieces(kafka, manifest.chain):
        if "gone" in piece:
            processor.remove(piece["gone"])
            opening = piece
        else:
            processor.restore(piece, manifest.header, owner, count)
    if opening:
        held, *early = (
            processor.routing.route(from_stored(rows), count)[owner] for rows in [opening["held"], *opening["early"]]
        )
        merge.add(held)
        for labels in early:
            merge.early.add(labels)
