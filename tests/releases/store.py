"""The store that the fixtures were written against, as any run can make it again.

The index, the cache and the staging folder know a store by its bucket and endpoint, and a test server's port changes.
So Tarn is given an endpoint whose name is reserved and never resolves, and the server on loopback as its HTTP proxy.
"""

import re
from contextlib import contextmanager
from types import SimpleNamespace

from tests.gc.relay import Relay
from tests.support.servers import Bucket

NAME = "release-fixture"
URL = f"s3://{NAME}"


def point_at(tarn, server):
    tarn.env.update(AWS_ENDPOINT_URL="http://store.invalid", http_proxy=server.endpoint)
    return tarn


@contextmanager
def fixed_times(tarn, server):
    """The index trusts what it has read of a file only while its time is the same, and an upload gives a new one."""
    with Relay(tarn, server) as relay:
        relay.rewrite = lambda body: re.sub(b"(?<=<LastModified>)[^<]*", b"2020-01-02T00:00:00.000Z", body)
        point_at(tarn, SimpleNamespace(endpoint=f"http://127.0.0.1:{relay.server_port}"))
        yield
    point_at(tarn, server)


def new_bucket(server):
    return Bucket(server, name=NAME)


def remove_bucket(bucket):
    for key in bucket.keys():
        bucket.delete(key)
    bucket.s3.delete_bucket(Bucket=NAME)


def content(key, lines=1):
    """Every line differs, so bytes from a wrong file or offset show."""
    return "".join(f"{key} {line}\n" for line in range(lines)).encode()


CACHED, CACHED_LINES = "loose/cached.txt", 8000
