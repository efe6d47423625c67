"""A tuning as text: a table in TOML comments, then the winning settings."""

import json
import math

from driftband.cli.tune.scoring import Figures
from driftband.cli.tune.trials import Trial, Tuning

_ROW = "# {:<10}{:>9}{:>7} |{:>9}{:>11} |{:>9}{:>12}{:>14}{:>11}"


def as_toml(tuning: Tuning) -> str:
    """Valid TOML as a whole, so that it can be saved as a settings file."""
    best = tuning.trials[0]
    lines = [
        f"# Ranked on the first {best.first[0].count:,} labels and judged on the other {best.rest[0].count:,}, "
        "leaving out warm-up.",
        "# The score is the interval score: lower is better. * marks too little coverage.",
        f"# {'':26} | {'first part':19} | the rest",
        _ROW.format("method", "step", "level", "coverage", "score", "coverage", "mean width", "median width", "score"),
        *(_row(trial, *pair) for trial in tuning.trials for pair in zip(trial.first, trial.rest, strict=True)),
    ]
    if not all(figures.covers for figures in best.first):
        lines.append("# No method gave bounded intervals at its level on the first part.")
    elif not all(figures.covers for figures in best.rest):
        lines.append("# The winner covered too little of the rest.")
    if tuning.rejects and tuning.first_reject:
        lines.append(f"# {tuning.rejects:,} rows were rejected; the first: {json.dumps(tuning.first_reject.reason)}")
    return "\n".join([*lines, "", "[method]", *(f"{key} = {json.dumps(v)}" for key, v in best.method.items())])


def _row(trial: Trial, first: Figures, rest: Figures) -> str:
    step = _number(trial.method.get("step", math.nan))
    judged = map(_number, (rest.mean_width, rest.widths.value(), rest.score))
    chosen = _coverage(first), _number(first.score)
    return _ROW.format(trial.method["name"], step, f"{first.level:g}", *chosen, _coverage(rest), *judged)


def _number(number: float) -> str:
    return "-" if math.isnan(number) else f"{number:.4g}"


def _coverage(figures: Figures) -> str:
    return f"{figures.coverage:.1%}{' ' if figures.covers else '*'}" if figures.count else "- "
