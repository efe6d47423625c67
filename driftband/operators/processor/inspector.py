"""What people ask about a processor's series and waiting records, answered as plain data on any thread."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftband.operators.join.joiner import Join
from driftband.operators.join.state import LABELS, NONE, PREDICTIONS, READINGS
from driftband.operators.processor.cohort import Cohort
from driftband.operators.processor.names import NameIndex
from driftband.operators.processor.scorecards import TALLY
from driftband.operators.processor.series import SeriesTable
from driftband.operators.processor.waiting import Waiting
from driftband.schemas.batches import NS_PER_MS, STATUS_NAMES

Plain = dict[str, Any]
EXAMPLES = 3  # of each side
_STREAMS_NAMED = 12  # of a joint region


@dataclass
class Inspector:
    streams: NameIndex
    series: SeriesTable
    join: Join
    waiting: Waiting
    # Whoever changes the processor while other threads may ask holds this meanwhile.
    lock: threading.Lock = field(default_factory=threading.Lock)

    def tallies(self) -> list[Plain]:
        """Sums over all streams, by model, horizon and level. One of those may come once for each cohort."""
        found = []
        with self.lock:
            for cohort, series, slots in self._by_cohort(self.series.index.held()):
                _, firsts, groups = np.unique(self.series.table["variant"][series], True, True)
                cards = cohort.scorecards.cards.take(slots, axis=0)
                for number, level in enumerate(cohort.levels.tolist()):
                    sums = np.zeros(len(firsts), TALLY)
                    for name in TALLY.names or ():
                        sums[name] = np.bincount(groups, cards[name][:, number])
                    for one, row in zip(series[firsts].tolist(), _dicts(sums), strict=True):
                        found.append(self._variant(cohort, one, level) | row)
        return found

    def scorecards(self, names: Sequence[str]) -> dict[str, list[Plain]]:
        """For each of these streams that is held, the sums and the latest interval of each series and level."""
        with self.lock:
            streams = self.streams.look_up(names)
            streams = streams[streams >= 0]
            found: dict[str, list[Plain]] = {name: [] for name in self.streams.names[streams].tolist()}
            for cohort, series, slots in self._by_cohort(self.series.of_streams(streams)):
                cards, sets = cohort.scorecards.cards[slots].ravel(), cohort.scorecards.latest_sets(slots)
                named = ((one, level) for one in series.tolist() for level in cohort.levels.tolist())
                needs = cohort.bank.labels_needed(slots).ravel().tolist()
                columns = named, _dicts(cards), sets, needs, self._regions(cohort, slots)
                for (one, level), card, classes, needed, joint in zip(*columns, strict=True):
                    row = self._variant(cohort, one, level) | {name: card[name] for name in TALLY.names or ()}
                    row |= {"latest": _latest(card, classes), "labels_needed": needed, "joint": joint}
                    found[self.series.index.names[one][0]].append(row)
        return found

    def series_counts(self, names: Sequence[str]) -> np.ndarray:
        """How many series each of these streams has."""
        with self.lock:
            owners = self.series.table["stream"][self.series.index.held()]
            return np.bincount(owners, minlength=len(self.streams.names) + 1)[self.streams.look_up(names)]

    def unmatched(self, name: str | None = None) -> dict[str, list[Plain]]:
        """The newest few waiting records of each side: of one stream, or of streams in which nothing has joined."""
        with self.lock:
            state = self.join.state
            streams = self.streams.held() if name is None else self.streams.look_up([name])
            streams = streams[state.streams["pairs"][streams] == 0 if name is None else streams >= 0]
            labels = self._newest(streams, LABELS) or self._newest(streams, READINGS)
            return {"predictions": self._newest(streams, PREDICTIONS), "labels": labels}

    def _newest(self, streams: np.ndarray, queue: int) -> list[Plain]:
        state, found = self.join.state, list[Plain]()
        streams = streams[state.queues["length"][streams, queue] > 0][:EXAMPLES]
        for stream in streams.tolist():
            index = state.queues["last"][stream, queue]
            for _ in range(EXAMPLES // len(streams)):
                if index == NONE:
                    break
                record = state.records[index]
                # A label that is joined by time has no ticket, and its id means nothing.
                (known_as,) = [None] if queue == READINGS else self.waiting.ids[np.array([record["ticket"]])].tolist()
                ts, index = int(record["time"]) // NS_PER_MS, record["earlier"]
                found.append({"stream": self.streams.names[stream], "id": known_as, "ts": ts})
        return found

    def _regions(self, cohort: Cohort, slots: np.ndarray) -> list[Plain | None]:
        """By slot and level, the joint regions that the series is a part of."""
        if not (settings := cohort.rule.joint):
            return [None] * (len(slots) * len(cohort.levels))
        own, held = cohort.bank.joint_sets(slots), self.series.index.held()
        fellows = self.series.table["slot"][
            held[self.series.table["cohort"][held] == self.series.cohorts.index(cohort)]
        ]
        fellows = fellows[np.isin(cohort.bank.joint_sets(fellows), own[own >= 0])]
        members = defaultdict(list)
        for slot, number in zip(fellows.tolist(), cohort.bank.joint_sets(fellows).tolist(), strict=True):
            members[number].append(slot)
        found: dict[int, list[Plain | None]] = {-1: [None] * len(cohort.levels)}
        for number, parts in members.items():
            streams = sorted({name[0] for name in self.series.index.names[cohort.series[parts]].tolist()})
            about = {"shape": settings.shape, "over": settings.over, "parts": len(parts)}
            counts = (cohort.scorecards.cards[name][parts].sum(0).tolist() for name in ("regions", "regions_missed"))
            found[number] = [
                about | {"streams": streams[:_STREAMS_NAMED], "regions": regions, "regions_missed": missed}
                for regions, missed in zip(*counts, strict=True)
            ]
        return [joint for number in own.tolist() for joint in found[number]]

    def _by_cohort(self, series: np.ndarray) -> Iterator[tuple[Cohort, np.ndarray, np.ndarray]]:
        numbers = self.series.table["cohort"][series]
        for number, cohort in enumerate(self.series.cohorts):
            if len(own := series[numbers == number]):
                yield cohort, own, self.series.table["slot"][own]

    def _variant(self, cohort: Cohort, series: int, level: float) -> Plain:
        _, model, horizon, _ = self.series.index.names[series]
        return {"model": model, "horizon": horizon, "level": level, "classes": not cohort.bank.wants_number}


def _dicts(records: np.ndarray) -> Iterator[Plain]:
    return (dict(zip(records.dtype.names or (), values, strict=True)) for values in records.tolist())


def _latest(card: Plain, classes: list[str] | None) -> Plain | None:
    if not card["published"]:
        return None
    shape = {"lower": card["lower"], "upper": card["upper"]} if classes is None else {"classes": classes}
    return {"ts": card["ts"] // NS_PER_MS, "value": card["value"], **shape, "status": STATUS_NAMES[card["status"]]}
