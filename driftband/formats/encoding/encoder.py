"""`Results` to Kafka messages."""

from collections.abc import Iterator
from typing import Any

from driftband.formats import needing
from driftband.formats.encoding.bundles import MAX_BYTES, BundleWriter, bundle, json_arrays
from driftband.formats.encoding.rows import CACHED_ROWS, Batch, json_events
from driftband.formats.layout import OUTPUTS
from driftband.schemas.batches import Intervals, Outcomes, Results
from driftband.schemas.settings import Settings


class Encoder:
    def __init__(self, settings: Settings, max_bytes: int = MAX_BYTES) -> None:
        """`max_bytes` limits a message of many events."""
        self._max_bytes = max_bytes
        self._outcomes, self._topics = settings.outcomes, settings.topics.outputs
        self._write_bundles: BundleWriter | None = None
        self._writers: dict[str, Any] = {}
        self._prefixes: dict[str, bytes] = {}
        form = settings.output.format
        if form == "json-array":
            self._write_bundles = json_arrays
        elif form == "arrow":
            with needing("arrow"):
                from driftband.formats.encoding.arrow import arrow_streams
            self._write_bundles = arrow_streams
        elif form != "json":
            with needing("registry"):
                from driftband.formats.encoding.framed import WRITERS
                from driftband.formats.registry import Registry
            self._writers = {role: WRITERS[form](model) for role, model in OUTPUTS.items()}
            self._registry = Registry(settings.registry)

    def encode(self, results: Results) -> Iterator[tuple[str, list[str | None], list[bytes]]]:
        """A topic's role, keys and values. The bytes depend on `results` alone.

        Raises `RegistryUnavailable` at once or not at all, so a caller can wait and make the same call again.
        """
        for role, writer in self._writers.items():
            if role not in self._prefixes:
                self._prefixes[role] = self._registry.register(self._topics[role], writer.kind, writer.schemas)
        return self._messages(results)

    def _messages(self, results: Results) -> Iterator[tuple[str, list[str | None], list[bytes]]]:
        outcomes = results.chosen_outcomes(self._outcomes)
        for role, kind, every in (("intervals", Intervals, results.intervals), ("outcomes", Outcomes, outcomes)):
            batches: list[Any] = list(filter(len, every))
            if self._write_bundles and batches:
                yield role, *bundle(kind.concat(batches), self._write_bundles, self._max_bytes)
            else:
                for piece in (piece for batch in batches for piece in batch.pieces(CACHED_ROWS)):
                    yield role, piece.stream.tolist(), self._values(role, piece)
        for role, notices in (("alerts", results.alerts), ("rejects", results.rejects)):
            if notices:
                yield role, [notice.stream for notice in notices], self._values(role, notices)

    def _values(self, role: str, batch: Batch) -> list[bytes]:
        if self._writers:
            return self._writers[role].write(self._prefixes[role], batch)
        return json_events(batch)
