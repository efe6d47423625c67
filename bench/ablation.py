"""The tables of docs/auto.md: `uv run --group bench bench/ablation.py DATA`.

DATA holds `nab/`, `ticks/`, `paper/`, `ett/` and `returns/`. On naive forecasts the rival is COP with the best step
for each series, chosen in hindsight. Each variant of `auto` replaces one part before numba compiles it, so it runs
in a process and a kernel cache of its own.
"""

import itertools
import multiprocessing
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

import good_forecasts as good
import numpy as np
import polars as pl
from sharing import heading, show

from driftband import Calibrator
from driftband.jit import part
from driftband.operators.calibration.methods.auto import loudness

MISS_RATE, BURN_IN, ENOUGH_COVERAGE = 0.1, 101, 0.89
COP_STEPS = (1, 0.5, 0.1, 0.05, 0.01, 0.005)
AUTO = "driftband.operators.calibration.methods.auto"


def without(first, last):
    """A variant in which these clues of the loudness have no gain."""
    gains = loudness.FIRST_GAINS
    return ".loudness", "gain", lambda state, clue: 0.0 if first <= clue <= last else gains[clue] + state.gains[clue]


# name: (module, a part or constant of it, what takes its place)
VARIANTS = {
    "`auto`": None,
    "No centre": (".center", "forecast", lambda state, memo, typical, count, ahead: 0.0),
    "Centre: not shrunk": (".center", "borne_out", lambda state: 1.0),
    "No rhythm": (".rhythm", "echo", lambda rhythm, count, ahead, otherwise: otherwise),
    "Spread: fixed mix": (".spread", "remix", lambda state, memo, error, expected, slowdown: None),
    "Spread: no memory of changes": (".spread", "unrest", lambda state: 1.0),
    "Spread: fixed weights": (".spread", "learn", lambda weights, memo, length, move: None),
    "Spread: no level": (".spread", "LEVEL_SCALE", 0.0),
    "Spread: no lean": (".spread", "LEAN_SCALE", 0.0),
    "Calendar: no usual label": (".calendar", "usual_label", lambda state, hour, otherwise: otherwise),
    "Loudness: no calendar": without(loudness.HOUR, loudness.WEEKDAY),
    "Loudness: no band": without(loudness.BAND, loudness.BAND),
    "No steady tracker": (".blend", "trust", lambda state: 1.0),
    "No review": ("", "review", lambda series, shared: None),
    "No limits": (".limits", "observe", lambda state, label, wait: None),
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
    files = sorted([*data.glob("nab/*.csv"), *data.glob("ticks/*.csv")])
    papers = sorted(path for path in data.glob("paper/*.csv") if "extreme" not in path.name)
    public, altered = [], []
    for index, path in enumerate(files):
        values = readings(path)
        public.extend(naive_forecasts(values))
        if index % 3 == 1:
            for variant in (values[::-1][:6000], values[len(values) // 3 :][:1100]):
                altered.extend(naive_forecasts(variant))
    for path in papers:
        public.extend(published_forecasts(path))
    return {
        "Public": public,
        "Public, reversed or cut to 1,100 rows": altered,
        "Simulated": [s for v in simulated() for s in naive_forecasts(v.astype(float))],
    }


def scored(lower, upper, labels, miss_rate, burn_in):
    """The interval score and the coverage."""
    outside = (np.maximum(lower - labels, 0) + np.maximum(labels - upper, 0))[burn_in:]
    return ((upper - lower)[burn_in:] + 2 / miss_rate * outside).mean(), (outside == 0).mean()


def judge(series, method):
    return scored(*Calibrator(method=method).run(*series)[:2], series[1], MISS_RATE, BURN_IN)


def judge_good(series, bounds=None):
    """At each level, `auto`'s score and coverage, or those of the given bounds."""
    if bounds is None:
        bands = Calibrator(level=list(good.LEVELS)).run(*series[:3], ts=series.times)
        bounds = zip(bands.lower.T, bands.upper.T, strict=True)
    return [
        scored(*each, series.labels, 1 - level, good.BURN_IN) for each, level in zip(bounds, good.LEVELS, strict=True)
    ]


def tuned_cop(series):
    tries = [judge(series, {"name": "cop", "step": step, "warmup": 0}) for step in COP_STEPS]
    return min([each for each in tries if each[1] >= ENOUGH_COVERAGE] or tries)[0]


def probes():
    random, hours = np.random.default_rng(0), np.arange(20_000)
    noise, sizes, counts = random.normal(size=20_000), random.lognormal(size=20_000), random.poisson(0.4, 20_000)
    loud, kept = hours % 24 == 9, random.random(20_000) < 0.9
    labels = (noise * np.where(loud, 5, 1))[kept]
    lower, upper, *_ = Calibrator().run(0 * labels, labels, ts=1_700_006_400 + 3600 * hours[kept])
    covered = ((lower <= labels) & (labels <= upper))[loud[kept]].mean()
    bands = Calibrator(level=0.99).run(0 * noise, sizes * noise, lower=-1.28 * sizes, upper=1.28 * sizes)
    band = np.divide(
        *(scored(*each, sizes * noise, 0.01, 1000)[0] for each in (bands[:2], (-2.576 * sizes, 2.576 * sizes)))
    )
    negative = (Calibrator().run(0.4 + 0.1 * noise, counts).lower < 0)[BURN_IN:].mean()
    lower, upper, *_ = Calibrator().run(0 * noise, np.append(1e6, noise[1:]))
    return f"{covered:.0%}", f"{band:.2f}", f"{negative:.0%}", f"{np.mean((upper - lower)[100:500]):.3g}"


def measure(variant, everything, good_series):
    if VARIANTS[variant]:
        module, name, stand_in = VARIANTS[variant]
        setattr(pkgutil.resolve_name(AUTO + module), name, part(stand_in) if callable(stand_in) else stand_in)
    return (
        np.array([judge(series, "auto") for series in everything]),
        np.array(list(map(judge_good, good_series))),
        probes(),
    )


def mean_ratio(ratios):
    return f"{np.exp(np.log(ratios).mean()):.3f}"


def summary(judged, rivals):
    ratios = judged[:, 0] / rivals
    return mean_ratio(ratios), f"{ratios.max():.2f}", f"{judged[:, 1].min():.1%}"


def main(data):
    groups = suites(data)
    everything = [series for group in groups.values() for series in group]
    names = np.repeat(list(groups), [len(group) for group in groups.values()])
    rivals = np.array([tuned_cop(series) for series in everything])
    good_series = list(good.suite(data))
    good_rivals = np.array([judge_good(series, good.rival_bounds(series)) for series in good_series])
    figures = ("Score", "Worst score", "Lowest coverage")
    for variant in VARIANTS:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["NUMBA_CACHE_DIR"] = cache
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                judged, on_good, probed = pool.apply(measure, (variant, everything, good_series))
        ratios = on_good[..., 0] / good_rivals[..., 0]
        if VARIANTS[variant] is None:
            heading("Series", "Count", *figures)
            for name, chosen in ((name, names == name) for name in groups):
                show(name, chosen.sum(), *summary(judged[chosen], rivals[chosen]))
            heading("Steps ahead", "Level", *figures[:2], "Mean coverage")
            for ahead, (index, level) in itertools.product(good.HORIZONS, enumerate(good.LEVELS)):
                chosen = np.array([series.delay == ahead for series in good_series]), index
                show(
                    ahead,
                    level,
                    mean_ratio(ratios[chosen]),
                    f"{ratios[chosen].max():.2f}",
                    f"{on_good[chosen][:, 1].mean():.1%}",
                )
            heading("Variant", "Good", "Naive", *figures[1:], "Loud hour", "Band", "Below zero", "Wild label")
        show(variant, mean_ratio(ratios), *summary(judged, rivals), *probed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
