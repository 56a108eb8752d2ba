"""Writes StarRocks shared-data partitions, from the published field numbers and byte layout."""

import os
import struct
import time
import uuid
import zlib
from dataclasses import dataclass

MINUTE, HOUR, DAY = 60, 3600, 86400
OLD = 6 * HOUR
SERVICE = "0b7e1a52-6c1d-4f0e-9a43-5d2c8e7f1b90"


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def pb(field, *values):
    """The protobuf field, once for each value: a number, a text or a message."""
    out = b""
    for value in values:
        if isinstance(value, int):
            out += varint(field << 3) + varint(value)
        else:
            value = value.encode() if isinstance(value, str) else value
            out += varint(field << 3 | 2) + varint(len(value)) + value
    return out


def rowset(*names):
    return pb(1, 1) + pb(3, *names)


def live(*names):
    return pb(4, *map(rowset, names))


def inputs(*names):
    return pb(8, *map(rowset, names))


def orphans(*names):
    return pb(10, *(pb(1, name) for name in names))


def sstables(*names):
    return pb(15, pb(1, *(pb(2, name) for name in names)))


def write_op(*names):
    return pb(3, pb(1, rowset(*names)))


def with_header(message, magic=b"\xfeLAKEMTA"):
    return magic + struct.pack("<IQIQII", 1, 40 + len(message), 0, len(message), zlib.adler32(message), 0) + message


def bundle(pages, checksummed):
    body = footer = b""
    for tablet, page in pages.items():
        footer += pb(3, pb(1, tablet) + pb(2, pb(1, len(body)) + pb(2, len(page))))
        footer += pb(4, pb(1, tablet) + pb(2, zlib.adler32(page))) if checksummed else b""
        body += page
    checksum = struct.pack("<I", zlib.adler32(footer)) if checksummed else b""
    return body + footer + checksum + struct.pack("<Q", len(footer) | checksummed << 63)


def meta(tablet, version):
    return f"meta/{tablet:016X}_{version:016X}.meta"


def data(*names):
    return {f"data/{name}" for name in names}


@dataclass
class Partition:
    """Each `age` is in seconds before `now`."""

    root: os.PathLike
    checksummed: bool = False
    bundled: bool = False

    def __post_init__(self):
        self.now = int(time.time())

    def __fspath__(self):
        return str(self.root)

    __str__ = __fspath__

    def put(self, path, content, age=OLD):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        os.utime(file, (self.now - age,) * 2)
        return path

    def put_message(self, path, message, age=OLD):
        return self.put(path, with_header(message) if self.checksummed else message, age)

    def file(self, txn, extension=".dat", age=OLD):
        """Write a data file, and return its bare name."""
        name = ("" if txn is None else f"{txn:016x}_") + f"{uuid.uuid4()}{extension}"
        self.put(f"data/{name}", b"0123456789", age)
        return name

    def publish(self, version, tablets, age=OLD, commit_age=None):
        """`tablets` maps each id to the fields of its metadata. Returns the paths written."""
        commit_time = pb(13, self.now - (age if commit_age is None else commit_age)) if version > 1 else b""
        pages = {tablet: pb(1, tablet) + pb(2, version) + fields + commit_time for tablet, fields in tablets.items()}
        if not self.bundled:
            return {self.put_message(meta(tablet, version), page, age) for tablet, page in pages.items()}
        if version == 1:
            return {self.put_message(meta(0, 1), next(iter(pages.values())), age)}
        return {self.put(meta(0, version), bundle(pages, self.checksummed), age)}

    def log(self, txn, operation, tablet=1, age=OLD, ending=".log"):
        message = pb(1, tablet) + pb(2, txn) + operation
        if ending == ".logs":
            return self.put_message(f"log/{txn:016X}.logs", pb(1, message), age)
        return self.put_message(f"log/{tablet:016X}_{txn:016X}{ending}", message, age)


class Compacted(Partition):
    """One tablet: two loads, their compaction as version 4, and a third load as version 5."""

    def __init__(self, root, compaction_age=OLD, **style):
        super().__init__(root, **style)
        self.a, self.b, self.merged, self.c = (self.file(txn) for txn in (20, 30, 40, 50))
        self.publish(1, {1: b""})
        self.publish(2, {1: live(self.a)})
        self.publish(3, {1: live(self.a, self.b)})
        self.publish(4, {1: live(self.merged) + inputs(self.a, self.b)}, compaction_age)
        self.publish(5, {1: live(self.merged, self.c)}, min(compaction_age, 5 * MINUTE))
        self.put("SCHEMA_0000000000000009", pb(1, 9))
        self.garbage = data(self.a, self.b) | (
            {meta(0, 2), meta(0, 3)} if self.bundled else {meta(1, version) for version in (1, 2, 3)})
