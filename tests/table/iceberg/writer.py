"""Writes Iceberg tables from the specification, including ones that no engine would leave behind."""

import gzip
import io
import json
import os
import time
import uuid
import zlib

import pytest

HOUR, DAY = 3600, 86400
OLD = 30 * DAY
EXISTING, ADDED, DELETED = 0, 1, 2
SYNC = b"0123456789abcdef"


def record(name, *fields):
    return {"type": "record", "name": name,
            "fields": [{"field-id": id_, "name": field, "type": type_} for id_, field, type_ in fields]}


LIST_SCHEMA = record(
    "manifest_file", (500, "manifest_path", "string"), (501, "manifest_length", "long"),
    (504, "added_data_files_count", ["null", "int"]), (505, "existing_data_files_count", ["null", "int"]),
    (506, "deleted_data_files_count", ["null", "int"]), (515, "sequence_number", ["null", "long"]))
ENTRY_SCHEMA = record("manifest_entry", (0, "status", "int"), (2, "data_file", record(
    "r2", (134, "content", "int"), (100, "file_path", "string"), (104, "file_size_in_bytes", "long"),
    (102, "partition", record("r102", (1000, "day", ["null", "int"]))),
    (143, "referenced_data_file", ["null", "string"]))), (3, "sequence_number", ["null", "long"]))


def encode(schema, value):
    out = io.BytesIO()
    pytest.importorskip("fastavro").schemaless_writer(out, schema, value)
    return out.getvalue()


def compress(codec, plain):
    if codec == "deflate":
        return zlib.compress(plain)[2:-4]
    if codec not in ("snappy", "zstandard"):
        return plain
    packed = pytest.importorskip("pyarrow").compress(plain, "snappy" if codec == "snappy" else "zstd", asbytes=True)
    return packed + (zlib.crc32(plain).to_bytes(4, "big") if codec == "snappy" else b"")


def avro(schema, rows, codec="null", repeat=1):
    """A container with one block for each row, which holds it `repeat` times."""
    header = {"avro.schema": json.dumps(schema).encode(), "avro.codec": codec.encode()}
    blocks = [encode("long", repeat) + encode("bytes", compress(codec, encode(schema, row) * repeat)) for row in rows]
    return SYNC.join([b"Obj\1" + encode({"type": "map", "values": "bytes"}, header), *blocks, b""])


def entry(status=ADDED, content=0, path="/x", target=None, day=None, sequence=None):
    return {"status": status, "sequence_number": sequence, "data_file": {
        "content": content, "file_path": path, "file_size_in_bytes": 10, "partition": {"day": day},
        "referenced_data_file": target}}


def without_last_block(content):
    return content[:content.rindex(SYNC, 0, -1) + len(SYNC)]


class Table:
    """`doc` is the next metadata file, and commit() writes it. All paths are relative to the root."""

    def __init__(self, root, catalog=False, location=None, codec="deflate", version=2, **properties):
        self.root, self.catalog, self.codec = root, catalog, codec
        self.location = location or f"file://{root}"
        self.age = OLD  # of whatever is written next, in seconds
        self.now = time.time()
        self.number = 0 if catalog else 1
        self.written = []  # the metadata files
        self.avro = {}  # snapshot id -> its manifest and its list
        self.doc = {"format-version": version, "table-uuid": str(uuid.uuid4()), "location": self.location,
                    "properties": properties, "current-snapshot-id": -1, "snapshots": [], "refs": {},
                    "metadata-log": [], "partition-specs": []}
        self.commit()

    def __fspath__(self):
        return str(self.root)

    __str__ = __fspath__

    def uri(self, path):
        return path if ":" in path or path.startswith("/") else f"{self.location}/{path}"

    def time_ms(self):
        return int((self.now - self.age) * 1000)

    def put(self, path, content=b"0123456789"):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        os.utime(file, (self.now - self.age,) * 2)
        return path

    def read(self, path):
        return (self.root / path).read_bytes()

    def files(self, *names):
        return [self.put(f"data/{name}") for name in names]

    def put_metadata(self, number, ending=".metadata.json", stem=None, **changes):
        """Write a metadata file without committing it."""
        content = json.dumps(self.doc | {"last-updated-ms": self.time_ms()} | changes).encode()
        stem = stem or (f"{number:05}-{uuid.uuid4()}" if self.catalog else f"v{number}")
        return self.put(f"metadata/{stem}{ending}", gzip.compress(content) if "gz" in ending else content)

    def commit(self, log_length=100, ending=".metadata.json"):
        self.doc["metadata-log"] = [{"metadata-file": self.uri(path)} for path in self.written[-log_length:]]
        self.written.append(self.put_metadata(self.number, ending))
        self.number += 1
        return self.written[-1]

    def snapshot(self, files, deletes=(), removed=(), ref="main", inline=False, entries=(), **summary):
        """Commit a snapshot with exactly these files and ready-made entries, and return its id."""
        id_ = (1 << 62) + len(self.avro) + 1
        rows = [entry(status, content, self.uri(path))
                for status, content, paths in [(DELETED, 0, removed), (ADDED, 0, files), (EXISTING, 1, deletes)]
                for path in paths] + list(entries)
        manifest = self.put(f"metadata/{uuid.uuid4()}-m0.avro", avro(ENTRY_SCHEMA, rows, self.codec))
        snapshot = {"snapshot-id": id_, "timestamp-ms": self.time_ms(), "summary": {
            "operation": "overwrite" if removed else "append", "total-data-files": str(len(files)),
            "total-delete-files": str(len(deletes))} | summary}
        self.avro[id_] = [manifest]
        if inline:
            snapshot["manifests"] = [self.uri(manifest)]
        else:
            row = {"manifest_path": self.uri(manifest), "manifest_length": len(self.read(manifest)),
                   "added_data_files_count": len(files), "existing_data_files_count": len(deletes),
                   "deleted_data_files_count": len(removed), "sequence_number": len(self.avro)}
            self.avro[id_].append(self.put(f"metadata/snap-{uuid.uuid4()}.avro", avro(LIST_SCHEMA, [row], self.codec)))
            snapshot["manifest-list"] = self.uri(self.avro[id_][1])
        if self.doc["current-snapshot-id"] != -1:
            snapshot["parent-snapshot-id"] = self.doc["current-snapshot-id"]
        self.doc["snapshots"].append(snapshot)
        if ref:
            self.doc["refs"][ref] = {"snapshot-id": id_, "type": "tag" if ref.startswith("tag") else "branch"}
        if ref == "main":
            self.doc["current-snapshot-id"] = id_
        self.commit()
        return id_

    def expire(self, *ids):
        """Commit without these snapshots, and return their own Avro files."""
        self.doc["snapshots"] = [snapshot for snapshot in self.doc["snapshots"] if snapshot["snapshot-id"] not in ids]
        self.commit()
        return {path for id_ in ids for path in self.avro[id_]}


class Overwritten(Table):
    """Has `old` replaced by `new`, the first snapshot expired, and one more commit."""

    def __init__(self, root, expiry_age=OLD, inline=False, **settings):
        super().__init__(root, **settings)
        self.old, self.new = self.files("old.parquet", "new.parquet")
        self.first = self.snapshot([self.old], inline=inline)
        self.second = self.snapshot([self.new], removed=[self.old], inline=inline)
        self.age = expiry_age
        self.garbage = self.expire(self.first) | {self.old}
        self.commit()
        self.age = OLD
