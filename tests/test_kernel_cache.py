"""A cached kernel must follow what it imports, and none may be left for the first real record to compile."""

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

FIRST_RECORDS = """import gc, numba, driftband
from driftband.dataflows.kernels import load_kernels
from driftband.formats.decoding import Decoder
from driftband.operators.processor import StreamProcessor

def loaded():
    kernels = [found for found in gc.get_objects() if isinstance(found, numba.core.registry.CPUDispatcher)]
    return {(kernel.py_func, types) for kernel in kernels for types in kernel.signatures}

patterns = {"a*": {"pool": True}, "b*": {"joint": "fields", "score": "band"}, "c*": {"method": {"name": "cop"}}}
settings = driftband.Settings(streams=[{"match": match} | rule for match, rule in patterns.items()])
load_kernels(settings)
records = [{"stream": name, "id": 1, "ts": 1, "value": 1, "lower": 0, "upper": 2, "group": "x"} for name in "abcd"]
sides = [Decoder(settings, [side]).from_objects(records)[0] for side in ("predictions", "labels")]
before = loaded()
totals = StreamProcessor(settings).process(driftband.Events.concat(sides)).totals
assert totals.predictions_matched == 4 and before and loaded() == before, (totals, loaded() - before)
"""


def test_the_kernels_of_groups_and_of_each_pattern_are_loaded_before_the_first_record():
    subprocess.run([sys.executable, "-c", FIRST_RECORDS], check=True)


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
