"""A read-only S3 bucket on loopback, for keys that MinIO refuses, more keys than it can be given quickly, and odd
pages. An object's content is its key."""

import bisect
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE = 1000
PAST_ALL = "\U0010ffff"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def send(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        url = urlsplit(self.path)
        key = unquote(url.path).removeprefix("/bucket").removeprefix("/")
        if key:
            self.send_object(key)
        else:
            query = {name: values[0] for name, values in parse_qs(url.query, keep_blank_values=True).items()}
            self.send(200, self.server.listing(query).encode())

    do_HEAD = do_GET

    def send_object(self, key):
        self.server.before(key)
        if not self.server.has(key):
            return self.send(404, b"<Error><Code>NoSuchKey</Code></Error>")
        body = self.server.content(key)
        headers = {"ETag": '"1"', "Last_Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
        if "Range" not in self.headers:
            return self.send(200, body, **headers)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        part = body[int(first):int(last or len(body)) + 1]
        return self.send(206, part, Content_Range=f"bytes {first}-{int(first) + len(part) - 1}/{len(body)}", **headers)


class KeyServer(ThreadingHTTPServer):
    """`listed` has the prefix of each listing, and `listed_flat` of those with no delimiter. A request waits for as
    long as its key or prefix starts with `held`. With `stutter`, an empty page comes before each real one."""

    request_queue_size = 128
    url = "s3://bucket"

    def __init__(self, keys, stutter=False):
        super().__init__(("127.0.0.1", 0), Handler)
        self.keys, self.stutter = sorted(keys), stutter
        self.listed, self.listed_flat, self.held, self.waiting = [], [], None, set()
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A daemon that ends hangs up."""

    def stop(self):
        self.held = None
        self.shutdown()
        self.server_close()

    def before(self, key):
        while (held := self.held) is not None and key.startswith(held):
            self.waiting.add(key)
            time.sleep(0.01)

    def content(self, key):
        return key.encode()

    def has(self, key):
        at = bisect.bisect_left(self.keys, key)
        return at < len(self.keys) and self.keys[at] == key

    def page(self, prefix, by_folder, at, size):
        """The XML of the entries from index `at` on, and the index of the next if there is one."""
        entries = []
        while at < len(self.keys) and (key := self.keys[at]).startswith(prefix):
            if len(entries) == size:
                return entries, at
            if by_folder and (slash := key.find("/", len(prefix))) >= 0:
                entries.append(f"<CommonPrefixes><Prefix>{quote(key[:slash + 1])}</Prefix></CommonPrefixes>")
                at = bisect.bisect_left(self.keys, key[:slash + 1] + PAST_ALL)
            else:
                entries.append(f"<Contents><Key>{quote(key)}</Key><LastModified>2020-01-01T00:00:00.000Z</LastModified>"
                               f"<ETag>\"1\"</ETag><Size>{len(self.content(key))}</Size></Contents>")
                at += 1
        return entries, None

    def listing(self, query):
        prefix = query.get("prefix", "")
        self.before(prefix)
        self.listed.append(prefix)
        if "delimiter" not in query:
            self.listed_flat.append(prefix)
        at = max(bisect.bisect_left(self.keys, prefix), bisect.bisect_right(self.keys, query.get("start-after", "")))
        step, _, index = query.get("continuation-token", f"pause:{at}").partition(":")
        if self.stutter and step == "pause":
            entries, token = [], f"go:{index}"
        else:
            size = min(PAGE, int(query.get("max-keys", PAGE)))
            entries, at = self.page(prefix, "delimiter" in query, int(index), size)
            token = None if at is None else f"pause:{at}"
        ending = f"<NextContinuationToken>{token}</NextContinuationToken>" if token else ""
        return (f"<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>{str(bool(token)).lower()}"
                f"</IsTruncated>{ending}{''.join(entries)}</ListBucketResult>")
