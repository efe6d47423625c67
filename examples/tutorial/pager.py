"""A webhook receiver that prints each page: `pager.py PORT`."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Pager(BaseHTTPRequestHandler):
    def do_POST(self):
        page = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(f"pager: {page['incident']} {page['text']}", flush=True)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        """The page itself is all that is worth printing."""


HTTPServer(("127.0.0.1", int(sys.argv[1])), Pager).serve_forever()
