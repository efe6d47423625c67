"""Runs each candidate through the processor that `replay` uses."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftband.cli.tune.candidates import method_table, stepped
from driftband.cli.tune.scoring import Figures, Median
from driftband.dataflows.replay import merged
from driftband.dataflows.samples import Samples
from driftband.errors import UserError
from driftband.formats.files import Reader
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Outcomes
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings
from driftband.schemas.settings.calibration import MethodSettings
from driftband.schemas.settings.root import StreamOverride

_USUAL_CLASS_SCORE = 0.25  # stands in for the median error, which classes lack
_SIZES = 1e-100, 1e98  # of the usual score, so that every multiple tried is a valid step


class Trial(NamedTuple):
    method: dict[str, Any]
    first: list[Figures]  # one for each level
    rest: list[Figures]

    @property
    def rank(self) -> tuple[bool, float]:
        """By the first part alone: those that cover come first, then the lowest score."""
        score = sum(figures.score for figures in self.first)
        return not (all(f.covers for f in self.first) and score < math.inf), score if score == score else math.inf


class Tuning(NamedTuple):
    trials: list[Trial]  # best first
    rejects: int
    first_reject: Reject | None


class _Survey:
    """One pass over the input, before any method sees it."""

    def __init__(self, readers: Sequence[Reader], first_share: float) -> None:
        self._readers, self.samples, self.scales = readers, Samples(), Median()
        self.rejects, self.first_reject, self._size = 0, None, 0
        for events, rejects in merged(self._readers):
            self._size += len(events)
            self.samples.observe(events)
            self.rejects += len(rejects)
            self.first_reject = self.first_reject or next(iter(rejects), None)
            if events.scale is not None:
                self.scales.add(events.scale[events.scale > 0])
        self._cut = round(self._size * first_share)

    def outcomes(self, settings: Settings, progress: Callable[[float], None]) -> Iterator[tuple[int, Outcomes]]:
        """Each batch, with 0 if its labels are in the first part and 1 if in the rest."""
        processor, start = StreamProcessor(settings), 0
        for events, _ in merged(self._readers):
            cut = max(self._cut - start, 0)
            for part, rows in enumerate((slice(cut), slice(cut, None))):
                results = processor.process(events.take(rows))
                self.first_reject = self.first_reject or next(iter(results.rejects), None)
                yield from ((part, outcomes) for outcomes in results.outcomes)
            start += len(events)
            progress(start / max(self._size, 1))


def tune(
    readers: Sequence[Reader],
    settings: Settings,
    names: Sequence[str],
    steps: Sequence[float] = (),
    first_share: float = 0.5,
    progress: Callable[[float], None] = lambda _: None,
) -> Tuning:
    """Try each method with its step left out, and at `steps` or else at a range that suits the data."""
    rules = settings.rules().values()
    if any(rule.risk.loss != "miss" for rule in rules):
        raise UserError("tune compares coverage and width, which risk control does not aim at; remove risk.loss")
    levels = sorted({level for rule in rules for level in rule.levels})
    survey, errors, trials = _Survey(readers, first_share), Median(), list[Trial]()
    total = len(names) + len(list(stepped(names, steps, settings.method, 1)))

    def run(method: dict[str, Any]) -> None:
        parts = [[Figures(level) for level in levels] for _ in range(2)]
        joined = False
        for part, outcomes in survey.outcomes(
            _with(method, settings), lambda done: progress((len(trials) + done) / total)
        ):
            joined = True
            for figures in parts[part]:
                figures.add(outcomes)
            if not (trials or part) and outcomes.classes is None:
                errors.add(np.abs(outcomes.label - outcomes.value)[outcomes.label != outcomes.value])
        if not joined:
            reject = survey.first_reject
            raise UserError(
                f"no record could be used; the first reject: {reject.reason}"
                if reject
                else survey.samples.nothing_joins()
            )
        seen = [index for index in range(len(levels)) if parts[0][index].count or parts[1][index].count]
        trials.append(Trial(method, *([part[index] for index in seen or range(len(levels))] for part in parts)))

    for name in names:
        run(method_table(name, None, settings.method))
    usual = np.nan_to_num(errors.value() / np.nan_to_num(survey.scales.value(), nan=1), nan=_USUAL_CLASS_SCORE)
    for method in stepped(names, steps, settings.method, float(np.clip(usual, *_SIZES))):
        run(method)
    trials.sort(key=lambda trial: trial.rank)
    if not all(figures.count for figures in trials[0].first + trials[0].rest):
        raise UserError("too few labels: a part of the file ends in warm-up; give more rows, or move --first")
    return Tuning(trials, survey.rejects, survey.first_reject)


def _with(method: dict[str, Any], settings: Settings) -> Settings:
    """Every stream under this method, and no alerts."""
    return settings.model_copy(
        update={
            "method": MethodSettings(**method),
            "streams": [StreamOverride(**s.model_dump(exclude={"method"})) for s in settings.streams],
            "alerts": settings.alerts.model_copy(update={"kinds": ()}),
        }
    )
