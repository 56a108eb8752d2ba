import pytest

from tests.fs.read.key_server import KeyServer


@pytest.fixture
def mount_keys(tarn):
    """mount_keys(keys, *options) serves those keys and mounts them. The mount's `server` is the KeyServer."""
    servers = []

    def mount(keys, *options, stutter=False):
        servers.append(KeyServer(keys, stutter))
        mounted = tarn.mount(KeyServer.url, "--endpoint", servers[-1].endpoint, "--reap", "off", *options)
        mounted.server = servers[-1]
        return mounted

    yield mount
    for server in servers:
        server.stop()
