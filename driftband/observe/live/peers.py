"""Finding and asking a pipeline's processes, even when another pipeline has taken their usual ports."""

import contextlib
import hashlib
import http.client
import ipaddress
import json
import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import orjson

from driftband.schemas.settings import Settings
from driftband.schemas.settings.serving import DEFAULT_PORT

IDENTITY_HEADER = "Driftband-Pipeline"
MOST_STREAMS = 10_000


class Unreachable(Exception):
    """Nothing answered, or another pipeline did."""


class Address(NamedTuple):
    host: str
    port: int
    identity: str
    prefix: str = ""  # of the path, behind a proxy

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}{self.prefix}"

    def ask(self, path: str, timeout: float = 20, **query: Any) -> Any:
        """An empty `identity` accepts any pipeline."""
        connection = http.client.HTTPConnection(self.host, self.port, timeout=timeout)
        try:
            connection.request("GET", f"{self.prefix}{path}?{urlencode(query)}")
            response = connection.getresponse()
            found = response.getheader(IDENTITY_HEADER)
            if not found or self.identity not in ("", found):
                raise Unreachable(f"{self.url} belongs to another pipeline or program")
            if response.status != 200:
                raise Unreachable(f"{self.url} answered with status {response.status}")
            return orjson.loads(response.read())
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"no answer from {self.url} ({error})") from None
        finally:
            connection.close()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Peers:
    def __init__(self, settings: Settings, hosts: list[str], process: int) -> None:
        self.hosts = ["127.0.0.1" if is_loopback(host.strip("[]")) else host.strip("[]") for host in hosts]
        self.process = process
        self.everyone = list(range(len(hosts)))
        self.on_this_machine = [p for p in self.everyone if self.hosts[p] == self.hosts[process]]
        pipeline = [settings.name, settings.kafka.brokers, settings.topics.outputs]
        self.identity = hashlib.sha256(json.dumps(pipeline).encode()).hexdigest()[:16]
        # Where this pipeline's processes, and `status`, look for a port that is not the usual one.
        place = hashlib.sha256(f"{settings.state.dir.resolve()} {settings.name}".encode()).hexdigest()[:16]
        self._folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "driftband/live", place)
        self._first_port = settings.http.port or DEFAULT_PORT
        self._own_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.http.host, settings.http.host)

    def usual_port(self, process: int) -> int:
        return self._first_port + self.hosts[:process].count(self.hosts[process])

    def address(self, process: int) -> Address:
        if process not in self.on_this_machine:
            return Address(self.hosts[process], self.usual_port(process), self.identity)
        return _read(self._address_file(process)) or Address(self._own_host, self.usual_port(process), self.identity)

    def announce(self, port: int) -> Address:
        address = Address(self._own_host, port, self.identity)
        with contextlib.suppress(OSError):  # with no disk, only the usual port can be found
            self._folder.mkdir(parents=True, exist_ok=True)
            self._address_file(self.process).write_text(json.dumps(address._asdict()))
        return address

    def withdraw(self, address: Address) -> None:
        # A second copy of the pipeline may have put its own there since.
        if _read(self._address_file(self.process)) == address:
            with contextlib.suppress(OSError):
                self._address_file(self.process).unlink()
                self._folder.rmdir()

    def _address_file(self, process: int) -> Path:
        return self._folder / f"address-{process}.json"


def _read(path: Path) -> Address | None:
    try:
        return Address(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
