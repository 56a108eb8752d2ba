"""What ten times the size costs a mount: a long listing, and changes to folders beside many cached ones."""

from __future__ import annotations

import contextlib
import os
import subprocess

from scripts.benchmark.costs import HEADINGS, Cost, daemon_cost, mounted
from scripts.benchmark.lab import Lab, print_table
from tests.fs.read.key_server import KeyServer

FILES = (30_000, 300_000)
CACHED_FOLDERS = (1_500, 15_000)
CHANGES = 2_000


def list_once(lab: Lab, count: int, in_bucket: bool) -> Cost:
    keys = [f"big/part-{n:08}-3f2c9a6e-7b1d-4c58-9e0a-5d6f8b2a1c47-c000.snappy.parquet" for n in range(count)]
    with contextlib.ExitStack() as stack:
        if in_bucket:
            server = KeyServer(keys)
            stack.callback(server.stop)
            path = stack.enter_context(mounted(lab, server.url, "--endpoint", server.endpoint))
        else:
            source = lab.fresh("large")
            (source / "big").mkdir()
            for key in keys:
                os.mknod(source / key)
            path = stack.enter_context(mounted(lab, source))
        shown = subprocess.run(["ls", "-l", path / "big"], stdout=subprocess.PIPE, check=True).stdout.count(b"part-")
        cost = daemon_cost(lab, path)
    if shown != count:
        raise SystemExit(f"ls -l showed {shown} of {count} files")
    return cost


def list_large_folder(lab: Lab) -> None:
    rows = [["ls -l of one folder", *HEADINGS]]
    for in_bucket, store in (True, "a bucket"), (False, "a directory"):
        costs = [list_once(lab, count, in_bucket) for count in FILES]
        rows += [[f"{count:,} files in {store}", *cost.cells()] for count, cost in zip(FILES, costs)]
        lab.goal(f"ls -l of {FILES[1]:,} files in {store}: peak memory, MB", costs[1].memory, 100)
    print_table(rows, 1)


def change_beside(lab: Lab, cached: int) -> Cost:
    source = lab.fresh("large")
    (source / "work").mkdir()
    folders = [f"lake/{n // 100}/{n % 100}" for n in range(cached)]
    for folder in folders:
        (source / folder).mkdir(parents=True)
    with mounted(lab, source, "--reap", "off") as path:
        for folder in folders:
            os.listdir(path / folder)
        before = daemon_cost(lab, path)
        for _ in range(CHANGES):
            (path / "work/new").mkdir()
            (path / "work/new").rmdir()
        return daemon_cost(lab, path).since(before)


def change_folders(lab: Lab) -> None:
    costs = [change_beside(lab, cached) for cached in CACHED_FOLDERS]
    print_table([[f"Making and removing a folder {CHANGES:,} times", *HEADINGS]] + [
        [f"beside {cached:,} cached folders", *cost.cells()] for cached, cost in zip(CACHED_FOLDERS, costs)], 1)
    lab.goal("mkdir and rmdir: processor time beside ten times the folders", costs[1].seconds / costs[0].seconds, 1.5)
