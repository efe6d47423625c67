"""`uv run python -m bench.soak [--faults 200] [--seed 0]`: mixed faults under steady load, and then an audit.

It starts a broker of its own, and ends with status 0 if every count is exact.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil
from confluent_kafka.admin import NewPartitions

from tests.brokers import LocalKafka
from tests.pipeline.rig import Rig, eventually, traffic

STREAMS, STEPS_A_SECOND = 50, 10
WEIGHTS = {
    "kill": 6,
    "kill one worker": 3,
    "kill while starting": 3,
    "stop": 2,
    "freeze": 2,
    "freeze and replace": 3,
    "start a second copy": 1,
    "stall the broker": 2,
    "kill the broker": 1,
    "add a partition": 1,
}


class Soak:
    def __init__(self, kafka, rig, rng):
        self.kafka, self.rig, self.rng, self.bad, self.partitions = kafka, rig, rng, 0, 4
        self.stack = None

    def feed(self, done):
        """Each step also has one repeated label, and each tenth a record that is no JSON."""
        step = 0
        while not done.wait(1 / STEPS_A_SECOND):
            sides = traffic(step, step + 1, STREAMS)
            self.rig.send(sides | {"labels": sides["labels"] + [json.dumps(sides["labels"][0]).encode()]})
            if step % 10 == 0:
                self.rig.send({"predictions": [b"{"]})
                self.bad += 1
            step += 1

    def start(self, wait=True):
        """Returns what stops the copy before it."""
        before, self.stack = self.stack, contextlib.ExitStack()
        interval = self.rng.choice(["1ms", "2s", "1h"])
        flags = ["--workers", str(self.rng.choice([1, 1, 1, 2, 2, 3])), "--set", f"state.snapshot_interval={interval}"]
        self.process = self.stack.enter_context(self.rig.running(*flags))
        if wait:
            eventually(lambda: self.check() or '"running"' in self.process.log.read_text())
        return before

    def check(self):
        assert self.process.poll() is None, self.process.log.read_text()

    def strike(self, fault):
        process, rng = self.process, self.rng
        if fault in ("freeze", "stall the broker"):
            victim = rng.choice([*family(process)][-3:]) if fault == "freeze" else self.kafka.process
            victim.send_signal(signal.SIGSTOP)
            time.sleep(rng.uniform(0.5, 7))  # some outlast the transaction's timeout
            victim.send_signal(signal.SIGCONT)
        elif fault == "kill the broker":
            self.kafka.stop()
            self.kafka.start()
        elif fault == "add a partition":
            self.partitions += 1
            wanted = NewPartitions(self.rig.topics[rng.choice(["predictions", "labels"])], self.partitions)
            self.rig.admin.create_partitions([wanted])[wanted.topic].result()
        elif fault in ("freeze and replace", "start a second copy"):
            if fault == "freeze and replace":
                os.killpg(process.pid, signal.SIGSTOP)
            with self.start():
                os.killpg(process.pid, signal.SIGCONT)
                assert process.wait(120) == 1 and "fenced" in process.log.read_text(), process.log.read_text()
        else:
            if fault == "stop":
                process.terminate()
                assert process.wait(120) == 0, process.log.read_text()
            elif fault == "kill one worker":
                rng.choice(family(process)[-2:]).kill()
                process.wait(120)
            self.stack.close()
            if fault == "kill while starting":
                self.start(wait=False)
                time.sleep(rng.uniform(1, 5))
                self.stack.close()
            self.start()


def family(process):
    return [parent := psutil.Process(process.pid), *parent.children()]


def audit(rig, bad):
    final, pairs = rig.folder / "final.json", len(rig.sent["labels"])
    rig.catch_up(FINAL_STATE=str(final))
    rig.assert_each_once()
    committed = {(e["stream"], e["id"]): e for e in rig.read("intervals")}
    every = rig.read("intervals", committed=False)
    assert all(committed[e["stream"], e["id"]] == e for e in every)
    assert len({(r["partition"], r["offset"]) for r in rig.read("rejects")}) == len(rig.read("rejects")) == bad
    alerts = [(alert["alert_id"], alert["state"]) for alert in rig.read("alerts")]
    assert len(set(alerts)) == len(alerts)
    totals = {name: count for name, count in json.loads(final.read_text())["totals"].items() if count}
    repeats = pairs // STREAMS
    expected = {"predictions": pairs, "predictions_matched": pairs, "labels": pairs + repeats, "labels_matched": pairs}
    assert totals == expected | {"labels_duplicate": repeats, "unreadable": bad, "streams": STREAMS}, totals
    return f"{pairs:,} pairs, {len(every) - pairs:,} intervals aborted and made again the same; totals {totals}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, done = random.Random(arguments.seed), threading.Event()
    faults = rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=arguments.faults)
    quick = "transaction.abort.timed.out.transaction.cleanup.interval.ms=500"
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder), "--set", quick) as kafka:
        rig = Rig(kafka.address, Path(folder), **{'kafka.client."transaction.timeout.ms"': 4_000})
        soak = Soak(kafka, rig, rng)
        (feeder := threading.Thread(target=soak.feed, args=(done,), daemon=True)).start()
        with contextlib.redirect_stdout(None):  # the rig prints each copy's log
            soak.start()
            try:
                for number, fault in enumerate(faults, 1):
                    time.sleep(rng.uniform(0, 1.5))
                    soak.check()
                    print(number, fault, file=sys.stderr, flush=True)
                    soak.strike(fault)
            finally:
                done.set()
                soak.stack.close()
        feeder.join()
        print(f"{dict(Counter(faults))}\nexact: {audit(rig, soak.bad)}")


if __name__ == "__main__":
    main()
