"""The vacuum: beside deltalake's, on a very large table, and after one new commit."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from deltalake import DeltaTable

from scripts.benchmark.lab import MB, TARN, Lab, print_table
from tests.support.servers import storage_options

PARTITIONS = 1000
LONG_AGO_S = 1_600_000_000
SCHEMA = {"type": "struct", "fields": [{"name": name, "type": "long", "nullable": True, "metadata": {}}
                                       for name in ("id", "p")]}


def file_name(n: int) -> str:
    return f"p={n % PARTITIONS}/part-00000-{uuid.UUID(int=n * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)}.parquet"


def commit(version: int, added: Iterable[int], removed: Iterable[int] = ()) -> tuple[str, bytes]:
    when = LONG_AGO_S * 1000
    actions: list[dict[str, Any]] = [{"commitInfo": {"timestamp": when, "operation": "WRITE"}}]
    if version == 0:
        actions += [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}},
                    {"metaData": {"id": str(uuid.uuid4()), "format": {"provider": "parquet", "options": {}},
                                  "schemaString": json.dumps(SCHEMA), "partitionColumns": ["p"], "configuration": {}}}]
    actions += [{"add": {"path": file_name(n), "partitionValues": {"p": str(n % PARTITIONS)}, "size": 0,
                         "modificationTime": when, "dataChange": True}} for n in added]
    actions += [{"remove": {"path": file_name(n), "deletionTimestamp": when, "dataChange": True}} for n in removed]
    return f"_delta_log/{version:020}.json", "".join(json.dumps(action) + "\n" for action in actions).encode()


def tarn(lab: Lab, *args: str | Path) -> tuple[Any, float, float]:
    """The command's JSON, its seconds, and its peak memory in MB."""
    usage = lab.folder / "usage.txt"
    start = time.perf_counter()
    # A child of this process would start with its parent's peak memory, so `time` stands between.
    done = subprocess.run(["/usr/bin/time", "-f", "%M", "-o", usage, TARN, *args, "--json"], env=lab.env,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=True)
    seconds = time.perf_counter() - start
    return json.loads(done.stdout), seconds, int(usage.read_text()) * 1024 / MB


def delete_dead_files(lab: Lab) -> None:
    dead, live = range(10_000), range(10_000, 10_000 + PARTITIONS)
    objects = {file_name(n): b"" for n in [*dead, *live]} | dict([commit(0, dead), commit(1, live, dead)])
    rows = [["10,000 dead files in 1,000 partitions", "Seconds", "Requests"]]
    seconds, requests = {}, {}
    for name in ("tarn", "tarn --trash 0", "deltalake"):
        bucket = lab.bucket()
        bucket.put_many({f"t/{key}": body for key, body in objects.items()})
        os.sync()
        time.sleep(2)  # a file is kept until the store's clock, which shows whole seconds, has passed its time
        lab.link.reset()
        start = time.perf_counter()
        if name != "deltalake":
            # Objects in a bucket cannot be backdated, so both tools are given no grace period.
            tarn(lab, "vacuum", f"{bucket.url}/t", "--retain", "0s", "--force", *name.split()[1:])
        else:
            DeltaTable(f"{bucket.url}/t", storage_options=storage_options(lab.link.endpoint)).vacuum(
                retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)
        seconds[name] = time.perf_counter() - start
        requests[name] = lab.link.requests()
        rows.append([name, f"{seconds[name]:.2f}", f"{requests[name]:,}"])
        if bucket.keys("t/p=") != {f"t/{file_name(n)}" for n in live}:
            raise SystemExit(f"{name} did not delete exactly the dead files")
    lab.goal("vacuum: share of deltalake's time", seconds["tarn"] / seconds["deltalake"], 1.0)
    lab.goal("vacuum --trash 0: share of deltalake's time", seconds["tarn --trash 0"] / seconds["deltalake"], 0.2)
    lab.goal("vacuum --trash 0: requests", requests["tarn --trash 0"], 250)
    print_table(rows, 1)


def make_large_table(folder: Path, files: int) -> None:
    """Ten commits add the files, and one more removes a tenth of them."""
    for name in ["_delta_log", *(f"p={n}" for n in range(PARTITIONS))]:
        (folder / name).mkdir()

    def write(key: str, body: bytes) -> None:
        (folder / key).write_bytes(body)
        os.utime(folder / key, (LONG_AGO_S, LONG_AGO_S))

    tenth = files // 10
    for n in range(files):
        write(file_name(n), b"")
    for version in range(10):
        write(*commit(version, range(version * tenth, (version + 1) * tenth)))
    write(*commit(10, (), range(tenth)))
    os.sync()


def plan_large_tables(lab: Lab, runs: int) -> None:
    rows = [["Dry run with an empty index, local directory", "Seconds", "Peak memory MB"]]
    seconds = []
    for files in (100_000, 1_000_000):
        table = lab.fresh("large") / "table"
        table.mkdir()
        make_large_table(table, files)
        taken = [tarn(lab, "vacuum", table, "--dry-run", "--state-dir", lab.fresh("state")) for _ in range(runs)]
        shutil.rmtree(table)
        if any(plan["files"] != files // 10 for plan, _, _ in taken):
            raise SystemExit("the plan does not hold exactly the dead files")
        seconds.append(statistics.median(run[1] for run in taken))
        memory = max(run[2] for run in taken)
        rows.append([f"{files:,} files", f"{seconds[-1]:.2f}", f"{memory:.0f}"])
        lab.goal(f"plan: peak memory for {files:,} files, MB", memory, 200)
    lab.goal("plan: time for 1,000,000 files over that for 100,000", seconds[1] / seconds[0], 12)
    print_table(rows, 1)


def read_one_commit(lab: Lab) -> None:
    bucket = lab.bucket()
    rows = [["Pass over a table", "Log files read"]]
    for label, versions in (("first, with 200 commits", range(200)), ("after one more commit", range(200, 201))):
        bucket.put_many({file_name(n): b"" for n in versions} | dict(commit(n, [n]) for n in versions))
        lab.link.reset()
        tarn(lab, "vacuum", bucket.url, "--dry-run")
        reads = sum(kind == "GET" and "/_delta_log/" in path for kind, path in lab.link.control("GET", "/__log"))
        rows.append([label, str(reads)])
    lab.goal("incremental: log files read after one new commit", reads, 1)
    print_table(rows, 1)


def run(lab: Lab, name: str, runs: int) -> None:
    print(f"Running {name}", file=sys.stderr)
    if name == "vacuum":
        delete_dead_files(lab)
    elif name == "plan":
        plan_large_tables(lab, runs)
    else:
        read_one_commit(lab)


PARTS = ["vacuum", "plan", "incremental"]
