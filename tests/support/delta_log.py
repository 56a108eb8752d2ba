"""Writes Delta tables by hand, with the times that a test chooses. The data files are not Parquet.

    table = DeltaLog(tmp_path / "events")                   # commit 0, 100 days ago
    table.commit(table.write("a.parquet"), at=ago(days=30))
    table.commit(remove("a.parquet"), table.write("b.parquet"), at=ago(days=1))
    table.checkpoint()
    table.trim()

Times are milliseconds. A bucket gets a copy by `bucket.put_tree(table.root, "events/")`, where every file is new.
"""

import json
import os
import time
import uuid
from datetime import datetime, timedelta, timezone
from pathlib import Path
from urllib.parse import quote

DAY = 86_400_000
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
SCHEMA = json.dumps({"type": "struct", "fields": [{"name": "id", "type": "long", "nullable": True, "metadata": {}}]})


def ago(**span):
    return int((time.time() - timedelta(**span).total_seconds()) * 1000)


def rfc3339(ms):
    return (datetime.fromtimestamp(0, timezone.utc) + timedelta(milliseconds=ms)).isoformat().replace("+00:00", "Z")


def set_time(path, ms):
    os.utime(path, ns=(ms * 1_000_000,) * 2)


def files_under(root):
    return {str(path.relative_to(root)) for path in Path(root).rglob("*") if path.is_file()}


def uri(key):
    return quote(key, safe="/=:" if key.startswith(("s3:", "s3a:", "file:")) else "/=")


def add(key, size=4, **fields):
    """`path=` replaces the usual spelling of the key."""
    return {"add": {"path": uri(key), "partitionValues": {}, "size": size, "modificationTime": 0, "dataChange": True,
                    **fields}}


def remove(key, **fields):
    """The commit fills in `deletionTimestamp`, unless it is given, even as None."""
    return {"remove": {"path": uri(key), "dataChange": True, **fields}}


def cdc(key):
    return {"cdc": {"path": uri(key), "partitionValues": {}, "size": 4, "dataChange": False}}


def protocol(*features, reader_features=()):
    if not features and not reader_features:
        return {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": list(reader_features),
                         "writerFeatures": [*features, *reader_features]}}


def deletion_vector(number, prefix="", offset=1):
    """(key, descriptor) of the vector file with this number."""
    name = uuid.uuid5(uuid.NAMESPACE_OID, str(number))
    words = [int.from_bytes(name.bytes[at:at + 4], "big") for at in range(0, 16, 4)]
    text = "".join(Z85[word // 85 ** power % 85] for word in words for power in range(4, -1, -1))
    descriptor = {"storageType": "u", "pathOrInlineDv": prefix + text, "offset": offset, "sizeInBytes": 4,
                  "cardinality": 1}
    return f"{prefix}{'/' * bool(prefix)}deletion_vector_{name}.bin", descriptor


def checkpoint_schema():
    import pyarrow as pa

    text, number, pairs = pa.string(), pa.int64(), pa.map_(pa.string(), pa.string())
    vector = pa.struct({"storageType": text, "pathOrInlineDv": text, "offset": pa.int32(), "sizeInBytes": pa.int32(),
                        "cardinality": number})
    return pa.schema({
        "add": pa.struct({"path": text, "partitionValues": pairs, "size": number, "modificationTime": number,
                          "dataChange": pa.bool_(), "stats": text, "deletionVector": vector}),
        "remove": pa.struct({"path": text, "deletionTimestamp": number, "dataChange": pa.bool_(),
                             "deletionVector": vector}),
        "metaData": pa.struct({"id": text, "format": pa.struct({"provider": text, "options": pairs}),
                               "schemaString": text, "partitionColumns": pa.list_(text), "configuration": pairs}),
        "protocol": pa.struct({"minReaderVersion": pa.int32(), "minWriterVersion": pa.int32(),
                               "readerFeatures": pa.list_(text), "writerFeatures": pa.list_(text)}),
        "sidecar": pa.struct({"path": text, "sizeInBytes": number}),
        "checkpointMetadata": pa.struct({"version": number}),
    })


class DeltaLog:
    """`live` and `tombstones` map a file's identity to its newest action."""

    def __init__(self, root, at=None, features=(), **metadata):
        self.root = Path(root)
        self.log = self.root / "_delta_log"
        self.id = str(uuid.uuid4())
        self.version = -1
        self.time = ago(days=100) if at is None else at
        self.live, self.tombstones, self.settings = {}, {}, {}
        self.commit(protocol(*features), self.metadata(**metadata), operation="CREATE TABLE")

    def metadata(self, partition_by=(), configuration=None):
        return {"metaData": {"id": self.id, "format": {"provider": "parquet", "options": {}}, "schemaString": SCHEMA,
                             "partitionColumns": list(partition_by), "configuration": configuration or {}}}

    def put(self, key, data=b"data", at=None):
        """Any file under the root. It has the time of the last commit, unless one is given."""
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        set_time(path, self.time if at is None else at)
        return path

    def write(self, key, data=b"data", at=None, **fields):
        """Puts a data file, and returns the action that adds it."""
        self.put(key, data, at)
        return add(key, len(data), **fields)

    def commit(self, *actions, at=None, operation="WRITE", info=None):
        """A second after the last commit, unless `at` is given. `info` goes into its commitInfo."""
        self.version += 1
        self.time = self.time + 1000 if at is None else at
        actions = [{"remove": {"deletionTimestamp": self.time, **action["remove"]}} if "remove" in action else action
                   for action in actions]
        for action in sorted(actions, key=lambda action: "remove" not in action):
            self._apply(action)
        lines = [{"commitInfo": {"timestamp": self.time, "operation": operation, **(info or {})}}, *actions]
        draft = self._put_actions(f".{self.version}.json", lines)
        return draft.rename(self.commit_path(self.version))

    def commit_path(self, version):
        return self.log / f"{version:020}.json"

    def checkpoint(self, kind="classic", parts=2, keep=7 * DAY, **options):
        """Of the last commit. `kind` is classic, multipart, v2-json, v2-parquet or v2-classic. Tombstones older than
        `keep` are left out. `options` go to pyarrow. Returns the paths, a V2 checkpoint's sidecars first."""
        fresh = [action for action in self.tombstones.values()
                 if (action["remove"]["deletionTimestamp"] or self.time) >= self.time - keep]
        settings, files = list(self.settings.values()), [*self.live.values(), *fresh]
        stem = f"{self.version:020}.checkpoint"
        if kind == "classic":
            content = {f"{stem}.parquet": settings + files}
        elif kind == "multipart":
            content = {f"{stem}.{n + 1:010}.{parts:010}.parquet": (files + settings)[n::parts] for n in range(parts)}
        else:
            sidecars = [f"{uuid.uuid4()}.parquet" for _ in range(parts)]
            content = {f"_sidecars/{name}": files[n::parts] for n, name in enumerate(sidecars)}
            ending = "parquet" if kind == "v2-classic" else f"{uuid.uuid4()}.{kind.removeprefix('v2-')}"
            content[f"{stem}.{ending}"] = [{"checkpointMetadata": {"version": self.version}},
                                           *({"sidecar": {"path": name}} for name in sidecars), *settings]
        return [self._put_actions(name, actions, **options) for name, actions in content.items()]

    def trim(self, below=None):
        """Log cleanup: deletes the commits and checkpoints before a version, the last by default."""
        for path in self.log.glob("0*"):
            if int(path.name[:20]) < (self.version if below is None else below):
                path.unlink()

    def files(self):
        return files_under(self.root)

    def _apply(self, action):
        (kind, body), = action.items()
        if kind in ("protocol", "metaData"):
            self.settings[kind] = action
        elif kind in ("add", "remove"):
            identity = (body["path"], json.dumps(body.get("deletionVector")))
            (self.tombstones if kind == "add" else self.live).pop(identity, None)
            (self.live if kind == "add" else self.tombstones)[identity] = action

    def _put_actions(self, name, actions, **options):
        if name.endswith(".json"):
            return self.put(f"_delta_log/{name}", "".join(json.dumps(action) + "\n" for action in actions).encode())
        import pyarrow as pa
        import pyarrow.parquet as pq

        sink = pa.BufferOutputStream()
        pq.write_table(pa.Table.from_pylist(actions, checkpoint_schema()), sink, **options)
        return self.put(f"_delta_log/{name}", sink.getvalue().to_pybytes())
