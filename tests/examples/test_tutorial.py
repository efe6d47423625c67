"""Types docs/tutorial.md into a shell, and waits for what it says will appear. Only the ports are changed."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.brokers import ROOT, free_port
from tests.observe.samples import eventually, get, two_free_ports

PATIENCE_SECONDS = 300  # for one step, which may compile every kernel on a busy machine
DONE = "the commands ended with status"


def pattern(line):
    """Numbers vary, but for those of pumps. `...` and the gap between columns stand for anything."""
    parts = re.split(r" ?\.\.\.| {2,}", line)
    return ".*".join(r"[\d.,]+".join(map(re.escape, re.split(r"(?<!pump-)\d[\d.,]*", part))) for part in parts)


class Reader:
    def __init__(self, text, shell, screen):
        self._blocks = re.findall(r"```(sh|text)\n(.*?)```", text, re.DOTALL)
        self._shell, self._screen = shell, screen

    @property
    def has_finished(self):
        return not self._blocks

    def skip(self):
        return self._blocks.pop(0)[1]

    def step(self):
        """Run the next commands, and return what was printed by the time that the page's sample of it had been."""
        commands, deadline = self.skip(), time.monotonic() + PATIENCE_SECONDS
        sample = self.skip() if self._blocks and self._blocks[0][0] == "text" else ""
        # An indented line goes on with an alert's message, whose words depend on the readings.
        wanted = [f"{DONE} 0", *(pattern(line) for line in sample.splitlines() if not line.startswith(" "))]
        self._screen.read()
        printed = self._type(commands)
        while missing := [each for each in wanted if not re.search(each, printed)]:
            assert time.monotonic() < deadline and not re.search(f"{DONE} [1-9]", printed), (missing, printed)
            if DONE in printed and commands.startswith("driftband status"):  # it was asked before the first labels
                printed = self._type(commands)
            time.sleep(0.2)
            printed += self._screen.read()
        return printed

    def _type(self, commands):
        print(f"{commands}echo {DONE} $?", file=self._shell.stdin, flush=True)
        return ""


@pytest.fixture
def view_port():
    return free_port()


@pytest.fixture
def reader(own_kafka, view_port, tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text()
    for usual, free in (("9092", two_free_ports()), ("9099", free_port())):
        text = re.sub(rf"\b{usual}\b", str(free), text)
    for folder in ("deploy", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "DRIFTBAND_HTTP__PORT": str(view_port),
        "DRIFTBAND_LOG__FORMAT": "text",  # as on a terminal
    }
    log, options = tmp_path / "screen", {"cwd": tmp_path, "env": os.environ | variables, "start_new_session": True}
    with (
        log.open("a") as output,
        log.open() as screen,
        subprocess.Popen("bash", stdin=subprocess.PIPE, stdout=output, stderr=output, text=True, **options) as shell,
    ):
        yield Reader(text, shell, screen)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    print(log.read_text())


def pages(printed):
    return re.findall(r"pager: (page-\d+) \[(\w+)\] driftband: (\S+):", printed)


def test_the_tutorial_does_what_it_says(reader, view_port, tmp_path):
    def streams():
        return json.loads(get(f"http://127.0.0.1:{view_port}/api/overview")[1])["streams"]

    def open_pages(stream):
        return [(alert["kind"], alert["message"]) for alert in stream["open"] if alert["severity"] == "page"]

    assert reader.skip().startswith("uv sync")  # the tests already run in that environment
    for _ in ("Kafka", "check", "run", "status"):
        assert not pages(reader.step())
    eventually(lambda: min(stream["labels"] for stream in streams()) >= 600)  # the minute of history
    assert [stream["coverage"] for stream in streams()] == pytest.approx([0.9] * 3, abs=0.03)

    ((incident, *news),) = pages(reader.step())
    assert news == ["firing", "pump-2"]
    worst, *others = streams()
    assert worst["stream"] == "pump-2" and "drift" in dict(open_pages(worst)) and not any(map(open_pages, others))

    printed = reader.step()
    assert "Killed" in printed and pages(printed) == [(incident, "firing", "pump-2")]
    eventually(lambda: any(set(open_pages(worst)) <= set(open_pages(stream)) for stream in streams()))
    assert streams()[0]["coverage"] == pytest.approx(0.9, abs=0.03)

    assert pages(reader.step()) == [(incident, "resolved", "pump-2")]

    printed = reader.step()
    (sent,) = re.findall(r"pumps: sent ([\d,]+)", printed)
    assert f"intervals: {sent}; missing 0, repeated 0\noutcomes: {sent}; missing 0, repeated 0\n" in printed
    assert re.search(r"alerts: [1-9]\d*; repeated 0\nintervals in warm-up: 57\n", printed)

    reader.step()
    assert reader.has_finished and not (tmp_path / "out/tutorial").exists()
