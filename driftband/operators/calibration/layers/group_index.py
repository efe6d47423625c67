"""The row of each group of each series: a hash table with linear probing. A group goes by the hash of its name.

An entry of the table only points at a row, which says whose it is. So one that points at a closed row is harmless, and
stays until the table is next rebuilt.
"""

from typing import NamedTuple

import numpy as np

from driftband.jit import inlined, long_kernel, mix
from driftband.operators.arrays import Pool, grown, places

MAX_GROUPS = 256  # of a series. Later ones count as one
OTHERS = np.uint64(0)  # stands for the hash of that one
NONE = -1


class _Arrays(NamedTuple):
    table: np.ndarray  # rows; a power of two of them, at most half of which are not NONE
    slots: np.ndarray  # by row; NONE for a free one
    hashes: np.ndarray  # by row
    counts: np.ndarray  # by slot: its groups, less OTHERS


@inlined
def _place(arrays: _Arrays, slot: int, group: np.uint64) -> np.int64:
    """Where the table has this group, or else has room for it."""
    mask = len(arrays.table) - 1
    place = np.int64(mix(group, slot)) & mask
    while arrays.table[place] != NONE:
        row = arrays.table[place]
        if arrays.slots[row] == slot and arrays.hashes[row] == group:
            break
        place = (place + 1) & mask
    return place


@long_kernel
def _find(arrays: _Arrays, slots: np.ndarray, hashes: np.ndarray, spare: np.ndarray, rows: np.ndarray) -> int:
    """Fill in `rows`. New groups get the `spare` rows in turn. Returns how many did."""
    added = 0
    for at in range(len(slots)):
        slot, group = slots[at], hashes[at]
        place = _place(arrays, slot, group)
        if arrays.table[place] == NONE and arrays.counts[slot] >= MAX_GROUPS:
            group, place = OTHERS, _place(arrays, slot, OTHERS)
        if arrays.table[place] == NONE:
            arrays.table[place] = row = spare[added]
            arrays.slots[row], arrays.hashes[row] = slot, group
            arrays.counts[slot] += group != OTHERS
            added += 1
        rows[at] = arrays.table[place]
    return added


class GroupIndex:
    def __init__(self) -> None:
        none = np.empty(0, np.int32)
        self._arrays, self._free = _Arrays(none, none, np.empty(0, np.uint64), none), Pool()
        self._entries = 0  # in the table

    @property
    def size(self) -> int:
        """Every row is below this."""
        return self._free.size

    def reserve(self, slots: int) -> None:
        self._arrays = self._arrays._replace(counts=grown(self._arrays.counts, slots))

    def find(self, slots: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each group's row, and the rows that are new."""
        if 2 * (self._entries + len(slots)) > len(self._arrays.table):
            self._rebuild(len(slots))
        spare, rows, (table, owners, held, counts) = self._free.peek(len(slots)), np.empty_like(slots), self._arrays
        self._arrays = _Arrays(table, grown(owners, self.size, NONE), grown(held, self.size), counts)
        added = _find(self._arrays, slots, hashes, spare, rows)
        self._entries += added
        return rows, self._free.take(added)

    def of_slots(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows of these series, the place of each one's series in `slots`, and its hash. In order of those two."""
        # A free row's NONE reads the place after the last slot's.
        owners = places(slots, len(self._arrays.counts) + 1)[self._arrays.slots]
        rows = np.flatnonzero(owners >= 0)
        rows = rows[np.lexsort((self._arrays.hashes[rows], owners[rows]))]
        return rows, owners[rows], self._arrays.hashes[rows]

    def close(self, slots: np.ndarray) -> None:
        if self._arrays.counts[slots].any():
            rows = self.of_slots(slots)[0]
            self._arrays.slots[rows], self._arrays.counts[slots] = NONE, 0
            self._free.release(rows)

    def _rebuild(self, room: int) -> None:
        """At most a quarter full with `room` more entries, so that the next rebuilding is far off."""
        _, slots, hashes, counts = self._arrays
        rows = np.flatnonzero(slots != NONE).astype(np.int32)
        table = np.full(4 << (len(rows) + room).bit_length(), NONE, np.int32)
        self._arrays = _Arrays(table, slots, hashes, np.zeros_like(counts))
        self._entries = _find(self._arrays, slots[rows], hashes[rows], rows, np.empty_like(rows))
