"""Hands the join's steps to their tracks, and gathers the intervals, outcomes and alerts."""

from dataclasses import dataclass

import numpy as np

from driftband.operators.join.joiner import Matches
from driftband.operators.shard.series import SeriesTable
from driftband.operators.shard.tally import Tally
from driftband.operators.shard.track import Echo, Track
from driftband.operators.shard.waiting import Waiting
from driftband.operators.steps import Steps
from driftband.schemas.batches import Events, Results
from driftband.schemas.texts import Texts


@dataclass
class Dispatcher:
    series: SeriesTable
    waiting: Waiting
    tally: Tally

    def calibrate(self, matches: Matches, events: Events, results: Results) -> None:
        if not len(matches.learn):
            return
        series, table, tracks = (self.waiting.series[matches.step_ticket], self.series.table, self.series.tracks)
        rows = matches.step_row + np.int32(matches.rows.start)
        steps = Steps(
            matches.learn, table["slot"][series], matches.step_ticket, rows, matches.label, matches.label_classes
        )
        if len(tracks) == 1:
            self._run(tracks[0], steps, matches.label_ts, events, results)
            return
        numbers = table["track"][series]
        for number in np.unique(numbers).tolist():
            own = numbers == number
            self._run(tracks[number], steps.take(own), matches.label_ts[own], events, results)

    def _run(self, track: Track, steps: Steps, label_ts: np.ndarray, events: Events, results: Results) -> None:
        issued, judged = track.bank.advance(steps, events)
        if len(issued):
            issuing = (~steps.learn).nonzero()[0]
            rows = steps.row[issuing]
            echo = self._echo(steps.ticket[issuing], events.stream[rows])
            echo |= {"ts": events.ts[rows], "value": events.value[rows]}
            results.intervals.append(track.intervals(issued, echo))
        if len(judged):
            learning = steps.learn.nonzero()[0]
            rows, slots = steps.row[learning], steps.slot[learning]
            echo = self._echo(steps.ticket[learning], events.stream[rows])
            echo |= {"ts": label_ts[learning], "label": steps.label[learning]}
            if steps.label_classes is not None and not track.bank.wants_number:
                echo["label_classes"] = steps.label_classes[learning]
            results.outcomes.append(track.outcomes(judged, echo))
            self.tally.add(self.series.table["stream"][track.series[slots]], track.levels[0], judged)
            results.alerts += track.monitors.observe(slots, events.ts[rows], judged, self.series.namer(track))

    def _echo(self, tickets: np.ndarray, streams: Texts) -> Echo:
        echo: Echo = {"stream": streams, "id": self.waiting.ids[tickets]}
        if self.waiting.carried is not None:
            echo["carried"] = self.waiting.carried[tickets]
        return echo | self.series.variants(self.waiting.series[tickets])
