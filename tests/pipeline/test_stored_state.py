"""State stored by any release must open, whole. Samples in `stored/` are never remade.

`uv run python -m tests.pipeline.test_stored_state BROKERS` adds the sample of a new format.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from driftband.formats.stored import FORMAT
from tests.pipeline.rig import Rig, traffic

SAMPLES = Path(__file__).with_name("stored")
METHODS = {"sensor-1": "cop", "sensor-2": "aci", "sensor-3": "dtaci"}
STREAMS, STEPS = 4, 360


def prepare(brokers, folder):
    rig = Rig(brokers, folder, partitions=(1, 1), level=[0.8, 0.9])
    patterns = (f'[[streams]]\nmatch = "{stream}"\nmethod.name = "{name}"\n' for stream, name in METHODS.items())
    rig.config.write_text(rig.config.read_text() + "".join(patterns))
    return rig


def history():
    """It ends with an open alert, and a prediction of each stream waiting."""
    sides = traffic(0, STEPS, STREAMS, breaks_at=STEPS - 40)
    return sides | {"labels": sides["labels"][:-STREAMS]}, sides["labels"][-STREAMS:]


def go_on(rig, *flags):
    """What follows the stored state: the awaited labels, a duplicate, and enough calm to resolve the alert."""
    (past, awaited), more = history(), traffic(STEPS, STEPS + 300, STREAMS)
    before = {role: len(rig.read(role)) for role in ("intervals", "outcomes", "alerts")} if not flags else {}
    rig.send({"predictions": past["predictions"][-1:] + more["predictions"], "labels": awaited + more["labels"]})
    rig.catch_up(*flags)
    last = [e for e in rig.read("intervals") if e["id"] in (str(STEPS), str(STEPS + 299))]
    return {
        "counts": {role: len(rig.read(role)) - before.get(role, 0) for role in ("intervals", "outcomes")},
        "resolved": [alert["alert_id"] for alert in rig.read("alerts") if alert["state"] == "resolved"],
        "bounds": [
            e[side]
            for e in sorted(last, key=lambda e: (e["stream"], e["id"], e["level"]))
            for side in ("lower", "upper")
        ],
    }


@pytest.mark.parametrize("number", [2])
def test_a_stored_folder_goes_on_as_it_would_have(kafka, tmp_path, number):
    with tarfile.open(SAMPLES / f"format-{number}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    # Its own topics and journal are long gone, so it is told to go on with new ones.
    found = go_on(prepare(kafka, tmp_path), "--recover")
    assert found["counts"] == expected["counts"]
    assert found["resolved"] == expected["resolved"] != []
    assert found["bounds"] == pytest.approx(expected["bounds"], rel=1e-4)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rig = prepare(sys.argv[1], folder)
        rig.send(history()[0])
        rig.catch_up()
        shutil.copytree(rig.state / "snapshots", folder / "snapshots")
        (folder / "expected.json").write_text(json.dumps(go_on(rig)))
        with tarfile.open(SAMPLES / f"format-{FORMAT}.tar.xz", "x:xz") as archive:
            archive.add(folder / "snapshots", "state/snapshots")
            archive.add(folder / "expected.json", "expected.json")
