"""Fixtures for tests of the real binary. TARN_BUILD names the build, and TARN_SERVER the S3 server."""

import functools
import importlib
import itertools
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.azure_mocks import Gateway, Hierarchy
from tests.support.azurite import Azurite, Container
from tests.support.catalog_servers import Moto, Postgres
from tests.support.seaweed import Seaweed
from tests.support.servers import Bucket, Minio, Profile, Proxy
from tests.support.tarn import BUILD, ROOT, Tarn

# No library in this process may find real credentials, or go looking for them.
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_")) or name.lower().endswith("_proxy")]:
    del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
# deltalake parses every trusted certificate for each table that it opens, which costs more than most tests.
os.environ.pop("SSL_CERT_DIR", None)
if certificate := min(Path("/etc/ssl/certs").glob("*.pem"), default=None):
    os.environ["SSL_CERT_FILE"] = str(certificate)


# These feed parsers with foreign or damaged bytes, so each case can find something under ASan.
ALWAYS_UNDER_ASAN = re.compile(r"tests/(test_units|base/|serve/)|test_(damage|salvage|gaps)\.py")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """The tests of one file mostly take the same paths, so ASan gets every fifth unless TARN_ASAN_ALL is set."""
    if BUILD.name != "asan" or os.environ.get("TARN_ASAN_ALL"):
        return
    kept, left = [], []
    for _, in_file in itertools.groupby(items, lambda item: item.path):
        for place, item in enumerate(in_file):
            runs_three_times = item.get_closest_marker("threaded") and item.get_closest_marker("interop")
            is_chosen = ALWAYS_UNDER_ASAN.search(item.nodeid) or (place % 5 == 0 and not runs_three_times)
            (kept if is_chosen else left).append(item)
    config.hook.pytest_deselected(items=left)
    items[:] = kept


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    yield from pytest_runtest_makereport()


@pytest.fixture(scope="session")
def need():
    """need("duckdb") imports a module, and need(path) returns a file's path. Either skips if it is missing."""

    def find(what):
        if isinstance(what, Path):
            return what if what.exists() else pytest.skip(f"{what} is missing")
        try:
            return importlib.import_module(what)
        except ImportError:
            return pytest.skip(f"the Python module {what} is not installed")

    return find


@pytest.fixture(scope="session")
def pa(need):
    return need("pyarrow")


@pytest.fixture(scope="session")
def pq(need):
    return need("pyarrow.parquet")


@pytest.fixture(scope="session")
def shared(need):
    """The folder of public test tables that lies beside the checkout."""
    return need(ROOT.parent / "shared")


@pytest.fixture(scope="session")
def tool(need):
    """tool("backend/store_tool") is the path of a program built from tests/backend/store_tool.c."""
    return lambda name: need(BUILD / "tests" / name)


def serve(kind, need, tmp_path_factory):
    need("boto3")
    need(kind.PROGRAM)
    folder = tmp_path_factory.mktemp("server")
    server = kind(folder)
    yield server
    server.stop()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def minio(need, tmp_path_factory):
    yield from serve(Minio, need, tmp_path_factory)


@pytest.fixture(scope="session")
def seaweed(need, tmp_path_factory):
    yield from serve(Seaweed, need, tmp_path_factory)


@pytest.fixture(scope="session")
def postgres(need, tmp_path_factory):
    yield from serve(Postgres, need, tmp_path_factory)


@pytest.fixture(scope="session")
def moto(need, tmp_path_factory):
    yield from serve(Moto, need, tmp_path_factory)


@pytest.fixture(scope="session")
def azurite(need, tmp_path_factory):
    yield from serve(Azurite, need, tmp_path_factory)


@pytest.fixture
def make_container(azurite):
    """make_container(kind) is one on Azurite itself ("flat"), behind a "gateway", or in a "hierarchy"."""
    fronts = []

    def make(kind="flat", **names):
        if kind != "flat":
            fronts.append({"gateway": Gateway, "hierarchy": Hierarchy}[kind](azurite))
        return Container(azurite if kind == "flat" else fronts[-1], **names)

    yield make
    for front in fronts:
        front.stop()


@pytest.fixture(scope="session")
def server(request):
    """MinIO, unless TARN_SERVER names the fixture of another."""
    return request.getfixturevalue(os.environ.get("TARN_SERVER", "minio"))


@pytest.fixture(scope="session")
def s3_client(server):
    return server.client()


@pytest.fixture
def bucket(server, s3_client):
    return Bucket(server, s3_client)


@pytest.fixture(scope="session")
def profile(minio):
    """profile("google") is a server in front of MinIO that keeps that provider's rules."""
    started = []

    @functools.cache
    def start(name):
        started.append(Profile(name, minio))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def make_proxy(server):
    """make_proxy(latency_ms=20, mbps=80) starts a proxy in front of the server, or of `upstream`."""
    proxies = []

    def make(upstream=server, **link):
        proxies.append(Proxy(upstream, **link))
        return proxies[-1]

    yield make
    for proxy in proxies:
        proxy.stop()


@pytest.fixture
def proxy(make_proxy):
    """A proxy with no delay. In a test that asks for it, `tarn` goes through it."""
    return make_proxy()


@pytest.fixture
def make_tarn(request, tmp_path):
    """make_tarn() is one more host, with an empty catalog and cache, pointed at the test's proxy or server."""
    # Asked for here, so that the mounts end before the servers do.
    found = {name: request.getfixturevalue(name) for name in ("server", "make_proxy", "proxy", "make_container")
             if name in request.fixturenames}
    target = found.get("proxy") or found.get("server")
    hedging = bool(request.node.get_closest_marker("hedging"))
    hosts = []

    def make():
        hosts.append(Tarn(tmp_path / f"host{len(hosts)}", *([target.endpoint] if target else []), hedging=hedging))
        if "proxy" in found:
            found["proxy"].hosts.append(hosts[-1])
        return hosts[-1]

    yield make
    faults = []
    for host in hosts:
        try:
            host.close()
        except AssertionError as fault:
            faults.append(str(fault))
        for log in host.logs():
            print(f"{log}:\n{log.read_text()[-6000:]}", file=sys.stderr)  # pytest shows it if the test failed
        shutil.rmtree(host.home / "cache", ignore_errors=True)
    assert not faults, "\n".join(faults)


@pytest.fixture
def tarn(make_tarn):
    return make_tarn()
