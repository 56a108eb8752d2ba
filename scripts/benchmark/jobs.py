"""The engine jobs of job_workloads.py on Tarn, on the engine's own S3 client, on rclone and on local disk."""

from __future__ import annotations

import dataclasses
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from scripts.benchmark import job_workloads
from scripts.benchmark.lab import MB, Lab, print_table
from scripts.benchmark.mounts import RCLONE_VARIANTS, mounted
from scripts.benchmark.reads import read_tree
from tests.support.servers import storage_options

BUCKET = "jobs"
DISK, DIRECT, TARN = "local disk", "direct S3", "tarn"
TIME_LIMIT_S = 60
# Longer than --metadata-ttl, so that a repeated run has to check every name again.
QUIET_S = 1.1


@dataclasses.dataclass(frozen=True)
class Job:
    """The table that it reads, if any, and the goal for Tarn's cold time as a share of the best rival's."""

    reads: str | None
    share: float


JOBS = {
    "week": Job("daily", 1.0),
    "stream": Job("stream", 0.25),
    "lookup": Job("sorted", 0.25),
    "narrow": Job("wide", 0.45),
    "broad": Job("wide", 1.0),
    "write_parts": Job(None, 0.5),
    "commits": Job(None, 0.45),
}


@dataclasses.dataclass
class Sample:
    """The traffic is the cold run's. `again` is a second run on the same mount."""

    cold: float
    again: float | None = None
    requests: float | None = None
    megabytes: float | None = None


class JobFailed(SystemExit):
    """Ends the benchmark, unless it was a peer that could not do the job."""


def prepare(lab: Lab) -> None:
    if (lab.folder / "tables.ready").exists():
        return
    print("Making the tables, once", file=sys.stderr)
    tables = lab.fresh("tables")
    job_workloads.make(tables, seed=1)
    lab.bucket(BUCKET).put_tree(tables)
    (lab.folder / "tables.ready").touch()


class Runner:
    """Runs one job wherever it is told, and insists that every run reads or writes the same rows."""

    def __init__(self, lab: Lab, name: str) -> None:
        self.lab, self.name, self.reads = lab, name, JOBS[name].reads
        self.answers: dict[str, object] = {}

    def agree(self, what: str, answer: object, root: Path | str) -> None:
        if self.answers.setdefault(what, answer) != answer:
            raise SystemExit(f"{self.name} on {root} gave {answer} as its {what}, not {self.answers[what]}")

    def time(self, root: Path | str) -> float:
        try:
            done = subprocess.run([sys.executable, job_workloads.__file__, "run", self.name, str(root)],
                                  env=self.lab.env, stdout=subprocess.PIPE, timeout=TIME_LIMIT_S, check=True)
        except subprocess.TimeoutExpired:
            return float("inf")
        except subprocess.CalledProcessError as error:
            raise JobFailed(f"{self.name} failed on {root}") from error
        answer = json.loads(done.stdout)
        self.agree("result", answer["check"], root)
        return float(answer["seconds"])

    def settle(self, quiet_s: float) -> None:
        """Let a mount's background work finish, so that it is counted and does not slow the next run."""
        earlier = None
        while (now := self.lab.link.stats()) != earlier:
            earlier = now
            time.sleep(quiet_s)

    def seconds_of_uploads(self) -> float:
        """How long writes go on reaching the store after the job has ended, as they do if close() does not wait."""
        ended = last = time.monotonic()
        seen = self.lab.link.stats()["requests"]["PUT"]
        while time.monotonic() - last < QUIET_S:
            time.sleep(0.02)
            if (count := self.lab.link.stats()["requests"]["PUT"]) != seen:
                seen, last = count, time.monotonic()
        return last - ended

    def cold(self, root: Path | str) -> Sample:
        self.lab.link.reset()
        seconds = self.time(root) + (0 if self.reads else self.seconds_of_uploads())
        self.settle(QUIET_S if isinstance(root, Path) else 0)
        traffic = self.lab.link.stats()
        return Sample(seconds, None, sum(traffic["requests"].values()), traffic["bytes_down"] / MB)

    def stored_rows(self, keys: list[str]) -> pa.Table:
        if self.name == "commits":
            options = storage_options(self.lab.minio.endpoint)
            return DeltaTable(f"s3://{BUCKET}/{keys[0].split('/')[0]}", storage_options=options).to_pyarrow_table()
        bodies = (self.lab.s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys if key[-1] != "/")
        return pa.concat_tables(pq.ParquetFile(pa.BufferReader(body)).read() for body in bodies)

    def take_output(self, writer: str) -> None:
        """Check what a job has written to the bucket, and remove it."""
        pages = self.lab.s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix="out-")
        keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
        if writer in (TARN, DIRECT):
            self.agree("stored rows", job_workloads.total(self.stored_rows(keys)), writer)
        for at in range(0, len(keys), 1000):
            self.lab.s3.delete_objects(Bucket=BUCKET, Delete={"Objects": [{"Key": key} for key in keys[at:at + 1000]]})

    def on_disk(self) -> Sample:
        tables = self.lab.folder / "tables"
        seconds = self.time(tables)
        for output in tables.glob("out-*"):
            shutil.rmtree(output)
        return Sample(seconds, seconds if self.reads else None)

    def on(self, contender: str) -> Sample:
        if self.reads:
            read_tree((self.lab.folder / "tables" if contender == DISK else self.lab.server_files(BUCKET)) / self.reads)
        if contender == DISK:
            return self.on_disk()
        if contender == DIRECT:
            sample = self.cold(f"s3://{BUCKET}")
        else:
            with mounted(self.lab, contender, BUCKET) as mount:
                try:
                    sample = self.cold(mount.path)
                except JobFailed:
                    if contender == TARN:
                        raise
                    sample = Sample(float("inf"))  # rclone has no hard links, which a Delta commit needs
                if self.reads and contender == TARN:
                    sample.again = self.time(mount.path)
        if not self.reads:
            self.take_output(contender)
        return sample


def median(samples: list[Sample]) -> Sample:
    columns = zip(*(dataclasses.astuple(sample) for sample in samples))
    cold, *rest = (None if None in column else statistics.median(column) for column in columns)
    return Sample(cold or 0, *rest)


def best_rival(results: dict[str, Sample]) -> float:
    return min(sample.cold for name, sample in results.items() if name not in (DISK, TARN))


def measure(lab: Lab, name: str, peers: list[str], runs: int) -> dict[str, Sample]:
    """Medians. The contenders take turns, and a rival far behind the best one runs only once."""
    runner = Runner(lab, name)
    if not runner.reads:
        runner.take_output("an earlier run that was cut short")
    rivals = [DIRECT, *peers]
    samples: dict[str, list[Sample]] = {contender: [] for contender in (DISK, TARN, *rivals)}
    for turn in range(runs):
        for contender in [DISK, TARN, *rivals] if turn % 2 == 0 else [*rivals, TARN, DISK]:
            samples[contender].append(runner.on(contender))
        results = {contender: median(taken) for contender, taken in samples.items()}
        rivals = [rival for rival in rivals if results[rival].cold <= 1.25 * best_rival(results)]
    return results


def set_goals(lab: Lab, name: str, results: dict[str, Sample]) -> None:
    tarn, direct = results[TARN], results[DIRECT]
    lab.goal(f"{name}: cold, share of the best rival's time", tarn.cold / best_rival(results), JOBS[name].share)
    if JOBS[name].reads:
        lab.goal(f"{name}: MB downloaded", tarn.megabytes or 0, round(1.1 * (direct.megabytes or 0) + 2, 2))
        lab.goal(f"{name}: seconds when run again", tarn.again or 0, round(1.25 * results[DISK].cold + 0.25, 2))


def run(lab: Lab, names: list[str], peers: list[str], runs: int) -> dict[str, dict[str, Sample]]:
    """Of the peers only rclone takes part, since s3fs 1.97 hangs on `stream`."""
    prepare(lab)
    rows = [["Job", "Reader", "Cold s", "Again s", "Cold requests", "Cold MB down"]]
    everything = {}
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        everything[name] = results = measure(lab, name, [peer for peer in peers if peer in RCLONE_VARIANTS], runs)
        set_goals(lab, name, results)
        for contender, sample in results.items():
            rows.append([name, contender, *("" if value is None else format(value, form).replace("inf", "fails")
                                            for value, form in
                                            zip(dataclasses.astuple(sample), [".2f", ".2f", ",.0f", ",.1f"]))])
    print_table(rows, 2)
    return everything
