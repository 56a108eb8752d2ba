"""A REST or Glue catalog of one table, in which a test decides what happens around each commit."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        reply = self.server.catalog.serve(self, body)
        if reply:  # else the connection closes without one
            text = json.dumps(reply[1]).encode()
            self.send_response(reply[0])
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


class Catalog:
    """Points to the table's newest committed file, so table.commit() is another writer's commit.

    Each commit from outside takes the next of `script`: a function that gets apply(), which commits and gives the
    true reply. It returns the reply to send, or None to lose it.
    """

    def __init__(self, table):
        self.table, self.script, self.commits = table, [], []
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.catalog = self
        self.endpoint = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,)).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def location(self):
        return self.table.uri(self.table.written[-1])

    def current(self):
        return json.loads(self.table.read(self.table.written[-1]))

    def commit(self, body):
        self.commits.append(body)
        return self.script.pop(0)(lambda: self.apply(body)) if self.script else self.apply(body)


class Rest(Catalog):
    """Applies updates to its newest state, and drops a ref whose snapshot has gone, as the Java library does."""

    FAILURE = 503, {"error": {"message": "try later", "type": "ServiceUnavailableException", "code": 503}}
    DENIAL = 403, {"error": {"message": "not for you", "type": "ForbiddenException", "code": 403}}

    @property
    def uri(self):
        return self.endpoint

    def state(self):
        return 200, {"metadata-location": self.location(), "metadata": self.current()}

    def serve(self, request, body):
        path, _, query = request.path.partition("?")
        if path == "/v1/namespaces/db/tables/t":
            return self.commit(body) if request.command == "POST" else self.state()
        return 200, {"/v1/config": {"defaults": {}, "overrides": {}},
                     "/v1/namespaces": {"namespaces": [] if "parent=" in query else [["db"]]},
                     "/v1/namespaces/db/tables": {"identifiers": [{"namespace": ["db"], "name": "t"}]}}[path]

    def holds(self, requirement):
        doc = self.table.doc
        if requirement["type"] == "assert-table-uuid":
            return requirement["uuid"] == doc["table-uuid"]
        return doc["refs"].get(requirement["ref"], {}).get("snapshot-id") == requirement["snapshot-id"]

    def apply(self, body):
        if not all(map(self.holds, body["requirements"])):
            return 409, {"error": {"message": "a requirement failed", "type": "CommitFailedException", "code": 409}}
        doc = self.table.doc
        for update in body["updates"]:
            if update["action"] == "remove-snapshot-ref":
                del doc["refs"][update["ref-name"]]
            elif update["action"] == "remove-snapshots":
                gone, = update["snapshot-ids"]
                doc["snapshots"] = [each for each in doc["snapshots"] if each["snapshot-id"] != gone]
                doc["refs"] = {name: ref for name, ref in doc["refs"].items() if ref["snapshot-id"] != gone}
            else:
                name = update["action"].removeprefix("remove-")
                doc[name] = [each for each in doc[name] if each["snapshot-id"] != update["snapshot-id"]]
        self.table.age = 0
        self.table.commit()
        return self.state()


class Glue(Catalog):
    """Checks VersionId, as the service does."""

    FAILURE = 500, {"__type": "InternalServiceException", "Message": "try later"}
    DENIAL = 400, {"__type": "AccessDeniedException", "Message": "not for you"}

    @property
    def uri(self):
        return f"glue:?endpoint={self.endpoint}"

    def serve(self, request, body):
        call = request.headers["X-Amz-Target"].removeprefix("AWSGlue.")
        if call == "UpdateTable":
            return self.commit(body)
        table = {"Name": "t", "DatabaseName": "db", "VersionId": str(len(self.table.written)),
                 "Parameters": {"table_type": "ICEBERG", "metadata_location": self.location()}}
        return 200, {"GetDatabases": {"DatabaseList": [{"Name": "db"}]}, "GetTables": {"TableList": [table]},
                     "GetTable": {"Table": table}}[call]

    def apply(self, body):
        table = self.table
        if body["VersionId"] != str(len(table.written)):
            return 400, {"__type": "ConcurrentModificationException", "Message": "it has changed"}
        table.written.append(body["TableInput"]["Parameters"]["metadata_location"].removeprefix(table.location + "/"))
        table.doc = self.current()
        table.number += 1
        table.age = 0
        return 200, {}
