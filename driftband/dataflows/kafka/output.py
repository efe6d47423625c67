"""Results to the output topics, within the size of message that each takes."""

from functools import partial

from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.writer import Writer
from driftband.formats.encoding import Encoder
from driftband.schemas.batches import Results, Totals
from driftband.schemas.notices import Reject

_BYTES_A_CHARACTER = 6  # at most, once escaped
_QUOTED_EVENT = 256  # bytes


class Output:
    def __init__(self, kafka: Connection) -> None:
        self._kafka, self._topics, self._room = kafka, kafka.settings.topics.outputs, 0

    def send(self, writer: Writer, results: Results) -> None:
        room = min(self._kafka.room(self._topics[role]) for role in ("intervals", "outcomes"))
        if room != self._room:
            self._room, self._encoder = room, Encoder(self._kafka.settings, room)
        if too_large := self._send(writer, results):
            self._send(writer, Results(Totals(), rejects=too_large))

    def _send(self, writer: Writer, results: Results) -> list[Reject]:
        """Returns a reject for each event that does not fit."""
        too_large = []
        for role, keys, values in self._kafka.retry.with_registry(partial(self._encoder.encode, results)):
            topic, room = self._topics[role], self._kafka.room(self._topics[role])
            if role == "rejects":  # a compacted topic refuses a message with no key
                keys = [r.stream or f"{r.topic}/{r.partition}/{r.offset}" for r in results.rejects]
            if max(map(len, values)) > room:
                for row in reversed([row for row, value in enumerate(values) if len(value) > room]):
                    key, value = keys.pop(row), values.pop(row)
                    reason = f"an event of {len(value):,} bytes is too large for max.message.bytes of the topic {topic}"
                    quoted = value[:_QUOTED_EVENT].decode(errors="replace")
                    reject = (
                        results.rejects[row] if role == "rejects" else Reject(reason=reason, stream=key, record=quoted)
                    )
                    too_large.append(_shortened(reject, room))
            writer.send_all(topic, keys, values)
        return too_large


def _shortened(reject: Reject, room: int) -> Reject:
    most = room // (4 * _BYTES_A_CHARACTER)
    record = reject.record and reject.record[:most]
    return reject.model_copy(update={"reason": reject.reason[:most], "record": record, "ids": None})
