"""False alerts on healthy streams, and labels to detection on broken ones.

uv run python -m bench.alerts drift
uv run python -m bench.alerts budget [--millions 100] [--sensitivity 1]
"""

import argparse
from collections import Counter

import numpy as np

from tests.monitors.feed import feed, firing, judged, position, watcher
from tests.monitors.fleet import SENSORS, events, minutes, processor
from tests.monitors.streams import FAULTS, HEALTHY, RESTLESS

SERIES, LENGTH, FAULT_LENGTH = 1000, 10_000, 300
MONTH, ROWS_AT_ONCE = 30 * 1_440, 240  # minutes


def warnings(errors):
    # With pages out of easy reach, as in a large fleet, every incident opens with a warning.
    alerts = firing(feed(watcher(false_pages_per_month=1e-3), judged(errors)))
    return [position(alert) for alert in alerts if alert.severity == "warning"]


def detection(rng, change, history):
    delays = []
    for _ in range(SERIES):
        errors = np.r_[rng.normal(size=history), change(rng.normal(size=FAULT_LENGTH))]
        delays += [at - history + 1 for at in warnings(errors) if at >= history][:1]
    return f"{np.median(delays):.0f} ({len(delays) / SERIES:.0%})"


def drift(rng):
    print("| Errors | Alerts per million labels |\n| --- | --- |")
    for name, draw in (HEALTHY | RESTLESS).items():
        count = sum(len(warnings(draw(rng, LENGTH))) for _ in range(SERIES))
        print(f"| {name} | {count * 1e6 / (SERIES * LENGTH):.1f} |")
    print("\n| Fault | After 2,000 labels | After 300 | After 100 |\n| --- | --- | --- | --- |")
    for name, (change, _) in FAULTS.items():
        print(f"| {name} | {' | '.join(detection(rng, change, history) for history in (2000, 300, 100))} |")


def month(rng, copies, modelled, sensitivity):
    """The alerts fired by one new pipeline, with a reading a minute from so many sensors of each kind."""
    names = [f"{kind}/{copy}" for kind in SENSORS for copy in range(copies)]
    drawn = np.array([draw(rng, MONTH) for draw in SENSORS.values() for _ in range(copies)])
    running = processor(modelled, alerts={"anomaly_sensitivity": sensitivity})
    for first in range(0, MONTH, ROWS_AT_ONCE):
        predictions, errors = drawn[:, :, first : first + ROWS_AT_ONCE].transpose(1, 2, 0)
        rows = events(names, minutes(ROWS_AT_ONCE, first), predictions + errors, predictions if modelled else None)
        yield from firing(running.process(rows).alerts)


def budget(rng, millions, sensitivity):
    """Ten pipelines, every other one with a model, for a month each."""
    copies, incidents, pages = max(int(np.ceil(millions * 1e5 / MONTH / len(SENSORS))), 1), Counter(), Counter()
    for pipeline in range(10):
        for alert in month(rng, copies, pipeline % 2 == 0, sensitivity):
            kind = alert.stream.rpartition("/")[0]
            incidents[kind] += not alert.escalates
            if alert.severity == "page":
                pages[kind] += 1
                print(f"{alert.stream}: {alert.kind}: {alert.message}")
    labels = 10 * copies * MONTH
    print("| Readings | Episodes per million | Pages |\n| --- | --- | --- |")
    for kind in SENSORS:
        print(f"| {kind} | {incidents[kind] * 1e6 / labels:.0f} | {pages[kind]} |")
    print(f"\n{pages.total()} pages against a budget of 10, in {labels * len(SENSORS):,} labels")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["drift", "budget"])
    parser.add_argument("--millions", type=float, default=100, help="of labels")
    parser.add_argument("--sensitivity", type=float, default=1.0, help="alerts.anomaly_sensitivity")
    arguments, rng = parser.parse_args(), np.random.default_rng(2024)
    if arguments.what == "drift":
        drift(rng)
    else:
        budget(rng, arguments.millions, arguments.sensitivity)


if __name__ == "__main__":
    main()
