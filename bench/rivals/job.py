"""The rivals' job, one event at a time: join by id, and two-sided COP at level 0.9 on a window of 100.

State is plain lists and dicts, so that any state store can hold it.
"""

from bisect import bisect_left, bisect_right, insort

WINDOW, STEP, HINT, TAIL = 100, 0.05, 0.5, 0.05


def new_state():
    return {"recent": [], "sorted": [], "tracked": [0.0, 0.0], "radii": [0.0, 0.0], "issued": {}, "early": {}}


def learn(state, residual, issued):
    recent, ordered, tracked = state["recent"], state["sorted"], state["tracked"]
    recent.append(residual)
    insort(ordered, residual)
    if len(recent) > WINDOW:
        del ordered[bisect_left(ordered, recent.pop(0))]
    step, count = STEP * (ordered[-1] - ordered[0]), len(ordered)
    tracked[0] += step * ((-residual > issued[0]) - TAIL)
    tracked[1] += step * ((residual > issued[1]) - TAIL)
    beyond = bisect_left(ordered, -tracked[0]) / count, 1 - bisect_right(ordered, tracked[1]) / count
    state["radii"] = [tracked[side] + HINT * step * (beyond[side] - TAIL) for side in (0, 1)]


def handle(state, is_label, event):
    """Returns the interval of a prediction, and nothing for a label."""
    id, value = event["id"], event["value"]
    if is_label:
        if (issued := state["issued"].pop(id, None)) is None:
            state["early"][id] = value
        else:
            learn(state, value - issued[2], issued)
        return []
    below, above = state["radii"]
    if (label := state["early"].pop(id, None)) is None:
        state["issued"][id] = [below, above, value]
    else:
        learn(state, label - value, (below, above))
    return [event | {"level": 0.9, "lower": value - below, "upper": value + above}]


def stateful(state, item):
    state = state or new_state()
    return state, handle(state, *item)
