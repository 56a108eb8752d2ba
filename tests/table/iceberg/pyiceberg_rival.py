"""Runs in pyiceberg's own environment: pyiceberg_rival.py PROPERTIES COMMITS.

PROPERTIES are a catalog's, in JSON. It makes a table, prints its location, and commits that many appends and tags.
Then it prints a line, waits for one, and prints what the table holds beside what it should hold.
"""

import json
import sys

import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import CommitFailedException


def ids(table, ref):
    return sorted(table.scan(snapshot_id=table.refs()[ref].snapshot_id).to_arrow()["id"].to_pylist())


def main(properties, commits):
    catalog = load_catalog("lake", **json.loads(properties))
    catalog.create_namespace("db")
    table = catalog.create_table("db.events", pa.schema([("id", pa.int64())]), properties={
        "write.metadata.previous-versions-max": "3", "commit.manifest-merge.enabled": "true",
        "commit.manifest.min-count-to-merge": "4"})
    print(table.location(), flush=True)
    right, conflicts, done = {"main": []}, 0, 0
    while done < int(commits):
        table.refresh()
        try:
            if done % 20 == 9:  # of the oldest snapshot that has no tag, which is the next to expire
                tagged = {ref.snapshot_id for name, ref in table.refs().items() if name != "main"}
                snapshot = next(each for each in table.snapshots() if each.snapshot_id not in tagged)
                table.manage_snapshots().create_tag(snapshot.snapshot_id, f"tag{done}").commit()
                right[f"tag{done}"] = [n for n in right["main"] if n <= int(snapshot.summary["last"])]
            else:
                table.append(pa.table({"id": [done]}), snapshot_properties={"last": str(done)})
                right["main"].append(done)
            done += 1
        except (CommitFailedException, ValueError) as error:
            assert isinstance(error, CommitFailedException) or "unknown snapshot" in str(error), error
            conflicts += 1
    print(conflicts, flush=True)

    sys.stdin.readline()
    table.refresh()
    print(json.dumps({"right": right, "found": {ref: ids(table, ref) for ref in table.refs()},
                      "snapshots": len(table.snapshots())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
