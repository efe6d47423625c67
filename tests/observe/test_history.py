import numpy as np
import pytest

from driftband.observe.history import History, thinning
from driftband.schemas.columns import objects
from tests.observe.samples import START_MS, alert, fleet, outcomes, results


def steps_of(history, stream):
    return (history.select([stream]).rows["ts"] // 1_000_000 - START_MS) // 1_000


def naive_choice(rows, stride, latest, pinned):
    """The rows of one series that stay."""
    position = np.cumsum(rows["outcomes"]).tolist()
    keep = {0, *range(max(0, len(rows) - latest), len(rows))}
    keep |= {i for i in range(1, len(rows)) if position[i] // stride > position[i - 1] // stride}
    keep |= {i for i in range(len(rows)) if any(abs(i - alerted) < 100 for alerted in pinned)}
    stretches = {}
    for i in np.flatnonzero(np.abs(rows["label"]) > 3):
        stretches.setdefault((position[i] - 1) // (32 * stride), []).append(i)
    return keep | {max(s, key=lambda i: abs(rows["label"][i])) for s in stretches.values()}


@pytest.mark.parametrize("seed", range(5))
def test_the_kernels_equal_their_naive_twin(seed):
    rng = np.random.default_rng(seed)
    rows = np.zeros(6_000, thinning.ROW)
    rows["stream"], rows["variant"] = (rng.choice(rng.integers(2**62, size=3), 6_000), rng.integers(2, size=6_000))
    rows["ts"], rows["label"], rows["lower"], rows["upper"] = np.arange(6_000), rng.normal(0, 2, 6_000), -1, 1
    rows["covered"], rows["judged"] = np.abs(rows["label"]) <= 1, rng.integers(2, size=6_000)
    rows["outcomes"], rows["misses"] = rng.integers(1, 4, 6_000), ~rows["covered"]
    rows["alerted"][rng.integers(6_000, size=4)] = True

    series, keep = np.empty(6_000, np.int32), np.zeros(6_000, bool)
    assert thinning._number_series(rows, np.zeros(16, thinning._CELL), series)
    progress, latest = np.zeros(6, thinning._PROGRESS), rng.integers(1, 50, 6)
    progress["stride"] = strides = 2 ** rng.integers(0, 7, 6)
    thinning._mark(rows, series, progress, latest.copy(), 2_000, keep)
    thinned = rows.copy()
    thinned = thinned[: thinning._compact(thinned, series, keep, np.zeros((6, 3), np.int64))]

    for number, (stream, variant) in enumerate(dict.fromkeys(rows[["stream", "variant"]].tolist())):
        own, got = (r[(r["stream"] == stream) & (r["variant"] == variant)] for r in (rows, thinned))
        pinned = np.flatnonzero(own["alerted"] & (own["ts"] >= 2_000))
        chosen = sorted(naive_choice(own, strides[number], latest[number], pinned))
        assert got["ts"].tolist() == own["ts"][chosen].tolist()
        for count in ("outcomes", "judged", "misses"):
            assert np.cumsum(got[count]).tolist() == np.cumsum(own[count])[chosen].tolist()


def test_a_busy_stream_keeps_its_incident_and_spares_a_slow_one():
    history, misses = History(4_000, recent_share=0.5), 0
    history.observe(results(outcomes(["slow"] * 30, range(30), np.zeros(30))))
    for start in range(0, 300_000, 1_000):
        batch = fleet(["busy"], range(start, start + 1_000), seed=start)
        if start == 50_000:
            batch.label[7], batch.covered[7] = -40, False
        misses += np.count_nonzero(~batch.covered)
        history.observe(results(batch, alerts=[alert("busy", 20_500)] if start == 20_000 else []))

    rows, steps = history.select(["busy"]).rows, set(steps_of(history, "busy").tolist())
    assert len(rows) < 4_000 * 3 + 5_000
    assert (rows["outcomes"].sum(), rows["misses"].sum()) == (300_000, misses)
    assert {50_007, *range(20_401, 20_600), *range(299_000, 300_000)} <= steps
    assert steps_of(history, "slow").tolist() == list(range(30))


def test_every_stream_of_a_fleet_larger_than_the_room_keeps_its_latest():
    history, names = History(1_000, recent_share=0.5), [f"s{i}" for i in range(5_000)]
    for step in range(60):
        history.observe(results(fleet(names, [step], seed=step), streams=5_000))
        assert len(history.select(names).rows) <= 16 * 5_000
    for name in names[::500]:
        assert steps_of(history, name)[-10:].tolist() == list(range(50, 60))


def test_streams_that_are_gone_leave():
    history = History(10_000, recent_share=0.5)
    for wave in range(40):
        history.observe(results(fleet([f"{wave}-{i}" for i in range(5_000)], [wave]), streams=500))
    assert len(history.select([f"{wave}-{i}" for wave in range(40) for i in range(5_000)]).rows) <= 35_000
    assert len(history.select(["39-0"]).rows) == 1


def test_models_and_horizons_that_are_gone_leave():
    history = History(1_000, recent_share=0.5)
    for wave in range(40):
        models = objects(f"{wave}-{i}" for i in range(1_000))
        history.observe(results(outcomes(["a"] * 1_000, [wave] * 1_000, np.zeros(1_000), model=models), streams=1))
    selection = history.select(["a"])
    assert len(selection.variants) <= 3_000
    assert ("39-0", None, 0.9, False) in selection.by_stream(["a"])[0]


@pytest.mark.parametrize("tails", [3, 1_000])
def test_a_thinned_healthy_stream_has_about_its_share_of_misses(tails):
    labels, history = np.random.default_rng(0).standard_t(tails, 500_000), History(4_000, recent_share=0)
    history.observe(results(batch := outcomes(["a"] * len(labels), range(len(labels)), labels)))
    rows = history.select(["a"]).rows
    assert len(rows) <= 5_000
    assert rows["covered"].mean() == pytest.approx(batch.covered.mean(), abs=0.04)


def test_models_horizons_and_levels_are_charted_apart():
    history = History(1_000, recent_share=0)
    history.observe(results(outcomes(["a", "a"], [0, 0], [1, 1], level=[0.8, 0.9])))
    assert [variant.level for variant in history.select(["a"]).by_stream(["a"])[0]] == [0.8, 0.9]
    named = outcomes(["a"] * 3, [1] * 3, [2, 3, 4], model=objects("xxy"), horizon=objects([1, 1, "1d"]))
    history.observe(results(outcomes(["a"], [1], [5])))
    history.observe(results(named))
    (series,) = history.select(["a"]).by_stream(["a"])
    found = [(variant.model, variant.horizon, rows["label"].tolist()) for variant, rows in series.items()]
    assert found == [(None, None, [1]), (None, None, [1, 5]), ("x", 1, [2, 3]), ("y", "1d", [4])]
