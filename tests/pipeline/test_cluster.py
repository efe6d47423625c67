"""Four machines, each a network namespace joined to a bridge."""

import contextlib
import os
import shutil
import subprocess
import uuid

import pytest

from tests.brokers import LocalKafka, free_port
from tests.conftest import lacking
from tests.pipeline.rig import Rig, eventually, traffic

HOSTS = 4
NETWORK = "198.18.77"  # from the range set aside for testing


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@pytest.fixture
def hosts():
    """Their names. This machine is at .1, and they follow it."""
    if os.geteuid() or not shutil.which("ip"):
        lacking("root and iproute2, for network namespaces")
    bridge = f"db{uuid.uuid4().hex[:6]}"
    with contextlib.ExitStack() as stack:
        ip(f"link add {bridge} up type bridge")
        stack.callback(ip, f"link delete {bridge}")
        ip(f"address add {NETWORK}.1/24 dev {bridge}")
        for number, name in enumerate(names := [f"{bridge}-{number}" for number in range(HOSTS)]):
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
            ip(f"link add {name} up master {bridge} type veth peer name eth0 netns {name}")
            ip(f"-n {name} address add {NETWORK}.{2 + number}/24 dev eth0")
            ip(f"-n {name} link set eth0 up")
            ip(f"-n {name} link set lo up")
        yield names


@pytest.mark.usefixtures("own_kafka")
def test_four_machines_join_lose_a_member_and_go_on(hosts, tmp_path):
    @contextlib.contextmanager
    def cluster(members):
        addresses = ",".join(f"{NETWORK}.{2 + member}:2101" for member in members)
        with contextlib.ExitStack() as stack:
            flags = ["--brokers", outside, "--addresses", addresses, "--process-id"]
            yield [
                stack.enter_context(rig.running(*flags, str(number), prefix=["ip", "netns", "exec", hosts[member]]))
                for number, member in enumerate(members)
            ]

    port, controller, outside = free_port(), free_port(), f"{NETWORK}.1:{free_port()}"
    settings = [
        f"listeners=CLIENT://127.0.0.1:{port},BRIDGE://{outside},CONTROLLER://127.0.0.1:{controller}",
        "listener.security.protocol.map=CLIENT:PLAINTEXT,BRIDGE:PLAINTEXT,CONTROLLER:PLAINTEXT",
    ]
    flags = [word for setting in settings for word in ("--set", setting)]
    with LocalKafka(tmp_path, *flags, port=port, controller_port=controller) as kafka:
        rig = Rig(kafka.address, tmp_path, http__stalled_after="8s")
        rig.send(traffic(0, 100, streams=40))
        with cluster([0, 1, 2, 3]) as processes:
            rig.wait_for("outcomes", 4_000)
            processes[2].kill()
            assert [process.wait(60) for process in processes] == [1, 1, -9, 1]
        rig.send(traffic(100, 200, streams=40))
        with cluster([0, 1, 2, 3]) as processes:
            rig.wait_for("outcomes", 8_000)
            ip(f"link set {hosts[0]} down")  # a cable pulled: no connection is closed
            rig.send(traffic(200, 300, streams=40))
            eventually(lambda: all(process.poll() == 1 for process in processes[1:]))
            with cluster([1, 2, 3]) as survivors:
                rig.wait_for("outcomes", 12_000)
                survivors[1].terminate()
                assert [process.wait(60) for process in survivors] == [0, 0, 0]
            ip(f"link set {hosts[0]} up")
            assert processes[0].wait(120) == 1
        rig.assert_each_once()
