"""The traffic behind `stored/format-2-parts.tar.xz`, which version 0.1.0 made. It stored the first half of each."""

import random

from tests.join.records import label, prediction

HALF = 150
_COP = {"method": {"name": "cop"}, "level": [0.8, 0.9]}
SETTINGS = {
    "models": _COP | {"join": {"remember": 4_000}},
    "classes": _COP,
    "next": _COP | {"join": {"by": "next", "ahead": "25ms"}},
    "forecast": _COP | {"forecast": {"model": "ar", "horizon": [1, 3]}},
}


def records(name, first, last):
    found = []
    for step in range(first, last):
        for stream in (f"s{number}" for number in range(10)):
            rng, ms = random.Random(f"{stream} {step}"), 10 * step
            noise = rng.gauss(0, 8 if stream == "s0" and step > HALF - 30 else 1)
            if name == "models":  # labels early and late, and ids taken from a time that repeats
                late = step + (2 if stream == "s1" else -3)
                found += [prediction(step, ms, 1.0, stream, model=model, carried={"n": step}) for model in "ab"]
                found += [label(late, ms, noise, stream), prediction(None, step // 4 * 40, 2.0, stream + "t")]
                found += [label(None, (step - 2) // 4 * 40, noise, stream + "t")]
            elif name == "classes":
                probs, late = (
                    {"a": (share := round(rng.random(), 2)), "b": 1 - share},
                    step + (2 if stream == "s1" else -2),
                )
                found += [prediction(step, ms, float("nan"), stream, probs=probs)]
                found += [label(late, ms, float("nan"), stream, classes=rng.choice("ab"))]
            else:
                found += [label(step, ms, noise, stream)] + [prediction(step, ms, 0.0, stream)] * (name == "next")
    return found


def second_half(name):
    """It begins by repeating the last records that have ids."""
    repeated = [record for record in records(name, HALF - 1, HALF) if record["id"] is not None]
    return repeated + records(name, HALF, HALF + 12)
