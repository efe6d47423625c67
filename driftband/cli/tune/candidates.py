"""The methods and steps to try."""

from collections.abc import Iterator, Sequence
from typing import Any

from driftband.schemas.settings.calibration import (
    CONDITIONAL_METHODS,
    MAX_CONDITIONAL_WINDOW,
    METHOD_OPTIONS,
    MethodSettings,
)

_STEPS = {
    "cop": (0.01, 0.05, 0.1, 0.5),
    "pid": (0.01, 0.05, 0.1, 0.5),
    "eci": (0.01, 0.05, 0.1, 0.5),
    "aci-alpha": (0.001, 0.005, 0.02),
    "dtaci": (0.0002, 0.001),
    "lqt": (0.001, 0.01, 0.1),
}
# These steps are in the score's own units, so they are multiples of its usual size.
_SCALED_STEPS = {"aci": (0.1, 0.3, 1, 3), "sf-ogd": (1, 3, 10, 30), "decay-ogd": (1, 3, 10, 30)}


def method_table(name: str, step: float | None, given: MethodSettings) -> dict[str, Any]:
    """A `[method]` table, which keeps the options already given that this method takes."""
    kept = given.model_dump(include={"warmup", *METHOD_OPTIONS[name]} - {"step"}, exclude_defaults=True)
    if step is None:
        kept.pop("schedule", None)
    if name == "cop" and given.cdf not in CONDITIONAL_METHODS:
        kept = {option: value for option, value in kept.items() if option not in ("lags", "features")}
    if name in CONDITIONAL_METHODS and "window" in kept:
        kept["window"] = min(kept["window"], MAX_CONDITIONAL_WINDOW)
    return {"name": name} | ({} if step is None else {"step": step}) | kept


def stepped(
    names: Sequence[str], steps: Sequence[float], given: MethodSettings, usual_score: float
) -> Iterator[dict[str, Any]]:
    """Each method that takes a step, at `steps` or else at a range that suits it."""
    for name in names:
        scaled = _SCALED_STEPS.get(name, ())
        if name == "cop" and given.schedule != "range":
            scaled = _SCALED_STEPS["aci" if given.schedule == "constant" else "decay-ogd"]
        suited = [float(f"{step * usual_score:.2g}") for step in scaled] or _STEPS.get(name, ())
        if "step" in METHOD_OPTIONS[name]:
            yield from (method_table(name, step, given) for step in steps or suited)
