"""Which records go when the join is over a limit."""

import numpy as np

from driftband.operators.join.state import JoinState, oldest


def _surplus(lengths: np.ndarray, recency: np.ndarray, room: int) -> np.ndarray:
    """Cut the longest queues down to one length at which all fit, so a busy stream never pushes out a slow one."""
    low, high = 0, int(lengths.max())
    while low < high:
        level = (low + high + 1) // 2
        low, high = (level, high) if np.minimum(lengths, level).sum() <= room else (low, level - 1)
    surplus = np.maximum(lengths - low, 0)
    cut = np.flatnonzero(surplus)
    spare = room - int((lengths - surplus).sum())
    surplus[cut[np.argsort(recency[cut], kind="stable")[::-1][:spare]]] -= 1
    return surplus


def _overfull(state: JoinState, first_queue: int, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The streams and queues to cut, and by how much. An eighth goes at once, to spread the cost."""
    lengths = state.queues["length"][:, first_queue : first_queue + 2]
    streams, names = np.nonzero(lengths)
    surplus = _surplus(lengths[streams, names], state.streams["clock"][streams], limit - limit // 8)
    cut = surplus > 0
    return streams[cut], names[cut] + first_queue, surplus[cut]


def members(state: JoinState, streams: np.ndarray, names: np.ndarray, counts: np.ndarray) -> np.ndarray:
    found = np.empty(counts.sum(), np.int32)
    oldest(state.records, state.queues["first"][streams, names], counts.astype(np.int64), found)
    return found


def to_forget(state: JoinState, first_queue: int, limit: int) -> np.ndarray:
    """The oldest records of the longest queues."""
    return members(state, *_overfull(state, first_queue, limit))


def to_shed(state: JoinState, first_queue: int, limit: int) -> np.ndarray:
    """Thin the longest queues so that a record's chance of staying falls as one over its age.

    Dropping the oldest would lose every pair once labels are later than the queue is long.
    """
    streams, names, surplus = _overfull(state, first_queue, limit)
    lengths = state.queues["length"][streams, names]
    found = members(state, streams, names, lengths)
    records = state.records[found]
    queue = (2 * streams + names).searchsorted(2 * records["stream"] + records["queue"])
    arrived = (state.streams["predictions"][streams] + state.streams["labels"][streams]).astype(np.uint32)
    staleness = (arrived[queue] - records["serial"]) * (records["key"] / 2.0**64)
    order = np.argsort(queue - staleness / (2 * staleness.max() + 1))
    rank = np.arange(len(found)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return found[np.sort(order[rank < surplus[queue[order]]])]
