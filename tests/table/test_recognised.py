"""Formats that are named and never reaped."""

import os

import pytest

from tests.table.asking import files_in
from tests.table.iceberg.writer import Overwritten
from tests.table.starrocks.writer import Compacted

TABLES = {
    "hudi": [".hoodie/hoodie.properties", ".hoodie/metadata/.hoodie/hoodie.properties", "day=1/a_0-1-2_2024.parquet"],
    "paimon": ["schema/schema-0", "branch/branch-b/schema/schema-0", "bucket-0/data-a-0.parquet"],
    "lance": ["_versions/1.manifest", "data/a.lance"],
    "ducklake": ["day=1/ducklake-0197.parquet", "day=2/ducklake-0198-delete.parquet", "adopted.parquet"],
}
EAGER = ("--orphan-age", "0", "--force")


def write(root, paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(b"data")
        os.utime(root / path, (1e9, 1e9))


def test_they_are_named_and_are_no_refusal(tarn, tmp_path):
    for name, paths in TABLES.items():
        write(tmp_path / "lake" / name, paths)
    assert [(table["path"], table["format"]) for table in tarn.json("du", tmp_path / "lake")["tables"]] == [
        (name, name) for name in sorted(TABLES)]
    assert tarn.json("vacuum", tmp_path / "lake", *EAGER)["keys"] == []


@pytest.mark.parametrize("place", ["inside", ""])
def test_they_are_safe_in_another_tables_folder(need, tarn, tmp_path, place):
    deltalake, pa = need("deltalake"), need("pyarrow")
    top, foreign = tmp_path / "lake", set()
    hosts = {"delta": lambda root: deltalake.write_deltalake(root, pa.table({"id": [1]})), "iceberg": Overwritten,
             "starrocks": Compacted}
    for name, paths in TABLES.items():
        for host, make in hosts.items():
            make(top / name / host)
            write(top / name / host / place, paths)
            foreign |= {os.path.join(name, host, place, path) for path in paths}
    before = files_in(top)
    done = tarn.json("vacuum", top, *EAGER, code=None)
    assert foreign <= files_in(top)
    assert {key.split("/")[1] for key in before - files_in(top)} == ({"starrocks"} if place else set())
    assert all(table["refused"] for table in done["tables"] if table["format"] == "iceberg")


def test_an_iceberg_table_below_one_is_left_alone(tarn, tmp_path):
    write(tmp_path / "lake/t", TABLES["hudi"])
    Overwritten(tmp_path / "lake/t/mirror")
    assert tarn.json("vacuum", tmp_path / "lake", *EAGER, code=None)["keys"] == []
