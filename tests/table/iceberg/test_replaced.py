"""Trino's CREATE OR REPLACE gives a table a new folder. Its uuid, numbers, log and snapshots go on there."""

import shutil

import pytest

from tests.table.asking import after, files_in, plan
from tests.table.iceberg.racing_catalog import Rest
from tests.table.iceberg.writer import Table


def replace(table, root):
    """Returns the id of the new snapshot, which has no parent."""
    table.written = [table.uri(path) for path in table.written]
    table.root, table.location = root, f"file://{root}"
    table.doc |= {"location": table.location, "current-snapshot-id": -1}
    return table.snapshot(table.files(f"{root.name}.parquet"))


@pytest.fixture
def table(tmp_path):
    """It began in t-1, and has been replaced twice."""
    table = Table(tmp_path / "lake/t-1", catalog=True)
    table.snapshot(table.files("t-1.parquet"))
    replace(table, tmp_path / "lake/t-2")
    replace(table, tmp_path / "lake/t-3")
    return table


@pytest.fixture
def catalog(table):
    catalog = Rest(table)
    yield catalog
    catalog.stop()


@pytest.mark.parametrize("with_catalog", [False, True])
def test_its_folders_are_one_table(tarn, table, catalog, with_catalog):
    lake = table.root.parent
    options = ("--catalog", catalog.uri) if with_catalog else ("--trust-newest-metadata",)
    usage = tarn.json("du", lake, *options)
    one, = usage["tables"]
    assert (one["path"].strip("/"), one["refused"], one["logical_bytes"]) == ("t-3", None, 10)
    assert one["real_bytes"] == usage["real_bytes"] == sum((lake / path).stat().st_size for path in files_in(lake))
    assert [one["classes"][name]["files"] for name in ("live", "retained", "unmanaged")] == [1, 2, 0]
    assert plan(tarn, lake, *options, "--orphans", "any") == set()


def test_it_is_expired_and_reaped_but_nothing_goes_from_an_earlier_folder(tarn, table, catalog):
    lake, options = table.root.parent, ("--catalog", catalog.uri)
    table.snapshot(table.files("last.parquet"))
    done, = tarn.json("vacuum", lake, *options, "--reclaim", "snapshots")["tables"]
    assert len(done["expired"]["snapshots"]) == 3
    later = plan(tarn, lake, *options, *after(days=6))
    assert "t-3/data/t-3.parquet" in later and all(path.startswith("t-3/") for path in later)
    one, = tarn.json("du", lake, *options, *after(days=6))["tables"]
    assert one["classes"]["unmanaged"]["files"] == 6 and "t-1/" in " ".join(one["notes"])


def test_a_folder_that_the_engines_own_expiry_has_emptied_is_no_damaged_table(tarn, table, catalog):
    lake = table.root.parent
    table.expire(*list(table.avro)[:2])
    for path in [*lake.glob("t-[12]/metadata/*.avro"), *lake.glob("t-[12]/data/*")]:
        path.unlink()
    assert len(tarn.json("vacuum", lake, "--catalog", catalog.uri)["tables"]) == 1


def test_a_listed_snapshot_that_has_lost_its_earlier_folder_refuses_it(tarn, table, catalog):
    shutil.rmtree(table.root.parent / "t-1")
    done = tarn.json("vacuum", table.root.parent, "--catalog", catalog.uri, code=3)
    assert "is missing" in done["tables"][-1]["refused"]


def test_a_replica_is_a_table_of_its_own(tarn, tmp_path):
    source, replica = (Table(tmp_path / "lake" / name, catalog=True) for name in ("source", "replica"))
    (replica.root / replica.written[0]).unlink()
    replica.put_metadata(0, **{"table-uuid": source.doc["table-uuid"]})
    source.commit()
    assert len(tarn.json("du", tmp_path / "lake")["tables"]) == 2
