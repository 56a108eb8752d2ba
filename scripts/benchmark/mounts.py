"""Tarn with its default options, and each peer with the settings that suit it best."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from scripts.benchmark.lab import TARN, Lab
from tests.support.servers import TOOLS
from tests.support.tarn import drop_pages, is_mounted
from tests.support.waiting import wait_for

# No one rclone setting suits both scans and sparse reads, so it runs twice.
RCLONE = """--vfs-cache-mode full --use-server-modtime --vfs-fast-fingerprint --dir-cache-time 1h --attr-timeout 1h
    --vfs-write-back 0s --s3-upload-concurrency 16 --s3-chunk-size 16M --s3-disable-checksum --ignore-checksum
    --s3-no-check-bucket --s3-provider Minio --s3-env-auth --config /dev/null"""
RCLONE_VARIANTS = {
    "rclone streams": "--vfs-read-chunk-streams 16 --vfs-read-chunk-size 8M --max-read-ahead 1M",
    "rclone lean": "--buffer-size 0 --vfs-read-chunk-size 1M",
}
S3FS = ("use_path_request_style,kernel_cache,entry_timeout=3600,attr_timeout=3600,enable_unsigned_payload,"
        "listobjectsv2,max_thread_count=32,multipart_size=8,streamupload,compat_dir")
PEERS = [*RCLONE_VARIANTS, "s3fs"]
BASELINE = "tarn baseline"
# Tiers this small are full at once, as any cache is in the end.
FULL_CACHE = "tarn, cache full"
SMALL_TIERS = ["--cache-size", "16M", "--memory-cache-size", "16M"]


def command(name: str, endpoint: str, bucket: str, path: Path, cache: Path) -> list[str]:
    programs = TOOLS / "peers/bin"
    if name in ("tarn", FULL_CACHE):
        tiers = SMALL_TIERS if name == FULL_CACHE else []
        return [TARN, "mount", "-f", f"s3://{bucket}", str(path), "--cache-dir", str(cache), *tiers]
    if name == "s3fs":
        return [f"{programs}/s3fs", bucket, str(path), "-f", "-o", f"url={endpoint},use_cache={cache},{S3FS}"]
    return [f"{programs}/rclone", "mount", f":s3:{bucket}", str(path), "--cache-dir", str(cache),
            "--s3-endpoint", endpoint, *RCLONE.split(), *RCLONE_VARIANTS[name].split()]


@dataclasses.dataclass(frozen=True)
class Mount:
    path: Path
    cache: Path
    pid: int


def drop_tree(path: Path) -> None:
    """Make the kernel forget the pages of a file, or of every file in a folder."""
    for file in [path] if path.is_file() else [Path(top, name) for top, _, names in os.walk(path) for name in names]:
        with contextlib.suppress(FileNotFoundError):
            drop_pages(file)


def mounted(lab: Lab, name: str, bucket: str) -> contextlib.AbstractContextManager[Mount]:
    def words(path: Path, cache: Path) -> list[str]:
        program, *rest = command("tarn" if name == BASELINE else name, lab.link.endpoint, bucket, path, cache)
        return [str(lab.baseline) if name == BASELINE else program, *rest]

    return mounted_by(lab, name, words)


@contextlib.contextmanager
def mounted_by(lab: Lab, name: str, words: Callable[[Path, Path], list[str]]) -> Iterator[Mount]:
    """A new mount with an empty cache. `words` gives its command, for a mount point and a cache folder."""
    path, cache = lab.folder / "mnt", lab.fresh("cache")
    path.mkdir(exist_ok=True)
    os.sync()
    with open(lab.folder / "mounts.log", "ab") as log:
        process = subprocess.Popen(words(path, cache), env=lab.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        wait_for(lambda: is_mounted(path) or process.poll() is not None, f"{name} to mount")
        if process.poll() is not None:
            raise SystemExit(f"{name} did not mount; see {lab.folder}/mounts.log")
        os.stat(path)
        yield Mount(path, cache, process.pid)
    finally:
        process.kill()
        process.wait()
        if is_mounted(path):
            subprocess.run(["fusermount3", "-uz", path], check=True)
        shutil.rmtree(cache, ignore_errors=True)
