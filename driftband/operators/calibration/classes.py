"""Class sets: from probabilities and a label to a score, and from a radius to a set and its loss.

A set holds each class with `1 - probability <= radius`. The false-discovery rate rises with the set, so there
the radius is a threshold that a probability must exceed. Either way a larger radius means a smaller loss.

A label meets its prediction in a *table*: a row for each class offered, then one for each true class that was not,
with probability 0. Some kernels take many tables end to end, table `i` being from `edges[i]` to `edges[i + 1]`.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from driftband.jit import inlined, lean_kernel
from driftband.operators.calibration.scores import FALSE_DISCOVERIES, MISS

SHARE, TRUE, OFFERED, COLUMNS = range(4)
_TRUTHS = {"true": "1", "false": "0"}
_POINT = re.compile(r"^(-?[0-9]+)\.0+$")


def class_name(name: Any) -> str:
    """The number 3 is the class "3", however it is written."""
    return str(int(name)) if isinstance(name, float) and name.is_integer() else str(name)


def plain_name(name: str) -> str:
    """`true`, `True`, `1` and `1.0` are one class, written by different tools."""
    return _TRUTHS.get(name.lower()) or _POINT.sub(r"\1", name)


def true_classes(label: Any) -> Collection[str]:
    if isinstance(label, (str, int)):  # the usual kinds, which are quicker to tell than a `Collection`
        return (str(label),)
    return dict.fromkeys(map(class_name, label)) if isinstance(label, Collection) else (class_name(label),)


@inlined
def _is_inside(loss: int, share: float, radius: float) -> bool:
    return share > radius if loss == FALSE_DISCOVERIES else 1 - share <= radius


@inlined
def judge(loss: int, radius: float, table: np.ndarray, as_published: bool) -> tuple[bool, float]:
    """Whether the set holds every true class, and its loss.

    No published set holds a class that was not offered. A method is taught that a radius of 1 does, or it would
    chase such classes for ever.
    """
    true = chosen = found = 0.0
    for row in range(len(table)):
        counts = table[row, OFFERED] > 0 or not (as_published or loss == FALSE_DISCOVERIES)
        inside = counts and _is_inside(loss, table[row, SHARE], radius)
        true, chosen, found = true + table[row, TRUE], chosen + inside, found + inside * table[row, TRUE]
    whole = chosen if loss == FALSE_DISCOVERIES else true
    if loss == MISS:
        return found == true, 0.0 if found == true else 1.0
    return found == true, 1 - found / whole if whole else 0.0


@inlined
def score(loss: int, table: np.ndarray) -> tuple[float, float]:
    """The smallest radius at which the loss is zero, and the model's error: the radius that holds every true class."""
    least_true, likeliest_false = 1.0, 0.0
    for row in range(len(table)):
        if table[row, TRUE]:
            least_true = min(least_true, table[row, SHARE])
        else:
            likeliest_false = max(likeliest_false, table[row, SHARE])
    return likeliest_false if loss == FALSE_DISCOVERIES else 1 - least_true, 1 - least_true


@inlined
def size(loss: int, radius: float, shares: np.ndarray) -> int:
    """How many of the likeliest classes a set holds."""
    inside = 0
    for row in range(len(shares)):
        inside += _is_inside(loss, shares[row], radius)
    return inside


@lean_kernel
def score_all(loss: int, tables: np.ndarray, edges: np.ndarray, scores: np.ndarray, errors: np.ndarray) -> None:
    for label in range(len(scores)):
        scores[label], errors[label] = score(loss, tables[edges[label] : edges[label + 1]])


@lean_kernel
def size_all(loss: int, shares: np.ndarray, edges: np.ndarray, radii: np.ndarray, sizes: np.ndarray) -> None:
    for prediction in range(len(radii)):
        offered = shares[edges[prediction] : edges[prediction + 1]]
        for level in range(radii.shape[1]):
            sizes[prediction, level] = size(loss, radii[prediction, level], offered)


@lean_kernel
def judge_all(
    loss: int, tables: np.ndarray, edges: np.ndarray, radii: np.ndarray, covered: np.ndarray, losses: np.ndarray
) -> None:
    for label in range(len(radii)):
        table = tables[edges[label] : edges[label + 1]]
        for level in range(radii.shape[1]):
            covered[label, level], losses[label, level] = judge(loss, radii[label, level], table, np.bool_(True))
