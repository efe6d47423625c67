"""A cached kernel must follow what it imports."""

import os
import shutil
import subprocess
import sys

from tests.brokers import ROOT

KERNEL = """from driftband.jit import kernel
from driftband.schemas.relay import LIMIT

@kernel
def limit():
    return LIMIT
"""


def test_a_changed_constant_in_another_package_compiles_the_kernel_again(tmp_path):
    package = tmp_path / "driftband"
    shutil.copytree(ROOT / "driftband/jit", package / "jit")
    files = {"__init__.py": "", "operators/probe.py": KERNEL, "schemas/relay.py": "from driftband.limits import LIMIT"}
    for name, text in files.items():
        (package / name).parent.mkdir(exist_ok=True)
        (package / name).write_text(text)
    command = [sys.executable, "-B", "-c", "from driftband.operators.probe import limit; print(limit())"]
    for value in (1, 2):
        (package / "limits.py").write_text(f"LIMIT = {value}")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        assert int(subprocess.check_output(command, cwd=tmp_path, env=environment)) == value
    assert len(list((tmp_path / "cache").rglob("*.nbi"))) == 2
