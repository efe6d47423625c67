"""deploy/, through the real tools that need no container engine."""

import json
import re
import shutil
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement

from driftband.observe.live.metrics import METRICS
from driftband.schemas.settings import load_settings, parse_settings
from tests.brokers import ROOT
from tests.conftest import lacking
from tests.observe.samples import FixedStreams, get, parse_command, results, service_for, settings_in

DEPLOY = ROOT / "deploy"
MANIFESTS = {m["kind"]: m for m in yaml.safe_load_all((DEPLOY / "kubernetes/driftband.yaml").read_text())}


def tool(name, *arguments, text=None):
    command = [shutil.which(name) or lacking(name), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, cwd=DEPLOY)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_prometheus_and_alertmanager_accept_their_settings():
    tool("promtool", "check", "config", "prometheus/prometheus.yml")
    tool("amtool", "check-config", "prometheus/alertmanager.yml")


def test_each_rule_fires_on_its_fault_alone():
    tool("promtool", "test", "rules", ROOT / "tests/observe/rules_test.yml")


def test_the_metrics_pass_the_linter(tmp_path):
    settings = settings_in(tmp_path, http={"stream_metrics": ["a"]})
    with service_for(settings) as service:
        service.adopt(FixedStreams(["a"]))
        service.observe(results())
        service.on_input(0)
        text = get(f"{service.address.url}/metrics")[1]
    tool("promtool", "check", "metrics", text=text)
    assert set(re.findall(r"^driftband_(\w+)", text, re.MULTILINE)) == set(METRICS)


def test_the_dashboard_and_rules_query_metrics_that_exist(tmp_path):
    panels = json.loads((DEPLOY / "grafana/driftband.json").read_text())["panels"]
    queries = [t["expr"].replace("$__rate_interval", "1m") for panel in panels for t in panel["targets"]]
    rules = [{"record": f"panel:{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    tool("promtool", "check", "rules", tmp_path / "rules.yml")
    used = re.findall(r"driftband_(\w+)", " ".join(queries) + (DEPLOY / "prometheus/rules.yml").read_text())
    assert set(used) <= set(METRICS)


def test_the_image_pins_every_dependency_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", (DEPLOY / "constraints.txt").read_text(), re.MULTILINE))
    for needed in map(Requirement, project["dependencies"] + project["optional-dependencies"]["registry"]):
        assert needed.specifier.contains(pins.get(needed.name, "0")), f"renew deploy/constraints.txt for {needed}"


def test_compose_accepts_the_stack():
    has_plugin = (
        shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    tool(*(["docker", "compose"] if has_plugin else ["docker-compose"]), "--file", "compose.yaml", "config", "--quiet")


def test_the_compose_stack(monkeypatch):
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert all((DEPLOY / v.split(":")[0]).exists() for v in service.get("volumes", []) if v[0] == ".")
        if "build" in service:
            parse_command(*service["command"])
    in_image = re.findall(r"(DRIFTBAND_\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text())
    for name, value in [*in_image, *services["driftband"]["environment"].items()]:
        monkeypatch.setenv(name, value)
    settings = load_settings()
    assert (settings.http.port, len(settings.notify.alertmanager)) == (8470, 1)


@pytest.mark.parametrize("kind", MANIFESTS)
def test_the_manifests_fit_the_kubernetes_schema(kind):
    assert kubernetes_validate.validate(MANIFESTS[kind], "1.33", strict=True) == "1.33"


def test_the_manifests_agree_with_the_product_and_close_the_cluster_port():
    parse_settings(tomllib.loads(MANIFESTS["ConfigMap"]["data"]["driftband.toml"]))
    spec = MANIFESTS["StatefulSet"]["spec"]
    words = spec["template"]["spec"]["containers"][0]["args"]
    parse_command(*(word.replace("$(PROCESS_ID)", "1") for word in words))
    assert "volumeClaimTemplates" not in spec
    assert words[-1].count(":2101") == spec["replicas"]

    policy = MANIFESTS["NetworkPolicy"]["spec"]
    assert policy["podSelector"] == spec["selector"]
    allowed = [rule["from"] for rule in policy["ingress"] if {"port": 2101} in rule["ports"]]
    assert allowed == [[{"podSelector": spec["selector"]}]]
