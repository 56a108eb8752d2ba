import pytest

from tests.support.delta_log import DeltaLog, ago, remove


@pytest.fixture
def lake(tmp_path):
    """Two tables and a loose file. Each table has a live, a retained and a reclaimable file."""
    root = tmp_path / "lake"
    for name, scale in (("db/small", 1), ("events", 1000)):
        table = DeltaLog(root / name)
        table.commit(table.write("old.parquet", b"o" * 3 * scale))
        table.commit(remove("old.parquet"), table.write("recent.parquet", b"r" * 2 * scale), at=ago(days=30))
        table.commit(remove("recent.parquet"), table.write("live.parquet", b"l" * 5 * scale), at=ago(days=2))
    (root / "notes.txt").write_text("loose")
    return root
