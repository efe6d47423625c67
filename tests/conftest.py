import os

import pytest

from tests.brokers import ROOT, best_broker, can_run_local_kafka


def lacking(what):
    """Skip visibly on a developer's machine; fail in CI, which must prove everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with best_broker(tmp_path_factory.mktemp("kafka")) as found:
        yield found


@pytest.fixture(scope="session")
def kafka(broker):
    """The address of a real broker that auto-creates topics."""
    if not broker.real:
        lacking("a real Kafka broker: Java 17 and Maven, Docker, or DRIFTBAND_TEST_BROKERS")
    return broker.address


@pytest.fixture(scope="session")
def own_kafka():
    """For tests that start a broker of their own with `LocalKafka`."""
    if not can_run_local_kafka():
        lacking("Java 17 and Maven")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public evaluation data, which is not part of the project."""
    folder = os.environ.get("DRIFTBAND_TEST_DATA")
    if not folder:
        pytest.skip("needs the public evaluation data: set DRIFTBAND_TEST_DATA to its folder")
    return ROOT / folder
