"""The API reference, and the docstrings that it is made from."""

import ast
import doctest
import re
import runpy

import pytest

import driftband
from tests.brokers import ROOT
from tests.test_manual import PAGES

GENERATOR = runpy.run_path(ROOT / "docs/make_api.py")
ENTRIES = dict(GENERATOR["entries"]())


@pytest.mark.parametrize("name", ENTRIES)
def test_each_public_name_has_an_example_that_runs_on_its_own(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(GENERATOR["docstring"](ENTRIES[name]), {}, name, None, None)
    report = []
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert attempted, f"{name} has no example"
    assert not failed, "".join(report)


def test_the_page_is_current():
    assert GENERATOR["PAGE"].read_text("utf-8") == GENERATOR["page"](), "run: uv run docs/make_api.py"


def test_the_manual_and_the_examples_import_only_public_names():
    text = "\n".join(path.read_text() for path in [*PAGES, *ROOT.glob("examples/**/*.py")])
    imports = re.findall(r"^(?:>>> )?from (driftband\S*) import (.*)", text, re.MULTILINE)
    assert {module for module, _ in imports} == {"driftband"}
    assert {name for _, names in imports for name in names.split(", ")} <= set(driftband.__all__)


def test_type_checkers_see_the_same_names():
    nodes = ast.walk(ast.parse((ROOT / "driftband/__init__.py").read_text()))
    assert {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname} == set(driftband.__all__)
