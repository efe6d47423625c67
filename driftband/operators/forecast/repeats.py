"""Spots a reading that comes again with the same id, before a model learns it twice or pairs it wrongly."""

import numpy as np

from driftband.jit import kernel

REMEMBERED = 64


@kernel
def find_repeats(
    recent: np.ndarray, counts: np.ndarray, slots: np.ndarray, keys: np.ndarray, repeated: np.ndarray
) -> None:
    """Sets `repeated` to the number of the reading that each row repeats. A key of 0 is no id.

    Each row has two keys: the one to remember, and another that also counts as a repeat.

    `recent[slot]` is a ring: how many readings it has taken, then the key of reading n at n modulo its size.
    `counts` is each row's stream's number of readings before this batch.
    """
    for row in range(len(slots)):
        ring = recent[slots[row]]
        taken = int(ring[0])
        while taken < counts[row]:  # readings in batches that had no ids
            taken = max(taken + 1, counts[row] - REMEMBERED)
            ring[1 + taken % REMEMBERED] = 0
        for age in range(min(taken, REMEMBERED) if keys[row, 0] else 0):
            if ring[1 + (taken - age) % REMEMBERED] in (keys[row, 0], keys[row, 1]):
                repeated[row] = taken - age
        if not repeated[row]:
            taken += 1
            ring[1 + taken % REMEMBERED] = keys[row, 0]
        ring[0] = taken
