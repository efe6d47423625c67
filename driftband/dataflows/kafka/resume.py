"""Decides where a run begins, and refuses what cannot be continued safely."""

import logging
from collections.abc import Iterable
from importlib.metadata import version
from itertools import pairwise

from driftband.dataflows.kafka.journal import Entry, Journal, Positions, Setup
from driftband.dataflows.kafka.reader import PLACE_BITS
from driftband.dataflows.kafka.saves import Bookmark
from driftband.dataflows.kafka.topics import Layout, Topics
from driftband.errors import UserError
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)
RELEASE = version("driftband")


def unless_recovering(settings: Settings, problem: str, remedy: str) -> None:
    if not settings.state.recover:
        raise UserError(f"{problem}; {remedy}, or go on with --recover (state.recover = true)")
    log.warning("%s; going on, as state.recover is set", problem)


def has_rows(previous: Entry, entry: Entry) -> bool:
    return entry.setup is None and entry.positions != previous.positions


def entries_to_follow(settings: Settings, bookmark: Bookmark | None, journal: Journal, topics: Topics) -> list[Entry]:
    """The entry of the oldest save, with its setup, then those after it. Empty for a new pipeline."""
    last, folder = journal.last_entry(), f"the state folder {settings.state.dir}"
    known = bookmark.latest if bookmark else None
    if known and (last is None or last.pipeline != known.pipeline or last.number < known.number):
        problem = f"{folder} does not belong to the topic {journal.topic}, or that topic has lost records"
        unless_recovering(settings, problem, "check `name`, kafka.brokers and state.dir")
        return [known]
    if last is None:
        return []
    if last.durable > (known.number if known else 0):
        fault = "older than the output" if bookmark else "missing or empty, but this pipeline has run before"
        unless_recovering(
            settings, f"{folder} is {fault}", "point state.dir at the current folder, or set a new `name` to start over"
        )
        if not bookmark:
            return [last]

    if bookmark:
        oldest = min(bookmark.saves, key=lambda entry: entry.number)
        entries = [oldest, *journal.read(oldest.offset + 1, journal.end)]
    else:
        entries = list(journal.read(0, journal.end))
    if obstacle := _why_not_repeatable(entries, last, topics):
        unless_recovering(settings, f"the last run did not stop cleanly, and {obstacle}", "undo that")
        return [last]
    return entries


def _why_not_repeatable(entries: list[Entry], last: Entry, topics: Topics) -> str | None:
    first, setup = entries[0], entries[0].setup
    if setup is None or [entry.number for entry in entries] != list(range(first.number, last.number + 1)):
        return "the journal no longer reaches back to the state"
    marks, checked = setup, None
    for previous, entry in pairwise(entries):
        setup = entry.setup or setup
        if has_rows(previous, entry) and checked is not setup:
            if setup.release != RELEASE:
                return f"driftband was changed from {setup.release}, which may compute other intervals"
            offsets = {topic: [place >> PLACE_BITS for place, _ in at] for topic, at in previous.positions.items()}
            needed = [(setup.inputs, offsets)] + [(marks.outputs, marks.marks)] * (checked is None)
            for layouts, wanted in needed:
                if gone := _first_gone(topics, layouts, wanted):
                    return f"records needed to finish its work are gone from the topic {gone}"
            checked = setup
    return None


def _first_gone(topics: Topics, layouts: dict[str, Layout], offsets: dict[str, list[int]]) -> str | None:
    if missing := set(layouts) - topics.names():
        return missing.pop()
    now = topics.layouts(layouts)
    starts = topics.starts(now)
    for topic, layout in layouts.items():
        if now[topic].id != layout.id or any(map(int.__gt__, starts[topic], offsets[topic])):
            return topic
    return None


def _at(offsets: Iterable[int]) -> list[tuple[int, int]]:
    return [(offset << PLACE_BITS, offset) for offset in offsets]


def survey(settings: Settings, topics: Topics, entry: Entry) -> tuple[Setup, Positions]:
    """Fit positions to the topics as they are now: new ones, added partitions, and losses."""
    topics.require(settings.input_sides())
    positions = entry.positions
    inputs = topics.layouts(settings.input_sides())
    starts, ends, fitted = topics.starts(inputs), topics.ends(inputs), {}

    def lost(problem: str) -> None:
        if settings.kafka.on_lost_input == "stop":
            raise UserError(f'{problem}; to go on from the oldest record left, set kafka.on_lost_input = "skip"')
        log.warning("%s; going on from the oldest record left", problem)

    for topic, layout in inputs.items():
        fitted[topic] = _at((ends if settings.kafka.start == "latest" and topic not in positions else starts)[topic])
        if entry.topic_ids.get(topic, layout.id) != layout.id:
            lost(f"the topic {topic!r} was deleted and recreated")
            continue
        for number, position in enumerate(positions.get(topic, [])[: layout.partitions]):
            offset, start, end = position[0] >> PLACE_BITS, starts[topic][number], ends[topic][number]
            if start <= offset <= end:
                fitted[topic][number] = position
            elif offset < start:
                lost(f"retention removed unread offsets {offset} to {start - 1} of {topic!r} partition {number}")
            else:
                lost(
                    f"{topic!r} partition {number} was recreated or truncated: it ends at {end}, before offset {offset}"
                )
    outputs = topics.layouts(settings.topics.outputs.values())
    return Setup(settings.decisive(), RELEASE, inputs, outputs, topics.ends(outputs)), fitted
