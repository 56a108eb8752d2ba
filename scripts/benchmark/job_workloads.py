#!/usr/bin/env python3
"""Seeded tables shaped like those of a working lake, and engine jobs that are timed against them.

    job_workloads.py make DIR [--seed N]   write the tables (about 600 MB); the seed also varies their shapes
    job_workloads.py run NAME ROOT         run one job and print one line of JSON

    stream/   a Delta table fed by a stream: about 490 commits of one small file, a checkpoint every 100
    sorted/   about 400 Parquet files of 1 MB, sorted by id
    wide/     8 Parquet files of about 200 narrow columns
    daily/    about 365 Hive partitions of 2 small files

ROOT is a directory that holds them, such as a mount, or an s3:// URL, which the engine then reads itself from
AWS_ENDPOINT_URL with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. "seconds" leaves out start-up and imports.
"check" depends only on the data, so it must be the same for every ROOT. Needs pyarrow, duckdb and deltalake.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.fs
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake


def rows(first: int, count: int, columns: int) -> pa.Table:
    values = {f"c{n}": pc.random(count, initializer=first + n) for n in range(columns)}
    return pa.table({"id": pa.array(range(first, first + count)), **values})


def make(root: Path, seed: int) -> None:
    shape = random.Random(seed)
    write_deltalake(root / "stream", rows(0, 1000, 8))
    table = DeltaTable(root / "stream")  # by path, each append would read the whole log again
    for n in range(1, shape.randint(480, 498)):
        write_deltalake(table, rows(n * 1000, 1000, 8), mode="append")
    (root / "sorted").mkdir()
    for n in range(shape.randint(380, 420)):
        pq.write_table(rows(n * 12_000, 12_000, 8), root / f"sorted/part-{n:04}.parquet")
    (root / "wide").mkdir()
    columns = shape.randint(190, 210)
    for n in range(8):
        pq.write_table(rows(n * 12_000, 12_000, columns), root / f"wide/part-{n}.parquet", row_group_size=4000,
                       use_dictionary=False)
    for day in range(shape.randint(350, 380)):
        (root / f"daily/day={day}").mkdir(parents=True)
        for n in range(2):
            pq.write_table(rows((day * 2 + n) * 500, 500, 8), root / f"daily/day={day}/part-{n}.parquet")


def place(root: str, name: str) -> tuple[str, pyarrow.fs.FileSystem]:
    if not root.startswith("s3://"):
        return f"{root}/{name}", pyarrow.fs.LocalFileSystem()
    store = pyarrow.fs.S3FileSystem(
        endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1",
        access_key=os.environ["AWS_ACCESS_KEY_ID"], secret_key=os.environ["AWS_SECRET_ACCESS_KEY"])
    return f"{root.removeprefix('s3://')}/{name}", store


def delta_options(root: str) -> dict[str, str] | None:
    return {"AWS_ALLOW_HTTP": "true", "conditional_put": "etag"} if root.startswith("s3://") else None


def total(table: pa.Table) -> int:
    return sum(pc.sum(pc.cast(pc.floor(pc.multiply(column, 1000)), pa.int64())).as_py() for column in table.columns)


def sql(root: str, name: str, where: str) -> int:
    db = duckdb.connect(config={"threads": 4, "autoinstall_known_extensions": False})
    path, store = place(root, name)
    if root.startswith("s3://"):
        db.register("t", ds.dataset(path, filesystem=store, partitioning="hive"))
    else:
        db.read_parquet(f"{path}/**/*.parquet", hive_partitioning=name == "daily").create_view("t")
    return int(db.execute(f"SELECT sum(floor(c1 * 1000)) FROM t WHERE {where}").fetchall()[0][0])


def stream(root: str) -> int:
    """deltalake opens stream/ and reads 2 columns of every file."""
    table = DeltaTable(f"{root}/stream", storage_options=delta_options(root))
    return total(table.to_pyarrow_table(columns=["c1", "c5"]))


def lookup(root: str) -> int:
    """DuckDB finds 100 ids in sorted/: every footer, and one file's data."""
    return sql(root, "sorted", "id BETWEEN 2000000 AND 2000099")


def narrow(root: str) -> int:
    """pyarrow reads 3 columns of wide/."""
    path, store = place(root, "wide")
    return total(ds.dataset(path, filesystem=store).to_table(columns=["c7", "c90", "c161"]))


def broad(root: str) -> int:
    """pyarrow reads every column of wide/."""
    path, store = place(root, "wide")
    return total(ds.dataset(path, filesystem=store).to_table().select(["c7", "c161"]))


def week(root: str) -> int:
    """DuckDB reads 7 partitions of daily/, and has to list them all."""
    return sql(root, "daily", "day BETWEEN 200 AND 206")


def write_parts(root: str) -> int:
    """pyarrow writes 200 partitions of one small file."""
    path, store = place(root, f"out-{uuid.uuid4().hex}")
    table = rows(0, 100_000, 8).append_column("day", pa.array(n // 500 for n in range(100_000)))
    ds.write_dataset(table, path, filesystem=store, format="parquet", partitioning=["day"], partitioning_flavor="hive")
    return int(table.num_rows)


def commits(root: str) -> int:
    """deltalake appends to a new table 30 times."""
    path = f"{root}/out-{uuid.uuid4().hex}"
    for n in range(30):
        write_deltalake(path, rows(n * 1000, 1000, 8), mode="append", storage_options=delta_options(root))
    return int(DeltaTable(path, storage_options=delta_options(root)).version())


JOBS: dict[str, Callable[[str], int]] = {
    job.__name__: job for job in (stream, lookup, narrow, broad, week, write_parts, commits)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="jobs:\n" + "\n".join(f"  {name:12} {job.__doc__}" for name, job in JOBS.items()))
    commands = parser.add_subparsers(dest="command", required=True)
    maker = commands.add_parser("make")
    maker.add_argument("dir", type=Path)
    maker.add_argument("--seed", type=int, default=1)
    run = commands.add_parser("run")
    run.add_argument("name", choices=JOBS)
    run.add_argument("root")
    arguments = parser.parse_args()
    if arguments.command == "make":
        make(arguments.dir, arguments.seed)
        return
    rows(0, 1, 1)
    start = time.perf_counter()
    check = JOBS[arguments.name](arguments.root)
    print(json.dumps({"seconds": time.perf_counter() - start, "check": check}), flush=True)
    os._exit(0)  # the engines' thread pools can abort at a normal exit


if __name__ == "__main__":
    main()
