"""`uv run --group bench python -m bench [PART...]` times the product and its rivals on real Kafka.

With no part named it runs them all, and rewrites the table in docs/benchmarks.md.
"""

import argparse
import contextlib
import re
import tempfile
from pathlib import Path

from bench import latency, library, offline, scale, throughput
from tests.brokers import ROOT, LocalKafka

PARTS = {
    "headline": throughput.headline,
    "formats": throughput.formats,
    "arrays": throughput.arrays,
    "latency": latency.rows,
    "replay": offline.replay,
    "library": lambda _: library.rows(),
    "operators": offline.operators,
    "start-up": offline.start_up,
    "backlog": scale.backlog,
    "restart": scale.restart,
    "snapshots": scale.snapshots,
    "million": scale.million,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
parser.add_argument("--brokers", help="a broker to use instead of starting one")
arguments = parser.parse_args()

lines = ["| What | Target | Measured |", "| --- | --- | --- |"]
with contextlib.ExitStack() as stack:
    brokers = arguments.brokers
    if brokers is None:
        brokers = stack.enter_context(LocalKafka(Path(stack.enter_context(tempfile.TemporaryDirectory())))).address
    for part in arguments.parts or PARTS:
        for row in PARTS[part](brokers):
            lines.append(f"| {' | '.join(row)} |")
            print(lines[-1], flush=True)

if not arguments.parts:
    page = ROOT / "docs/benchmarks.md"
    page.write_text(
        re.sub(r"^\| What \|.*\n(\|.*\n)+", lambda _: "\n".join(lines) + "\n", page.read_text(), flags=re.M)
    )
