"""Lets time pass for an Iceberg table in a local folder."""

import gzip
import os
import re


def backdate_commits(folder, seconds):
    """Make every metadata file below the folder that much older. Its snapshots keep their times."""
    for path in folder.rglob("*.metadata.json"):
        status, packed = path.stat(), ".gz." in path.name
        text = gzip.decompress(path.read_bytes()) if packed else path.read_bytes()
        text = re.sub(rb'("last-updated-ms": ?)(\d+)', lambda m: b"%s%d" % (m[1], int(m[2]) - seconds * 1000), text)
        path.write_bytes(gzip.compress(text) if packed else text)
        os.utime(path, (status.st_mtime - seconds,) * 2)
