"""Made-up outcomes, alerts and streams, and servers that stand in for people's tools."""

import argparse
import contextlib
import importlib
import json
import socket
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl

from driftband.formats.files import read_table
from driftband.observe.service import Service
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Outcomes, Results, StreamStats, Totals
from driftband.schemas.columns import objects
from driftband.schemas.notices import Alert
from driftband.schemas.settings import parse_settings

START_MS = 1_767_225_600_000


def outcomes(streams, steps, labels, level=0.9, **more):
    """Each interval is -1.645 to 1.645, and a step is a second."""
    labels, size = np.asarray(labels, float), len(labels)
    return Outcomes(
        stream=objects(streams),
        id=np.full(size, "", object),
        ts=(START_MS + 1_000 * np.asarray(steps)) * 1_000_000,
        value=np.zeros(size),
        level=np.broadcast_to(level, size),
        lower=np.full(size, -1.645),
        upper=np.full(size, 1.645),
        label=labels,
        covered=np.abs(labels) <= 1.645,
        status=np.zeros(size, np.int8),
        **more,
    )


def fleet(names, steps, seed=0):
    """A round of every stream for each of `steps`."""
    labels = np.random.default_rng(seed).normal(size=len(names) * len(steps))
    return outcomes(list(names) * len(steps), np.repeat(steps, len(names)), labels)


def alert(stream, step=0, state="firing", severity="page"):
    return Alert(
        alert_id=f"{stream}/drift",
        stream=stream,
        kind="drift",
        state=state,
        ts=START_MS + 1_000 * step,
        severity=severity,
        message="Errors have tripled.",
    )


def results(*batches, alerts=(), **totals):
    return Results(Totals(**totals), outcomes=list(batches), alerts=list(alerts))


def stream_stats(names, covered=90):
    hundreds = [np.full(len(names), 100)] * 3
    return StreamStats(
        objects(names),
        *hundreds,
        waiting=np.zeros(len(names), int),
        judged=hundreds[0],
        covered=np.broadcast_to(covered, len(names)),
        level=np.full(len(names), 0.9),
        mean_width=np.full(len(names), 3.29),
        last_ts=np.full(len(names), START_MS * 1_000_000),
    )


class FixedStreams:
    def __init__(self, names=(), alerts=(), **totals):
        self.stream_stats, self.open_alerts = lambda: stream_stats(names), lambda: list(alerts)
        self.totals, self.silences = lambda: Totals(**totals), {}
        self.inspector = StreamProcessor(parse_settings({})).inspector


class IncidentFile:
    """Stands in for the control topic."""

    def __init__(self, folder):
        self._file = folder / "incidents"

    def load(self):
        return self._file.read_bytes() if self._file.exists() else None

    def save(self, value):
        self._file.write_bytes(value)


class HistoryRecords(dict):
    """Stands in for the history topic."""

    room = 1_000_000

    def load(self):
        return {name: value for name, value in self.items() if value}

    def save(self, records):
        self.update(records)


def service_for(settings, process=0, processes=1, history=None):
    stores = IncidentFile(settings.state.dir), HistoryRecords() if history is None else history
    return Service(settings, process, ["127.0.0.1"] * processes, *stores)


def sensor(stream, rows, noise=1.0, seed=0, first=0, **columns):
    """A table for `replay`, with a row a minute."""
    step = np.arange(first, first + rows)
    prediction = 20 + 3 * np.sin(step / 40)
    label = prediction + noise * np.random.default_rng(seed).normal(size=rows)
    table = {"stream": stream, "ts": START_MS + 60_000 * step, "prediction": prediction, "label": label}
    return pl.DataFrame(table | columns)


class Fed:
    """A real processor behind a service, with tables in place of Kafka."""

    def __init__(self, service, settings):
        self.service, self.url, self._settings = service, service.address.url, settings
        self.processor = StreamProcessor(settings)
        service.adopt(self.processor)
        service.observe(results())

    def feed(self, *tables):
        pl.concat(tables).write_csv(path := self._settings.state.dir / "fed.csv")
        for events, rejects in read_table(path, self._settings, 1):
            with self.processor.inspector.lock:
                found = self.processor.process(events)
            found.rejects += rejects
            self.service.observe(found)


def settings_in(folder, **table):
    return parse_settings({"state": {"dir": folder}} | table)


def parse_command(name, *words):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"driftband.cli.{name}").add_arguments(parser)
    return parser.parse_args(words)


def two_free_ports():
    """The first of two in a row."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", 0)) as first:
            socket.create_server(("127.0.0.1", first.getsockname()[1] + 1)).close()
            return first.getsockname()[1]


def get(url, **headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def eventually(look, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if found := look():
                return found
        time.sleep(0.1)
    raise AssertionError("it never happened")


class Receiver(ThreadingHTTPServer):
    """A webhook that keeps what it accepts, and answers with `status`."""

    def __init__(self):
        self.posts, self.headers, self.attempts, self.status = [], [], 0, 200
        super().__init__(("127.0.0.1", 0), _Accept)
        self.url = f"http://127.0.0.1:{self.server_port}/hook-secret"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Accept(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.status
        if status == 200:
            self.server.headers.append(self.headers)
            self.server.posts.append(json.loads(body))
        self.server.attempts += 1
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(b"ok")  # as Slack answers

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
