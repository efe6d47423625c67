import re
import runpy
import shlex
import tomllib

import pytest

from driftband.observe.live.metrics import METRICS
from driftband.schemas.settings import parse_settings
from tests.brokers import ROOT
from tests.observe.samples import parse_command

OPERATIONS = (ROOT / "docs/operations.md").read_text()


def test_the_settings_page_is_current():
    generator = runpy.run_path(ROOT / "docs/make_settings.py")
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), "run: uv run docs/make_settings.py"


def test_every_metric_and_rule_is_explained():
    for name, meaning in METRICS.items():
        assert f"| `{name}` | {meaning} |" in OPERATIONS
    for rule in re.findall(r"alert: (\w+)", (ROOT / "deploy/prometheus/rules.yml").read_text()):
        assert f"| `{rule}` |" in OPERATIONS


@pytest.mark.parametrize("page", ["operations", "deploy"])
def test_the_examples_parse(page):
    text = (ROOT / f"docs/{page}.md").read_text()
    commands = re.findall(r"driftband ((?:run|status) [^`#\n]*)", text)
    assert commands
    for command in commands:
        parse_command(*shlex.split(command.replace(" I ", " 0 ")))
    for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        parse_settings(tomllib.loads(block))
