"""Runs in pyiceberg's own environment: pyiceberg_client.py CATALOG_FILE WAREHOUSE_FOLDER.

Writes a table, prints the files of the snapshots that it expired, and waits for a line. Then it reads every snapshot.
"""

import json
import sys

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog


def rows(*ids):
    return pa.table({"id": list(ids), "day": ["a b" if n % 2 else "c/d" for n in ids]})


def reached(table):
    paths = set()
    for snapshot in table.snapshots():
        paths.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            paths.add(manifest.manifest_path)
            paths |= {entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io)}
    return paths


def main(catalog_file, warehouse):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{catalog_file}", warehouse=f"file://{warehouse}")
    catalog.create_namespace("db")
    table = catalog.create_table("db.events", rows(0).schema)
    with table.update_spec() as spec:
        spec.add_identity("day")
    table.append(rows(1, 2))
    table.overwrite(rows(3, 4))
    tagged = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(tagged, "audit").commit()
    table.overwrite(rows(5, 6))
    table.overwrite(rows(7, 8))
    kept = {tagged, table.current_snapshot().snapshot_id}
    before = reached(table)
    table.maintenance.expire_snapshots().by_ids(
        [snapshot.snapshot_id for snapshot in table.snapshots() if snapshot.snapshot_id not in kept]).commit()
    table.append(rows(9))
    print(json.dumps(sorted(before - reached(table))), flush=True)

    sys.stdin.readline()
    table = catalog.load_table("db.events")
    print(json.dumps([sorted(table.scan(snapshot_id=snapshot.snapshot_id).to_arrow()["id"].to_pylist())
                      for snapshot in table.snapshots()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
