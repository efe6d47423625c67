"""Rejects that arise after decoding: records that fit no rule, and records dropped unmatched."""

from collections import defaultdict
from typing import Any

import numpy as np
import orjson

from driftband.operators.join.changes import EVICTED, ID_REUSED, LABEL_FORGOTTEN, NOT_A_NUMBER, SHED, TIMED_OUT
from driftband.schemas.batches import NS_PER_MS, Events, Source
from driftband.schemas.notices import Reject

LABEL_IS_NO_NUMBER = "value: the label is not a number, but its stream's predictions are"
UNKNOWN_CLASS = "value: the label is none of the classes in its prediction's `probs`, and was counted as a miss"
_CAUSES = {
    ID_REUSED: "expired: unmatched when their id was used again, at a later time",
    TIMED_OUT: "expired: unmatched after join.timeout",
    SHED: "evicted: unmatched when join.max_waiting was reached",
    EVICTED: "evicted: unmatched when their stream was reset, or evicted at state.max_streams",
    LABEL_FORGOTTEN: "expired: made too late, after join.remember had let go of the labels at their target time",
    NOT_A_NUMBER: "rejected: they came first and are not numbers, but their predictions are",
}
_LISTED_IDS = 100
_SHOWN = ("stream", "id", "value", "model", "horizon", "lower", "upper", "scale", "weight", "probs", "classes")


def reject_row(events: Events, row: int, reason: str) -> Reject:
    """The original bytes are gone by now, so the record is shown as it was understood."""
    fields = {name: column[row : row + 1].tolist()[0] for name, column in events.columns().items()}
    record = {name: value for name in _SHOWN if (value := fields.get(name)) is not None and value == value}
    if "classes" in record:
        record["value"] = record.pop("classes")
    text = orjson.dumps(record | {"ts": fields["ts"] // NS_PER_MS}).decode()[:65_536]
    place = (fields.get("source") or Source()).locate(fields["position"])
    return Reject(reason=reason, stream=fields["stream"], record=text, **place)


def report_strangers(outcomes: dict[str, Any], rows: np.ndarray) -> list[Reject]:
    """These labels were used. They are told because a class is more often misspelt than new."""
    numbers = outcomes["label"][rows].tolist()
    classes = outcomes["label_classes"][rows].tolist() if "label_classes" in outcomes else [None] * len(numbers)
    return [
        Reject(reason=UNKNOWN_CLASS, stream=stream, record=orjson.dumps({"id": id_, "value": name or number}).decode())
        for stream, id_, name, number in zip(
            outcomes["stream"][rows], outcomes["id"][rows], classes, numbers, strict=True
        )
    ]


def report_drops(drops: np.ndarray, streams: np.ndarray, ids: list[str]) -> list[Reject]:
    """One reject for each stream, side and cause: with sampled labels, most predictions end here."""
    groups = defaultdict(list)
    keys = zip(*(drops[name].tolist() for name in ("stream", "is_label", "cause")), strict=True)
    for key, dropped in zip(keys, ids, strict=True):
        groups[key].append(dropped)
    return [
        Reject(
            reason=f"{'labels' if is_label else 'predictions'} {_CAUSES[cause]}",
            stream=streams[stream],
            count=len(dropped),
            ids=dropped[:_LISTED_IDS],
        )
        for (stream, is_label, cause), dropped in groups.items()
    ]
