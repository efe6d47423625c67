import contextlib
import os
import shutil
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest

from tests.brokers import can_run_local_kafka, free_port
from tests.conftest import lacking

VERSION = "2.3.1.Final"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "driftband")


def apicurio_jar():
    if not (home := CACHE / f"apicurio-{VERSION}").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as fetch:
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            command = ["mvn", "--batch-mode", "--quiet", "dependency:copy", artifact, f"-DoutputDirectory={fetch}"]
            subprocess.run(command, cwd=fetch, check=True)
            shutil.unpack_archive(next(Path(fetch).glob("*.tar.gz")), Path(fetch, "app"))
            Path(fetch, "app").rename(home)  # last, so that an interrupted fetch leaves no half-filled cache
    return next(home.glob("*-runner.jar"))


def answers(url):
    with contextlib.suppress(OSError), urllib.request.urlopen(f"{url}/subjects", timeout=5):
        return True


@pytest.fixture(scope="session")
def real_registry(tmp_path_factory):
    """The address of a real schema registry: Apicurio's, through its Confluent API."""
    if url := os.environ.get("DRIFTBAND_TEST_REGISTRY"):
        yield url
        return
    if not can_run_local_kafka():
        lacking("a real schema registry: Java 17 and Maven, or DRIFTBAND_TEST_REGISTRY")
    jar, port, log = apicurio_jar(), free_port(), tmp_path_factory.mktemp("registry") / "log"
    url, deadline = f"http://127.0.0.1:{port}/apis/ccompat/v6", time.monotonic() + 300
    command = ["java", "-Xmx512m", "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-jar", jar]
    with log.open("w") as output, subprocess.Popen(command, cwd=log.parent, stdout=output, stderr=output) as process:
        try:
            while not answers(url):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
                time.sleep(0.3)
            yield url
        finally:
            process.kill()
