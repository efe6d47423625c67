"""`Results` to Kafka messages."""

from collections.abc import Iterator

from driftband.schemas.batches import Results
from driftband.schemas.encoding.rows import encode_json, notice_json, structs
from driftband.schemas.settings import Settings


class Encoder:
    def __init__(self, settings: Settings) -> None:
        self._outcomes = settings.outcomes

    def encode(self, results: Results) -> Iterator[tuple[str, list[str | None], list[bytes]]]:
        """A topic's role, keys and values. The bytes depend on `results` alone."""
        outcomes = [] if self._outcomes == "none" else results.outcomes
        if self._outcomes == "misses":
            outcomes = [batch.take((~batch.covered).nonzero()[0]) for batch in outcomes]
        for role, batches in (("intervals", results.intervals), ("outcomes", outcomes)):
            for batch in batches:
                if len(batch):
                    yield role, batch.stream.tolist(), list(map(encode_json, structs(batch)))
        for role, notices in (("alerts", results.alerts), ("rejects", results.rejects)):
            if notices:
                yield role, [notice.stream for notice in notices], list(map(notice_json, notices))
