"""`store` runs a test on both stores, and `mount` is that store, mounted."""

import pytest

from tests.fs.write.helpers import Folder


@pytest.fixture(params=["local", "s3"])
def store(request, tmp_path):
    return Folder(tmp_path / "store") if request.param == "local" else request.getfixturevalue("bucket")


@pytest.fixture
def mount_store(store, make_tarn):
    """mount_store(*options) mounts the store on one more host."""
    return lambda *options: make_tarn().mount(store.url, "--endpoint", store.endpoint, *options)


@pytest.fixture
def mount(mount_store):
    return mount_store()
