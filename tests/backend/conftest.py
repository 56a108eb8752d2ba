import pytest

from tests.backend.driver import Store


@pytest.fixture
def open_store(tool, tarn):
    """open_store(SOURCE, option=...) opens it in the environment `tarn.env`, or raises Refusal."""
    stores = []

    def start(source, popen=None, **options):
        stores.append(Store(tool("backend/store_tool"), tarn, source, {"io_timeout_ms": 60_000, **options},
                            **(popen or {})))
        stores[-1].answer()
        return stores[-1]

    yield start
    for store in stores:
        store.close()
