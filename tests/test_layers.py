"""Imports run one way."""

import ast

from tests.brokers import ROOT

LAYERS = ["errors", "jit", "schemas", "formats", "operators", "observe", "dataflows", "cli"]


def test_no_package_imports_one_above_it():
    for rank, layer in enumerate(LAYERS):
        paths = [*(ROOT / "driftband" / layer).rglob("*.py")] or [ROOT / "driftband" / f"{layer}.py"]
        for path in paths:
            imports = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
            used = {node.module.split(".")[1] for node in imports if node.module.startswith("driftband.")}
            assert used <= set(LAYERS[: rank + 1]), path
