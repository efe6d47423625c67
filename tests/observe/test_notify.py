import json
import shutil
import subprocess
import urllib.request
from contextlib import ExitStack

import pytest
import requests

from driftband.errors import UserError
from driftband.observe.notify.incidents import Incidents
from driftband.observe.notify.targets import Provider, targets
from driftband.observe.notify.triage import Triage
from driftband.observe.service import Service
from driftband.schemas.settings.serving import NotifySettings
from tests.brokers import free_port
from tests.conftest import lacking
from tests.observe.samples import (
    START_MS,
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

ANY_AGE = {"max_age": "36500d"}
QUICK = {"group_wait": "1s", "settle": "1s"} | ANY_AGE


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def alertmanager(tmp_path, receiver):
    """A real one, set to notify of every alert apart, so that any grouping is ours."""
    program = shutil.which("alertmanager") or shutil.which("prometheus-alertmanager") or lacking("Alertmanager")
    route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    route["routes"] = [{"receiver": "boilers", "matchers": ['team="boilers"']}]
    receivers = [{"name": name, "webhook_configs": [{"url": receiver.url}]} for name in ("hook", "boilers")]
    config = {"route": route, "receivers": receivers}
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
        assert page["annotations"]["summary"] == "driftband: 6,000 streams: *-* (6,000)"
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
        service = started(
            stack, settings_in(tmp_path, notify={"webhook": url, "group_wait": "0s", "settle": "0s"} | ANY_AGE)
        )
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
        Service(settings_in(tmp_path, notify={"webhook": receiver.url}), 0, ["one", "two"], None, None)


@pytest.mark.parametrize("url", ["file:///secret", "secret", "http://", "http://a:secret", "http://a/se cret"])
def test_a_bad_url_is_refused_unquoted(tmp_path, url):
    with pytest.raises(UserError, match=r"notify\.webhook.*http://") as refusal:
        settings_in(tmp_path, notify={"webhook": url})
    assert "secret" not in str(refusal.value)


def test_alertmanager_routes_by_tag_and_silences_by_stream(tmp_path, alertmanager, receiver):
    matchers = [{"name": "stream", "value": "pump-2", "isRegex": False}]
    silence = {"matchers": matchers, "startsAt": "2020-01-01T00:00:00Z", "endsAt": "2200-01-01T00:00:00Z"}
    body = json.dumps(silence | {"createdBy": "test", "comment": "repair"}).encode()
    request = urllib.request.Request(f"{alertmanager}/api/v2/silences", body, {"Content-Type": "application/json"})
    urllib.request.urlopen(request).close()
    boiler = alert("boiler-1").model_copy(update={"tags": {"team": "boilers"}})
    with ExitStack() as stack:
        settings = settings_in(tmp_path, notify={"alertmanager": alertmanager} | QUICK)
        started(stack, settings, [alert("pump-2"), alert("pump-1"), boiler])
        eventually(lambda: len(receiver.posts) == 2)
        held = json.loads(get(f"{alertmanager}/api/v2/alerts")[1])
    told = {(post["receiver"], post["commonLabels"]["stream"]) for post in receiver.posts}
    assert told == {("boilers", "boiler-1"), ("hook", "pump-1")}
    assert [one["labels"]["stream"] for one in held if one["status"]["state"] == "suppressed"] == ["pump-2"]


def grouped(arrivals, until=2_000):
    """`arrivals` has each stream's second. Returns the incidents, and the second at which each was announced."""
    incidents, announced = Incidents(NotifySettings(), [], 0), {}
    for now in range(until):
        for name in (name for name, second in arrivals.items() if second == now):
            incidents.add(alert(name).model_dump(), now)
        incidents.advance(now, complete=True)
        announced |= {i.id: now for i in incidents.all if i.announced and i.id not in announced}
    return incidents.all, list(announced.values())


def names(incident):
    return [example.get("group", example["stream"]) for example in incident.examples]


def test_a_fault_soon_after_a_storm_is_told_by_name():
    (storm, boiler), times = grouped({f"pump-{n}": 0 for n in range(20)} | {"boiler": 50})
    assert (len(names(storm)), names(boiler), times) == (20, ["boiler"], [10, 80])


def test_a_thousand_streams_over_ten_minutes_are_few_pages_and_the_odd_one_is_named_first():
    incidents, _ = grouped({f"pump-{n}": n * 6 // 10 for n in range(1_000)} | {"boiler": 200})
    assert len(incidents) == 5 and sum(incident.count for incident in incidents) == 1_001
    assert ["boiler", "pump-*"] in map(names, incidents)


def test_a_thousand_unlike_names_are_one_short_page():
    (incident,), _ = grouped({str(n).translate(str.maketrans("0123456789", "ABCDEFGHIJ")): 0 for n in range(1_000)})
    assert len(names(incident)) == 20 and incident.examples[-1]["group_size"] == 981


def test_a_stream_joins_its_incident_only_while_it_is_still_in_it():
    incidents = Incidents(NotifySettings(), [], 0)

    def add(name, key, now, state="firing"):
        incidents.add(alert(name, state=state).model_dump() | {"alert_id": key}, now)
        incidents.advance(now + 10, complete=True)

    incidents.add(alert("dead").model_dump(), 0)
    add("a", "drift", 0)
    add("a", "anomaly", 60)
    assert len(incidents.all) == 1
    add("a", "drift", 100, "resolved")
    add("a", "anomaly", 100, "resolved")
    add("a", "again", 5_000)
    assert list(map(names, incidents.all)) == [["dead", "a"], ["a"]]


def triage():
    incidents = Incidents(NotifySettings(), [], 0)
    return Triage(NotifySettings(), incidents), incidents


def test_a_silence_holds_alerts_back_and_gives_up_those_that_outlast_it():
    (sorter, incidents), now = triage(), START_MS / 1_000
    sorter.add(alert("a-0").model_dump(), now)
    incidents.advance(now + 10, complete=True)
    sorter.set_silences(["a-*"], now + 20)
    for one in (alert("a-1"), alert("a-2"), alert("a-2", state="resolved"), alert("b", severity="warning")):
        sorter.add(one.model_dump(), now + 30)
    incidents.advance(now + 200, complete=True)
    assert [(names(i), i.resolved, i.silenced) for i in incidents.all] == [(["a-0"], True, True)]
    sorter.set_silences([], now + 7_200)
    assert names(incidents.all[-1]) == ["a-0", "a-1"]


@pytest.mark.parametrize("others", [[], ["b"]])
def test_a_stream_silenced_before_its_incident_is_sent_leaves_it_and_may_come_back(others):
    (sorter, incidents), now = triage(), START_MS / 1_000
    again = alert("a").model_copy(update={"alert_id": "again"})
    for one in (alert("a"), alert("a", state="resolved"), again, *map(alert, others)):
        sorter.add(one.model_dump(), now)
    sorter.set_silences(["a"], now + 1)
    assert [(names(incident), incident.streams) for incident in incidents.all] == [(others, others)] * len(others)
    sorter.set_silences([], now + 2)
    assert list(map(names, incidents.all)) == [[*others, "a"]]


def test_an_old_alert_is_told_only_if_it_still_holds():
    (sorter, incidents), now = triage(), START_MS / 1_000 + 1e8
    for one in (*map(alert, ("over", "gone", "alive", "wrong clock")), alert("over", state="resolved")):
        sorter.add(one.model_dump(), now)
    assert not incidents.all
    for second in (0, 10):
        times = {"gone": START_MS, "alive": 1_000 * now, "wrong clock": START_MS + second}
        sorter.on_caught_up(now + second, times.copy)
    sorter.add(alert("weekly").model_dump(), now + 20)
    sorter.on_caught_up(now + 30, dict)
    assert names(incidents.all[0]) == ["alive", "wrong clock", "weekly"]


def test_incidents_stored_by_the_first_release_go_on():
    stored = {"id": "page-1", "severity": "page", "began": 0, "grew": 0, "active": 0, "count": 1, "announced": True}
    stored |= {"examples": [alert("a").model_dump()], "members": {"a/drift": True}, "resolved": False}
    incidents = Incidents(NotifySettings(), [stored], 10)
    incidents.add(alert("a").model_dump(), 10)
    assert [(incident.id, incident.open_count) for incident in incidents.all] == [("page-1", 1)]


@pytest.fixture
def provider(tmp_path, receiver, monkeypatch):
    """Tells a service of an incident and its end. Every request goes to the receiver instead, and is returned."""
    send, urls = requests.adapters.HTTPAdapter.send, []

    def divert(adapter, request, **options):
        urls.append(request.url)
        request.url = receiver.url
        return send(adapter, request, **options | {"proxies": {}})

    def tell(streams=("<!channel> <users/all> <at>Ann</at> [x](http://x.example)", "pump"), **notify):
        (incident,), _ = grouped(dict.fromkeys(streams, 0), until=11)
        (target,) = targets(settings_in(tmp_path, notify=notify), "http://view")
        assert isinstance(target, Provider)
        return [target.send(incident, resolved, 0) for resolved in (False, True)], urls, receiver.posts

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", divert)
    return tell


SLACK = "https://hooks.slack.com/services/T0000/B0000/secretsecret"
CHAT = "https://chat.googleapis.com/v1/spaces/AAAA/messages?key=secret&token=secret"
TEAMS = "https://a.westus.logic.azure.com:443/workflows/abc123/triggers/manual/paths/invoke?api-version=1&sig=secret"
PAGERDUTY = "secret" * 5 + "ab"


@pytest.mark.parametrize("url", [SLACK, CHAT, TEAMS])
def test_chat_services_get_their_own_format_and_names_stay_text(provider, url):
    problems, urls, (post, ending) = provider(webhook=url)
    assert problems == [None, None] and urls[0].split("?")[0] == url.split("?")[0]
    if url == SLACK:
        text = post["attachments"][0]["text"]
    elif url == CHAT:
        text = post.pop("text")
        assert not post  # it refuses any field that it does not know
    else:
        (card,) = post["attachments"]
        assert (post["type"], card["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
        text = card["content"]["body"][0]["text"]
    assert "Errors have tripled" in text and "http://view/" in text and "resolved" in str(ending)
    assert "<" not in text and "[x](" not in text


def test_pagerduty_gets_a_trigger_and_a_resolve_under_one_key(provider):
    problems, urls, (trigger, resolve) = provider([letter * 200 for letter in "abcdefgh"], pagerduty=PAGERDUTY)
    assert (problems, set(urls)) == ([None, None], {"https://events.pagerduty.com/v2/enqueue"})
    assert resolve == {"routing_key": PAGERDUTY, "event_action": "resolve", "dedup_key": trigger["dedup_key"]}
    payload = trigger["payload"]
    assert (trigger["event_action"], payload["severity"], payload["source"]) == ("trigger", "critical", "driftband")
    assert 0 < len(payload["summary"]) <= 1_024


@pytest.mark.parametrize("notify", [{"webhook": TEAMS}, {"pagerduty": PAGERDUTY}])
def test_a_service_that_refuses_is_reported_without_its_secret(provider, receiver, notify):
    receiver.status = 429
    assert provider(**notify)[0] == ["status 429"] * 2


def test_an_unusable_apprise_url_is_refused_unquoted(tmp_path):
    with pytest.raises(UserError, match=r"notify\.apprise") as refusal:
        targets(settings_in(tmp_path, notify={"apprise": "nosuch://secret"}), "")
    assert "secret" not in str(refusal.value)


def test_an_incident_resolves_only_when_every_process_has_been_heard():
    incidents = Incidents(NotifySettings(), [], 0)
    for state in ("firing", "resolved"):
        incidents.add(alert("a", state=state).model_dump(), 0)
    for now, complete, resolved in ((10, True, False), (900, False, False), (901, True, False), (1_021, True, True)):
        incidents.advance(now, complete)
        assert incidents.all[0].resolved == resolved
