import pytest

from tests.backend.driver import Store
from tests.backend.mock import Mock


@pytest.fixture
def mock():
    """mock(answer) starts a Mock."""
    mocks = []

    def start(answer):
        mocks.append(Mock(answer))
        return mocks[-1]

    yield start
    for each in mocks:
        each.stop()


@pytest.fixture
def open_store(tool, tarn):
    """open_store(SOURCE, option=...) opens it in the environment `tarn.env`, or raises Refusal."""
    stores = []

    def start(source, popen=None, **options):
        stores.append(Store(tool("backend/store_tool"), tarn, source, {"io_timeout_ms": 30_000, **options},
                            **(popen or {})))
        stores[-1].answer()
        return stores[-1]

    yield start
    for store in stores:
        store.close()
