"""What ten times the size costs: requests, processor time and peak memory at both sizes."""

from __future__ import annotations

import dataclasses
import os
import shutil
import statistics
import sys
import time
from pathlib import Path

from scripts.benchmark.computed_lake import FILES_EACH, ComputedLake
from scripts.benchmark.costs import HEADINGS, Cost, command, daemon_cost, mounted
from scripts.benchmark.growth_mount import change_folders, list_large_folder
from scripts.benchmark.lab import MB, Lab, print_table
from scripts.benchmark.vacuums import LONG_AGO_S, commit, file_name
from tests.support.waiting import wait_for
from tests.table.iceberg.appends import Appended

SIZES = (200, 2000)


def write_old(folder: Path, objects: dict[str, bytes]) -> None:
    for key, body in objects.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(body)
        os.utime(folder / key, (LONG_AGO_S, LONG_AGO_S))


def reap(lab: Lab, tables: int, in_bucket: bool) -> Cost:
    """Until the reaper has taken the one dead file of each table."""
    table = {file_name(0): b"", file_name(1): b""} | dict([commit(0, [0]), commit(1, [1], [0])])
    objects = {f"db{n % 20}/t{n}/{key}": body for n in range(tables) for key, body in table.items()}
    if in_bucket:
        bucket = lab.bucket()
        bucket.put_many(objects)
        time.sleep(2)  # a file is kept until the store's clock, which shows whole seconds, has passed its time
        source, options = bucket.url, ["--endpoint", lab.minio.endpoint, "--retain", "0s", "--force"]
    else:
        source, options = lab.fresh("large") / "lake", []
        write_old(source, objects)
    with mounted(lab, source, "--no-cache", "--reap", "on", *options) as path:
        wait_for(lambda: command(lab, "stats", path)[0]["reaper"]["deleted_files"] == tables, "the reaper",
                 timeout=3600, step=0.5)
        return daemon_cost(lab, path)


def reap_many_tables(lab: Lab) -> None:
    rows = [["The reaper, on small tables", *HEADINGS]]
    for in_bucket, store in (False, "directory"), (True, "bucket"):
        few, many = (reap(lab, tables, in_bucket) for tables in SIZES)
        rows += [[f"200 in a {store}", *few.cells()], [f"2,000 in a {store}", *many.cells()]]
        lab.goal(f"growth: reaper in a {store}, times the processor time", many.seconds / few.seconds, 12)
        lab.goal(f"growth: reaper in a {store}, times the requests", (many.requests or 0) / (few.requests or 1), 12)
    print_table(rows, 1)


def size_of(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / MB


def read_unmerged_appends(lab: Lab) -> None:
    rows = [["du of an Iceberg table", *HEADINGS, "Metadata MB", "Index MB"]]
    index, seconds_for_each_mb = [], []
    for appends in 400, 4000:
        table, state = Appended(lab.fresh("large") / "t", appends).root, lab.fresh("state")
        usage, cost = command(lab, "du", table, "--state-dir", state)
        if usage["classes"]["live"]["files"] != appends:
            raise SystemExit("du does not show one live file for each append")
        index.append(size_of(state))
        seconds_for_each_mb.append(cost.seconds / size_of(table))
        rows.append([f"{appends:,} appends", *cost.cells(), f"{size_of(table):.0f}", f"{index[-1]:.1f}"])
    lab.goal("growth: Iceberg appends, times the index", index[1] / index[0], 15)
    lab.goal("growth: Iceberg appends, peak memory, MB", cost.memory, 200)
    lab.goal("growth: Iceberg appends, times the processor time for each MB of metadata",
             seconds_for_each_mb[1] / seconds_for_each_mb[0], 1.2)
    print_table(rows, 1)


def ask_for_one_class(lab: Lab) -> None:
    """The median of questions that come over three seconds, after a first one that reads the log."""
    rows = [["user.tarn.class of one file", *HEADINGS, "First, ms", "Later, ms"]]
    later = []
    for commits in 5000, 50_000:
        table = lab.fresh("large") / "t"
        write_old(table, {file_name(0): b""} | dict(commit(n, [0] * (n == 0)) for n in range(commits)))
        with mounted(lab, table, "--no-cache", "--reap", "off") as path:
            taken = []
            for _ in range(31):
                start = time.perf_counter()
                if os.getxattr(path / file_name(0), "user.tarn.class") != b"live":
                    raise SystemExit("the live file has another class")
                taken.append((time.perf_counter() - start) * 1000)
                time.sleep(0.1)
            later.append(statistics.median(taken[1:]))
            rows.append([f"{commits:,} commits", *daemon_cost(lab, path).cells(),
                         f"{taken[0]:.0f}", f"{later[-1]:.2f}"])
    lab.goal("growth: user.tarn.class, times the time", later[1] / later[0], 2)
    print_table(rows, 1)


def plan_a_lake(lab: Lab) -> None:
    rows = [["Dry run of a computed lake, with an empty index", *HEADINGS, "Index MB"]]
    for tables in 1000, 10_000:
        lake, state = ComputedLake(tables), lab.fresh("state")
        try:
            plan, cost = command(lab, "vacuum", lake.url, "--dry-run", "--endpoint", lake.endpoint,
                                 "--state-dir", state)
        finally:
            lake.stop()
        if plan["files"] != tables * FILES_EACH // 10:
            raise SystemExit("the plan does not hold exactly the dead files")
        rows.append([f"{tables:,} tables, {tables * FILES_EACH:,} files",
                     *dataclasses.replace(cost, requests=lake.requests).cells(), f"{size_of(state):.0f}"])
    print_table(rows, 1)


CASES = {"reaper": reap_many_tables, "appends": read_unmerged_appends, "class": ask_for_one_class,
         "listing": list_large_folder, "folders": change_folders}
PARTS = {"growth": list(CASES.values()), **{f"growth-{name}": [case] for name, case in CASES.items()},
         "lake": [plan_a_lake]}


def run(lab: Lab, name: str) -> None:
    print(f"Running {name}", file=sys.stderr)
    for case in PARTS[name]:
        case(lab)
        for folder in "large", "state":
            shutil.rmtree(lab.folder / folder, ignore_errors=True)
