"""Catalogs whose entries a test sets, for the tables of tests/table/iceberg/writer.py."""

import contextlib
import json
import sqlite3
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit


def pointer(table, index=-1):
    return table.uri(table.written[index])


class Sql:
    """The newer schema of the SQL catalog, in a SQLite file."""

    def __init__(self, path):
        self.path, self.uri = path, f"sqlite:///{path}"
        self.run("CREATE TABLE iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, "
                 "previous_metadata_location, iceberg_type, PRIMARY KEY (catalog_name, table_namespace, table_name))")

    def run(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.path)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            db.execute(statement, values)

    def set(self, name, location, kind="TABLE"):
        self.run("REPLACE INTO iceberg_tables VALUES ('lake', 'db', ?, ?, NULL, ?)", name, location, kind)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def answer(self):
        url = urlsplit(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.route, self.query = url.path, dict(parse_qsl(url.query, keep_blank_values=True))
        status, reply, *headers = self.server.catalog.serve(self)
        text = json.dumps(reply).encode()
        self.send_response(status)
        for header in ("Content-Length", len(text)), *headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


def failure(status, message="no"):
    return status, {"error": {"message": message, "type": "Exception", "code": status}}


class Rest:
    """`tables` maps (namespace parts..., name) to a metadata location. `hook(request)` may give a reply of its own."""

    def __init__(self):
        self.tables, self.seen, self.page_size = {}, [], 1000
        self.config = {"defaults": {"prefix": "unused"}, "overrides": {"prefix": "ware%20house/a"}}
        self.hook = lambda request: None
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.catalog = self
        self.uri = f"http://127.0.0.1:{self.server.server_port}/api"
        threading.Thread(target=self.server.serve_forever, args=(0.01,)).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def page(self, request, key, items):
        start = int(request.query["pageToken"] or 0)
        end = start + self.page_size
        return 200, {key: items[start:end], "next-page-token": str(end) if end < len(items) else None}

    def load(self, location):
        text = Path(location.removeprefix("file://")).read_text()
        return {"metadata-location": location, "metadata": json.loads(text)}

    def serve(self, request):
        self.seen.append((request.route, request.query, dict(request.headers), request.body))
        if reply := self.hook(request):
            return reply
        if request.route == "/api/v1/config":
            return 200, self.config
        steps = [unquote(step) for step in request.route.removeprefix("/api/v1/ware%20house/a/").split("/")]
        match steps:
            case ["namespaces"]:
                parent = tuple(request.query["parent"].split("\x1f")) if "parent" in request.query else ()
                return self.page(request, "namespaces", sorted(
                    {key[:len(parent) + 1] for key in self.tables if key[:-2][:len(parent)] == parent}))
            case ["namespaces", space, "tables"]:
                return self.page(request, "identifiers", [
                    {"namespace": key[:-1], "name": key[-1]} for key in self.tables if "\x1f".join(key[:-1]) == space])
            case ["namespaces", space, "tables", name] if (*space.split("\x1f"), name) in self.tables:
                return 200, self.load(self.tables[(*space.split("\x1f"), name)])
        return failure(404)
