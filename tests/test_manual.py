"""The manual's own examples."""

import re
import subprocess
import tomllib

import pytest

from driftband.schemas.settings import parse_settings
from tests.brokers import ROOT
from tests.pipeline.rig import DRIFTBAND

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/operators.md"])
def test_python_examples_run(page):
    (example,) = blocks(page, "python")
    exec(example, {})


@pytest.mark.parametrize("page", ["docs/concepts.md", "docs/joins.md", "docs/events.md", "docs/forecast.md"])
def test_settings_examples_are_valid(page):
    (example,) = blocks(page, "toml")
    assert parse_settings(tomllib.loads(example)).model_fields_set


def test_the_readme_leads_to_intervals_on_a_users_file(tmp_path):
    rows = (f"2026-01-01 {n // 60:02}:{n % 60:02},{20 + n % 9}\n" for n in range(300))
    (tmp_path / "readings.csv").write_text("timestamp,value\n" + "".join(rows))
    (words,) = re.findall(r"driftband (replay readings.csv [^#\n]*)", (ROOT / "README.md").read_text())
    subprocess.run([*DRIFTBAND, *words.split()], cwd=tmp_path, check=True)
    assert '"status":"ok"' in (tmp_path / "out/intervals.jsonl").read_text()
    assert (tmp_path / "out/report.html").exists()


def test_the_architecture_page_names_only_paths_that_exist():
    words = re.findall(r"`([\w./]+)`", (ROOT / "docs/architecture.md").read_text())
    paths = [word for word in words if "/" in word or word.endswith(".py")]
    assert len(paths) > 50
    assert [path for path in paths if not (ROOT / "driftband" / path).exists() and not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
