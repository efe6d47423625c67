"""Lays labels beside their predictions' probabilities, in the tables that `classes` takes."""

from collections.abc import Collection, Mapping

import numpy as np

from driftband.jit import lean_kernel
from driftband.operators.calibration.classes import COLUMNS, OFFERED, SHARE, TRUE, class_name, plain_name
from driftband.schemas.texts import Texts
from driftband.schemas.texts.lists import members
from driftband.schemas.texts.shares import Offers

Tables = tuple[np.ndarray, np.ndarray]  # end to end, and their edges
_ALL = 0.99  # of the probability, allowing for rounding
_EXACT_INTEGERS = 2**53  # a float64 holds every whole number below this
NO_TABLES = np.empty((0, COLUMNS)), np.empty(0, np.int64)


def one_table(probs: Mapping[str, float], truth: Collection[str]) -> np.ndarray:
    """As `many_tables` lays it, at a small part of that function's fixed cost."""
    names = list(probs)
    if not all(map(probs.__contains__, truth)):
        offered = {plain_name(name): name for name in sorted(probs, key=probs.__getitem__, reverse=True)}
        truth = {name if name in probs else offered.get(plain_name(name), name): None for name in truth}
        names += [name for name in truth if name not in probs]
    table = np.zeros((len(names), COLUMNS))
    table[: len(probs), SHARE], table[: len(probs), OFFERED] = list(probs.values()), 1.0
    for name in truth:
        table[names.index(name), TRUE] = 1.0
    return table


@lean_kernel
def _lay(
    offered: tuple, true: tuple, plain: np.ndarray, seen: np.ndarray, tables: np.ndarray, edges: np.ndarray
) -> None:
    """Classes are numbers here, and so are their `plain` names. `seen` has the last row written for each, or -1."""
    latest, latest_alike = seen[0], seen[1]
    offer_edges, offer_classes, shares = offered
    true_edges, true_classes = true
    row = edges[0] = 0
    for label in range(len(edges) - 1):
        for entry in range(offer_edges[label], offer_edges[label + 1]):
            tables[row, SHARE], tables[row, OFFERED], latest[offer_classes[entry]] = shares[entry], 1.0, row
            latest_alike[plain[offer_classes[entry]]] = row
            row += 1
        for entry in range(true_edges[label], true_edges[label + 1]):
            if latest[true_classes[entry]] < edges[label]:
                latest[true_classes[entry]] = latest_alike[plain[true_classes[entry]]]
            if latest[true_classes[entry]] < edges[label]:
                latest[true_classes[entry]] = row
                row += 1
            tables[latest[true_classes[entry]], TRUE] = 1.0
        edges[label + 1] = row


def _named(numbers: np.ndarray) -> Texts:
    if (np.abs(numbers) < _EXACT_INTEGERS).all() and (numbers == numbers.round()).all():
        return Texts.of_integers(numbers)
    return Texts.of(list(map(class_name, numbers.tolist())))


def many_tables(offers: Offers, numbers: np.ndarray, truths: Texts | None) -> Tables:
    """A label whose row of `truths` is null is the class that its number names."""
    if truths is None:
        truths = _named(numbers)
    elif len(rows := np.flatnonzero(~truths.given())):
        truths = truths.replaced(rows, _named(numbers[rows]))
    true_edges, true_names = members(truths)
    names, codes = Texts.concat([offers.names, true_names]).distinct()
    offered, true = (offers.edges, codes[: len(offers.names)], offers.shares), (true_edges, codes[len(offers.names) :])
    tables = np.zeros((len(codes), COLUMNS)), np.empty(len(truths) + 1, np.int64)
    _, plain = Texts.of(list(map(plain_name, names))).distinct()
    _lay(offered, true, plain, np.full((2, len(names)), -1), *tables)
    return tables


def unknown_classes(tables: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The labels that name none of the classes offered, although those left no probability for another."""
    if len(edges) < 2:
        return np.zeros(0, bool)
    rows = tables[: edges[-1]]
    total, true, found = np.add.reduceat(
        [rows[:, SHARE], rows[:, TRUE], rows[:, TRUE] * rows[:, OFFERED]], edges[:-1], 1
    )
    return (total >= _ALL) & (true > 0) & (found == 0)
