"""The tables of docs/methods.md: `uv run bench/methods.py DATA`, where DATA holds the public data.

It needs `paper/` (the COP paper's sets with its authors' forecasts), `classification/` and `flusight/`.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from driftband import Calibrator
from driftband.schemas.batches import Status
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


def flu_forecasts(folder):
    """Weekly forecasts with their truth. Horizon `h` is known `h + 1` forecasts later."""
    text = {"schema_overrides": {"location": pl.String}, "null_values": "NA", "infer_schema_length": None}
    truth = pl.read_csv(folder / "truth.csv", **text).select("location", "value", target_end_date="date")
    forecasts = pl.read_csv(folder / "forecasts.csv", **text)
    return forecasts.join(truth, on=["location", "target_end_date"], how="left").sort("reference_date")


def flu_coverage(forecasts, horizon, method):
    """How many forecasts were judged after the warm-up, then coverage and mean width, before and after."""
    judged = []
    for _, rows in forecasts.filter(horizon=horizon).group_by("location"):
        value, low, high, label = rows.select("median", "q05", "q95", "value").to_numpy().T
        calibrator = Calibrator(level=LEVEL, method=method, bounds={"min": 0})
        lower, upper, _, status = calibrator.run(value, label, horizon + 1, lower=low, upper=high)
        found = [
            (low <= label) & (label <= high),
            high - low,
            (lower <= label) & (label <= upper),
            upper - lower,
        ]
        judged.append(np.array(found)[:, (status != Status.WARMUP) & ~np.isnan(label)])
    judged = np.concatenate(judged, axis=1)
    return judged.shape[1], *judged.mean(axis=1)


def flu_table(folder):
    forecasts, rows = flu_forecasts(folder), []
    for horizon in sorted(forecasts["horizon"].unique()):
        for warmup in (None, 0):
            (count, *auto), (_, *cop) = (
                flu_coverage(forecasts, horizon, {"name": name, "warmup": warmup}) for name in ("auto", "cop")
            )
            cells = (
                f"{100 * coverage:.1f} / {width:.0f}" for coverage, width in (auto[:2], auto[2:], cop[2:])
            )
            rows.append([horizon, "left out" if warmup is None else warmup, f"{count:,}", *cells])
    return table(["Horizon", "`warmup`", "Forecasts judged", "Model's band", "`auto`", "`cop`"], rows)


if __name__ == "__main__":
    data = Path(sys.argv[1])
    print(paper_table(data / "paper"), end="\n\n")
    print(classification_table(data / "classification"), end="\n\n")
    print(flu_table(data / "flusight"))
