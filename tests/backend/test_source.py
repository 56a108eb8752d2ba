"""Opening a source: addresses, TLS, and what bad input is told."""

import http.client
import socket
import ssl
import subprocess

import pytest

from tests.backend.driver import refusal
from tests.backend.mock import EMPTY_LISTING
from tests.support.servers import SECRET_KEY, Minio


@pytest.mark.parametrize("form, prefix", [("s3://{}", ""), ("s3a://{}/", ""), ("S3://{}/a b/c", "a b/c/"),
                                          ("s3://{}//lake//", "lake/")])
def test_ways_to_write_a_bucket(bucket, open_store, form, prefix):
    state = open_store(form.format(bucket.name))("state")
    assert (state["url"], state["prefix"]) == (bucket.url, prefix)


def test_ways_to_write_a_directory(tmp_path, open_store):
    (tmp_path / "lake").mkdir()
    (tmp_path / "link").symlink_to("lake")
    for text in (f"{tmp_path}/lake/", f"{tmp_path}/link", f"file://{tmp_path}/lake", "./lake"):
        assert open_store(text, popen={"cwd": tmp_path})("state")["identity"] == f"file://{tmp_path}/lake"


@pytest.mark.parametrize("source, options, code, words", [
    ("s3://", {}, "USAGE", "s3://BUCKET[/PREFIX]"),
    ("s3://me:hunter2@bucket/x", {}, "USAGE", "bucket name"),
    ("s3://localhost:9000/bucket", {}, "USAGE", "--endpoint"),
    ("s3://bucket/a/../b", {}, "USAGE", "'..'"),
    ("https://me:hunter2@localhost/bucket", {}, "USAGE", "https:// is no kind of source"),
    ("s3://bucket", {"endpoint": "localhost:9000"}, "USAGE", "--endpoint: not a URL"),
    ("s3://bucket", {"endpoint": "http://me:hunter2@127.0.0.1:1"}, "USAGE", "must not hold keys"),
    ("s3://bucket", {"region": "eu west"}, "USAGE", "not a region"),
    ("s3://bucket", {"addressing": "virtual"}, "USAGE", "use path addressing"),
    ("s3://bucket", {"profile": "absent"}, "DENIED", "the profile 'absent'"),
    ("s3://bucket", {"io_timeout_ms": 100}, "TRANSIENT", "cannot reach the endpoint http://127.0.0.1:1"),
    ("/no/such/folder", {}, "NOT_FOUND", "/no/such/folder does not exist"),
    (__file__, {}, "INVALID", "not a directory"),
])
def test_bad_input_names_the_cause(open_store, source, options, code, words):
    failure = refusal(open_store, source, **options)
    assert failure.code == code and words in failure.message and "hunter2" not in failure.message


def test_an_endpoint_that_never_answers(open_store):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        failure = refusal(open_store, "s3://bucket", endpoint=f"http://127.0.0.1:{silent.getsockname()[1]}",
                          io_timeout_ms=100)
    assert "cannot reach" in failure.message and "no answer" in failure.message


def test_an_endpoint_that_is_no_store(mock, open_store):
    website = mock(lambda _: (404, "<html>nothing here</html>"))
    assert "is an S3 server" in refusal(open_store, "s3://bucket", endpoint=website.endpoint).message


def test_a_missing_bucket_and_wrong_keys(bucket, tarn, open_store):
    assert "bucket does not exist" in refusal(open_store, "s3://not-there").message
    assert "drop --no-sign-request" in refusal(open_store, bucket.url, no_sign_request=True).message
    for name, cause in (("AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch"), ("AWS_ACCESS_KEY_ID", "InvalidAccessKey")):
        tarn.env[name] += "-wrong"
        failure = refusal(open_store, bucket.url)
        assert failure.code == "DENIED" and cause in failure.message and name in failure.message
        assert SECRET_KEY not in failure.message


def test_virtual_host_addressing(mock, open_store):
    server = mock(lambda request: (200, EMPTY_LISTING, {"ETag": '"1"'}))
    port = server.server.server_port
    open_store("s3://lake", endpoint=f"http://localhost:{port}/base/", addressing="virtual")("head", key="a b/c")
    assert [(request.headers["host"], request.path) for request in server.requests] == [
        (f"lake.localhost:{port}", "/base/"), (f"lake.localhost:{port}", "/base/a%20b/c")]
    assert all(request.is_signed_with(SECRET_KEY) for request in server.requests)


def test_virtual_host_addressing_on_a_real_server(bucket, open_store):
    store = open_store(bucket.url, endpoint=f"http://localhost:{bucket.server.port}", addressing="virtual")
    store.put("a b/c", b"x")
    assert store.keys() == ["a b/c"] and bucket.get("a b/c") == b"x"


def test_loopback_never_goes_through_a_proxy(bucket, tarn, mock, open_store):
    trap = mock(lambda _: (502, ""))
    tarn.env.update(http_proxy=trap.endpoint, all_proxy=trap.endpoint)
    open_store(bucket.url).put("f", b"x")
    assert trap.requests == []


class TlsMinio(Minio):
    def __init__(self, folder):
        certs = folder / ".minio/certs"
        certs.mkdir(parents=True)
        self.certificate = str(certs / "public.crt")
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                        "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", certs / "private.key",
                        "-out", self.certificate], check=True, capture_output=True)
        super().__init__(folder)

    @property
    def endpoint(self):
        return f"https://127.0.0.1:{self.port}"

    def _ready(self):
        assert self.process.poll() is None, "MinIO has exited"
        connection = http.client.HTTPSConnection("127.0.0.1", self.port,
                                                 context=ssl.create_default_context(cafile=self.certificate))
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()


def test_tls_is_verified(need, tmp_path, tarn, open_store, request):
    need(Minio.PROGRAM)
    (tmp_path / "minio/data/lake").mkdir(parents=True)  # a folder there is a bucket
    server = TlsMinio(tmp_path / "minio")
    request.addfinalizer(server.stop)
    assert "AWS_CA_BUNDLE" in refusal(open_store, "s3://lake", endpoint=server.endpoint).message

    tarn.env["AWS_CA_BUNDLE"] = server.certificate
    store = open_store("s3://lake", endpoint=server.endpoint)
    store.put("f", b"private" * 300_000)
    assert store.get("f") == b"private" * 300_000
    assert "not trusted" in refusal(open_store, "s3://lake", endpoint=f"https://localhost:{server.port}").message

    tarn.env["AWS_CA_BUNDLE"] += ".missing"
    assert "public.crt.missing" in refusal(open_store, "s3://lake", endpoint=server.endpoint).message
