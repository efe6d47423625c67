"""Writes a worker's state to the snapshots topic, and reads it back.

A *chain* is a snapshot of all a worker's streams, and then snapshots of those that changed. Messages are keyed by their
place in the chain, and chains take turns between two sets of keys. So compaction removes what is obsolete, and a
snapshot that is cut short harms nothing current. It becomes current when its manifest is committed.
"""

import itertools
import uuid
from collections.abc import Iterable, Iterator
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


class Snapshots:
    def __init__(self, kafka: Connection, writer: Writer, worker: int, workers: int) -> None:
        self._kafka, self._writer, self._key = kafka, writer, manifest_key(workers, worker)
        self._partition = worker % kafka.topics.layouts([kafka.snapshots])[kafka.snapshots].partitions
        self.bytes_written = 0

    def write(self, manifest: Manifest, processor: StreamProcessor, merge: Merge, whole: bool = False) -> Manifest:
        """Returns the manifest with which to commit it."""
        (slots, gone), chain, side, held = processor.changed(), manifest.chain, manifest.side, merge.held()
        changed = len(slots) + sum(snapshot.streams for snapshot in chain[1:])
        longest = min(_LONGEST_CHAIN, self._writer.room(self._kafka.control) // _BYTES_A_LINK)
        if whole or not 0 < len(chain) < longest or changed > _CHANGED_SHARE * processor.totals().streams:
            slots, gone, chain, side = processor.slots(), [], [], 1 - side
        pieces = itertools.chain([{"gone": gone, "held": as_stored(held)}], processor.snapshot(slots))
        snapshot = self._write(pieces, side, _length(chain), chain[0].partition if chain else self._partition)
        processor.mark_stored()
        chain = [*chain, snapshot._replace(streams=len(slots))]
        return msgspec.structs.replace(manifest, header=processor.header(), chain=chain, side=side)

    def send_manifest(self, manifest: Manifest) -> None:
        self._writer.send(self._kafka.control, self._key, msgspec.json.encode(manifest), 0)

    def send_deletion(self, obsolete: Manifest) -> None:
        for place in range(_length(obsolete.chain)):
            self._writer.send(
                self._kafka.snapshots, self._place(obsolete.side, place), None, obsolete.chain[0].partition
            )

    def _place(self, side: int, place: int) -> str:
        return f"{self._key}.{side}.{place}"

    def _write(self, pieces: Iterable[Stored], side: int, first: int, partition: int) -> Snapshot:
        """A transaction for each piece keeps each short, and the producer's queue small."""
        kafka, name, topic, place = self._kafka, uuid.uuid4().hex, self._kafka.snapshots, first
        start = kafka.end(topic, partition, committed=True)

        def send(data: bytes, first: int) -> None:
            nonlocal place
            starts = range(0, len(data), self._writer.room(topic))
            for place, at in enumerate(starts, first):
                headers = {"snapshot": name, "at": f"{place - first} {len(starts)}"}
                value = data[at : at + starts.step]
                self._writer.send(topic, self._place(side, place), value, partition, headers=headers)
            place += 1

        for data in map(encode, pieces):
            self._writer.commit(partial(send, data, place))
            self.bytes_written += len(data)
        return Snapshot(name, partition, start, kafka.end(topic, partition), place - first, 0)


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
    held = None
    for piece in _pieces(kafka, manifest.chain):
        if "gone" in piece:
            processor.remove(piece["gone"])
            held = piece["held"]
        else:
            processor.restore(piece, manifest.header, owner, count)
    if held:
        merge.add(processor.routing.route(from_stored(held), count)[owner])
