from datetime import timedelta

import numpy as np
import pytest

from driftband.errors import UserError
from driftband.operators.forecast import Forecaster
from driftband.schemas.batches import Events
from driftband.schemas.columns import objects
from driftband.schemas.settings import parse_settings
from driftband.schemas.texts import Texts
from tests.forecast import naive

SECOND = 10**9
MODELS = [{"model": "last"}, {"model": "seasonal", "season": 7}, {"model": "ar"}, {"model": "theta"}]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: model["model"])


def settings(**keys):
    return parse_settings({"forecast": keys}).forecast


def readings(values):
    rows = np.arange(len(values))
    names, yes = objects(map(str, rows)), rows >= 0
    return Events(yes, names, names, ~yes, rows * SECOND, np.asarray(values, float), rows)


def expand(values, slots=None, **keys):
    slots = np.zeros(len(values), np.int32) if slots is None else slots
    forecaster = Forecaster(settings(**keys))
    forecaster.open(np.unique(slots))
    return forecaster.expand(readings(values), slots)[0]


def restarted(old, chosen, streams=1):
    new, slots = Forecaster(chosen), np.arange(streams)
    new.open(slots)
    new.restore(slots, old.snapshot(slots))
    return new


def forecasts(values, slots=None, **keys):
    events = expand(values, slots, **keys)
    return events.value[~events.is_label].reshape(len(values), -1)


@each_model
def test_the_kernel_equals_its_naive_twin(model):
    random = np.random.default_rng(1)
    values, slots = 50 + random.normal(size=150).cumsum(), random.integers(0, 2, 150)
    keys = model | {"horizon": [1, 9], "memory": 20}
    twin = getattr(naive, model["model"])
    expected = [
        [twin(values[: row + 1][slots[: row + 1] == slot], steps, settings(**keys)) for steps in (1, 9)]
        for row, slot in enumerate(slots)
    ]
    np.testing.assert_allclose(forecasts(values, slots, **keys), expected, rtol=1e-9)


@each_model
@pytest.mark.parametrize("horizon", [2, "3s"])
def test_batches_and_restarts_change_nothing(model, horizon):
    random = np.random.default_rng(2)
    values, slots = random.normal(size=300), random.integers(0, 3, 300)
    chosen = settings(**model, horizon=horizon)
    forecaster, parts = Forecaster(chosen), []
    forecaster.open(np.arange(3))
    for rows in np.split(np.arange(300), np.sort(random.integers(0, 300, 20))):
        parts.append(forecaster.expand(readings(values).take(rows), slots[rows])[0])
        forecaster = restarted(forecaster, chosen, 3)
    whole = expand(values, slots, **model, horizon=horizon)
    np.testing.assert_equal(
        *({n: np.asarray(c) for n, c in e.columns().items()} for e in (Events.concat(parts), whole))
    )


@each_model
def test_forecasts_follow_the_units_of_the_data(model):
    values = np.random.default_rng(3).normal(size=400).cumsum()
    for unit in (1e-6, 1e6):
        np.testing.assert_allclose(forecasts(values * unit, **model), forecasts(values, **model) * unit, 1e-6)


@each_model
def test_flat_stretches_and_huge_spikes_do_no_lasting_harm(model):
    noise = np.random.default_rng(4).normal(size=200)
    values = np.concatenate([noise, np.zeros(20_000), noise, [1.7e308, -1.7e308], noise])
    made = forecasts(values, **model, horizon=[1, 50], memory=10)
    assert np.isfinite(made).all()
    assert np.abs(made[20_200:20_400, 0]).max() < 10
    assert np.abs(made[-150:, 0]).max() < 10


def error(values, **keys):
    return np.std((values[1:] - forecasts(values, **keys)[:-1, 0])[500:])


def test_each_model_nears_the_noise_on_data_of_its_kind():
    noise = np.random.default_rng(5).normal(size=5_000)
    swinging = np.zeros(5_000)
    for t in range(2, 5_000):
        swinging[t] = 1.2 * swinging[t - 1] - 0.8 * swinging[t - 2] + noise[t]
    assert error(swinging + 1e6, model="ar") < 1.03 < 1.5 < error(swinging)
    assert error(noise.cumsum(), model="ar") < 1.03
    assert error(noise + 0.01 * np.arange(5_000), model="theta") < 1.06
    assert error(noise + 100 * (np.arange(5_000) % 24), model="seasonal", season=24) < 1.5


def test_a_reading_is_paired_with_the_prediction_made_a_horizon_before():
    events = expand([5, 6, 7], horizon=2)
    assert events.is_label.tolist() == [True, False] * 3
    assert events.pair.tolist() == [1, 3, 2, 4, 3, 5]


def test_a_horizon_in_time_sets_the_target_and_counts_in_mean_gaps():
    values = np.arange(40) % 7
    events = expand(values, model="seasonal", season=7, horizon=["3s", "1m"])
    made = events.take(~events.is_label)
    assert made.pair is None
    assert made.horizon[:2].tolist() == ["3s", "1m"]
    assert (made.target_ts - made.ts).tolist() == [3 * SECOND, 60 * SECOND] * 40
    assert made.value[-2:].tolist() == [(39 + 3) % 7, (39 + 60) % 7]


def test_join_ahead_is_the_default_horizon():
    assert settings().horizons(timedelta(seconds=1)) == [timedelta(seconds=1)]
    assert settings().horizons() == [1]


def test_a_reopened_slot_starts_afresh():
    forecaster, slots = Forecaster(settings(model="ar")), np.zeros(30, np.int32)
    events, runs = readings(np.arange(30) % 4), []
    for _ in range(2):
        forecaster.open(slots[:1])
        runs.append(forecaster.expand(events, slots)[0].columns())
    np.testing.assert_equal(*({name: np.asarray(column) for name, column in run.items()} for run in runs))


def test_state_of_another_model_is_refused_by_name():
    old = Forecaster(settings(model="ar"))
    old.open(np.arange(1))
    with pytest.raises(UserError, match=r"forecast\.order is 5"):
        restarted(old, settings(model="ar", order=5))
    restarted(old, settings(model="ar", memory=50))


def test_the_seasonal_model_needs_its_season():
    with pytest.raises(UserError, match="season"):
        settings(model="seasonal")


@pytest.mark.parametrize("cuts", [[], [3, 4], range(1, 8)])
def test_a_reading_sent_again_is_paired_as_before_and_not_learnt(cuts):
    events = readings([1, 2, 2, 3, 4, 1, 5, 6])
    events.id, events.id_given = objects("abbcdaab"), np.array([1, 1, 1, 0, 1, 1, 0, 1], bool)
    events.ts = events.ts[[0, 1, 1, 3, 4, 0, 6, 1]]
    forecaster, parts = Forecaster(settings()), []
    forecaster.open(np.arange(1))
    for rows in np.split(np.arange(8), cuts):
        parts.append(forecaster.expand(events.take(rows), rows * 0)[0])
        forecaster = restarted(forecaster, settings())
    made = Events.concat(parts)
    assert made.pair[made.is_label].tolist() == [1, 2, 2, 3, 4, 1, 5, 2]
    assert made.value[~made.is_label].tolist() == [1, 2, 3, 4, 5]


def test_a_reading_that_uses_an_id_again_at_a_new_time_is_learnt():
    events, forecaster = readings([1, 2, 3]), Forecaster(settings())
    events.id, events.id_given = Texts.of(list("aba")), np.ones(3, bool)
    forecaster.open(np.arange(1))
    made, _ = forecaster.expand(events, np.zeros(3, int))
    assert made.value[~made.is_label].tolist() == [1, 2, 3]


def test_predictions_made_at_one_time_have_distinct_ids():
    events, forecaster = readings([1, 2, 3, 4]), Forecaster(settings())
    events.id, events.ts = objects("7778"), np.array([7, 7, 7, 8])
    forecaster.open(np.arange(1))
    made, _ = forecaster.expand(events, np.zeros(4, int))
    assert made.id[~made.is_label].tolist() == ["7", "7#2", "7#3", "8"]
