"""The tables of docs/sharing.md: `uv run bench/sharing.py DATA`. DATA holds `carparts/`, `ett/` and `returns/`."""

import math
import sys
from pathlib import Path

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from driftband import FrameCalibrator

MISS_RATE, BURN_IN, PATH = 0.1, 1000, 12


def show(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells):
    print()
    show(*cells)
    show(*["---"] * len(cells))


def calibrate(values, labels, times, by="stream", **settings):
    """Arrays are [time, series]. Returns the frame of answers, and its bounds in that shape."""
    steps, count = labels.shape
    columns = {by: np.tile(np.arange(1, count + 1), steps), "ts": times.repeat(count)}
    found = FrameCalibrator(**settings).run(
        pl.DataFrame(columns | {"prediction": values.ravel(), "label": labels.ravel()})
    )
    return found, *(found[side].to_numpy().reshape(labels.shape) for side in ("lower", "upper"))


def pools(data):
    sales = pl.read_csv(data / "carparts/sales.csv", try_parse_dates=True)
    counts = sales.drop("date").to_numpy().astype(float)
    labels, values = counts[3:], [counts[:3].mean(axis=0)]
    for month in labels[:-1]:
        values.append(0.9 * values[-1] + 0.1 * month)
    heading("", "Months with no bounds", "Coverage", "Interval score", "Negative lower bounds")
    for pool in (False, True):
        _, lower, upper = calibrate(np.array(values), labels, sales["date"][3:].to_numpy(), pool=pool)
        waited, lower, upper, late = np.isinf(upper).any(axis=1).sum(), lower[24:], upper[24:], labels[24:]
        outside = np.maximum(lower - late, 0) + np.maximum(late - upper, 0)
        score = (upper - lower + 2 / MISS_RATE * outside).mean()
        show(
            "Pooled" if pool else "Each alone",
            waited,
            f"{(outside == 0).mean():.1%}",
            f"{score:.2f}",
            f"{(lower < 0).mean():.1%}",
        )


def regions(name, values, labels, times, by):
    size, over = labels.shape[1], {"stream": "fields", "horizon": "horizons"}[by]
    ellipsoid = {"over": over, "shape": "ellipsoid", "parts": list(range(1, size + 1))}
    rivals = {"Bonferroni": {"level": 1 - MISS_RATE / size}, "Separate": {}}
    for kind, settings in (rivals | {"Box": {"joint": over}, "Ellipsoid": {"joint": ellipsoid}}).items():
        found, lower, upper = calibrate(values, labels, times, by, **settings)
        hits, widths = ((lower <= labels) & (labels <= upper)).all(axis=1)[BURN_IN:], (upper - lower)[BURN_IN:]
        volumes = widths.prod(axis=1)
        if kind == "Ellipsoid":
            columns = np.array(found["ellipsoid"][BURN_IN * size :].to_list()).reshape(-1, size, size)
            errors = (labels - found["center"].to_numpy().reshape(labels.shape))[BURN_IN:]
            hits = np.linalg.norm(np.einsum("tp,tpi->ti", errors, columns), axis=1) <= 1
            volumes = math.pi ** (size / 2) / math.gamma(size / 2 + 1) / np.linalg.det(columns)
        if kind == "Bonferroni":
            unit_widths, unit_volumes = widths.mean(axis=0), volumes
        width, volume = (widths.mean(axis=0) / unit_widths).mean(), np.median(volumes / unit_volumes)
        show(name, kind, f"{hits.mean():.1%}", f"{width:.2f}", f"{volume:.2g}")


def main(data):
    pools(data)
    heading("Data", "Region", "Joint coverage", "Width", "Volume")
    file = pl.read_csv(data / "ett/ETTh1.csv", try_parse_dates=True, infer_schema_length=None)
    times, readings = file["date"].to_numpy(), file.drop("date").to_numpy()
    regions("7 fields", readings[:-1], readings[1:], times[:-1], "stream")
    prices = pl.read_csv(data / "returns/hourly-spy.csv", try_parse_dates=True)
    for name, series, at in (("Oil temperature", file["OT"], times), ("SPY", prices["price"], prices["ts"].to_numpy())):
        paths = sliding_window_view(series.to_numpy(), PATH + 1)
        regions(f"{name}, 12 steps", paths[:, :1].repeat(PATH, axis=1), paths[:, 1:], at[: len(paths)], "horizon")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
