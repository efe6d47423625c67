"""The figures of each model, horizon and level, as a processor keeps them and `status` prints them."""

import json

import numpy as np
import pytest

from driftband.cli import main
from driftband.formats.stored import pack, unpack
from driftband.observe.causes import Causes
from driftband.operators.processor import StreamProcessor
from driftband.operators.processor.scorecards import interval_scores
from driftband.schemas.batches import Status
from driftband.schemas.columns import objects
from driftband.schemas.notices import Reject
from tests.observe.samples import Fed, get, outcomes, sensor, service_for, settings_in


@pytest.fixture
def live(tmp_path):
    with service_for(settings := settings_in(tmp_path, level=[0.8, 0.9])) as service:
        live = Fed(service, settings)
        live.feed(*(sensor(stream, 119, noise, model=m) for stream in "ab" for m, noise in (("new", 1), ("old", 2))))
        yield live


def test_each_kind_of_interval_has_its_score():
    batch = outcomes("abcdef", range(6), [1, 3, 1, 3, 0, 0], level=0.8)
    batch.lower[:], batch.upper[:] = [-2, -2, -np.inf, -np.inf, -np.inf, -np.inf], [2, 2, 2, 2, 2, np.inf]
    batch.status[4:] = Status.UNBOUNDED
    assert interval_scores(batch) == pytest.approx([4, 4 + 2 / 0.2, 1, 0.8 / 0.2, np.inf, np.inf])
    sets = outcomes("ab", range(2), [0, 9], level=0.8, classes=objects([["x"], ["x", "y"]]))
    sets.lower[:] = sets.upper[:] = np.nan
    assert interval_scores(sets) == pytest.approx([1, 2 + 1 / 0.2])


def test_scorecards_move_with_their_streams_and_a_new_level_starts_afresh(live, tmp_path):
    before, header = live.processor.inspector.scorecards(["a", "b"]), live.processor.header()
    moved, warm = (StreamProcessor(settings_in(tmp_path, level=[0.5, 0.9])) for _ in range(2))
    for processor, only_learnt in ((moved, False), (warm, True)):
        for piece in live.processor.snapshot(live.processor.slots()[::-1], only_learnt):
            processor.restore(unpack(pack(piece), "a piece"), header)
    for stream, cards in moved.inspector.scorecards(["a", "b"]).items():
        assert [card for card in cards if card["level"] == 0.9] == [c for c in before[stream] if c["level"] == 0.9]
        assert [(card["judged"], card["latest"]) for card in cards if card["level"] == 0.5] == [(0, None)] * 2
    assert {tally["judged"] for tally in warm.inspector.tallies()} == {0}


def test_status_and_the_metrics_leave_out_warm_up(live, capsys):
    assert (
        'driftband_outcomes_total{level="0.9",pipeline="driftband",process="0"} 400.0' in get(f"{live.url}/metrics")[1]
    )
    assert main(["status", "--url", live.url]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith(("new", "old"))]
    assert [(row[0], row[1], row[-1]) for row in rows] == [
        (model, level, judged) for level, judged in (("0.8", "220"), ("0.9", "200")) for model in ("new", "old")
    ]
    assert float(rows[1][4]) == pytest.approx(2 * float(rows[0][4]), rel=0.01)


def test_two_workers_show_the_figures_that_one_would(tmp_path):
    settings, tables = settings_in(tmp_path, level=[0.8, 0.9]), [sensor("a", 100), sensor("b", 400, 3, seed=1)]

    def overview(service):
        return json.loads(get(f"{service.address.url}/api/overview")[1])

    with service_for(settings) as service:
        Fed(service, settings).feed(*tables)
        alone = overview(service)
    with service_for(settings, 0, 2) as first, service_for(settings, 1, 2) as second:
        for service, table in zip((first, second), tables, strict=True):
            Fed(service, settings).feed(table)
        together = overview(second)
    assert [level["judged"] for level in alone["levels"]] == [482, 462]
    for key in ("levels", "breakdown"):
        assert together[key] == list(map(pytest.approx, alone[key]))


def test_status_gives_a_streams_latest_intervals(live, capsys):
    latest = json.loads(get(f"{live.url}/api/stream?name=a")[1])["series"][0]["latest"]
    assert main(["status", "--url", live.url, "--stream", "a"]) == 0
    assert capsys.readouterr().out.splitlines()[1].endswith(f"{latest['lower']:.12g} to {latest['upper']:.12g}")
    assert main(["status", "--url", live.url, "--stream", "c"]) != 0
    assert "no stream is named 'c'" in capsys.readouterr().err


def test_status_gives_the_coverage_of_joint_regions(tmp_path, capsys):
    with service_for(settings := settings_in(tmp_path, joint="models")) as service:
        Fed(service, settings).feed(*(sensor("a", 219, seed=seed, model=model) for seed, model in enumerate("xy")))
        for flags in ([], ["--stream", "a"]):
            assert main(["status", "--url", service.address.url, *flags]) == 0
            assert capsys.readouterr().out.count("of 200 joint regions") == 1


def test_a_range_gets_most_of_the_points(live):
    live.feed(table := sensor("busy", 20_000))
    start, end = table["ts"][5_000], table["ts"][5_400]
    (_, series) = json.loads(get(f"{live.url}/api/stream?name=busy&points=1000&start={start}&end={end}")[1])["series"]
    assert sum(series["outcomes"]) == 20_000
    assert sum(start <= ts <= end for ts in series["ts"]) == 401
    assert len(series["ts"]) < 1_000


def test_causes_are_grouped_and_bounded():
    causes = Causes()
    causes.add(Reject(reason=f"bad byte at {n}", stream=f"s{n}", record="x" * 9_999) for n in range(20))
    causes.add(Reject(reason="x" * n, count=2) for n in range(1, 80))
    other, first, *rest = causes.plain()
    assert (first["count"], len(first["streams"]), len(first["example"]["record"])) == (20, 5, 500)
    assert (other["reason"], other["count"], len(rest)) == ("other causes", 60, 49)
