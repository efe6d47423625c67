"""From one shard's snapshot in state format 2, which is laid out by slot, to a header and a snapshot by stream."""

from dataclasses import asdict
from typing import Any

import numpy as np

from driftband.operators.arrays import places, with_fields
from driftband.operators.join import shedding
from driftband.operators.join.state import LABELS, RECORD, STREAM, JoinState
from driftband.operators.processor.eviction import Sweeps
from driftband.operators.processor.names import ACTIVITY
from driftband.operators.processor.processor import Stored
from driftband.schemas.texts import Texts

_FATES = ("matched", "duplicate", "expired", "rejected")


def from_format_2(shard: dict[str, Any]) -> tuple[Stored, list[Stored]]:
    """A warm-start file's shard has only streams and series."""
    sweeper, streams = shard["sweeper"], np.flatnonzero(shard["streams"]["activity"]["held"])
    sweeps = Sweeps(count=sweeper["sweeps"], seconds=sweeper["seconds"], evicted=sweeper["evicted"])
    header = {"sweeps": asdict(sweeps), "unreadable": 0, "ended": {}}
    if "join" in shard:
        header["ended"] = {fate: shard["join"]["store"]["totals"][fate][0].tolist() for fate in _FATES}
        header["labels"] = shard["labels"]["clock"]
    if not len(streams):
        return header, []
    names = _pick(shard["streams"]["names"], streams)
    hashes, place = Texts.of(names).hashes(), places(streams, len(shard["streams"]["names"]))
    stored: Stored = {"names": names, "activity": _activity(shard["streams"], streams, hashes)}
    waiting = awaited = np.empty(0, np.int32)
    if "join" in shard:
        stored["join"], tickets, waiting = _join(shard, streams, place)
        kept, labels, forecaster = shard["waiting"], shard["labels"], shard["forecaster"]
        stored["waiting"] = {"ids": _pick(kept["ids"], tickets), "carried": _pick(kept["carried"], tickets)}
        stored["labels"] = {name: labels[name][streams] for name in ("streams", "rhythms")}
        stored["labels"] |= {"settings": None, "incidents": _incidents(labels["incidents"], streams)}
        stored["coverage"], awaited = shard["tally"][streams], kept["series"][waiting]
        stored["forecaster"] = [_forecaster(forecaster, streams) | {"places": place[streams]}] if forecaster else []
    stored["series"] = _series(shard["series"], place, hashes, waiting, awaited)
    return header, [stored]


def _pick(values: list[Any] | None, rows: np.ndarray) -> Any:
    return [values[row] for row in rows.tolist()] if values else values


def _activity(roster: dict[str, Any], slots: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    activity = with_fields(roster["activity"][slots], ACTIVITY)
    activity["dated"], activity["hash"] = activity["sweep"] >= 0, hashes
    return activity


def _incidents(incidents: list[Any], slots: np.ndarray) -> list[Any]:
    place = {slot: number for number, slot in enumerate(slots.tolist())} if incidents else {}
    return [[place[slot], *rest] for slot, *rest in incidents if slot in place]


def _join(shard: dict[str, Any], streams: np.ndarray, place: np.ndarray) -> tuple[Stored, np.ndarray, np.ndarray]:
    """Also the tickets of all that wait, and of the predictions among them."""
    old = shard["join"]
    state = JoinState(**old["store"] | {"records": with_fields(old["store"]["records"], RECORD)})
    members = shedding.all_members(state, streams)
    records, rows = state.records[members], with_fields(state.streams[streams], STREAM)
    records["stream"] = place[records["stream"]]
    rows["salt"], rows["pairs"] = streams, shard["tally"]["matched"][streams]  # keys were mixed with the slot
    classes = list(map(old["classes"].get, members.tolist())) if old["classes"] else None
    waiting = records[records["queue"] <= LABELS]
    stored = {"by": shard["join_by"], "streams": rows, "records": records, "classes": classes}
    return stored, waiting["ticket"], waiting["ticket"][~waiting["is_label"]]


def _forecaster(old: dict[str, Any], streams: np.ndarray) -> Stored:
    recent = np.zeros((len(old["fits"]), old["recent"].shape[1]), np.int64)
    recent[: len(old["recent"])] = old["recent"]
    rows = np.rec.fromarrays(list(old["streams"].values()), names=list(old["streams"]))  # type: ignore[call-overload]
    return old | {"streams": rows[streams], "fits": old["fits"][streams], "recent": recent[streams]}


def _series(
    old: dict[str, Any], stream_place: np.ndarray, hashes: np.ndarray, tickets: np.ndarray, awaited: np.ndarray
) -> Stored:
    series = np.flatnonzero(old["roster"]["activity"]["held"])
    rows, cohorts = old["table"][series], []
    for number in np.unique(rows["track"]).tolist():
        track, members = old["tracks"][number], np.flatnonzero(rows["track"] == number)
        waiting = np.flatnonzero(old["table"]["track"][awaited] == number)
        bank, monitors, slots, own = track["bank"], track["monitors"], rows["slot"][members], tickets[waiting]
        bank |= {"states": {name: array[slots] for name, array in bank["states"].items()}}
        bank |= {"tickets": {name: array[own] for name, array in bank["tickets"].items()}}
        bank |= {"probs": _pick(bank["probs"], own)}
        monitors |= {name: monitors[name][slots] for name in ("references", "drifts", "coverages")}
        monitors |= {"incidents": _incidents(monitors["incidents"], slots)}
        cohorts.append(track | {"retired": track["pattern"] is None, "series": members, "tickets": waiting})
    stream = stream_place[rows["stream"]]
    return {
        "stream": stream,
        "variants": [name[1:3] for name in _pick(old["roster"]["names"], series)],
        "activity": _activity(old["roster"], series, hashes[stream] + rows["variant"].astype(np.uint64)),
        "awaited": places(series, len(old["table"]))[awaited],
        "cohorts": cohorts,
    }
