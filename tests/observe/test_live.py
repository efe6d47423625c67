import json
import logging
import socket
import time
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from driftband.cli import main
from driftband.errors import UserError
from driftband.observe import logs
from tests.observe.samples import (
    FixedStreams,
    alert,
    fleet,
    get,
    outcomes,
    results,
    service_for,
    settings_in,
    two_free_ports,
)

ESCAPE = "red\x1b[31m\nline"


def start(stack, settings, *names_by_process):
    services = []
    for process, names in enumerate(names_by_process):
        services.append(stack.enter_context(service_for(settings, process, len(names_by_process))))
        services[-1].adopt(FixedStreams(names))
        services[-1].observe(results())
    return services


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def status(capsys, folder, *flags):
    assert main(["status", "--set", f"state.dir={folder}", *flags]) == 0
    return capsys.readouterr().out


def scrape(service):
    families = text_string_to_metric_families(get(f"{service.address.url}/metrics")[1])
    samples = [sample for family in families for sample in family.samples]
    return lambda name, **labels: [
        s.value for s in samples if s.name == f"driftband_{name}" and labels.items() <= s.labels.items()
    ]


def test_any_process_shows_every_worker(stack, tmp_path):
    first, second = start(stack, settings_in(tmp_path), ["a", "b"], ["c"])
    first.observe(results(predictions=5))
    second.observe(results(fleet(["c"], range(20)), alerts=[alert("c")], predictions=7))
    for service in (first, second):
        overview = json.loads(get(f"{service.address.url}/api/overview?limit=2")[1])
        assert [row["stream"] for row in overview["streams"]] == ["c", "a"]
        assert (overview["stream_count"], overview["books"]["predictions"]) == (3, 12)
        detail = json.loads(get(f"{service.address.url}/api/stream?name=c")[1])
        assert (len(detail["series"][0]["ts"]), len(detail["alerts"])) == (20, 1)


def test_pipelines_that_want_one_port_stay_apart(stack, tmp_path, capsys):
    for name in "ab":
        start(stack, settings_in(tmp_path / name, name=name), [f"{name}0"], [f"{name}1"])
    for name in "ab":
        overview = json.loads(status(capsys, tmp_path / name, "--json", "--set", f"name={name}"))
        assert [row["stream"] for row in overview["streams"]] == [f"{name}0", f"{name}1"]


def test_status_refuses_another_pipeline_on_its_port(stack, tmp_path, capsys):
    (other,) = start(stack, settings_in(tmp_path / "other", name="other"), ["a"])
    assert main(["status", "--set", f"state.dir={tmp_path}", "--set", f"http.port={other.address.port}"]) == 1
    assert "belongs to another pipeline" in capsys.readouterr().err
    assert "other: running" in status(capsys, tmp_path, "--url", other.address.url)


def test_status_prints_names_as_text(stack, tmp_path, capsys):
    (service,) = start(stack, settings_in(tmp_path), ["fine", ESCAPE])
    service.observe(results(alerts=[alert(ESCAPE)]))
    lines = status(capsys, tmp_path).splitlines()
    assert (
        " ".join(lines[lines.index(next(line for line in lines if line.startswith("STREAM"))) + 1].split())
        == r"red\x1b[31m\nline 90.0% 0.9 3.29 100.0% 100 0 drift (page)"
    )
    assert lines[-1] == r"red\x1b[31m\nline: Errors have tripled."
    assert "fine" not in status(capsys, tmp_path, "--find", "RED")


def test_a_missing_worker_is_named(stack, tmp_path):
    settings = settings_in(tmp_path, http={"port": two_free_ports()})
    first = stack.enter_context(service_for(settings, 0, 2))
    first.observe(results())
    with service_for(settings, 1, 2):
        assert get(f"{first.address.url}/readyz") == (503, "starting or busy\n")
    assert "process 1 is missing" in json.loads(get(f"{first.address.url}/api/overview")[1])["missing"][0]
    assert [get(f"{first.address.url}/{probe}")[0] for probe in ("healthz", "readyz")] == [200, 503]


def test_a_chosen_port_that_is_taken_is_an_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match=r"http\.port"):
        service_for(settings_in(tmp_path, http={"port": taken.getsockname()[1]})).__enter__()


def test_bad_requests_are_refused(stack, tmp_path):
    (service,) = start(stack, settings_in(tmp_path), ["a"])
    assert service.address.host == "127.0.0.1"
    assert get(f"{service.address.url}/api/overview", Host="rebound.example")[0] == 403
    for path in ("api/overview?limit=x", "api/overview?limit=99999999", "api/stream", "process/news?a=1"):
        assert get(f"{service.address.url}/{path}")[0] == 400
    assert get(f"{service.address.url}/process/observe")[0] == 404


def test_probes_tell_a_stall_from_a_wait(stack, tmp_path, monkeypatch):
    first, second = start(stack, settings_in(tmp_path), ["a"], ["b"])
    clock, skipped = time.monotonic, [0]
    monkeypatch.setattr(time, "monotonic", lambda: clock() + skipped[0])

    def probes(after_seconds=0):
        skipped[0] += after_seconds
        return [get(f"{second.address.url}/{probe}")[0] for probe in ("healthz", "readyz")]

    assert probes() == [200, 200]
    assert probes(after_seconds=60) == [200, 503]
    assert probes(after_seconds=200) == [503, 503]
    first.observe(results())
    assert probes() == [503, 503]
    first.on_wait("Kafka")
    assert probes() == [200, 503]
    assert probes(after_seconds=200) == [503, 503]
    for service in (first, second):
        service.observe(results())
    first.on_input(0)
    assert probes() == [200, 200]


def test_metrics_cover_the_machine_and_start_from_zero(stack, tmp_path):
    settings = settings_in(tmp_path, level=[0.8, 0.9])
    first, second = (stack.enter_context(service_for(settings, process, 2)) for process in (0, 1))
    first.adopt(FixedStreams(["a"], labels=1_000, unreadable=50))
    second.adopt(FixedStreams(["a"], [alert("old")]))
    first.observe(results(outcomes("aaa", [0, 0, 1], [0, 9, 0], level=[0.8, 0.9, 0.9]), labels=1_002, unreadable=51))
    second.observe(results(predictions_waiting=4))
    first.on_input(7)
    first.on_input(3)
    first.on_snapshot(0.25, 100)

    metric = scrape(first)
    assert metric("records_total", side="labels") == [2, 0]
    assert metric("waiting_records", side="predictions") == [0, 4]
    assert metric("outcomes_total", process="0") == [1, 2]
    assert metric("covered_total", process="0") == [1, 1]
    assert metric("open_alerts", kind="drift", severity="page") == [0, 1]
    assert metric("lag_messages") + metric("unreadable_total") == [3, 1, 0]
    assert metric("snapshot_seconds_total") == [0.25, 0]
    assert "stream=" not in get(f"{first.address.url}/metrics")[1]


def test_chosen_streams_get_metrics(stack, tmp_path):
    name = 'say "hi"\\\n'
    (service,) = start(stack, settings_in(tmp_path, http={"stream_metrics": [name]}), [name, "b"])
    metric = scrape(service)
    assert metric("stream_covered") == metric("stream_covered", stream=name) == [90]


@pytest.mark.parametrize("style", ["json", "text"])
def test_logs_are_single_lines_and_do_not_repeat(tmp_path, capsys, monkeypatch, style):
    logger = logging.getLogger("driftband")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logger, name, getattr(logger, name))
    logs.configure(settings_in(tmp_path, log={"format": style}))
    for _ in range(100):
        logging.getLogger("driftband.test").warning("bad %s", ESCAPE, extra={"stream": ESCAPE})
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 5
    assert "\x1b" not in lines[0]
    if style == "json":
        assert json.loads(lines[0]).items() >= {"level": "warning", "stream": ESCAPE}.items()
