"""A relay to the test's S3 server that records each request, and lets a test act on it.

It runs in the test's process, for what depends on a request's body or moment. For plain faults, use `proxy`.
"""

import http.client
import re
import threading
import time
from dataclasses import dataclass
from html import unescape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    body: bytes
    started: float
    ended: float = float("inf")
    status: int = 0

    @property
    def deletes(self):
        """The keys that it deletes, but for Tarn's own."""
        keys = re.findall("<Key>(.*?)</Key>", self.body.decode()) if "?delete" in self.path else []
        return [unescape(key) for key in keys if "_tarn/" not in key]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, body, time.monotonic())
        self.server.seen.append(request)
        status, answer, *headers = self.server.intercept(request) or self.forward(body)
        if (rewritten := self.server.rewrite(answer)) != answer:
            answer, headers = rewritten, [header for header in headers if header[0] != "Content-Length"]
        request.status, request.ended = status, time.monotonic()
        self.send_response_only(status)
        for name, value in {"Content-Length": len(answer), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def forward(self, body):
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port, timeout=60)
        try:
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            headers = [header for header in response.getheaders() if header[0] != "Transfer-Encoding"]
            return response.status, response.read(), *headers
        finally:
            upstream.close()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class Relay(ThreadingHTTPServer):
    """`intercept(request)` runs first, and may answer in the server's place with (status, body).
    `rewrite(body)` may change each answer."""

    request_queue_size = 128

    def __init__(self, tarn, server):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream_port = server.port
        self.seen = []
        self.intercept = lambda request: None
        self.rewrite = lambda body: body
        tarn.env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Tests kill clients on purpose."""

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()

    def deletes(self):
        return [request for request in self.seen if request.deletes]
