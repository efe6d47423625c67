"""The control topic: which copy of the pipeline may write, and which snapshots are current. It is small, and compacted.

A new copy first writes a *claim*, outside any transaction, and then fences every earlier writer. A writer that finds
itself fenced may only have timed out in an outage, so it starts again unless a later claim is there. It looks both
before and after starting, and so can never hold a transactional id that its successor has already fenced.
"""

import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.topics import Position, append
from driftband.errors import DriftbandError, UserError
from driftband.formats.stored import FORMAT, check_format

WORKERS = "workers"  # the key of the number of workers whose manifests are current
_CLAIM = "claim"


class Claim(msgspec.Struct):
    format: int
    id: str
    writers: int  # the most workers that there have ever been, and so the transactional ids to fence
    inputs: list[str]
    intervals: str
    offset: int  # the claim is at or after this


class Snapshot(NamedTuple):
    """Where its messages are in the snapshots topic."""

    id: str
    partition: int
    start: int
    end: int
    messages: int
    streams: int


class Manifest(msgspec.Struct):
    """One worker's stored state, and where the journal takes it up."""

    settings: str
    positions: dict[str, Position]  # also of topics that were read once and are left out now
    entry: int = 0  # the number of the last journal entry that it includes
    final: bool = True  # no later entry exists
    journal_id: str = ""
    journal_offset: int = 0  # later entries are at or after this
    header: dict[str, Any] = {}
    chain: list[Snapshot] = []  # one of all streams, then those of streams that changed
    side: int = 0  # which of two sets of keys the chain has


def manifest_key(workers: int, worker: int) -> str:
    return f"manifest.{workers}.{worker}"


def records(kafka: Connection, committed: bool, start: int | None = None) -> Iterator[tuple[str, bytes | None]]:
    if start is None:
        start = kafka.topics.start(kafka.control)
    for message in kafka.scan(kafka.control, start, kafka.end(kafka.control), committed=committed):
        yield (message.key() or b"").decode(errors="replace"), message.value()


def write(kafka: Connection, key: str, value: bytes) -> None:
    """Outside any transaction."""
    append(kafka.clients.producer(), kafka.control, [(key, value)], kafka.retry)


def _claims(kafka: Connection, start: int | None = None) -> list[Claim]:
    values = [value or b"" for key, value in records(kafka, False, start) if key == _CLAIM]
    try:
        for value in values[-1:]:
            check_format(msgspec.json.decode(value)["format"], f"the topic {kafka.control}")
        return [msgspec.json.decode(value, type=Claim) for value in values]
    except (msgspec.DecodeError, KeyError, TypeError):
        raise UserError(
            f"the topic {kafka.control} holds records that are not driftband's; set another `name`"
        ) from None


def check_owner(kafka: Connection, inputs: list[str], intervals: str | None) -> None:
    """Refuse the name of a pipeline on other topics, before anything is done to it."""
    settings = kafka.settings
    if not settings.state.adopt_topics and (
        settings.input_sides().keys().isdisjoint(inputs) or intervals not in (None, settings.topics.intervals)
    ):
        writes = f" and writes {intervals}" if intervals else ""
        raise UserError(
            f"the name {settings.name!r} belongs to a pipeline that reads {', '.join(inputs)}{writes}; give this one "
            "another `name` or, if it is that pipeline on new topics, start it once with state.adopt_topics = true"
        )


def make_claim(kafka: Connection, workers: int) -> Claim:
    settings, end = kafka.settings, kafka.end(kafka.control)
    for last in (earlier := _claims(kafka))[-1:]:
        check_owner(kafka, last.inputs, last.intervals)
    writers = max([workers, *(claim.writers for claim in earlier)])
    claim = Claim(FORMAT, uuid.uuid4().hex, writers, list(settings.input_sides()), settings.topics.intervals, end)
    write(kafka, _CLAIM, msgspec.json.encode(claim))
    claim.writers = max(rival.writers for rival in check_claim(kafka, claim))
    return claim


def check_claim(kafka: Connection, claim: Claim) -> list[Claim]:
    """Returns the claims made at about the same time."""
    claims = _claims(kafka, claim.offset)
    if not claims or claims[-1].id != claim.id:
        raise DriftbandError(
            f"fenced: another copy of the pipeline {kafka.settings.name!r} has taken over; run only one at a time"
        )
    return claims


def read_manifests(kafka: Connection) -> list[Manifest]:
    """Empty for a new pipeline. Earlier writers must have been fenced."""
    latest = dict(records(kafka, committed=True))
    workers = int(latest.get(WORKERS) or 0)
    return [msgspec.json.decode(latest[manifest_key(workers, n)] or b"", type=Manifest) for n in range(workers)]
