"""How a stream is calibrated. `[[streams]]` can override all of it by pattern."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from driftband.schemas.limits import MAX_FEATURES
from driftband.schemas.settings.base import Section

Level = Annotated[float, Field(gt=0, le=0.9999)]
Levels = Annotated[list[Level], Field(min_length=1, max_length=32)]

# Every method, with the options that it takes besides `warmup`.
METHOD_OPTIONS: dict[str, tuple[str, ...]] = {
    "auto": (),
    "aci": ("step", "window"),
    "cop": ("step", "window", "hint", "cdf", "schedule", "cautious", "lags", "features"),
    "sf-ogd": ("step", "window"),
    "decay-ogd": ("step", "window"),
    "pid": ("step", "window", "gain", "saturation"),
    "eci": ("step", "window"),
    "lqt": ("step", "window", "lags"),
    "aci-alpha": ("step", "window"),
    "dtaci": ("step", "window"),
    "split": ("window",),
    "window": ("window",),
    "weighted": ("window", "decay"),
    "spci": ("window", "lags", "features"),
    "kowcpi": ("window", "lags", "features"),
    "hopcpt": ("window", "lags", "features"),
}
# These weigh past scores by how alike their circumstances were. Each is also a `method.cdf`.
CONDITIONAL_METHODS = ("spci", "kowcpi", "hopcpt")
MAX_PARTS = 60  # that a joint region lists
MAX_CONDITIONAL_WINDOW = 10_000  # each prediction weighs it all
# These read a quantile off past scores, so no other loss can steer them.
QUANTILE_METHODS = ("aci-alpha", "dtaci", "split", "window", "weighted", *CONDITIONAL_METHODS)


class MethodSettings(Section):
    name: Literal[tuple(METHOD_OPTIONS)] = Field("auto", description="The update rule.")  # type: ignore[valid-type]
    step: float | None = Field(
        None,
        gt=0,
        le=1e100,
        description="The step in the method's formula. Left out, it follows the stream's scale and delay.",
    )
    window: int | None = Field(
        None,
        ge=2,
        le=1_000_000,
        description="How many scores are kept. Left out, 100, or as many as a quantile at the level needs; "
        "500 for `spci`, `kowcpi` and `hopcpt`.",
    )
    warmup: int | None = Field(
        None,
        ge=0,
        le=1_000_000_000,
        description="Labels to learn before bounds are published. 0 starts from radius zero, as the papers "
        "do. Left out, the fewest that the level needs.",
    )
    hint: float = Field(0.5, ge=0, le=100, description="`cop`: the weight of the distribution's correction.")
    cdf: Literal["empirical", "kernel", "spci", "kowcpi", "hopcpt"] = Field(
        "empirical",
        description="`cop`: the window's own distribution, one smoothed by a Gaussian kernel, or that method's.",
    )
    cautious: bool = Field(False, description="`cop`: apply the hint only as far as it exceeds its own error.")
    schedule: Literal["range", "constant", "decaying"] = Field(
        "range", description="`cop`: multiply `step` by the window's range, by 1, or by `t ** -0.6`."
    )
    gain: float | None = Field(
        None, ge=0, le=1e100, description="`pid`: the integrator's `K`. Left out, the stream's own scale."
    )
    saturation: float = Field(1.0, ge=1e-6, description="`pid`: the integrator's `C`.")
    lags: int = Field(
        2, ge=1, le=100, description="`lqt`, `spci`, `kowcpi`, `hopcpt`: how many past scores are features."
    )
    features: int = Field(
        8,
        ge=0,
        le=MAX_FEATURES,
        description="`spci`, `kowcpi`, `hopcpt`: the most `features` in a prediction. 0 ignores them.",
    )
    decay: float = Field(1.0, gt=0, le=1, description="`weighted`: each new label multiplies older weights by this.")

    @property
    def estimator(self) -> str | None:
        """The conditional method that weighs the window, if any."""
        return next((name for name in (self.name, self.cdf) if name in CONDITIONAL_METHODS), None)

    @property
    def features_read(self) -> int:
        return self.features if self.estimator else 0

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        for option, field in type(self).model_fields.items():
            taken = option in ("name", "warmup", *METHOD_OPTIONS[self.name])
            is_set = getattr(self, option) != field.default
            if is_set and not taken:
                takers = ", ".join(name for name, options in METHOD_OPTIONS.items() if option in options)
                raise ValueError(f"`{self.name}` takes no `{option}`: remove it, or set method.name to one of {takers}")
            if option in ("lags", "features") and self.name == "cop" and not self.estimator and is_set:
                raise ValueError(
                    f"`cop` takes `{option}` only when method.cdf is one of {', '.join(CONDITIONAL_METHODS)}"
                )
        if self.estimator and (self.window or 0) > MAX_CONDITIONAL_WINDOW:
            raise ValueError(f"`{self.estimator}` takes a window of at most {MAX_CONDITIONAL_WINDOW}")
        if self.schedule != "range" and self.step is None:
            raise ValueError(f"a {self.schedule} schedule needs method.step")
        return self


class RiskSettings(Section):
    loss: Literal["miss", "miss-distance", "false-negative-rate", "false-discovery-rate"] = Field(
        "miss", description="The loss whose long-run mean is held at `1 - level`."
    )
    cap: float | None = Field(
        None, gt=0, description="`miss-distance`: the distance, in the label's units, that is a loss of 1."
    )

    @property
    def on_classes(self) -> bool:
        return self.loss.startswith("false-")

    @model_validator(mode="after")
    def _distance_has_a_cap(self) -> Self:
        if self.loss == "miss-distance" and self.cap is None:
            raise ValueError("miss-distance needs risk.cap, the distance that counts as a whole miss")
        return self


class BoundSettings(Section):
    min: float | None = Field(None, description="No label is below this, so no interval reaches below it.")
    max: float | None = Field(None, description="No label is above this, so no interval reaches above it.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("bounds.min must be below bounds.max")
        return self


class JointSettings(Section):
    over: Literal["fields", "horizons", "models"] = Field(
        description="What is covered together: the streams whose names differ only after the last `/`, "
        "or one stream's horizons or models."
    )
    shape: Literal["box", "ellipsoid"] = Field("box", description="An ellipsoid is smaller when errors are correlated.")
    parts: list[str | int] = Field(
        default_factory=list,
        max_length=MAX_PARTS,
        description="The fields, horizons or models in a region. Left out, all; an ellipsoid needs the list.",
    )

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if len(set(map(str, self.parts))) < len(self.parts):
            raise ValueError("joint.parts names a part twice")
        if self.shape == "ellipsoid" and len(self.parts) < 2:
            raise ValueError(f"an ellipsoid needs joint.parts, a list of two or more {self.over}")
        return self


class Rule(Section):
    level: Level | Levels = Field(0.9, description="The share of labels to cover, or a list of shares.")
    score: Literal["auto", "residual", "scaled", "band", "scaled-band", "classes"] = Field(
        "auto",
        description="What is calibrated. `auto` takes the first that a prediction allows: `classes` from "
        "`probs`, `band` from `lower` and `upper`, `scaled` from `scale`, `scaled-band` from all three, "
        "else `residual`.",
    )
    sides: Literal["both", "symmetric", "upper", "lower"] = Field(
        "both", description="A radius for each side, one radius for the two, or a bound on one side only."
    )
    method: MethodSettings = MethodSettings()
    risk: RiskSettings = RiskSettings()
    bounds: BoundSettings = BoundSettings()
    pool: bool = Field(False, description="These streams learn from each other, so that a new one has bounds at once.")
    joint: JointSettings | None = Field(
        None,
        description='Set to cover several series together. `joint = "fields"` is short for `joint.over`, '
        "and `joint = false` turns it off for a pattern.",
    )

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(sorted(set(self.level))) if isinstance(self.level, list) else (self.level,)

    @field_validator("joint", mode="before")
    @classmethod
    def _a_word_is_a_box(cls, given: Any) -> Any:
        if given is False or given == "false":
            return None
        return {"over": given} if isinstance(given, str | bool) else given

    @model_validator(mode="after")
    def _risk_fits(self) -> Self:
        loss = self.risk.loss
        if loss != "miss" and self.method.name in QUANTILE_METHODS:
            raise ValueError(f"`{self.method.name}` cannot control {loss}: set method.name to aci or cop")
        if loss != "miss" and self.score != "auto" and self.risk.on_classes != (self.score == "classes"):
            raise ValueError(f"{loss} does not apply to the score `{self.score}`: remove `score`")
        if (self.pool or self.joint) and (loss != "miss" or self.score == "classes"):
            raise ValueError('`pool` and `joint` are for intervals with risk.loss = "miss": remove one or the other')
        if self.joint and self.joint.shape == "ellipsoid" and self.sides in ("upper", "lower"):
            raise ValueError("an ellipsoid has two sides: remove `sides`, or use a box")
        return self
