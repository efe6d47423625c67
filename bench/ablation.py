"""The tables of docs/auto.md: `uv run bench/ablation.py DATA`, where DATA holds `nab/`, `ticks/` and `paper/`.

The rival is COP with the best step for each series, chosen in hindsight. Each variant of `auto` replaces one
part before numba compiles it, so it runs in a process and a kernel cache of its own.
"""

import multiprocessing
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from driftband import Calibrator
from driftband.jit import part

MISS_RATE, BURN_IN, ENOUGH_COVERAGE = 0.1, 101, 0.89
COP_STEPS = (1, 0.5, 0.1, 0.05, 0.01, 0.005)
AUTO = "driftband.operators.calibration.methods.auto"
VARIANTS = {
    "`auto`": None,
    "No centre": (".center", "forecast", lambda state, memo, count, ahead: 0.0),
    "No rhythm": (".rhythm", "echo", lambda rhythm, count, ahead, otherwise: otherwise),
    "Spread: fixed mix of memories": (".spread", "remix", lambda state, memo, error, slowdown: None),
    "Spread: fixed weights": (".spread", "learn", lambda weights, memo, move: None),
    "No steady tracker": (".blend", "trust", lambda state: 1.0),
    "Only the steady tracker": (".blend", "trust", lambda state: 0.0),
    "No review": ("", "review", lambda series, shared: None),
    "No guard": (".guard", "margin", lambda state, unit, miss_rate, age, pace: 0.0),
}


def naive_forecasts(values):
    """(predictions, labels, delay) for the last value, one 24 steps old, and the last value 10 steps ahead."""
    return [(values[:-lag], values[lag:], delay) for lag, delay in ((1, 1), (24, 1), (10, 10))]


def readings(path):
    return pl.read_csv(path, schema_overrides={"value": pl.Float64})["value"].to_numpy()[:20_000]


def published_forecasts(path):
    streams = pl.read_csv(path, infer_schema_length=None).partition_by("stream")
    return [(rows["prediction"].to_numpy(), rows["label"].to_numpy(), 1) for rows in streams]


def simulated(rows=3000):
    random, time = np.random.default_rng(11), np.arange(rows)

    def noise():
        return random.normal(size=rows)

    def rarely(chance):
        return random.random(rows) < chance

    volatility = np.exp(np.convolve(random.normal(size=rows + 49), np.ones(50), "valid") / 8)
    return [
        (volatility * noise()).cumsum(),
        time % 77 + noise(),
        np.round(3 * np.sin(time / 40) + 0.2 * noise()),
        np.sin(time / 3.7) + 2 * np.sin(time / 29) + 0.3 * noise(),
        np.where(time % 200 < 30, 90, 5) + random.exponential(size=rows),
        random.lognormal(0, 1.5, rows),
        random.poisson(np.where(time % 96 < 40, 8, 0.05)),
        np.minimum(100, 97 + 3 * noise()),
        np.clip((rarely(0.5) * np.sign(noise())).cumsum(), -40, 40),
        (rarely(0.002) * 50 * noise()).cumsum() + random.uniform(size=rows),
        rarely(0.01) * random.pareto(1.2, rows),
        (time / 100) ** 2 + noise() * (1 + time / 500),
    ]


def suites(data):
    """Every third file was kept out of the choice of constants."""
    files = sorted([*data.glob("nab/*.csv"), *data.glob("ticks/*.csv")])
    papers = sorted(path for path in data.glob("paper/*.csv") if "extreme" not in path.name)
    tuned, held, altered = [], [], []
    for index, path in enumerate(files):
        values = readings(path)
        (held if index % 3 == 1 else tuned).extend(naive_forecasts(values))
        if index % 3 == 1:
            for variant in (values[::-1][:6000], values[len(values) // 3 :][:1100]):
                altered.extend(naive_forecasts(variant))
    for index, path in enumerate(papers):
        (held if index % 3 == 1 else tuned).extend(published_forecasts(path))
    return {
        "Public, used in tuning": tuned,
        "Public, held out": held,
        "Held out, reversed or cut to 1,100 rows": altered,
        "Simulated": [s for v in simulated() for s in naive_forecasts(v.astype(float))],
    }


def judge(series, method):
    """The interval score and the coverage."""
    lower, upper, *_ = Calibrator(method=method).run(*series)
    lower, upper, labels = lower[BURN_IN:], upper[BURN_IN:], series[1][BURN_IN:]
    outside = np.maximum(lower - labels, 0) + np.maximum(labels - upper, 0)
    return (upper - lower + 2 / MISS_RATE * outside).mean(), (outside == 0).mean()


def tuned_cop(series):
    tries = [judge(series, {"name": "cop", "step": step, "warmup": 0}) for step in COP_STEPS]
    return min([each for each in tries if each[1] >= ENOUGH_COVERAGE] or tries)[0]


def probes():
    """Coverage by day and by night, and the width soon after a wild first label, where 3.29 is ideal."""
    noise, day = np.random.default_rng(0).normal(size=20_000), np.arange(20_000) % 24 < 12
    labels = noise * np.where(day, 5, 1)
    lower, upper, *_ = Calibrator().run(0 * labels, labels)
    covered = (lower <= labels) & (labels <= upper)
    lower, upper, *_ = Calibrator().run(0 * noise, np.append(1e6, noise[1:]))
    return (f"{covered[day].mean():.1%} / {covered[~day].mean():.1%}", f"{np.mean((upper - lower)[100:500]):.3g}")


def measure(variant, everything):
    if VARIANTS[variant]:
        module, name, stand_in = VARIANTS[variant]
        setattr(pkgutil.resolve_name(AUTO + module), name, part(stand_in))
    return np.array([judge(series, "auto") for series in everything]), probes()


def summary(judged, rivals):
    ratios = judged[:, 0] / rivals
    return f"{np.exp(np.log(ratios).mean()):.3f}", f"{ratios.max():.2f}", f"{judged[:, 1].min():.1%}"


def show(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells):
    print()
    show(*cells)
    show(*["---"] * len(cells))


def main(data):
    groups = suites(data)
    everything = [series for group in groups.values() for series in group]
    names = np.repeat(list(groups), [len(group) for group in groups.values()])
    rivals = np.array([tuned_cop(series) for series in everything])
    figures = ("Score", "Worst score", "Lowest coverage")
    for variant in VARIANTS:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["NUMBA_CACHE_DIR"] = cache
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                judged, probed = pool.apply(measure, (variant, everything))
        if VARIANTS[variant] is None:
            heading("Series", "Count", *figures)
            public = np.char.startswith(names, "Public")
            for name, chosen in {"All public": public, **{name: names == name for name in groups}}.items():
                show(name, chosen.sum(), *summary(judged[chosen], rivals[chosen]))
            heading("Variant", *figures, "Day / night coverage", "Width after a wild label")
        show(variant, *summary(judged, rivals), *probed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
