"""The chunks that a worker has been sent, and which of them to take next so that the partitions stay in step."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from driftband.dataflows.kafka.reader import Chunk
from driftband.dataflows.kafka.topics import Position
from driftband.operators.merge import FOREVER
from driftband.schemas.columns import NO_TIME

_BYTES_A_BATCH = 2**25  # of a worker's even share: about 250,000 small events


class _Queue:
    def __init__(self, topic: str, number: int, offset: int, sides: Sequence[str]) -> None:
        self.chunks: deque[Chunk] = deque()
        self.last = Chunk(topic, number, offset, NO_TIME, NO_TIME)  # taken
        self.has_predictions = "predictions" in sides

    @property
    def open(self) -> bool:
        return bool(self.chunks) or not self.last.at_end

    def time(self) -> int:
        """Looking ahead, so that a run of wild times does not hold the partition up."""
        return min([self.last.time, *(chunk.time for chunk in self.chunks)])


class Inbox:
    """Every worker gets the same chunks and waits only for the partition that is furthest behind, so none waits for
    a partition that another has caused to be paused."""

    def __init__(self, sides: Mapping[str, Sequence[str]], positions: Mapping[str, Position], workers: int) -> None:
        self._queues = {
            (topic, number): _Queue(topic, number, offset, sides[topic])
            for topic in sides
            for number, offset in enumerate(positions[topic].offsets)
        }
        self._most = _BYTES_A_BATCH * workers

    def add(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            self._queues[chunk.topic, chunk.partition].chunks.append(chunk)

    @property
    def watermark(self) -> int:
        return min((queue.last.watermark for queue in self._queues.values() if queue.open), default=FOREVER)

    def take(self, predictions_first: bool, everything: bool = False) -> list[Chunk]:
        """With `everything`, no partition is waited for."""
        times = {queue: queue.time() for queue in self._queues.values() if queue.open}
        may_overtake = [q for q in times if everything or (predictions_first and q.has_predictions)]
        taken, size = [], 0
        while times and size < self._most:
            queue = min([q for q in may_overtake if q.chunks] or times, key=times.__getitem__)
            if not queue.chunks:
                break
            queue.last = queue.chunks.popleft()
            taken.append(queue.last)
            size += queue.last.size
            if queue.open:
                times[queue] = queue.time()
            else:
                del times[queue]
        return taken
