import pytest

from driftband.schemas.batches import Clock
from tests.join.records import DAY_MS, Plain, label, prediction


def pairs(stream, ms, id=0):
    return [prediction(id, ms, stream=stream), label(id, ms, stream=stream)]


def on(day):
    return Clock(day * DAY_MS * 1_000_000, live=True)


def test_a_busy_stream_never_pushes_out_a_slow_one():
    slow = [f"slow-{n}" for n in range(40)]
    run = Plain(join={"max_waiting": 1_200}).feed([prediction(0, 0, stream=name) for name in slow])
    run.feed([prediction(n, n, stream="busy") for n in range(20_000)])
    assert run.totals.predictions_waiting <= 1_200
    assert {reject.stream for reject in run.rejects} == {"busy"}
    assert sum(reject.count for reject in run.rejects) == run.totals.predictions_expired
    assert {e["stream"] for e in run.feed([label(0, 10**6, stream=name) for name in slow]).outcomes} == set(slow)


def test_some_old_predictions_survive_to_meet_very_late_labels():
    delay, records = 10_000, []
    for n in range(30_000):
        records += [prediction(n, n), *([label(n - delay, n)] if n >= delay else [])]
    run = Plain(join={"max_waiting": 1_000}).feed(records)
    assert run.totals.predictions_waiting + run.totals.labels_waiting <= 1_000
    assert sum(int(e["id"]) >= 10_000 for e in run.outcomes) > 40


def test_nothing_is_shed_below_the_limit():
    for streams in (1, 2_000):
        run = Plain(join={"max_waiting": 10_000})
        assert not run.feed([prediction(n, n, stream=f"s{n % streams}") for n in range(10_000)]).rejects


def test_a_timeout_expires_and_reports_but_one_wild_time_expires_nothing():
    run = Plain(join={"timeout": "1s"})
    run.feed([prediction(0, 0), prediction("wild", 10**12), prediction(1, 10), label(0, 500)])
    assert len(run.outcomes) == 1
    run.feed([label(1, 5_000)])
    assert len(run.outcomes) == 1
    assert [(reject.ids, "join.timeout" in reject.reason) for reject in run.rejects] == [(["1"], True)]


def test_state_levels_off_under_ever_new_names_and_spares_a_slow_stream():
    run, sizes = Plain(state={"max_streams": 1_600}, join={"remember": 2_000}), []
    run.feed(pairs("slow", 0))
    for wave in range(12):
        run.feed(pairs("slow", wave, id=wave + 1))
        run.feed([record for n in range(1_000) for record in pairs(f"once-{wave}-{n}", wave)])
        sizes.append(run.size)
    assert sizes[-1] < 1.1 * sizes[5]
    assert run.totals.streams < 2_000 < run.totals.streams_evicted
    assert run.processors[0].stream_stats().matched.max() == 13


def test_idle_streams_go_but_weekly_and_waiting_ones_stay():
    run = Plain(state={"max_streams": 800})
    run.feed([*pairs("gone", 0), prediction(0, 0, stream="waiting")], clock=on(0))
    for day in range(1, 120):
        names = [f"daily-{n}" for n in range(100)] + ["weekly"] * (day % 7 == 0)
        run.feed([record for name in names for record in pairs(name, day * DAY_MS, id=day)], clock=on(day))
    assert run.totals.streams_evicted == 1
    assert {"weekly", "waiting"} <= run.streams
    assert "gone" not in run.streams


def test_a_pause_in_all_input_evicts_nobody():
    run = Plain(state={"max_streams": 2_400})
    for day in (0, 1, 400, 401):
        run.feed([record for n in range(2_000) for record in pairs(f"s{n}", day * DAY_MS, id=day)], clock=on(day))
    assert run.totals.streams_evicted == 0


def test_a_living_stream_lets_go_of_its_old_models():
    run, sizes = Plain(state={"max_streams": 400}, join={"remember": 400}), []
    for wave in range(6):
        ids = range(wave * 300, wave * 300 + 300)
        run.feed([r for n in ids for r in (prediction(n, n, model=f"v{n}"), label(n, n))])
        sizes.append(run.size)
    assert sizes[-1] < 1.2 * sizes[1]
    assert run.totals.predictions_matched == 1_800


def test_new_streams_cost_a_long_queue_nothing_below_the_limit():
    run = Plain(join={"max_waiting": 1_000}).feed([prediction(n, n) for n in range(900)])
    assert not run.feed([prediction(0, 900, stream=f"new-{n}") for n in range(100)]).rejects


@pytest.mark.parametrize("junk", [prediction, label])
def test_a_flood_of_names_costs_an_established_stream_nothing_even_at_the_limits(junk):
    run = Plain(join={"max_waiting": 1_000}, state={"max_streams": 800})
    run.feed([record for n in range(20) for record in pairs("honest", n, id=n)])
    run.feed([prediction(n, n, stream="honest") for n in range(20, 320)])
    run.feed([junk(0, 400, stream=f"junk-{n}") for n in range(20_000)])
    assert run.totals.streams_evicted > 19_000
    run.feed([label(n, 500, stream="honest") for n in range(20, 320)])
    assert len(run.outcomes) == 320


def test_a_flood_of_names_is_shed_before_an_established_queue():
    run = Plain(join={"max_waiting": 1_000}).feed([record for n in range(2) for record in pairs("honest", n, id=n)])
    run.feed([prediction(n, n, stream="honest") for n in range(2, 402)])
    run.feed([prediction(0, 500, stream=f"junk-{n}") for n in range(5_000)])
    assert run.rejects and "honest" not in {reject.stream for reject in run.rejects}


@pytest.mark.parametrize("step", [DAY_MS, -DAY_MS])
def test_one_devices_clock_neither_evicts_nor_expires_its_neighbours(step):
    run = Plain(state={"max_streams": 800}, join={"timeout": "1h"})
    run.feed([*pairs("idle", 0), prediction(0, 0, stream="waiting")], clock=on(0))
    run.feed([record for n in range(2_000) for record in pairs("upload", n * step, id=n)], clock=on(0))
    assert not run.rejects and {"idle", "waiting"} <= run.streams


def test_a_quiet_streams_records_expire_by_the_wall_clock():
    run = Plain(join={"timeout": "36h"})
    run.feed([prediction(0, 0, stream="quiet")], clock=on(0))
    for day in (1, 2, 3):
        assert not run.rejects
        run.feed(pairs("busy", 0, id=day), clock=on(day))
    assert [(reject.stream, reject.ids) for reject in run.rejects] == [("quiet", ["0"])]
