"""SPCI's weights: a quantile regression forest, in which an example counts for each leaf it shares with today.

After Xu and Xie, "Sequential Predictive Conformal Inference for Time Series" (ICML 2023). Each tree is grown on
half of the examples, from random candidate splits, and one tree is grown anew at a time.
"""

import math

import numpy as np

from driftband.jit import inlined, mix, part
from driftband.operators.calibration.methods.conditional.examples import Examples

TREES, DEPTH = 10, 4
NODES = 2**DEPTH  # numbered from 1, with the children of n at 2n and 2n + 1; the deepest leaves need no room
REGROW_EVERY = 10  # labels
CANDIDATES = 12  # splits tried at a node
FEWEST_IN_LEAF = 15  # of the half that a tree is grown on
LEAST_GAIN = 2.0  # in summed squares; one candidate gains 2/3 on average by chance


def width(capacity: int) -> int:
    return TREES * (2 * NODES + capacity)


@inlined
def _tree(examples: Examples, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By node, 1 + the dimension that it splits, or 0 for a leaf, and the threshold; then each example's leaf."""
    tree = examples.own[number * (2 * NODES + examples.capacity) :]
    return tree[:NODES], tree[NODES : 2 * NODES], tree[2 * NODES :][: examples.size]


@inlined
def _leaf(splits: np.ndarray, thresholds: np.ndarray, context: np.ndarray) -> int:
    node = 1
    while node < NODES and splits[node]:
        node = 2 * node + (context[int(splits[node]) - 1] > thresholds[node])
    return node


@inlined
def _draw(seed: np.uint64, salt: int, count: int) -> np.int64:
    return np.int64(mix(seed, salt) % np.uint64(count))


@part
def weigh(examples: Examples, context: np.ndarray, weights: np.ndarray) -> None:
    for number in range(TREES):
        splits, thresholds, leaves = _tree(examples, number)
        leaf, count = _leaf(splits, thresholds, context), 0
        for place in range(len(weights)):
            count += leaves[place] == leaf
        share = 1 / max(count, 1)
        for place in range(len(weights)):
            weights[place] += share * (leaves[place] == leaf)


@part
def learn(examples: Examples, context: np.ndarray, newest: int, age: int, members: np.ndarray) -> None:
    """`members` is scratch space."""
    for number in range(TREES):
        splits, thresholds, leaves = _tree(examples, number)
        leaves[newest] = _leaf(splits, thresholds, context)
    if age % REGROW_EVERY:
        return
    splits, thresholds, leaves = _tree(examples, age // REGROW_EVERY % TREES)
    seed = mix(np.uint64(age), 1)
    for place in range(examples.size):
        leaves[place] = 1
    for node in range(1, NODES):
        count = 0
        for place in range(examples.size):
            if leaves[place] == node and _draw(seed, place, 2):
                members[count], count = place, count + 1
        dimension, thresholds[node] = _best_split(examples, members[:count], mix(seed, -node))
        splits[node] = dimension + 1
        for place in range(examples.size if dimension >= 0 else 0):
            if leaves[place] == node:
                leaves[place] = 2 * node + (examples.contexts[dimension][place] > thresholds[node])


@part
def _best_split(examples: Examples, members: np.ndarray, seed: np.uint64) -> tuple[int, float]:
    """The dimension, or -1, and threshold that best part low scores from high ones, or small errors from large."""
    best, best_threshold, most, varied = -1, 0.0, LEAST_GAIN, 0
    for dimension in range(len(examples.precisions)):
        varied += examples.precisions[dimension] > 0
    if len(members) < 2 * FEWEST_IN_LEAF or not varied:
        return best, best_threshold
    dimension = int(_draw(seed, 0, len(examples.precisions)))
    for candidate in range(1, CANDIDATES + 1):
        dimension = (dimension + 1) % len(examples.precisions)
        while not examples.precisions[dimension]:
            dimension = (dimension + 1) % len(examples.precisions)
        threshold = examples.contexts[dimension][int(members[_draw(seed, candidate, len(members))])]
        gain = _gain(examples, members, examples.contexts[dimension], threshold)
        if gain > most:
            best, best_threshold, most = dimension, threshold, gain
    return best, best_threshold


@part
def _gain(examples: Examples, members: np.ndarray, numbers: np.ndarray, threshold: float) -> float:
    """The fall in the summed squares of ranks and of tails about their means."""
    above = ranks = tails = ranks_above = tails_above = 0.0
    for member in members:
        rank, tail, is_above = (
            examples.ranks[int(member)],
            examples.tails[int(member)],
            numbers[int(member)] > threshold,
        )
        above, ranks, tails = above + is_above, ranks + rank, tails + tail
        ranks_above, tails_above = ranks_above + is_above * rank, tails_above + is_above * tail
    if min(above, len(members) - above) < FEWEST_IN_LEAF:
        return -math.inf
    share = above / len(members)
    return ((ranks_above - share * ranks) ** 2 + (tails_above - share * tails) ** 2) / (above * (1 - share))
