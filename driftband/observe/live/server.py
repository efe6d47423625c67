"""The listener. Every path only reads."""

import errno
import logging
import math
import socket
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from driftband.errors import UserError
from driftband.observe import page
from driftband.observe.live.peers import IDENTITY_HEADER, MOST_STREAMS, is_loopback
from driftband.observe.live.pipeline import Pipeline
from driftband.observe.ranking import SORTED_BY, WORST_FIRST
from driftband.schemas.settings.serving import HttpSettings

log = logging.getLogger(__name__)

_TEXT, _JSON = "text/plain; charset=utf-8", "application/json"
_FURTHEST_OFFSET = 100_000  # each process has to send all the rows before it


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, settings: HttpSettings, pipeline: Pipeline, port: int) -> None:
        self.settings, self.pipeline = settings, pipeline
        self.address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        super().__init__((settings.host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a connection to the live view broke", exc_info=True)

    def serves(self, host_header: str) -> bool:
        """A web page can point its own domain at loopback, and would then be allowed to read the answers."""
        name = urlsplit(f"//{host_header}").hostname or ""
        public = urlsplit(self.settings.public_url or "").hostname
        return not is_loopback(self.settings.host) or is_loopback(name) or name == public


def listen(settings: HttpSettings, pipeline: Pipeline) -> Server:
    port = pipeline.peers.usual_port(pipeline.peers.process)
    try:
        return Server(settings, pipeline, port)
    except OSError as error:
        if settings.port is None and error.errno == errno.EADDRINUSE:
            return Server(settings, pipeline, 0)
        raise UserError(
            f"cannot listen on {settings.host}:{port} ({error.strerror}); change http.host or http.port"
        ) from None


def _table_query(query: dict[str, str]) -> dict[str, Any]:
    limit, offset, sort = int(query.get("limit", 500)), int(query.get("offset", 0)), query.get("sort", WORST_FIRST)
    if not 0 <= limit <= MOST_STREAMS or not 0 <= offset <= _FURTHEST_OFFSET:
        raise ValueError(f"limit must be from 0 to {MOST_STREAMS}, and offset from 0 to {_FURTHEST_OFFSET}")
    if sort.removeprefix("-") not in SORTED_BY:
        raise ValueError(f"sort must be one of {', '.join(SORTED_BY)}, after a minus for descending order")
    return {"limit": limit, "offset": offset, "sort": sort, "find": query.get("find", "")}


def _chart_query(query: dict[str, str]) -> dict[str, Any]:
    """Checked here, or a peer's refusal would look like its absence."""
    given = {
        name: kind(query[name]) for name, kind in (("points", int), ("start", float), ("end", float)) if name in query
    }
    if given.get("points", 1) < 1 or not given.get("start", -math.inf) <= given.get("end", math.inf):
        raise ValueError("points must be at least 1, and start no later than end")
    return given


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        try:
            status, kind, body = self._answer()
        except (ValueError, TypeError, KeyError) as error:
            status, kind, body = HTTPStatus.BAD_REQUEST, _TEXT, f"bad request: {error}\n".encode()
        except Exception:
            log.exception("the live view failed")
            status, kind, body = HTTPStatus.INTERNAL_SERVER_ERROR, _TEXT, b"see the pipeline's log\n"
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header(IDENTITY_HEADER, self.server.pipeline.peers.identity)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes and scrapes would drown the log."""

    def _answer(self) -> tuple[HTTPStatus, str, bytes]:
        if not self.server.serves(self.headers.get("Host", "localhost")):
            return HTTPStatus.FORBIDDEN, _TEXT, b"unknown host name; set http.public_url to allow it\n"
        url, pipeline = urlsplit(self.path), self.server.pipeline
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        match url.path.split("/")[1:]:
            case [""]:
                return HTTPStatus.OK, "text/html; charset=utf-8", page.render()
            case ["api", "overview"]:
                return HTTPStatus.OK, _JSON, page.to_json(pipeline.overview(**_table_query(query)))
            case ["api", "stream"]:
                return HTTPStatus.OK, _JSON, page.to_json(pipeline.stream(query["name"], **_chart_query(query)))
            case ["process", question] if question in pipeline.own.QUESTIONS:
                return HTTPStatus.OK, _JSON, page.to_json(getattr(pipeline.own, question)(**query))
            case ["metrics"]:
                from driftband.observe.live.metrics import exposition

                vitals, _ = pipeline.gather(pipeline.peers.on_this_machine, "vitals", with_streams="yes")
                return (HTTPStatus.OK, "text/plain; version=0.0.4; charset=utf-8", exposition(pipeline.name, vitals))
            case ["healthz" | "readyz" as probe]:
                found = pipeline.condition()
                good = found == "running" if probe == "readyz" else found != "stalled"
                return HTTPStatus.OK if good else HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, f"{found}\n".encode()
        return HTTPStatus.NOT_FOUND, _TEXT, b"not found\n"
