"""`driftband demo`: simulated sensors through an embedded broker."""

import tempfile
import threading
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from driftband.cli.options import add_brokers_flag, add_settings_flags, settings_from
from driftband.cli.progress import explain_compilation
from driftband.cli.run import stop_on_signals

if TYPE_CHECKING:
    from driftband.schemas.batches import Results

_SHOWN_EVERY = 100
_DRAIN_SECONDS = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="folder for the results (a temporary one)")
    parser.add_argument(
        "--traffic-only", action="store_true", help="only send the simulated sensors to --brokers, until stopped"
    )
    add_brokers_flag(parser)
    add_settings_flags(parser)


class _Narrator:
    def __init__(self, stream: str) -> None:
        self._stream, self._seen = stream, 0
        self.started = threading.Event()

    def observe(self, results: "Results") -> None:
        self.started.set()
        for outcomes in results.outcomes:
            for row in (outcomes.stream == self._stream).nonzero()[0]:
                self._seen += 1
                if self._seen % _SHOWN_EVERY == 0:
                    bounds = f"[{outcomes.lower[row]:5.2f}, {outcomes.upper[row]:5.2f}]"
                    print(
                        f"{self._stream} #{self._seen:<5} forecast {outcomes.value[row]:5.2f}   "
                        f"{outcomes.level[row]:.0%} interval {bounds}   "
                        f"reading {outcomes.label[row]:5.2f}{'' if outcomes.covered[row] else '   missed'}",
                        flush=True,
                    )
        for alert in results.alerts:
            print(f"ALERT {alert.kind} {alert.state} ({alert.severity}): {alert.message}", flush=True)


def execute(arguments: Namespace) -> None:
    retry = stop_on_signals()
    settings = settings_from(arguments)

    from driftband.dataflows import demo
    from driftband.dataflows.kafka.clients import Clients
    from driftband.dataflows.kafka.topics import Topics

    inputs = [*settings.topics.of("predictions"), *settings.topics.of("labels")]
    if arguments.traffic_only:
        Topics(Clients(settings), retry).create(inputs)
        demo.send_traffic(settings, retry, readings=None, pace=0.1, step_ms=100)
        return

    from driftband.dataflows.recording import Recording
    from driftband.dataflows.run import run

    explain_compilation()
    out = arguments.out or Path(tempfile.mkdtemp(prefix="driftband-demo-"))
    recording, narrator = Recording(out, ["simulated sensors"]), _Narrator(demo.BROKEN)

    def simulate() -> None:
        narrator.started.wait()
        print(
            f"{len(demo.SENSORS)} sensors through Kafka. {demo.BROKEN} breaks at reading {demo.BREAKS_AT}.\n",
            flush=True,
        )
        demo.send_traffic(settings, retry, demo.ROUND, pace=0.002, step_ms=60_000)
        deadline = time.monotonic() + _DRAIN_SECONDS
        while recording.summary.totals.labels < demo.ROUND * len(demo.SENSORS) and time.monotonic() < deadline:
            time.sleep(0.05)
        retry.stop_requested = True

    with demo.embedded_broker() as address, tempfile.TemporaryDirectory() as state:
        settings = settings.model_copy(
            update={
                "kafka": type(settings.kafka)(brokers=address),
                "state": type(settings.state)(dir=Path(state)),
                "notify": type(settings.notify)(),
            }
        )
        Topics(Clients(settings), retry).create(inputs)
        threading.Thread(target=simulate, daemon=True).start()
        processor = run(settings, retry, observers=[recording.write, narrator.observe])
    assert processor
    recording.finish(processor)
    print(f"\n{recording.summary}\nreport: {out / 'report.html'}")
