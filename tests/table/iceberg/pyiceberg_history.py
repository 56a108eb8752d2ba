"""Runs in pyiceberg's own environment.

pyiceberg_history.py write WAREHOUSE_FOLDER COUNT   makes the tables db/0, db/1, ... by seeded random steps
pyiceberg_history.py read WAREHOUSE_FOLDER          prints for each table which of its metadata files can be scanned
"""

import json
import random
import sys
import warnings
from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable


def rows(start):
    return pa.table({"id": list(range(start, start + 4)), "day": ["a", "a", "b", "c"]})


def write_table(catalog, seed):
    rng = random.Random(seed)
    table = catalog.create_table(f"db.{seed}", rows(0).schema, properties={
        "format-version": rng.choice("12"), "write.metadata.previous-versions-max": ["100", "1", "2"][seed % 3],
        "write.metadata.delete-after-commit.enabled": rng.choice(["false", "false", "true"]),
        "commit.manifest-merge.enabled": rng.choice(["false", "true"]), "commit.manifest.min-count-to-merge": "2"})
    if seed % 2:
        with table.update_spec() as spec:
            spec.add_identity("day")
    table.append(rows(0))
    for step in range(1, 10):
        choice = rng.choice(["append", "overwrite", "delete", "delete all", "expire", "expire", "roll back", "branch",
                             "upsert", "transaction", "shorter log"])
        pinned = {ref.snapshot_id for ref in table.refs().values()}
        older = [snapshot.snapshot_id for snapshot in table.snapshots() if snapshot.snapshot_id not in pinned]
        if choice == "append":
            table.append(rows(4 * step))
        elif choice == "overwrite":
            table.overwrite(rows(4 * step))
        elif choice.startswith("delete"):
            table.delete("id >= 0" if choice == "delete all" else rng.choice(["day == 'b'", f"id < {4 * step - 3}"]))
        elif choice == "branch":
            table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, f"b{step}").commit()
            table.overwrite(rows(4 * step), branch=f"b{step}")
        elif choice == "upsert":
            table.upsert(rows(4 * step - 2), join_cols=["id"])
        elif choice == "transaction":
            with table.transaction() as transaction:
                transaction.append(rows(4 * step))
                transaction.delete("day == 'c'")
        elif choice == "shorter log" and seed > 0:
            table.transaction().set_properties({
                "write.metadata.previous-versions-max": "1",
                "write.metadata.delete-after-commit.enabled": "true"}).commit_transaction()
        elif choice == "roll back" and older:
            table.manage_snapshots().set_current_snapshot(rng.choice(older)).commit()
        elif older:
            table.maintenance.expire_snapshots().by_ids(rng.sample(older, rng.randint(1, len(older)))).commit()
    doomed = table.current_snapshot().snapshot_id
    table.overwrite(rows(100))
    if all(ref.snapshot_id != doomed for ref in table.refs().values()):
        table.maintenance.expire_snapshots().by_id(doomed).commit()
    table.append(rows(104))


def write(warehouse, count):
    catalog = SqlCatalog("lake", uri="sqlite:///:memory:", warehouse=f"file://{warehouse}")
    catalog.create_namespace("db")
    for seed in range(int(count)):
        write_table(catalog, seed)


def can_scan(path):
    try:
        StaticTable.from_metadata(f"file://{path}").scan().to_arrow()
    except FileNotFoundError:
        return False
    return True


def read(warehouse):
    print(json.dumps({table.name: {int(path.name[:5]): can_scan(path) for path in table.glob("metadata/*.json")}
                      for table in Path(warehouse, "db").iterdir()}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"write": write, "read": read}[sys.argv[1]](*sys.argv[2:])
