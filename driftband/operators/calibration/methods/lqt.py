"""Linear quantile tracking: the radius is linear in the last few scores, fitted by `aci`'s step."""

from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import recent, tracking
from driftband.operators.calibration.methods.interface import (
    LARGEST,
    Feedback,
    Memo,
    Plan,
    Request,
    Series,
    Task,
    register,
)
from driftband.operators.calibration.methods.tracking import FIELDS, OWN_STEP, TRACKER
from driftband.schemas.settings.calibration import MethodSettings

# TRACKER is the constant's coefficient. After FIELDS come the other coefficients, then their features, newest
# first. With its own step, features are in units about the recent mean, and coefficients are in units too.
SLOPE_STEP = tracking.STEP_IN_UNITS / 2  # the default; less than the constant's, as a feature can be several units


class Lqt(NamedTuple):
    step: float
    lags: int


def plan(settings: MethodSettings, task: Task) -> Plan:
    return Plan(
        Lqt(settings.step or OWN_STEP, settings.lags),
        per_track=FIELDS + 2 * settings.lags,
        memo_per_track=settings.lags,
        window=tracking.capacity(settings, task),
        fixed=(("method.lags", settings.lags), ("method.step", "given" if settings.step else "left out")),
    )


@inlined
def issue(config: Lqt, series: Series, memo: Memo, request: Request) -> float:
    for track in range(len(series.tracks)):
        state, fitted = series.tracks[track], 0.0
        for lag in range(config.lags):
            memo.tracks[track, lag] = feature = state[FIELDS + config.lags + lag]
            fitted += state[FIELDS + lag] * feature
        fitted *= tracking.scale_of(series, track) if config.step == OWN_STEP else 1.0
        memo.radii[track] = state[TRACKER] + min(max(fitted, -LARGEST), LARGEST)
    return 0.0


@inlined
def learn(config: Lqt, series: Series, memo: Memo, feedback: Feedback) -> None:
    recent.remember(series, feedback)
    for track in range(len(series.tracks)):
        state, excess = series.tracks[track], feedback.losses[track] - series.miss_rates[track]
        slopes, features = state[FIELDS:][: config.lags], state[FIELDS + config.lags :]
        if not tracking.start(series, track, feedback, config.step):
            state[TRACKER] += (config.step or tracking.own_step(series, track, memo, feedback, 1.0)) * excess
            step = config.step or SLOPE_STEP / tracking.slowdown(feedback.delay)
            for lag in range(config.lags):
                slopes[lag] = min(max(slopes[lag] + step * excess * memo.tracks[track, lag], -LARGEST), LARGEST)
        for lag in range(config.lags - 1, 0, -1):
            features[lag] = features[lag - 1]
        own = config.step == OWN_STEP
        features[0] = tracking.deviation(series, track, feedback) if own else tracking.score_of(series, track, feedback)


register(Lqt, issue, learn)
