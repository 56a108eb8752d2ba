"""A query over a view never returns a row that its table has deleted."""

import errno
import json
import os
import time

import pytest

from tests.fs.write.helpers import fails_with
from tests.table.iceberg.writer import ADDED, EXISTING, Table, entry
from tests.support.delta_log import DeltaLog, add, deletion_vector, files_under, remove

POSITIONS, EQUALITY = 1, 2
INLINE = {"storageType": "i", "pathOrInlineDv": "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L", "sizeInBytes": 40,
          "cardinality": 6}


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


@pytest.fixture
def ids_in(need):
    duckdb = need("duckdb")
    return lambda path: sorted(id_ for id_, in duckdb.connect().execute("select id from read_parquet(?)",
                                                                        [str(path)]).fetchall())


@pytest.fixture
def parquet(pa, pq):
    def make(*ids):
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table({"id": list(ids)}), sink)
        return sink.getvalue().to_pybytes()
    return make


def refused_in(view):
    """The names of the files that do not open."""
    refused = set()
    for name in files_under(view):
        try:
            (view / name).read_bytes()
        except OSError as error:
            assert error.errno == errno.EOPNOTSUPP
            refused.add(os.path.basename(name))
    return refused


@pytest.mark.threaded
@pytest.mark.parametrize("inline", [False, True], ids=["file", "inline"])
def test_a_delta_file_with_a_deletion_vector_does_not_open(tarn, lake, ids_in, parquet, inline):
    table = DeltaLog(lake / "t", features=["deletionVectors"])
    table.commit(table.write("a.parquet", parquet(1, 2)), table.write("b.parquet", parquet(3)))
    mount = tarn.mount(lake, "--reap", "off")
    live, versions = mount / ".tarn/live/t", mount / ".tarn/versions/t"
    assert ids_in(live / "*.parquet") == [1, 2, 3]

    key, vector = (None, INLINE) if inline else deletion_vector(1)
    stored = [table.put(key)] if key else []
    table.commit(remove("a.parquet"), add("a.parquet", deletionVector=vector), operation="DELETE")
    time.sleep(1.05)
    for view in (live, versions / "@2"):
        with pytest.raises(Exception, match="a.parquet.*not supported"):
            ids_in(view / "*.parquet")
        assert ids_in(view / "b.parquet") == [3]
    assert ids_in(versions / "@1/*.parquet") == [1, 2, 3]
    assert "t/a.parquet: a deletion vector" in mount.log()
    assert refused_in(live) == {"a.parquet", *(path.name for path in stored)}
    assert sum(path.stat().st_size for path in live.iterdir()) == tarn.json("du", lake)["logical_bytes"]
    assert ids_in(mount / "t/a.parquet") == [1, 2]

    table.commit(remove("a.parquet", deletionVector=vector), add("a.parquet"), operation="RESTORE")
    time.sleep(1.05)
    assert ids_in(live / "*.parquet") == ids_in(versions / "@3/*.parquet") == [1, 2, 3]
    assert refused_in(versions / "@2") == {"a.parquet"}


def test_an_iceberg_file_does_not_open_where_a_delete_may_apply(tarn, lake, ids_in, parquet):
    table = Table(lake / "t")

    def file(name, content=0, status=EXISTING, **fields):
        return entry(status, content, table.uri(table.put(f"data/{name}", parquet(ord(name[0])))), **fields)

    # The next snapshot has the sequence number 1, and each has one more.
    data = [file("a", day=1, sequence=1), file("b", day=1, sequence=3), file("c", day=2, sequence=1)]
    cases = [
        ([], ""),
        ([file("x", POSITIONS, day=1, sequence=3, target=table.uri("data/b"))], "b"),
        ([file("x", POSITIONS, ADDED, day=1)], "ab"),
        ([file("x", POSITIONS, day=1, sequence=2)], "a"),
        ([file("x", EQUALITY, day=1, sequence=3)], "a"),
        ([file("x", EQUALITY, day=1, sequence=3), file("y", EQUALITY, day=1, sequence=1)], "a"),
        ([file("x", EQUALITY, sequence=3)], "ac"),
        ([file("x", EQUALITY)], "abc"),
        ([file("x", EQUALITY, day=3, sequence=9)], ""),
        ([file("x", POSITIONS, ADDED, day=1), file("d", status=ADDED, day=1)], "abd"),
        ([file("x", EQUALITY, ADDED, day=1), file("e", status=ADDED, day=1)], "ab"),
    ]
    for entries, _ in cases:
        table.snapshot([], entries=data + entries)
    table.snapshot([], entries=[*data, file("y", EQUALITY)], ref="branch")
    mount = tarn.mount(lake, "--reap", "off")
    live, versions = mount / ".tarn/live/t", mount / ".tarn/versions/t"
    assert ["".join(sorted(refused_in(versions / f"@{n + 2}"))) for n in range(len(cases))] == [
        names for _, names in cases]
    assert refused_in(live) == set("abx")
    assert ids_in(versions / "@2/data/*") == [ord(name) for name in "abc"]
    with pytest.raises(Exception, match="not supported"):
        ids_in(live / "data/*")


@pytest.mark.parametrize("name, version, count", [
    ("spark_v3_deletion_vectors", 3, 2), ("flink_eq_and_pos_deletes", 4, 2), ("hadoop_equality_deletes", 6, 3)])
def test_deletes_of_real_writers_are_seen(tarn, shared, name, version, count):
    sample = shared / "corpus/iceberg" / name
    location = json.loads((sample / "EXPECTED.json").read_text())["location"]
    versions = tarn.mount(sample / "table", "--read-only", "--reap", "off", "--location", location) / ".tarn/versions"
    assert len(refused_in(versions / f"@{version}")) == count


def test_a_version_with_files_outside_its_folder_is_not_shown_in_part(tarn, lake):
    table = Table(lake / "t")
    own = table.files("own")
    table.snapshot(own)
    table.snapshot([*own, f"{lake}/{table.put('../bulk/a')[3:]}"])
    mount = tarn.mount(lake, "--reap", "off")
    assert files_under(mount / ".tarn/versions/t/@2") == set(own)
    with fails_with(errno.EIO):
        os.listdir(mount / ".tarn/versions/t/@3")
    assert "bulk/a, which lies outside" in mount.log()
