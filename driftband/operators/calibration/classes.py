"""Class sets: from probabilities and a label to a score, and from a radius to a set.

A set holds each class with `1 - probability <= radius`. The false-discovery rate rises with the set, so there
the radius is a threshold that a probability must exceed. Either way a larger radius means a smaller loss.
"""

from collections.abc import Collection, Mapping
from typing import Any

from driftband.operators.calibration.scores import FALSE_DISCOVERIES, MISS

Probabilities = Mapping[str, float]


def class_name(name: Any) -> str:
    """The number 3 is the class "3", however it is written."""
    return str(int(name)) if isinstance(name, float) and name.is_integer() else str(name)


def true_classes(label: Any) -> Collection[str]:
    if isinstance(label, str):
        return (label,)
    return dict.fromkeys(map(class_name, label)) if isinstance(label, Collection) else (class_name(label),)


def worst_score(probs: Probabilities, truth: Collection[str]) -> float:
    """The radius at which a set takes in every true class. One that the model left out has probability 0."""
    return 1 - min([probs.get(name, 0.0) for name in truth], default=1.0)


def score_of(loss: int, probs: Probabilities, truth: Collection[str]) -> float:
    """The smallest radius at which the loss is zero."""
    if loss == FALSE_DISCOVERIES:
        return max([p for name, p in probs.items() if name not in truth], default=0.0)
    return worst_score(probs, truth)


def loss_rows(loss: int, probs: Probabilities, truth: Collection[str]) -> list[tuple[float, bool]]:
    """What `set_loss` takes."""
    if loss == FALSE_DISCOVERIES:
        return [(p, name in truth) for name, p in probs.items()]
    return [] if loss == MISS else [(probs.get(name, 0.0), True) for name in truth]


def set_of(loss: int, probs: Probabilities, radius: float) -> list[str]:
    """Likeliest first."""
    if loss == FALSE_DISCOVERIES:
        chosen = [name for name, p in probs.items() if p > radius]
    else:
        chosen = [name for name, p in probs.items() if 1 - p <= radius]
    if len(chosen) > 1:
        chosen.sort(key=probs.__getitem__, reverse=True)
    return chosen


def judge(loss: int, chosen: list[str], truth: Collection[str]) -> tuple[bool, float]:
    """Whether a published set holds every true class, and its loss."""
    found = sum([name in truth for name in chosen])
    covered = found == len(truth)
    if loss == MISS:
        return covered, 1.0 - covered
    whole = len(chosen) if loss == FALSE_DISCOVERIES else len(truth)
    return covered, 1 - found / whole if whole else 0.0
