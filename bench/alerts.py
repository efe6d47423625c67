"""False `drift` alerts on healthy errors, and labels to detection on broken ones.

uv run python -m bench.alerts
"""

import numpy as np

from tests.monitors.feed import feed, firing, judged, position, watcher
from tests.monitors.streams import FAULTS, HEALTHY, RESTLESS

SERIES, LENGTH, FAULT_LENGTH = 1000, 10_000, 300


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


def main():
    rng = np.random.default_rng(2024)
    print("| Errors | Alerts per million labels |\n| --- | --- |")
    for name, draw in (HEALTHY | RESTLESS).items():
        count = sum(len(warnings(draw(rng, LENGTH))) for _ in range(SERIES))
        print(f"| {name} | {count * 1e6 / (SERIES * LENGTH):.1f} |")
    print("\n| Fault | After 2,000 labels | After 300 | After 100 |\n| --- | --- | --- | --- |")
    for name, (change, _) in FAULTS.items():
        print(f"| {name} | {' | '.join(detection(rng, change, history) for history in (2000, 300, 100))} |")


if __name__ == "__main__":
    main()
