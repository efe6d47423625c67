"""`uv run --group bench python -m bench [PART...]` times the product and its rivals on real Kafka.

Each part rewrites its own table in docs/benchmarks.md.
"""

import argparse
import contextlib
import re
import tempfile
from pathlib import Path

from bench import latency, library, offline, scale, sharing_speed, throughput
from tests.brokers import ROOT, LocalKafka

PARTS = {
    "rivals": [throughput.rivals],
    "latency": [latency.rows],
    "shapes": [throughput.shapes],
    "sharing": [sharing_speed.speed],
    "replay": [offline.replay, offline.start_up],
    "library": [lambda _: library.rows(), offline.operators],
    "workers": [throughput.workers],
    "state": [scale.backlog, scale.restart, scale.snapshots, scale.million],
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
parser.add_argument("--brokers", help="a broker to use instead of starting one")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")

with contextlib.ExitStack() as stack:
    brokers, page = arguments.brokers, ROOT / "docs/benchmarks.md"
    if brokers is None:
        brokers = stack.enter_context(LocalKafka(Path(stack.enter_context(tempfile.TemporaryDirectory())))).address
    for part in arguments.parts or PARTS:
        lines = []
        for what, measured in (row for rows in PARTS[part] for row in rows(brokers)):
            lines.append(f"| {what} | {measured} |\n")
            print(lines[-1], end="", flush=True)
        text = page.read_text()
        table = re.search(rf"<!-- {part} -->\n\n?\|.*\n\|.*\n((?:\|.*\n)*)", text)
        page.write_text(text[: table.start(1)] + "".join(lines) + text[table.end(1) :])
