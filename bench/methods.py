"""Rewrite the tables of docs/methods.md: `uv run bench/methods.py DATA`.

DATA holds `paper/` (the COP paper's sets with its authors' forecasts), `classification/` and `flusight/`.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from driftband import Calibrator
from driftband.schemas.settings.calibration import METHOD_OPTIONS

LEVEL, BURN_IN = 0.9, 101


def table(header, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def paper_table(folder):
    sets = {
        path.stem: pl.read_csv(path, infer_schema_length=None).filter(stream="prophet")
        for path in sorted(folder.glob("*.csv"))
    }

    def cell(method, rows):
        labels = rows["label"].to_numpy()
        lower, upper, *_ = Calibrator(level=LEVEL, method=method).run(rows["prediction"].to_numpy(), labels)
        covered = ((lower <= labels) & (labels <= upper))[BURN_IN:].mean()
        return f"{100 * covered:.1f} / {np.median((upper - lower)[BURN_IN:]):#.3g}".rstrip(".")

    rows = [[f"`{method}`", *(cell(method, rows) for rows in sets.values())] for method in METHOD_OPTIONS]
    return table(["Method", *(name.replace("_", " ") for name in sets)], rows)


def classification_sets(folder):
    electricity = pl.read_csv(folder / "elec2.csv", infer_schema_length=None)
    outdoor = (folder / "outdoorStream.labels").read_text().split()
    return {
        "elec2": (electricity.drop("class", "date", "day").to_numpy(), electricity["class"].to_list()),
        "outdoorStream": (np.loadtxt(folder / "outdoorStream.data"), outdoor),
    }


def online_softmax(features, labels, rate=0.05):
    """Probabilities for each row from a linear model that has seen only the rows before it."""
    names = sorted(set(labels))
    weights = np.zeros((len(names), features.shape[1] + 1))
    mean, variance = features[0].copy(), np.ones(features.shape[1])
    for seen, (row, label) in enumerate(zip(features, labels, strict=True), 2):
        inputs = np.append(np.clip((row - mean) / np.sqrt(variance + 1e-6), -5, 5), 1)
        odds = np.exp(weights @ inputs - (weights @ inputs).max())
        probs = odds / odds.sum()
        yield dict(zip(names, probs.tolist(), strict=True))
        probs[names.index(label)] -= 1
        weights -= rate * np.outer(probs, inputs)
        variance += ((row - mean) ** 2 - variance) / seen
        mean += (row - mean) / seen


def class_sets(probabilities, labels, method):
    """Coverage and mean size, after the warm-up."""
    calibrator, judged = Calibrator(level=LEVEL, method=method), []
    for probs, label in zip(probabilities, labels, strict=True):
        answer = calibrator.predict(probs=probs)
        calibrator.update(label)
        if answer.status != "warmup":
            judged.append((label in answer.classes, len(answer.classes)))
    return np.mean(judged, axis=0)


def classification_table(folder):
    rows = []
    for name, (features, labels) in classification_sets(folder).items():
        probabilities = list(online_softmax(features, labels))
        right = np.mean([max(p, key=p.get) == label for p, label in zip(probabilities, labels, strict=True)])
        found = (class_sets(probabilities, labels, method) for method in ("auto", "cop"))
        cells = (f"{100 * coverage:.1f} / {size:.2f}" for coverage, size in found)
        rows.append([name, len(probabilities[0]), f"{100 * right:.1f}", *cells])
    return table(["Data", "Classes", "Likeliest class is right", "`auto`", "`cop`"], rows)


def flu_outcomes(folder, method, places):
    """What `driftband replay` makes of the two files as they are, beside each forecast's own band."""
    stream = "=flu" if places == "One stream" else "location"
    settings = f"""
        pool = {str(places == "Pooled").lower()}
        method.name = "{method}"
        bounds.min = 0
        [predictions]
        stream = "{stream}"
        id = ["location", "target_end_date"]
        ts = "reference_date"
        value = "median"
        lower = "q05"
        upper = "q95"
        carry = ["q05", "q95"]
        [labels]
        stream = "{stream}"
        id = ["location", "date"]
        ts = "date"
    """
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, "settings.toml")
        config.write_text(settings)
        files = ["--predictions", folder / "forecasts.csv", "--labels", folder / "truth.csv"]
        command = [sys.executable, "-m", "driftband", "replay", "--config", config, *files, "--out", scratch]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return pl.read_ndjson(Path(scratch, "outcomes.jsonl"), infer_schema_length=None)


def flu_coverage(folder, method, places):
    """By horizon, over the forecasts past the warm-up: coverage and mean width, before and after."""
    low, high = (pl.col("carried").struct[name].cast(pl.Float64) for name in ("q05", "q95"))
    return (
        flu_outcomes(folder, method, places)
        .filter(pl.col("status") != "warmup")
        .group_by("horizon")
        .agg(
            judged=pl.len(),
            before=pl.col("label").is_between(low, high).mean(),
            width_before=(high - low).mean(),
            after=pl.col("covered").mean(),
            width_after=(pl.col("upper") - pl.col("lower")).mean(),
        )
        .sort("horizon")
    )


def flu_table(folder):
    rows = []
    for places in ("One stream", "Pooled", "Each alone"):
        auto, cop = (flu_coverage(folder, method, places).rows() for method in ("auto", "cop"))
        for (horizon, count, *found), other in zip(auto, cop, strict=True):
            cells = (f"{100 * share:.1f} / {width:.0f}" for share, width in (found[:2], found[2:], other[4:]))
            rows.append([places, horizon, f"{count:,}", *cells])
    return table(["Places", "Horizon", "Forecasts judged", "Model's band", "`auto`", "`cop`"], rows)


if __name__ == "__main__":
    data, page = Path(sys.argv[1]), Path(__file__).parent.parent / "docs/methods.md"
    tables = [paper_table(data / "paper"), classification_table(data / "classification"), flu_table(data / "flusight")]
    print(*tables, sep="\n\n")
    manual, heading, figures = page.read_text().partition("## On public data")
    page.write_text(manual + heading + re.sub(r"(?m)(^\|.*\n)+", lambda _: tables.pop(0) + "\n", figures))
