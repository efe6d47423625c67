"""What pools, groups and joint regions promise."""

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest

from driftband import FrameCalibrator
from driftband.errors import UserError
from driftband.operators.calibration.layers import covariance, histogram
from driftband.operators.calibration.layers.group_index import MAX_GROUPS, GroupIndex
from driftband.operators.calibration.layers.joint import OPEN_REGIONS
from tests.calibration.driving import assert_same, drive, noise, predictions, rule_for

START_MS, HOUR_MS = 1_700_000_000_000, 3_600_000


def table(labels, values=0.0, by="stream", **columns):
    """From [time, series]."""
    steps, count = labels.shape
    names = np.tile(np.arange(1, count + 1), steps)
    given = {"prediction": np.broadcast_to(values, labels.shape).ravel(), "label": labels.ravel()}
    return pl.DataFrame({by: names, "ts": START_MS + HOUR_MS * np.arange(steps).repeat(count)} | given | columns)


def run(frame, shape, delay=None, **settings):
    """Hits, widths and the whole answer."""
    found = FrameCalibrator(**settings).run(frame, delay)
    hits = frame["label"].is_between(found["lower"], found["upper"]).to_numpy()
    return hits.reshape(shape), (found["upper"] - found["lower"]).to_numpy().reshape(shape), found


SIZES = np.exp(noise(200, 1))
FLEET = 20 + SIZES * noise(260 * 200).reshape(260, 200)


@pytest.mark.parametrize("sides", ["both", "symmetric", "upper", "lower"])
def test_a_pool_has_bounds_from_the_second_step_and_covers_at_every_age(sides):
    hits, _, found = run(table(FLEET[:40], 20.0), (40, 200), pool=True, sides=sides)
    assert (found["status"] == "warmup").sum() == 200
    for ages in (slice(1, 4), slice(4, 12), slice(12, 40)):
        assert 0.88 < hits[ages].mean() < 0.95


def test_a_pool_fits_each_series_and_hands_over_to_its_own_method():
    (_, pooled, _), (_, alone, _) = (run(table(FLEET, 20.0), FLEET.shape, pool=pool) for pool in (True, False))
    assert np.corrcoef(np.log(pooled[15]), np.log(SIZES))[0, 1] > 0.9
    np.testing.assert_array_equal(pooled[201:], alone[201:])


def newcomer(labels, value):
    """The first interval of a series that joins a pool with this history."""
    calibrator = FrameCalibrator(pool=True)
    calibrator.run(table(labels, value))
    return calibrator.run(pl.DataFrame({"stream": ["new"], "prediction": value, "label": np.nan})).row(0, named=True)


def test_a_newcomer_has_bounds_at_once_whatever_one_odd_stream_did():
    labels = 20 + noise(3000).reshape(300, 10)
    labels[::50, 0] = 1e12
    first = newcomer(labels, 20.0)
    assert first["status"] == "ok" and first["upper"] - first["lower"] == pytest.approx(3.3, rel=0.15)


def test_a_pool_of_counts_has_whole_bounds_and_none_below_zero():
    labels = np.random.default_rng(0).poisson(SIZES, (30, 200)).astype(float)
    hits, _, found = run(table(labels, SIZES), labels.shape, pool=True)
    assert hits[1:].mean() > 0.9 and found["lower"][200:].min() == 0 and (found["upper"][200:] % 1).max() == 0


def test_a_pool_covers_though_all_its_series_turn_at_once_and_labels_are_late():
    labels = 20 + noise(60 * 50).reshape(60, 50) + 2 * np.cos(np.arange(60) * np.pi / 60)[:, None]
    hits, _, _ = run(table(labels, 20.0), labels.shape, 3, pool=True)
    assert 0.89 < hits[3:].mean() < 0.94


def test_a_small_pool_forgets_sales_that_have_stopped():
    labels = (np.random.default_rng(0).random((55, 20)) < 0.4) * (np.arange(55) < 15)[:, None]
    assert newcomer(labels[:15].astype(float), 0.1)["upper"] == 1
    assert newcomer(labels.astype(float), 0.1)["upper"] == 0


def test_a_pool_keeps_the_labels_that_a_high_level_needs():
    _, _, found = run(table(FLEET[:60], 20.0), (60, 200), pool=True, level=0.9995)
    assert (found["status"][20 * 200 :] == "ok").all()


@numba.njit
def quantile_by_histogram(states, errors, beyond, sign, folded):
    for error in errors:
        histogram.add(states[0], histogram.bin_of(error))
    return histogram.quantile(states[0], beyond, sign, folded)


@pytest.mark.parametrize(("sign", "folded"), [(1, False), (-1, False), (1, True)])
@pytest.mark.parametrize("beyond", [50, 500, 900])
def test_a_histograms_quantile_is_within_a_bin_of_the_exact_one(beyond, sign, folded):
    errors = np.append(1 + 3 * noise(900), np.zeros(100))
    exact = np.sort(np.abs(errors) if folded else sign * errors)[-1 - beyond]
    found = quantile_by_histogram(np.zeros(1, histogram.STATE), errors, float(beyond), sign, folded)
    assert found == pytest.approx(exact, rel=2 ** (1 / histogram.BINS_AN_OCTAVE) - 1)


@pytest.mark.parametrize("settings", [{"pool": True}, {"joint": "fields"}])
def test_no_series_learns_from_the_labels_of_its_own_time(settings):
    labels = FLEET[:50, :20]
    changed = labels + 50 * (np.arange(50)[:, None] >= 40)
    before, after = (run(table(each, 20.0), labels.shape, **settings)[1] for each in (labels, changed))
    assert (before == after).all(axis=1).argmin() == 41


GROUPS = np.random.default_rng(1).choice(4, 20_000, p=[0.6, 0.25, 0.14, 0.01])
GROUPED = noise(20_000) * np.array([1, 4, 0.3, 2])[GROUPS] + np.array([0, 0, 6, 0])[GROUPS]


@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "cop"}, {"sides": "upper"}, {"sides": "lower"}, {"sides": "symmetric"}, {"delay": 10}],
    ids=str,
)
def test_each_group_is_covered(settings):
    frame = table(GROUPED[:, None], group=GROUPS)
    grouped, plain = (run(each, -1, **settings)[0] for each in (frame, frame.drop("group")))
    assert min(plain[group == GROUPS].mean() for group in range(4)) < 0.8
    for group in range(3):
        assert grouped[group == GROUPS].mean() == pytest.approx(0.9, abs=0.015)
    assert grouped[GROUPS == 3].mean() > 0.86


def test_a_new_group_has_the_series_interval_and_so_has_no_group():
    groups = pl.Series([*("ab"[row % 2] for row in range(498)), None, "new"])
    frame = table(noise(500)[:, None], group=groups)
    grouped, plain = (run(each, -1)[1] for each in (frame, frame.drop("group")))
    assert grouped[-2:] == pytest.approx(plain[-2:]) and grouped[-3] != plain[-3]


def test_the_index_of_groups_agrees_with_a_bounded_dictionary_as_series_come_and_go():
    random, index, naive = np.random.default_rng(0), GroupIndex(), [{} for _ in range(8)]
    index.reserve(len(naive))
    for _ in range(200):
        slots = random.integers(len(naive), size=random.integers(300), dtype=np.int32)
        hashes = random.integers(1, 2 + 100 * slots).astype(np.uint64)
        rows, new = index.find(slots, hashes)
        added = []
        for slot, group, row in zip(slots.tolist(), hashes.tolist(), rows.tolist(), strict=True):
            group = group if group in naive[slot] or len(naive[slot]) < MAX_GROUPS else None
            added += [] if group in naive[slot] else [row]
            assert naive[slot].setdefault(group, row) == row
        held = [row for groups in naive for row in groups.values()]
        assert new.tolist() == added and len(set(held)) == len(held)
        assert sorted(index.of_slots(np.arange(len(naive)))[0]) == sorted(held)
        if random.random() < 0.2:
            index.close(gone := random.integers(len(naive), size=1))
            naive[gone[0]].clear()
    assert any(None in groups for groups in naive) and index.size < 2 * len(naive) * MAX_GROUPS


def test_a_group_whose_labels_run_away_is_still_covered():
    labels = np.where(np.arange(12_000) % 4, noise(12_000), 1.01 ** (np.arange(12_000) / 4))
    hits, _, _ = run(table(labels[:, None], group=np.arange(12_000) % 4 == 0), -1, method="split")
    assert hits[::4].mean() > 0.86


@pytest.mark.parametrize("loss", ["miss", "false-negative-rate"])
def test_class_sets_are_covered_by_group_and_restart_exactly(loss):
    random, groups = np.random.default_rng(0), np.arange(4000) % 2
    probs = random.dirichlet(np.ones(5), 4000)
    labels = np.array([str(random.choice(5, p=None if wrong else p)) for p, wrong in zip(probs, groups, strict=True)])
    offers = np.array([dict(zip("01234", row, strict=True)) for row in probs.tolist()])
    events = predictions(np.full(4000, np.nan), probs=offers, group=groups.astype(str).astype(object))
    rule, labels = rule_for("auto", risk={"loss": loss}), labels.astype(object)
    answers = drive(rule, labels, 3, events)
    assert [answers[1].covered[groups == group].mean() for group in (0, 1)] == pytest.approx([0.9, 0.9], abs=0.02)
    assert_same(drive(rule, labels, 3, events, cuts=[501, 3000], restart=True), answers)


def correlated(steps, count, seed=0):
    errors = noise(steps * count, seed).reshape(steps, count)
    return (errors + 2 * noise(steps, seed + 1)[:, None]) * np.arange(1, count + 1)


@pytest.mark.parametrize("delay", [1, 20])
@pytest.mark.parametrize("sides", ["both", "upper"])
def test_a_box_covers_all_fields_at_once_and_beats_bonferroni(delay, sides):
    labels = correlated(6000, 6)
    hits, _, box = run(table(labels), labels.shape, delay, joint="fields", sides=sides)
    _, _, apart = run(table(labels), labels.shape, delay, level=1 - 0.1 / 6, sides=sides)
    assert hits[200:].all(axis=1).mean() == pytest.approx(0.9, abs=0.012)
    assert box["upper"][1200:].mean() < 0.95 * apart["upper"][1200:].mean()


def test_a_box_covers_a_whole_path_though_its_labels_come_one_by_one():
    walk = noise(6012).cumsum()
    labels = np.lib.stride_tricks.sliding_window_view(walk[1:], 12)
    hits, _, _ = run(table(labels, walk[:6000, None], by="horizon"), labels.shape, joint="horizons")
    assert hits[200:].all(axis=1).mean() == pytest.approx(0.9, abs=0.015)


def test_a_box_errs_towards_covering_when_a_part_is_very_late_or_silent():
    labels = correlated(6000, 3)
    labels[1000:, 1] = np.nan
    frame = table(labels).with_columns(
        target_ts=pl.col("ts") + HOUR_MS * (1 + 2 * OPEN_REGIONS * (pl.col("stream") == 3))
    )
    hits, _, _ = run(frame, labels.shape, joint="fields")
    assert 0.895 < hits[1000:, [0, 2]].all(axis=1).mean() < 0.95


def as_published(frame, found, size):
    """From what was published alone."""
    ready = found["ellipsoid"].is_not_null().to_numpy().reshape(-1, size).all(axis=1).repeat(size)
    columns = np.array(found["ellipsoid"].filter(ready).to_list()).reshape(-1, size, size)
    errors = (frame["label"] - found["center"]).filter(ready).to_numpy().reshape(-1, size)
    return np.linalg.norm(np.einsum("tp,tpi->ti", errors, columns), axis=1) <= 1, columns, ready


@pytest.mark.parametrize("delay", [1, 20])
def test_an_ellipsoid_covers_as_published_and_its_intervals_are_its_shadows(delay):
    frame = table(labels := correlated(5000, 4))
    _, widths, found = run(frame, -1, delay, joint={"over": "fields", "shape": "ellipsoid", "parts": [1, 2, 3, 4]})
    inside, columns, ready = as_published(frame, found, 4)
    assert inside.mean() == pytest.approx(0.9, abs=0.012)
    np.testing.assert_array_equal(found["all_covered"].drop_nulls(), inside)
    np.testing.assert_allclose(2 * np.linalg.norm(np.linalg.inv(columns), axis=1).ravel(), widths[ready])
    box = run(frame, labels.shape, delay, joint="fields")[1][500:]
    assert np.median(np.pi**2 / 2 / np.linalg.det(columns)) < 0.5 * np.median(box.prod(axis=1))


def test_an_ellipsoid_bears_a_constant_a_copy_and_a_field_that_it_does_not_list():
    errors = noise(4000)
    frame = table(np.column_stack([errors, 2 * errors, 0 * errors, noise(4000, 1)]))
    hits, _, found = run(frame, (4000, 4), joint={"over": "fields", "shape": "ellipsoid", "parts": [1, 2, 3]})
    assert found["all_covered"].mean() == pytest.approx(0.9, abs=0.015)
    assert hits[:, 3].mean() == pytest.approx(0.9, abs=0.01) and found["ellipsoid"][3::4].is_null().all()


def test_an_ellipsoids_vectors_are_the_same_in_pandas_at_each_level():
    frame = table(correlated(40, 2))
    settings = {"level": [0.5, 0.9], "joint": {"over": "fields", "shape": "ellipsoid", "parts": [1, 2]}}
    ours, theirs = (FrameCalibrator(**settings).run(each) for each in (frame, pd.DataFrame(frame.to_dict())))
    for name in ("ellipsoid_0.5", "ellipsoid_0.9"):
        assert 0 < ours[name].null_count() < len(frame)
        assert [None if vector is None else vector.tolist() for vector in theirs[name]] == ours[name].to_list()


def test_the_covariance_equals_numpys():
    errors, row, column = correlated(50, 3), np.zeros(covariance.width.py_func(3)), np.empty(3)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_matrices", "_subtract"):
            patch.setattr(covariance, name, getattr(covariance, name).py_func)
        for each in errors:
            covariance.add.py_func(row, each, 1.0)
        covariance.factorise.py_func(row, 3)
        deviation = covariance.read.py_func(row, 1, column)
    wanted = (errors.T @ errors + 3 * 0.37 * np.eye(3)) / 53
    assert deviation == pytest.approx(wanted[1, 1] ** 0.5, rel=1e-3)
    np.testing.assert_allclose(column, np.linalg.inv(np.linalg.cholesky(wanted))[:, 1], atol=1e-3)


@pytest.mark.parametrize("joint", ["fields", {"over": "fields", "shape": "ellipsoid", "parts": [1, 2, 3]}], ids=str)
def test_all_layers_at_once_nest_and_leave_no_nan_on_extreme_values(joint):
    random = np.random.default_rng(0)
    sizes = np.array([0, 5e-324, 1e-300, 1, 1e100, -1, -1e100])
    frame = table(random.choice(sizes, (2000, 3)), random.choice(sizes, (2000, 3)), group=random.choice(3, 6000))
    found = FrameCalibrator(level=[0.5, 0.9], pool=True, joint=joint).run(frame, 3)
    ends = found.select("lower_0.9", "lower_0.5", "upper_0.5", "upper_0.9").to_numpy()
    assert (ends[:, :-1] <= ends[:, 1:]).all() and found["center"].is_finite().all()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"joint": {"over": "fields", "shape": "ellipsoid"}}, "needs joint.parts"),
        ({"joint": "columns"}, "horizons"),
        ({"joint": True}, "joint.*fields"),
        ({"pool": True, "risk": {"loss": "false-negative-rate"}}, "for intervals"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(UserError, match=words):
        FrameCalibrator(**settings)
