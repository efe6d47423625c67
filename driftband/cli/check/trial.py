"""How the samples parse and join under the settings, and under guesses at better ones."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from driftband.cli.check.sampling import Sample, Sampler
from driftband.cli.check.suggest import suggest_mapping
from driftband.errors import UserError
from driftband.formats.decoding import Decoder
from driftband.formats.decoding.parser import attempt
from driftband.operators.merge import time_order
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Events, Totals
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings, parse_settings
from driftband.schemas.settings.formats import Side

_STUDIED = 2_000  # messages from which a mapping is guessed


@dataclass
class Trial:
    """What one set of settings made of the samples."""

    events: dict[str, Events] = field(default_factory=dict)  # by topic
    rejects: dict[str, list[Reject]] = field(default_factory=dict)
    totals: Totals = field(default_factory=Totals)
    refused: Counter[str] = field(default_factory=Counter)  # parsed, then refused by the join or the method

    @property
    def worth(self) -> tuple[int, int]:
        return self.totals.labels_matched, sum(map(len, self.events.values()))

    def failing(self, topic: str) -> bool:
        return len(self.rejects[topic]) >= len(self.events[topic])


@dataclass
class Findings:
    sides: dict[str, list[Side]]  # by topic
    samples: dict[str, Sample]
    trial: Trial
    suggestion: dict[str, dict[str, Any]]  # sections of the settings; empty if nothing better was found
    suggested_trial: Trial


def check(settings: Settings, size: int) -> Findings:
    sampler = Sampler(settings)
    sides = dict(sorted(settings.input_sides().items(), key=lambda held: "predictions" not in held[1]))
    sampler.topics.require(sides)
    samples = {topic: sampler.sample(topic, size) for topic in sides}
    trial = _try(settings, sides, samples)
    findings = Findings(sides, samples, trial, {}, trial)
    if any(map(trial.failing, sides)) or not trial.totals.labels_matched:
        _improve(settings, findings)
    return findings


def _try(settings: Settings, sides: dict[str, list[Side]], samples: dict[str, Sample]) -> Trial:
    trial = Trial()
    for topic, sample in samples.items():
        decoder = Decoder(settings, sides[topic], topic)
        trial.events[topic], rejects = decoder.decode(sample.values, sample.keys.copy, sample.timestamps.copy)
        trial.rejects[topic] = [reject for _, reject in rejects]
    events = Events.concat(list(trial.events.values()))
    if len(events):
        results = StreamProcessor(settings).process(events.take(time_order(events)))
        trial.totals = results.totals
        trial.refused.update(reject.reason for reject in results.rejects if reject.count is None)
    return trial


def _improve(settings: Settings, findings: Findings) -> None:
    """Only a guess that does better on the sample is offered."""
    studied: dict[Side, list[Any]] = {"predictions": [], "labels": []}
    keyed = {}
    for topic, sides in findings.sides.items():
        sample, parser = findings.samples[topic], Decoder(settings, sides, topic).parser
        values = [value for value in sample.values if value][:_STUDIED]
        for side in sides:
            studied[side] += attempt(parser.load, values)[0]
            keyed[side] = any(sample.keys)
    mappings: dict[str, dict[str, Any]] = {}
    for side in keyed:
        other = studied["labels" if side == "predictions" else "predictions"]
        if mapping := suggest_mapping(studied[side], side, keyed[side], other):
            mappings[side] = mapping
    guesses = [{side: mapping} for side, mapping in mappings.items()] + [mappings] * (len(mappings) > 1)
    for guess in guesses:
        _consider(settings, findings, guess)
    best = findings.suggested_trial
    labels_have_ids = any((events.id_given & events.is_label).any() for events in best.events.values())
    if not best.totals.labels_matched and not labels_have_ids:
        _consider(settings, findings, findings.suggestion | {"join": {"by": "next"}})


def _consider(settings: Settings, findings: Findings, guess: dict[str, dict[str, Any]]) -> None:
    try:
        sections = {name: getattr(settings, name).model_dump() | keys for name, keys in guess.items()}
        changed = parse_settings(sections)
        trial = _try(
            settings.model_copy(update={name: getattr(changed, name) for name in guess}),
            findings.sides,
            findings.samples,
        )
    except UserError:  # the guess is no valid setting
        return
    if trial.worth > findings.suggested_trial.worth:
        findings.suggestion, findings.suggested_trial = guess, trial
