"""Alerts on the Numenta Anomaly Benchmark, with a last-value forecast.

uv run bench/nab.py DATA/nab [--plot FILE.png]; a plot needs `uv run --with matplotlib`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl


def read_series(folder):
    """Each file's readings, the forecast for each, and the windows that Numenta labelled."""
    for path, windows in json.loads((folder / "combined_windows.json").read_text()).items():
        file = folder / Path(path).name
        if file.exists():
            table = pl.read_csv(file, schema={"timestamp": pl.Datetime("ms"), "value": pl.Float64})
            table = table.sort("timestamp", maintain_order=True).select(
                stream=pl.lit(file.stem),
                ts=pl.col("timestamp").dt.epoch("ms"),
                prediction=pl.col("value").shift(),
                label="value",
            )
            yield file.stem, table[1:], np.array(windows, "datetime64[ms]").astype(np.int64).reshape(-1, 2)


def replay(table, sensitivity):
    with tempfile.TemporaryDirectory() as scratch:
        table.write_parquet(f"{scratch}/nab.parquet")
        command = [sys.executable, "-m", "driftband", "replay", f"{scratch}/nab.parquet", "--out", scratch]
        command += ["--set", f"alerts.false_alarms_per_million={sensitivity}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return [json.loads(line) for line in Path(scratch, "alerts.jsonl").read_text().splitlines()]


def incidents(alerts):
    """Stream, kind, cause, start and end. A warning and the page that it became are one incident."""
    found, open_now = [], {}
    for alert in alerts:
        key = alert["stream"], alert["kind"]
        if alert["state"] == "firing" and key not in open_now:
            open_now[key] = alert | {"end": None}
            found.append(open_now[key])
        elif alert["state"] == "resolved" and key in open_now:
            open_now.pop(key)["end"] = alert["ts"]
    return found


def plot(series, found, file):
    import matplotlib.pyplot as plt

    _, grid = plt.subplots(-(-len(series) // 2), 2, figsize=(20, len(series)), layout="constrained")
    for axes, (name, table, windows) in zip(grid.flat, series, strict=False):
        axes.plot(table["ts"], table["label"], color="black", linewidth=0.4)
        axes.set(title=name, xticks=[])
        for start, end in windows:
            axes.axvspan(start, end, color="gold", alpha=0.3)
        for incident in (incident for incident in found if incident["stream"] == name):
            color = {"drift": "red", "coverage": "blue", "labels": "green"}[incident["kind"]]
            axes.axvline(incident["ts"], color=color)
            axes.axvspan(incident["ts"], incident["end"] or table["ts"][-1], ymin=0.93, color=color)
    plt.savefig(file, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--sensitivity", type=float, default=1.0, help="false alarms per million labels")
    arguments = parser.parse_args()
    series = list(read_series(arguments.folder))
    found = incidents(replay(pl.concat(table for _, table, _ in series), arguments.sensitivity))
    print("| Series | Labels | Windows | With an alert | Alerts outside |\n| --- | --- | --- | --- | --- |")
    totals, covered = np.zeros(4, int), 0
    for name, table, windows in series:
        times = np.array([incident["ts"] for incident in found if incident["stream"] == name])
        inside = (windows[:, :1] <= times) & (times <= windows[:, 1:])
        row = [len(table), len(windows), inside.any(axis=1).sum(), (~inside.any(axis=0)).sum()]
        covered += sum(table["ts"].is_between(start, end).sum() for start, end in windows.tolist())
        totals += row
        print(f"| {name} | {' | '.join(map(str, row))} |")
    print(f"| All | {' | '.join(map(str, totals))} |")
    print(f"\n{len(found)} incidents; the windows hold {covered / totals[0]:.0%} of the labels.")
    if arguments.plot:
        plot(series, found, arguments.plot)


if __name__ == "__main__":
    main()
