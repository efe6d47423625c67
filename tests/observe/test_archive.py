"""What surrounds an alert outlives the process."""

import contextlib
import json

import numpy as np
import pytest

from driftband.errors import DriftbandError
from driftband.observe.live import archive
from driftband.schemas.notices import Reject
from tests.observe.samples import (
    START_MS,
    FixedStreams,
    HistoryRecords,
    alert,
    eventually,
    fleet,
    get,
    results,
    service_for,
    settings_in,
)

NAMES = [f"s{number}" for number in range(6)]


@contextlib.contextmanager
def started(folder, records, processes=1, still_open=(), **settings):
    with contextlib.ExitStack() as stack:
        services = [
            stack.enter_context(service_for(settings_in(folder, **settings), n, processes, records))
            for n in range(processes)
        ]
        for service in services:
            service.adopt(FixedStreams(NAMES, still_open))
        yield services[0]


def stream(service, name):
    """Once it is loaded."""
    return eventually(
        lambda: (found := json.loads(get(f"{service.address.url}/api/stream?name={name}")[1]))["series"] and found
    )


def steps(found):
    return ((np.array(found["series"][0]["ts"]) - START_MS) // 1_000).tolist()


def test_a_kill_and_more_workers_lose_neither_an_alert_nor_what_led_to_it(tmp_path):
    records, batch = HistoryRecords(), fleet(NAMES, range(2_000))
    ended = [alert(name, 1_500, "resolved") for name in NAMES]
    with started(tmp_path, records) as service:
        service.observe(results(batch, alerts=[*(alert(name, 500) for name in NAMES), *ended]))
        eventually(lambda: len(records) == len(NAMES))
        killed = HistoryRecords(records)
    with started(tmp_path, killed, processes=3) as service:
        for number, name in enumerate(NAMES):
            found, kept = stream(service, name), [*range(401, 601), *range(1_401, 1_601)]
            assert (steps(found), found["series"][0]["gaps"]) == (kept, [199, 399])
            assert found["series"][0]["label"] == batch.label[number :: len(NAMES)][kept].tolist()
            assert [(one["ts"], one["resolved_ts"]) for one in found["alerts"]] == [(START_MS + 500_000, ended[0].ts)]
        assert json.loads(get(f"{service.address.url}/process/news?after=0")[1])["alerts"] == []


def test_the_charts_of_a_pool_go_to_the_one_worker_that_holds_it(tmp_path):
    records = HistoryRecords()
    with started(tmp_path, records, pool=True) as service:
        service.observe(results(fleet(NAMES, range(50)), alerts=[alert(name, 40) for name in NAMES]))
        eventually(lambda: records)
    with started(tmp_path, records, processes=2, pool=True) as service:
        assert all(stream(service, name) for name in NAMES)
        assert len({get(f"{service.address.url}/process/stream?name={name}")[1] == "null" for name in NAMES}) == 1


def test_what_follows_an_alert_is_added_and_an_unseen_end_is_told(tmp_path):
    records, fired = HistoryRecords(), [alert("s0", 299), alert("s1", 299)]
    with started(tmp_path, records) as service:
        service.observe(results(fleet(NAMES, range(300)), alerts=fired))
        eventually(lambda: records)
        service.observe(results(fleet(NAMES, range(300, 350))))
    with started(tmp_path, records, still_open=fired[:1]) as service:
        assert steps(stream(service, "s0")) == list(range(200, 350))
        assert [one["state"] for one in stream(service, "s0")["alerts"]] == ["firing"]
        assert "around a restart" in eventually(lambda: stream(service, "s1")["alerts"])[0]["resolution"]


def test_causes_of_rejects_add_up_over_restarts_with_any_number_of_workers(tmp_path):
    records, batch, total = HistoryRecords(), results(), 0
    batch.rejects = [Reject(reason="bad byte at 7", stream="s0", record="x")]
    for processes in (2, 1, 3, 1):
        with contextlib.ExitStack() as stack:
            for number in range(processes):
                service = stack.enter_context(service_for(settings_in(tmp_path), number, processes, records))
                service.adopt(FixedStreams())
                service.observe(batch)
            total, url = total + processes, f"{service.address.url}/api/overview"
            expected = [
                {
                    "reason": "bad byte at 7",
                    "count": total,
                    "streams": ["s0"],
                    "example": {"stream": "s0", "record": "x"},
                }
            ]
            eventually(lambda url=url, expected=expected: json.loads(get(url)[1])["reject_causes"] == expected)
    assert len(records.load()) == 1


@pytest.mark.parametrize("failing", ["load", "save"])
def test_an_unusable_topic_costs_one_warning_and_is_used_once_it_is_mended(tmp_path, monkeypatch, caplog, failing):
    monkeypatch.setattr(archive, "_FILL_SECONDS", 0)
    records, attempts = HistoryRecords(), []

    def refuse(*_):
        attempts.append(failing)
        raise DriftbandError("not authorised")

    setattr(records, failing, refuse)
    with started(tmp_path, records) as service:
        service.observe(results(fleet(NAMES, range(50)), alerts=[alert("s0", 40)]))
        eventually(lambda: len(attempts) > 2)
        assert steps(stream(service, "s0")) == list(range(50))
        assert get(f"{service.address.url}/readyz")[0] == 200
        delattr(records, failing)
        eventually(lambda: records.get("s0"))
    assert caplog.text.count("not authorised") == 1


@pytest.mark.parametrize("room", [3_500, 1_000_000])
def test_it_is_bounded_and_prefers_open_pages_and_skips_damage(tmp_path, monkeypatch, room):
    monkeypatch.setattr(archive, "_MOST_STREAMS", 2)
    records = HistoryRecords({"s5": b"not ours"})
    records.room = room
    alerts = [alert("s0", 100), alert("s1", 100, severity="warning"), alert("s2", 100), alert("s2", 150, "resolved")]
    with started(tmp_path, records) as service:
        service.observe(results(fleet(NAMES, range(300)), alerts=alerts))
        eventually(lambda: records.get("s0"))
    assert records.load().keys() == {"s0", "s1"}
    assert max(map(len, records.load().values())) <= room
    with started(tmp_path, records) as service:
        assert 100 in steps(stream(service, "s0"))
