"""TLS, SASL and ACLs on a broker of our own, with the settings of docs/security.md."""

import base64
import json
import re
import subprocess
import time

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.brokers import ROOT, LocalKafka, free_port
from tests.messages.topics import Pipeline

PAGE = (ROOT / "docs/security.md").read_text()
SCRAM_SETTINGS, OAUTH_SETTINGS = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)[:2]
PASSWORD = "correct-horse"
tokens_asked = []


def token(config):
    """An unsigned JWT, which Kafka's default validator accepts."""
    tokens_asked.append(config)
    claims = {"sub": "driftband", "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
    return b".".join(part.rstrip(b"=") for part in parts).decode() + ".", claims["exp"]


@pytest.fixture(scope="module")
def secure(own_kafka, tmp_path_factory):
    """A broker whose plain listener is the administrator's, and whose other one needs TLS and SASL."""
    folder, (port, secure_port, controller_port) = (tmp_path_factory.mktemp("secure"), [free_port() for _ in "123"])
    store = ["-keystore", folder / "keys.p12", "-storepass", "changeit", "-alias", "broker"]
    identity = ["-keyalg", "EC", "-dname", "CN=127.0.0.1", "-ext", "SAN=ip:127.0.0.1"]
    for action in (["-genkeypair", *identity], ["-exportcert", "-rfc", "-file", folder / "ca.pem"]):
        subprocess.run(["keytool", *action, *store], check=True, capture_output=True)
    modules = {
        "scram-sha-512": "scram.ScramLoginModule required",
        "plain": f'plain.PlainLoginModule required user_driftband="{PASSWORD}"',
        "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"',
    }
    ports = {"CLIENT": port, "SECURE": secure_port, "CONTROLLER": controller_port}
    properties = {
        "listeners": ",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items()),
        "listener.security.protocol.map": "CLIENT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT",
        "ssl.keystore.location": folder / "keys.p12",
        "ssl.keystore.password": "changeit",
        "sasl.enabled.mechanisms": ",".join(modules).upper(),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    for name, module in modules.items():
        properties[f"listener.name.secure.{name}.sasl.jaas.config"] = f"org.apache.kafka.common.security.{module};"
    arguments = [word for key, value in properties.items() for word in ("--set", f"{key}={value}")]
    arguments += ["--controller-port", str(controller_port), "--format-arg", "--add-scram"]
    arguments += ["--format-arg", f"SCRAM-SHA-512=[name=driftband,password={PASSWORD}]"]
    with LocalKafka(folder, *arguments, port=port) as broker:
        broker.secure_address = f"127.0.0.1:{secure_port}"
        yield broker


def grant_documented_rights(pipeline):
    names = {"Input topics": ["predictions", "labels"], "Output topics": ["intervals", "outcomes", "alerts", "rejects"]}
    resources = {row: [(ResourceType.TOPIC, pipeline.topic(name)) for name in own] for row, own in names.items()}
    internal = [(ResourceType.TOPIC, f"{pipeline.name}.{role}") for role in ("journal", "control", "snapshots")]
    resources["Topics `NAME.journal`, `NAME.control`, `NAME.snapshots`"] = internal
    resources["Transactional ids that begin with `NAME.`"] = [(ResourceType.TRANSACTIONAL_ID, f"{pipeline.name}.")]
    resources["Group `NAME`"] = [(ResourceType.GROUP, pipeline.name)]
    for role in ("history", "commands"):
        resources[f"Topic `NAME.{role}`"] = [(ResourceType.TOPIC, f"{pipeline.name}.{role}")]
    bindings = [
        AclBinding(
            *resource,
            ResourcePatternType.PREFIXED if resource[1].endswith(".") else ResourcePatternType.LITERAL,
            "User:driftband",
            "*",
            AclOperation[right.upper()],
            AclPermissionType.ALLOW,
        )
        for row, own in resources.items()
        for right in re.findall(r"`(\w+)`", re.search(rf"\| {re.escape(row)} \|(.*?)\|", PAGE)[1])
        for resource in own
    ]
    admin = AdminClient(pipeline.client)
    for future in admin.create_acls(bindings).values():
        future.result()


def pipeline_on(secure, folder, settings):
    pipeline = Pipeline(secure.address, folder, settings)
    pipeline.flags += ["--brokers", secure.secure_address]
    pipeline.set({"kafka.client.ssl.ca.location": secure.folder / "ca.pem"})
    grant_documented_rights(pipeline)
    for topic in ("predictions", "labels"):
        pipeline.produce(topic, [b'{"id":1,"value":2}'], "pump")
    return pipeline


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "PLAIN"])
def test_a_password_over_tls(mechanism, secure, tmp_path, monkeypatch, capfd):
    pipeline = pipeline_on(secure, tmp_path, SCRAM_SETTINGS.replace("SCRAM-SHA-512", mechanism))
    monkeypatch.setenv("DRIFTBAND_KAFKA__CLIENT__SASL_PASSWORD", "wrong-donkey")
    assert pipeline.command("run", "--until-caught-up") == 2
    # The tests' own clients log under the default id, and may outlive their brokers.
    (line,) = [line for line in capfd.readouterr().err.splitlines() if "|rdkafka#" not in line]
    assert "Authentication failed" in line and "kafka.client" in line and "wrong-donkey" not in line

    monkeypatch.setenv("DRIFTBAND_KAFKA__CLIENT__SASL_PASSWORD", PASSWORD)
    assert pipeline.command("check") == 0
    for _ in ("start", "resume"):
        assert pipeline.command("run", "--until-caught-up") == 0
    assert len(pipeline.read("intervals")) == len(pipeline.read("outcomes")) == 1
    assert PASSWORD not in "".join(capfd.readouterr())
    stored = [value for role in ("journal", "control") for value in pipeline.read(role, ".") if value]
    assert stored and not any(PASSWORD.encode() in content for content in stored)


def test_an_untrusted_certificate_is_refused(secure, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("DRIFTBAND_KAFKA__CLIENT__SASL_PASSWORD", PASSWORD)
    pipeline = Pipeline(secure.address, tmp_path, re.sub(r"ssl\.ca\.location.*", "", SCRAM_SETTINGS))
    pipeline.flags += ["--brokers", secure.secure_address]
    assert pipeline.command("check") == 2
    assert "certificate" in capfd.readouterr().err


def test_the_oauth_callback_signs_every_client_in(secure, tmp_path):
    pipeline = pipeline_on(secure, tmp_path, OAUTH_SETTINGS)
    pipeline.set({"kafka.oauth_callback": f"{__name__}:token"})
    assert pipeline.command("check") == 0
    assert pipeline.command("run", "--until-caught-up") == 0
    assert set(tokens_asked) == {"audience=kafka"}
    assert len(pipeline.read("outcomes")) == 1
