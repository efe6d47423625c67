import random

import pytest

from driftband.errors import UserError
from tests.join.records import Plain, by_series, label, prediction


def traffic(first, last):
    records = []
    for n in range(first, last):
        for stream in [f"{kind}-{number}" for kind in ("boiler", "fan") for number in range(10)]:
            records += [label(n - 1, n, random.Random(f"{stream}{n}").gauss(0, 1), stream), prediction(n, n, 0, stream)]
    return records


def test_streams_take_the_settings_of_the_first_pattern_they_match():
    run = Plain(streams=[{"match": "boiler-1", "level": 0.5}, {"match": "boiler-*", "level": [0.8, 0.99]}])
    levels = {
        key[0]: {e["level"] for e in found} for key, found in by_series(run.feed(traffic(0, 3)).intervals).items()
    }
    assert (levels["boiler-1"], levels["boiler-2"], levels["fan-1"]) == ({0.5}, {0.8, 0.99}, {0.9})


@pytest.mark.parametrize(
    "changes",
    [
        {"level": [0.9, 0.95]},
        {"streams": [{"match": "boiler-*", "level": [0.9, 0.95]}]},
        {"join": {"max_waiting": 5_000, "timeout": "1d"}},
        {"alerts": {"false_alarms_per_million": 3}},
    ],
)
def test_harmless_changes_keep_the_state(changes):
    unchanged = Plain().feed(traffic(0, 60))
    changed = Plain().feed(traffic(0, 30)).restart(**changes).feed(traffic(30, 45)).restart().feed(traffic(45, 60))
    assert by_series(e for e in changed.intervals if e["level"] == 0.9) == by_series(unchanged.intervals)
    assert changed.totals == unchanged.totals


def test_another_method_is_refused_unless_told_to_relearn():
    run = Plain().feed(traffic(0, 30))
    with pytest.raises(UserError, match="on_changed_method"):
        run.restart(method={"name": "cop"})
    waiting = {e["stream"]: (e["lower"], e["upper"]) for e in run.intervals if e["id"] == "29"}
    run.restart(method={"name": "cop"}, state={"on_changed_method": "relearn"}).restart().feed(traffic(30, 32))
    assert {e["stream"]: (e["lower"], e["upper"]) for e in run.outcomes if e["id"] == "29"} == waiting
    assert {e["status"] for e in run.intervals if e["id"] == "30"} == {"warmup"}


def test_another_kind_of_join_is_refused():
    with pytest.raises(UserError, match=r"join\.by"):
        Plain().feed(traffic(0, 2)).restart(join={"by": "next"})
