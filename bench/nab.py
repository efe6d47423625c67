"""Alerts on the Numenta Anomaly Benchmark, scored by its standard profile. The readings go in with no model.

uv run python -m bench.nab DATA/nab [--sensitivity 1] [--plot FILE.png]; a plot needs `uv run --with matplotlib`.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import polars as pl

from tests.monitors.fleet import alerts_of

FALSE_ALARM, LEARNING_SHARE, MOST_LEARNING = 0.11, 0.15, 750


def read_series(folder):
    """Each file's name, times and readings, and the first and last rows of the windows that Numenta labelled."""
    for path, windows in json.loads((folder / "combined_windows.json").read_text()).items():
        if (file := folder / Path(path).name).exists():
            table = pl.read_csv(file, schema={"timestamp": pl.Datetime("ns"), "value": pl.Float64})
            times, readings = (column.to_numpy() for column in table.sort("timestamp", maintain_order=True))
            rows = times.searchsorted(np.array(windows, "datetime64[ns]")).reshape(-1, 2)
            yield file.stem, times.astype(np.int64), readings, rows


def detections(times, readings, sensitivity):
    """The row of each incident. The benchmark has no silences to find, and leaves each file's start for learning."""
    settings = {"kinds": ["anomaly", "drift", "coverage"], "anomaly_sensitivity": sensitivity}
    alerts = alerts_of(readings, times=times, alerts=settings)
    rows = np.unique(times.searchsorted([a.ts * 1_000_000 for a in alerts if a.state == "firing" and not a.escalates]))
    return rows[rows >= min(int(LEARNING_SHARE * len(times)), MOST_LEARNING)]


def tally(rows, windows):
    """The windows found, the alerts outside any, and the points: up to 2 a window, less for a late alert."""
    outside, found, points = np.ones(len(rows), bool), 0, 0.0
    costs = np.ones(len(rows))
    for first, last in windows:
        inside, width = (first <= rows) & (rows <= last), last - first
        outside &= ~inside
        costs = np.where(rows > last, np.tanh(2.5 * (rows - last) / width), costs)
        if inside.any():
            found += 1
            points += 1 + np.tanh(2.5 * (last + 1 - rows[inside][0]) / (width + 1)) / np.tanh(2.5)
    return found, outside.sum(), points - FALSE_ALARM * costs[outside].sum()


def plot(series, found, file):
    import matplotlib.pyplot as plt

    _, grid = plt.subplots(-(-len(series) // 2), 2, figsize=(20, len(series)), layout="constrained")
    for axes, (name, _, readings, windows), rows in zip(grid.flat, series, found, strict=False):
        axes.plot(readings, color="black", linewidth=0.4)
        axes.plot(rows, readings[rows], "o", color="red")
        axes.set(title=name, xticks=[])
        for first, last in windows:
            axes.axvspan(first, last, color="gold", alpha=0.3)
    plt.savefig(file, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--sensitivity", type=float, default=1.0, help="alerts.anomaly_sensitivity")
    arguments = parser.parse_args()
    series = list(read_series(arguments.folder))
    found = [detections(times, readings, arguments.sensitivity) for _, times, readings, _ in series]
    table = [
        (name, len(readings), len(windows), *tally(rows, windows))
        for (name, _, readings, windows), rows in zip(series, found, strict=True)
    ]
    totals = [sum(column) for column in list(zip(*table, strict=True))[1:]]
    print("| Series | Readings | Windows | With an alert | Alerts outside |\n| --- | --- | --- | --- | --- |")
    for row in [*table, ("All", *totals)]:
        print(f"| {' | '.join(map(str, row[:-1]))} |")
    print(f"\nScore: {50 * totals[-1] / totals[1]:.1f}")
    if arguments.plot:
        plot(series, found, arguments.plot)


if __name__ == "__main__":
    main()
