"""A stand-in for the Schema Registry's REST API on loopback, for confluent-kafka's real client to talk to."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from driftband.formats.protoc import describe


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, answer = self.server.answer(list(map(unquote, url.path.split("/")[1:])), parse_qs(url.query), body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class FakeRegistry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects, self.failing = [], {}, None
        self.asked, self.read_only, self.on_format = [], False, None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, query, body):
        if self.failing:
            return self.failing, {"error_code": self.failing, "message": "failing"}
        self.asked.append((path, query))
        if path[0] == "subjects" and body and len(path) == 2:
            if body not in (self.schemas[at - 1] for at in self.subjects.get(path[1], ())):
                return 404, {"error_code": 40403, "message": "Schema not found"}
        elif body and self.read_only:
            return 403, {"error_code": 40301, "message": "User is denied operation Write"}
        if query.get("format") and isinstance(self.on_format, int):
            return self.on_format, {"error_code": self.on_format, "message": "no such format"}
        if path[0] == "subjects" and body:
            if body not in self.schemas:
                self.schemas.append(body)
            schema_id, versions = self.schemas.index(body) + 1, self.subjects.setdefault(path[1], [])
            versions += [schema_id] * (schema_id not in versions)
            return 200, body | {"id": schema_id, "subject": path[1], "version": versions.index(schema_id) + 1}
        if path[0] == "subjects":
            schema_id = self.subjects[path[1]][int(path[3]) - 1]
            found = {"subject": path[1], "version": int(path[3]), "id": schema_id}
        elif path[0] == "schemas" and 0 < int(path[2]) <= len(self.schemas):
            schema_id, found = int(path[2]), {}
        else:
            return 404, {"error_code": 40403, "message": "Schema not found"}
        found |= self.schemas[schema_id - 1]
        if found.get("schemaType") == "PROTOBUF" and " " not in found["schema"] and not query.get("format"):
            found["schema"] = 'syntax = "proto3";'
        elif query.get("format") and self.on_format != "ignored" and " " in found["schema"]:
            found["schema"] = base64.b64encode(describe({"a": found["schema"]})[0].SerializeToString()).decode()
        return 200, found


def record_schema(name="Row", **fields):
    return json.dumps({"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]})
