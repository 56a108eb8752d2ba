"""Runs in pyiceberg's own environment, with the catalog's properties as JSON for its argument.

Writes db.events in three versions, and prints the data files of each. After a line of input it reads every snapshot
that is left, appends, and prints the rows.
"""

import json
import sys

import pyarrow as pa
from pyiceberg.catalog import load_catalog


def ids(scan):
    return sorted(scan.to_arrow()["id"].to_pylist())


def main(properties):
    catalog = load_catalog("lake", **json.loads(properties))
    catalog.create_namespace("db")
    table = catalog.create_table("db.events", pa.schema([("id", pa.int64())]))
    files = []
    for number in 1, 2, 3:
        (table.overwrite if files else table.append)(pa.table({"id": [number]}))
        files.append([task.file.file_path for task in table.scan().plan_files()])
        if number == 2:
            table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "audit").commit()
    print(json.dumps(files), flush=True)

    sys.stdin.readline()
    table = catalog.load_table("db.events")
    kept = sorted(ids(table.scan(snapshot_id=snapshot.snapshot_id)) for snapshot in table.snapshots())
    table.append(pa.table({"id": [4]}))
    print(json.dumps([kept, ids(table.scan())]))


if __name__ == "__main__":
    main(*sys.argv[1:])
