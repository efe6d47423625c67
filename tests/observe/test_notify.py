import json
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from driftband.errors import UserError
from driftband.observe.notify.incidents import Incidents
from driftband.observe.service import Service
from driftband.schemas.settings.serving import NotifySettings
from tests.brokers import free_port
from tests.conftest import lacking
from tests.observe.samples import (
    FixedStreams,
    Receiver,
    alert,
    eventually,
    get,
    results,
    service_for,
    settings_in,
    two_free_ports,
)

QUICK = {"group_wait": "1s", "settle": "1s"}


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def alertmanager(tmp_path, receiver):
    """A real one, set to notify of every alert apart, so that any grouping is ours."""
    program = shutil.which("alertmanager") or shutil.which("prometheus-alertmanager") or lacking("Alertmanager")
    route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "hook", "webhook_configs": [{"url": receiver.url}]}]}
    (tmp_path / "alertmanager.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=alertmanager.yml", "--storage.path=data", "--cluster.listen-address="]
    with subprocess.Popen([program, *flags, f"--web.listen-address={address}"], cwd=tmp_path) as process:
        try:
            eventually(lambda: get(f"http://{address}/-/ready")[0] == 200)
            yield f"http://{address}"
        finally:
            process.kill()


def started(stack, settings, open_alerts=(), process=0, processes=1):
    service = stack.enter_context(service_for(settings, process, processes))
    service.adopt(FixedStreams(alerts=open_alerts))
    service.observe(results())
    return service


def test_thousands_of_streams_on_two_workers_make_one_page(tmp_path, alertmanager, receiver):
    settings = settings_in(tmp_path, notify={"alertmanager": alertmanager} | QUICK | {"group_wait": "3s"})
    names = [[f"{process}-{index}" for index in range(3_000)] for process in (0, 1)]
    with ExitStack() as stack:
        workers = [started(stack, settings, map(alert, names[p]), p, processes=2) for p in (1, 0)][::-1]
        (page,) = eventually(lambda: receiver.posts)[0]["alerts"]
        assert page["annotations"]["summary"] == "driftband: 6,000 alerts, 6,000 open, starting with 0-0"
        assert page["generatorURL"] == f"{workers[0].address.url}/#stream=0-0"
        for worker, own in zip(workers, names, strict=True):
            worker.observe(results(alerts=[alert(name, state="resolved") for name in own]))
        eventually(lambda: len(receiver.posts) > 1)
    assert [post["status"] for post in receiver.posts] == ["firing", "resolved"]


def test_a_restart_resends_an_open_incident_and_resolves_a_vanished_one(tmp_path, receiver):
    settings = settings_in(tmp_path, notify={"webhook": receiver.url} | QUICK)
    for open_alerts, posts in (([alert("a")], 1), ([alert("a")], 2), ([], 4)):
        with ExitStack() as stack:
            started(stack, settings, open_alerts)
            eventually(lambda posts=posts: len(receiver.posts) == posts)
    assert [post["state"] for post in receiver.posts] == ["firing", "firing", "firing", "resolved"]
    assert len({post["incident"] for post in receiver.posts}) == 1


@pytest.mark.parametrize("failure", [500, 302])
def test_an_incident_that_ends_during_an_outage_is_still_told(tmp_path, receiver, caplog, failure):
    receiver.status = failure
    url = receiver.url.replace("//", "//user:pass%40word@")
    with ExitStack() as stack:
        service = started(stack, settings_in(tmp_path, notify={"webhook": url, "group_wait": "0s", "settle": "0s"}))
        service.observe(results(alerts=[alert("<!channel>"), alert("<!channel>", state="resolved")]))
        eventually(lambda: receiver.attempts >= 2)
        receiver.status = 200
        eventually(lambda: len(receiver.posts) == 2)
        assert 'result="failed"} 0' not in get(f"{service.address.url}/metrics")[1]
    assert [post["state"] for post in receiver.posts] == ["firing", "resolved"]
    assert "&lt;!channel&gt;: Errors have tripled." in receiver.posts[0]["text"]
    assert receiver.headers[0]["Authorization"] == "Basic dXNlcjpwYXNzQHdvcmQ="
    logged = str([vars(record) for record in caplog.records])
    assert "hook-secret" not in logged and "pass" not in logged.replace(str(tmp_path), "")


def test_a_worker_that_cannot_be_heard_pages(tmp_path, receiver):
    http = {"stalled_after": "1s", "port": two_free_ports()}
    settings = settings_in(tmp_path, notify={"webhook": receiver.url} | QUICK, http=http)
    with ExitStack() as stack:
        started(stack, settings, processes=2)
        assert "process 1 cannot be delivered" in eventually(lambda: receiver.posts)[0]["text"]


def test_a_cluster_on_loopback_cannot_deliver(tmp_path, receiver):
    with pytest.raises(UserError, match=r"http\.host"):
        Service(settings_in(tmp_path, notify={"webhook": receiver.url}), 0, ["one", "two"], None)


@pytest.mark.parametrize("url", ["file:///secret", "secret", "http://", "http://a:secret", "http://a/se cret"])
def test_a_bad_url_is_refused_unquoted(tmp_path, url):
    with pytest.raises(UserError, match=r"notify\.webhook.*http://") as refusal:
        settings_in(tmp_path, notify={"webhook": url})
    assert "secret" not in str(refusal.value)


def test_a_later_alert_pages_again_while_an_old_one_stays_open():
    incidents = Incidents(NotifySettings(), [], 0)
    for now, name in ((0, "a"), (200, "b"), (450, "c"), (451, "a"), (2_000, "d")):
        incidents.add(alert(name).model_dump(), now)
    incidents.add(alert("e", severity="warning").model_dump(), 2_000)
    assert [list(incident.members) for incident in incidents.all] == [["a/drift", "b/drift", "c/drift"], ["d/drift"]]


def test_an_incident_resolves_only_when_every_process_has_been_heard():
    incidents = Incidents(NotifySettings(), [], 0)
    for state in ("firing", "resolved"):
        incidents.add(alert("a", state=state).model_dump(), 0)
    for now, complete, resolved in ((10, True, False), (900, False, False), (901, True, False), (1_021, True, True)):
        incidents.advance(now, complete)
        assert incidents.all[0].resolved == resolved
