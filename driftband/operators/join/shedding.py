"""Which records go when the join is over a limit."""

import numpy as np

from driftband.operators.join.state import PREDICTIONS, READINGS, JoinState, oldest

_ESTABLISHED = 2  # pairs, after which a stream counts as having joined before


def _surplus(lengths: np.ndarray, streams: np.ndarray, room: int) -> np.ndarray:
    """Cut the longest queues down to one length at which all fit, so a busy stream never pushes out a slow one."""
    low, high = 0, int(lengths.max(initial=0))
    while low < high:
        level = (low + high + 1) // 2
        low, high = (level, high) if np.minimum(lengths, level).sum() <= room else (low, level - 1)
    surplus = np.maximum(lengths - low, 0)
    cut = np.flatnonzero(surplus)
    spare = room - int((lengths - surplus).sum())
    surplus[cut[np.lexsort((streams["salt"][cut], streams["clock"][cut]))[::-1][:spare]]] -= 1
    return surplus


def _overfull(state: JoinState, first_queue: int, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The streams and queues to cut, and by how much. An eighth goes at once, to spread the cost.

    Streams that have joined before, and the others, are each sure of half the room. Or else a flood of names with one
    record each would make every real queue look long.
    """
    lengths = state.queues["length"][:, first_queue : first_queue + 2]
    slots, names = np.nonzero(lengths)
    lengths, streams, room = lengths[slots, names], state.streams[slots], limit - limit // 8
    established, surplus = streams["pairs"] >= _ESTABLISHED, np.empty(len(slots), np.int64)
    theirs = min(int(lengths[established].sum()), max(room // 2, room - int(lengths[~established].sum())))
    for chosen, share in ((established, theirs), (~established, room - theirs)):
        surplus[chosen] = _surplus(lengths[chosen], streams[chosen], share)
    cut = surplus > 0
    return slots[cut], names[cut] + first_queue, surplus[cut]


def members(state: JoinState, streams: np.ndarray, names: np.ndarray, counts: np.ndarray) -> np.ndarray:
    found = np.empty(counts.sum(), np.int32)
    oldest(state.records, state.queues["first"][streams, names], counts.astype(np.int64), found)
    return found


def all_members(state: JoinState, streams: np.ndarray) -> np.ndarray:
    """Each queue's records come in its order."""
    names = np.tile(range(state.queues.shape[1]), len(streams))
    return members(state, streams.repeat(state.queues.shape[1]), names, state.queues["length"][streams].ravel())


def to_forget(state: JoinState, limit: int) -> np.ndarray:
    """The oldest records of the longest queues of those that wait no more."""
    return members(state, *_overfull(state, READINGS, limit))


def to_shed(state: JoinState, limit: int) -> np.ndarray:
    """Thin the longest queues of waiting records, so that a record's chance of staying falls as one over its age.

    Dropping the oldest would lose every pair once labels are later than the queue is long.
    """
    streams, names, surplus = _overfull(state, PREDICTIONS, limit)
    lengths = state.queues["length"][streams, names]
    found = members(state, streams, names, lengths)
    records = state.records[found]
    queue = (2 * streams + names).searchsorted(2 * records["stream"] + records["queue"])
    arrived = (state.streams["predictions"][streams] + state.streams["labels"][streams]).astype(np.uint32)
    staleness = (arrived[queue] - records["serial"]) * (records["key"] / 2.0**64)
    order = np.lexsort((-staleness, queue))
    rank = np.arange(len(found)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return found[np.sort(order[rank < surplus[queue[order]]])]
