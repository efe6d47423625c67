"""The findings as text. Whatever came from a topic is quoted, so that it cannot steer the terminal."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from driftband.cli.check.trial import Findings, Trial
from driftband.schemas.batches import Events
from driftband.schemas.notices import Reject

_SHOWN = 3
_YEAR = 365 * 86_400 * 10**9
_POSITIONS = re.compile(r"^element \d+: | at line \d+ column \d+")


def describe(findings: Findings) -> Iterator[str]:
    trial = findings.trial
    for topic, sides in findings.sides.items():
        events, rejects = trial.events[topic], trial.rejects[topic]
        yield (
            f"{topic} ({' and '.join(sides)}): {len(findings.samples[topic].values):,} messages sampled, "
            f"{len(events):,} events read, {len(rejects):,} rejected; streams: {len(set(events.stream)):,}"
        )
        for row in np.unique(events.is_label, return_index=True)[1]:
            yield f"  {_event(events, row)}"
        if len(events) and 0 <= np.median(events.ts) < _YEAR:
            yield f'  The times are in 1970. If they count days, set {sides[0]}.time_unit = "d".'
        yield from _rejects(rejects)
    yield ""
    yield f"Join: {_shares(trial)}"
    yield from (f"  {count:,} refused: {reason}" for reason, count in trial.refused.most_common(_SHOWN))
    if trial.totals.predictions and trial.totals.labels and not trial.totals.labels_matched:
        yield from _mismatch(Events.concat(list(trial.events.values())))
    if findings.suggestion:
        better = findings.suggested_trial
        yield ""
        yield f"These settings read {better.worth[1]:,} events from the sample, and {_shares(better)}."
        yield "They are a guess, so check each field:"
        for section, keys in findings.suggestion.items():
            yield f"\n[{section}]"
            yield from (f"{key} = {_toml(value)}" for key, value in keys.items())


def fault(findings: Findings) -> str | None:
    """Why `run` would be of no use, if that is so."""
    trial = findings.trial
    fix = "try the settings above" if findings.suggestion else "map its fields as in docs/events.md"
    for topic in findings.sides:
        if trial.rejects[topic] and not len(trial.events[topic]):
            return f"every record sampled from {topic!r} was rejected ({trial.rejects[topic][0].reason}); {fix}"
    for side in (side for sides in findings.sides.values() for side in sides):
        if not getattr(trial.totals, side):
            return f"the sample has no {side}; produce some, or check topics.{side} and {side}.when"
    if trial.totals.labels_matched:
        return None
    other = "give both sides the same stream and id, or raise --sample if labels come very late"
    return f"no label in the sample joins a prediction; {fix if findings.suggestion else other}"


def _shares(trial: Trial) -> str:
    totals = trial.totals
    return (
        f"{totals.labels_matched / max(totals.labels, 1):.1%} of {totals.labels:,} labels and "
        f"{totals.predictions_matched / max(totals.predictions, 1):.1%} of {totals.predictions:,} predictions join"
    )


def _event(events: Events, row: int) -> str:
    text = f"stream={events.stream[row]!r} id={events.id[row]!r}"
    text += "" if events.id_given[row] else " (from ts)"
    text += f" ts={np.datetime_as_string(np.datetime64(int(events.ts[row]), 'ns'), 'auto', 'UTC')}"
    for name in ("value", "classes", "model", "horizon", "lower", "upper", "scale", "weight", "probs"):
        value = None if (column := getattr(events, name)) is None else column[row : row + 1].tolist()[0]
        if value is not None and value == value:
            text += f" {name}={value!r:.80}"
    return f"{'label' if events.is_label[row] else 'prediction'}: {text}"


def _rejects(rejects: list[Reject]) -> Iterator[str]:
    reasons = [_POSITIONS.sub("", reject.reason) for reject in rejects]
    for reason, count in Counter(reasons).most_common(_SHOWN):
        yield f"  {count:,} rejected: {reason}"
        if record := rejects[reasons.index(reason)].record:
            yield f"    such as {record[:200]!r}"


def _mismatch(events: Events) -> Iterator[str]:
    shared = set(events.stream[events.is_label]) & set(events.stream[~events.is_label])
    yield "  Nothing joins. " + ("In one stream:" if shared else "The two sides have no stream in common:")
    candidates = events.stream == min(shared) if shared else np.True_
    for side in (~events.is_label, events.is_label):
        yield f"  {_event(events, int(np.argmax(side & candidates)))}"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)
