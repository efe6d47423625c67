import random

import numpy as np
import pytest

from driftband.operators.merge import ENOUGH, Backlog, releasable, release, time_order
from tests.join.records import batch, label, prediction


def merge(inputs, rng, largest_chunk=40):
    """Feed random chunks of whichever inputs are short of rows. Returns the order, and the most rows held."""
    backlogs, read, order, most = [Backlog() for _ in inputs], [0] * len(inputs), [], 0
    while not all(backlog.at_end for backlog in backlogs):
        index = rng.choice([i for i, b in enumerate(backlogs) if not b.at_end and b.rows < ENOUGH])
        if chunk := inputs[index][read[index] : read[index] + rng.randint(1, largest_chunk)]:
            backlogs[index].push(batch(chunk), np.arange(len(chunk)) + read[index])
        read[index] += len(chunk)
        backlogs[index].at_end = read[index] == len(inputs[index])
        most = max(most, sum(backlog.rows for backlog in backlogs))
        released = release(backlogs, releasable(backlogs))
        order += released.id[time_order(released)].tolist()
    return order, most


def exact_order(inputs):
    return [r["id"] for r in sorted((r for records in inputs for r in records), key=lambda r: r["ms"])]


@pytest.mark.parametrize("seed", range(8))
def test_chunk_sizes_never_change_the_order(seed):
    rng = random.Random(seed)
    inputs = [
        [make(f"{side}-{n}", ms) for n, ms in enumerate(sorted(rng.randrange(200) for _ in range(size)))]
        for side, (make, size) in enumerate([(label, 300), (label, 0), (label, 20), (prediction, 400)])
    ]
    assert merge(inputs, rng)[0] == exact_order(inputs)


def test_equal_times_without_end_stay_in_bounded_memory():
    inputs = [[make(f"{make.__name__}{n}", 0) for n in range(30_000)] for make in (label, prediction)]
    order, most = merge(inputs, random.Random(0), largest_chunk=2_000)
    assert order == exact_order(inputs)
    assert most < 4 * ENOUGH


@pytest.mark.parametrize("wild_ms", [10**12, -(10**12)])
@pytest.mark.parametrize("seed", range(5))
def test_one_wild_time_moves_no_other_record_far(wild_ms, seed):
    inputs = [[make(f"{make.__name__}{n}", n) for n in range(400)] for make in (label, prediction)]
    expected = exact_order(inputs)
    inputs[seed % 2].insert(100, label("wild", wild_ms))
    order, _ = merge(inputs, random.Random(seed), largest_chunk=3)
    order.remove("wild")
    assert order == expected
