"""Hands the join's steps to their cohorts, and gathers the intervals, outcomes and alerts."""

from dataclasses import dataclass

import numpy as np

from driftband.operators.join.joiner import Matches
from driftband.operators.processor.cohort import Cohort, Echo
from driftband.operators.processor.coverage import Coverage
from driftband.operators.processor.rejects import report_strangers
from driftband.operators.processor.series import SeriesTable
from driftband.operators.processor.waiting import Waiting
from driftband.operators.steps import Steps
from driftband.schemas.batches import Events, Results
from driftband.schemas.texts import Texts


@dataclass
class Dispatcher:
    series: SeriesTable
    waiting: Waiting
    coverage: Coverage

    def calibrate(self, matches: Matches, events: Events, flags: np.ndarray, results: Results) -> None:
        """`flags` has, for each row of `events`, what the monitor of readings made of it."""
        if not len(matches.learn):
            return
        series, table, cohorts = (self.waiting.series[matches.step_ticket], self.series.table, self.series.cohorts)
        rows = matches.step_row + np.int32(matches.rows.start)
        steps = Steps(
            matches.learn, table["slot"][series], matches.step_ticket, rows, matches.label, matches.label_classes
        )
        if len(cohorts) == 1:
            self._run(cohorts[0], steps, matches.label_ts, events, flags, results)
            return
        numbers = table["cohort"][series]
        for number in np.unique(numbers).tolist():
            own = numbers == number
            self._run(cohorts[number], steps.take(own), matches.label_ts[own], events, flags, results)

    def _run(
        self,
        cohort: Cohort,
        steps: Steps,
        label_ts: np.ndarray,
        events: Events,
        flags: np.ndarray,
        results: Results,
    ) -> None:
        issued, judged = cohort.bank.advance(steps, events)
        if len(issued):
            issuing = (~steps.learn).nonzero()[0]
            rows = steps.row[issuing]
            echo = self._echo(steps.ticket[issuing], events.stream[rows])
            echo |= {"ts": events.ts[rows], "value": events.value[rows]}
            results.intervals.append(cohort.intervals(issued, echo))
            cohort.scorecards.publish(steps.slot[issuing], results.intervals[-1])
        if len(judged):
            learning = steps.learn.nonzero()[0]
            rows, slots = steps.row[learning], steps.slot[learning]
            echo = self._echo(steps.ticket[learning], events.stream[rows])
            echo |= {"ts": label_ts[learning], "label": steps.label[learning]}
            if steps.label_classes is not None and not cohort.bank.wants_number:
                echo["label_classes"] = steps.label_classes[learning]
            name_of = self.series.namer(cohort)
            alerts, echo["p_value"] = cohort.monitors.observe(
                slots, events.ts[rows], rows, flags[rows], judged, name_of
            )
            results.outcomes.append(cohort.outcomes(judged, echo))
            if judged.stranger is not None and judged.stranger.any():
                results.rejects += report_strangers(echo, judged.stranger)
            cohort.scorecards.judge(slots, judged.status, results.outcomes[-1])
            self.coverage.add(self.series.table["stream"][cohort.series[slots]], cohort.levels[0], judged)
            results.alerts += alerts

    def _echo(self, tickets: np.ndarray, streams: Texts) -> Echo:
        echo: Echo = {"stream": streams, "id": self.waiting.ids[tickets]}
        if self.waiting.carried is not None:
            echo["carried"] = self.waiting.carried[tickets]
        return echo | self.series.variants(self.waiting.series[tickets])
