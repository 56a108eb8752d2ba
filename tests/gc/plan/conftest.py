import pytest

from tests.support.delta_log import DeltaLog, ago, remove


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


@pytest.fixture
def make_table(lake):
    """A table whose `old` was dropped 30 days ago and `recent` yesterday, and whose `live` is current."""

    def make(path):
        table = DeltaLog(lake / path)
        table.commit(table.write("old", b"1"), at=ago(days=60))
        table.commit(remove("old"), table.write("recent", b"22"), at=ago(days=30), operation="MERGE")
        table.commit(remove("recent"), table.write("live", b"4444"), at=ago(days=1))
        return table

    return make


@pytest.fixture
def plan(tarn):
    def keys(target, *options, code=0):
        return sorted(tarn.json("vacuum", target, "--dry-run", *options, code=code)["keys"])

    return keys
