"""A table of many appends whose manifests were never merged, so that each list repeats the one before."""

import json
import uuid
import zlib

from tests.table.iceberg.writer import ENTRY_SCHEMA, LIST_SCHEMA, SYNC, Table, avro, encode, entry


class Appended(Table):
    def __init__(self, root, appends):
        super().__init__(root)
        self.rows = b""  # of the newest list, which has the newest manifest first
        self.lists = []
        for left in reversed(range(appends)):
            self.append(commit=left < 3)

    def append(self, commit=True):
        id_ = len(self.lists) + 1
        file, = self.files(f"{uuid.uuid4()}.parquet")
        content = avro(ENTRY_SCHEMA, [entry(path=self.uri(file))])
        self.rows = encode(LIST_SCHEMA, {
            "manifest_path": self.uri(self.put(f"metadata/{uuid.uuid4()}-m0.avro", content)),
            "manifest_length": len(content), "added_data_files_count": 1, "existing_data_files_count": 0,
            "deleted_data_files_count": 0, "sequence_number": id_}) + self.rows
        header = {"avro.schema": json.dumps(LIST_SCHEMA).encode(), "avro.codec": b"deflate"}
        block = encode("long", id_) + encode("bytes", zlib.compress(self.rows, 1)[2:-4])
        self.lists.append(self.put(f"metadata/snap-{uuid.uuid4()}.avro", SYNC.join(
            [b"Obj\1" + encode({"type": "map", "values": "bytes"}, header), block, b""])))
        self.doc["snapshots"].append({
            "snapshot-id": id_, "timestamp-ms": self.time_ms(), "manifest-list": self.uri(self.lists[-1]),
            "summary": {"operation": "append", "total-data-files": str(id_), "total-delete-files": "0"},
            **({"parent-snapshot-id": id_ - 1} if id_ > 1 else {})})
        self.doc["current-snapshot-id"] = id_
        self.doc["refs"]["main"] = {"snapshot-id": id_, "type": "branch"}
        if commit:
            self.commit()
