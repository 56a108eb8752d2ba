"""The workloads of workloads.py on every mount, cold and warm."""

from __future__ import annotations

import dataclasses
import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq

from scripts.benchmark import workloads
from scripts.benchmark.lab import MB, Lab, print_table
from scripts.benchmark.mounts import BASELINE, FULL_CACHE, PEERS, drop_tree, mounted
from tests.support.tarn import peak_memory
from tests.support.waiting import wait_for

BUCKET = "bench"
TIME_LIMIT_S = 60
IDLE_S = 0.5
MEMORY_LIMIT = 256 * workloads.MIB + 150 * MB


@dataclasses.dataclass(frozen=True)
class Workload:
    """What it reads or lists, and the goals for Tarn's time as a share of the best peer's.

    `cpu` is the goal for the daemon's processor time, as a share of the baseline's."""

    reads: str | None
    cold: float
    warm: float | None
    cpu: float | None = None


WORKLOADS = {
    "seq": Workload("big.bin", 0.6, 0.8, cpu=0.67),
    "rand": Workload("big.bin", 1.0, 1.0),
    "query": Workload("lineitem", 0.5, 0.8),
    "query_all": Workload("lineitem", 0.7, 0.9, cpu=0.67),
    "small": Workload("small", 0.25, 0.5),
    "walk": Workload("tree", 0.35, None),
    "write": Workload(None, 0.9, None, cpu=0.67),
}


@dataclasses.dataclass
class Sample:
    """Traffic and processor time are the cold run's. `hot` follows the warm run, with nothing dropped."""

    cold: float | None = None
    warm: float | None = None
    hot: float | None = None
    requests: float | None = None
    megabytes: float | None = None
    memory: float | None = None
    mount_cpu: float | None = None  # until it is idle again
    mount_cpu_per_gib: float | None = None  # that it downloaded or uploaded
    server_cpu: float | None = None  # with the proxy
    reader_cpu: float | None = None  # with its start-up


def prepare(lab: Lab) -> None:
    if (lab.folder / "data.ready").exists():
        return
    print("Making the data set, once", file=sys.stderr)
    data = lab.fresh("data")
    workloads.make(data)
    bucket = lab.bucket(BUCKET)
    lab.s3.upload_file(str(data / "big.bin"), BUCKET, "big.bin")
    for name in ("lineitem", "small", "tree"):
        bucket.put_tree(data / name, f"{name}/")
    (lab.folder / "data.ready").touch()


def processor_seconds(*pids: int) -> float:
    ticks = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13] for pid in pids]
    return sum(int(user) + int(system) for user, system in ticks) / os.sysconf("SC_CLK_TCK")


def seconds_once_idle(pid: int) -> float:
    """Its processor time, with what it does after the reader has ended, such as writing its cache."""
    seconds = processor_seconds(pid)
    for _ in range(TIME_LIMIT_S):
        time.sleep(IDLE_S)
        before, seconds = seconds, processor_seconds(pid)
        if seconds == before:
            break
    return seconds


def read_tree(root: Path) -> None:
    """Bring its files into memory, or whoever runs next would wait for the disk."""
    for path in root.rglob("*"):
        if path.is_file():
            path.read_bytes()


def warm_server(lab: Lab, reads: str) -> None:
    read_tree(lab.server_files(BUCKET) / reads)


class Runner:
    """Runs one workload wherever it is told, and insists that every run reads the same bytes."""

    def __init__(self, lab: Lab, name: str) -> None:
        self.lab, self.name = lab, name
        self.answer: dict[str, object] | None = None

    def time(self, root: Path | str) -> float | None:
        """Seconds, or None past the time limit."""
        process = subprocess.Popen([sys.executable, workloads.__file__, "run", self.name, str(root)],
                                   env=self.lab.env, stdout=subprocess.PIPE)
        try:
            output, _ = process.communicate(timeout=TIME_LIMIT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            return None
        if process.returncode != 0:
            raise SystemExit(f"{self.name} failed on {root}")
        answer = json.loads(output)
        seconds = float(answer.pop("seconds"))
        self.answer = self.answer or answer
        if answer != self.answer:
            raise SystemExit(f"{self.name} on {root} read other bytes: {answer}, not {self.answer}")
        return seconds

    def is_written(self) -> bool:
        found = self.lab.s3.list_objects_v2(Bucket=BUCKET, Prefix="written.bin").get("Contents", [])
        return any(item["Size"] == 512 * workloads.MIB for item in found)

    def time_write(self, root: Path) -> float | None:
        """Until the object is in the store, which for some mounts is after close() has returned."""
        seconds = self.time(root)
        closed = time.monotonic()
        if seconds is not None and not self.is_written():
            wait_for(self.is_written, "the upload")
            seconds += time.monotonic() - closed
        self.lab.s3.delete_object(Bucket=BUCKET, Key="written.bin")
        return seconds

    def cold(self, root: Path | str) -> Sample:
        servers = self.lab.minio.process.pid, self.lab.link.process.pid
        self.lab.link.reset()
        server_cpu, reader_cpu = processor_seconds(*servers), sum(os.times()[2:4])
        seconds = self.time_write(Path(root)) if self.name == "write" else self.time(root)
        self.settle()
        traffic = self.lab.link.stats()
        return Sample(cold=seconds, requests=sum(traffic["requests"].values()),
                      megabytes=(traffic["bytes_down"] + traffic["bytes_up"]) / MB,
                      server_cpu=processor_seconds(*servers) - server_cpu,
                      reader_cpu=sum(os.times()[2:4]) - reader_cpu)

    def settle(self) -> None:
        """Let read-ahead finish, so that it is counted and does not slow the next run."""
        before = None
        for _ in range(100):
            before, earlier = self.lab.link.stats(), before
            if before == earlier:
                return
            time.sleep(0.2)

    def on_mount(self, contender: str, drop_cache_pages: bool) -> Sample:
        workload = WORKLOADS[self.name]
        with mounted(self.lab, contender, BUCKET) as mount:
            sample = self.cold(mount.path)
            sample.mount_cpu = seconds_once_idle(mount.pid)
            if sample.megabytes and self.name != "walk":
                sample.mount_cpu_per_gib = sample.mount_cpu / (sample.megabytes * MB / workloads.GIB)
            if workload.reads and workload.warm and sample.cold is not None and contender != FULL_CACHE:
                drop_tree(mount.path / workload.reads)
                os.sync()
                if drop_cache_pages:
                    drop_tree(mount.cache)
                sample.warm = self.time(mount.path)
                sample.hot = self.time(mount.path)
            sample.memory = peak_memory(mount.pid) / MB
        return sample

    def on_disk(self, reads: str) -> Sample:
        data = self.lab.folder / "data"
        drop_tree(data / reads)
        return Sample(warm=self.time(data), hot=self.time(data))


def median(samples: list[Sample]) -> Sample:
    columns = zip(*(dataclasses.astuple(sample) for sample in samples))
    known = [[value for value in column if value is not None] for column in columns]
    return Sample(*(statistics.median(values) if values else None for values in known))


def best_peer(results: dict[str, Sample], state: str) -> float | None:
    times: list[float | None] = [getattr(results[peer], state) for peer in PEERS if peer in results]
    return min((seconds for seconds in times if seconds is not None), default=None)


def is_in_the_race(peer: str, results: dict[str, Sample]) -> bool:
    pairs = [(getattr(results[peer], state), best_peer(results, state)) for state in ("cold", "warm")]
    return any(own and best and own <= 1.5 * best for own, best in pairs)


def measure(lab: Lab, name: str, peers: list[str], runs: int, drop_cache_pages: bool) -> dict[str, Sample]:
    """Medians. The contenders take turns, and a peer far behind the best one runs only once."""
    runner = Runner(lab, name)
    samples: dict[str, list[Sample]] = {}
    results: dict[str, Sample] = {}
    for turn in range(runs):
        if reads := WORKLOADS[name].reads:
            samples.setdefault("local disk", []).append(runner.on_disk(reads))
            warm_server(lab, reads)
        if name.startswith("query"):
            samples.setdefault("direct S3", []).append(runner.cold(f"s3://{BUCKET}"))
        contenders = ["tarn", *(peer for peer in peers if not results or is_in_the_race(peer, results))]
        if name in ("query", "query_all", "write"):
            contenders.insert(1, FULL_CACHE)
        if lab.baseline and WORKLOADS[name].cpu:
            contenders.insert(1, BASELINE)
        for contender in contenders if turn % 2 == 0 else reversed(contenders):
            samples.setdefault(contender, []).append(runner.on_mount(contender, drop_cache_pages))
        results = {contender: median(taken) for contender, taken in samples.items()}
    return results


def needed_by_query(lab: Lab) -> float:
    """The footers, and the chunks of the two columns."""
    total = 0
    for path in (lab.folder / "data/lineitem").iterdir():
        footer = pq.read_metadata(path)
        chunks = [footer.row_group(group).column(column)
                  for group in range(footer.num_row_groups) for column in range(footer.num_columns)]
        total += footer.serialized_size + sum(
            chunk.total_compressed_size for chunk in chunks
            if chunk.path_in_schema in ("l_returnflag", "l_extendedprice"))
    return total / MB


def sparse_download(lab: Lab) -> float:
    """Megabytes downloaded for 50 random reads of 64 KiB."""
    rng = random.Random(2)
    with mounted(lab, "tarn", BUCKET) as mount, open(mount.path / "big.bin", "rb", buffering=0) as file:
        lab.link.reset()
        for _ in range(50):
            os.pread(file.fileno(), 64 * workloads.KIB, rng.randrange(workloads.GIB - 64 * workloads.KIB))
        Runner(lab, "rand").settle()
        return float(lab.link.stats()["bytes_down"] / MB)


def set_goals(lab: Lab, name: str, results: dict[str, Sample]) -> None:
    def ratio(what: str, own: float | None, other: float | None, limit: float | None) -> None:
        if other and limit:
            lab.goal(f"{name}: {what}", (own or float("inf")) / other, limit)

    tarn = results["tarn"]
    ratio("cold, share of the best peer's time", tarn.cold, best_peer(results, "cold"), WORKLOADS[name].cold)
    ratio("warm, share of the best peer's time", tarn.warm, best_peer(results, "warm"), WORKLOADS[name].warm)
    if BASELINE in results:
        ratio("processor time, share of the baseline's", tarn.mount_cpu, results[BASELINE].mount_cpu,
              WORKLOADS[name].cpu)
    if name == "seq" and "s3fs" in results:
        ratio("repeated, share of s3fs's time", tarn.hot, results["s3fs"].hot, 1.0)
    if name.startswith("query"):
        ratio("cold with a full cache, share of direct S3's time", results[FULL_CACHE].cold,
              results["direct S3"].cold, 1.0)
    if name == "query":
        ratio("cold, share of direct S3's time", tarn.cold, results["direct S3"].cold, 1.0)
        ratio("repeated, share of local disk's time", tarn.hot, results["local disk"].hot, 1.15)
        ratio("bytes downloaded over bytes needed", tarn.megabytes, needed_by_query(lab), 1.25)
    if name == "rand":
        lab.goal("rand: MB downloaded for 50 reads of 64 KiB", sparse_download(lab), 16)
    lab.goal(f"{name}: peak memory, MB", tarn.memory or 0, 300 if name == "write" else round(MEMORY_LIMIT / MB))


def run(lab: Lab, names: list[str], peers: list[str], runs: int,
        drop_cache_pages: bool) -> dict[str, dict[str, Sample]]:
    prepare(lab)
    rows = [["Workload", "Reader", "Cold s", "Warm s", "Hot s", "Cold requests", "Cold MB", "Peak memory MB",
             "Mount CPU s", "Mount CPU s/GiB", "Server CPU s", "Reader CPU s"]]
    everything = {}
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        everything[name] = results = measure(lab, name, peers, runs, drop_cache_pages)
        set_goals(lab, name, results)
        for contender, sample in results.items():
            cells = ["" if value is None else format(value, form)
                     for value, form in zip(dataclasses.astuple(sample), [".2f"] * 3 + [",.0f"] * 3 + [".2f"] * 4)]
            if sample.cold is None and sample.requests is not None:
                cells[0] = f"over {TIME_LIMIT_S}"
            rows.append([name, contender, *cells])
    print_table(rows, 2)
    return everything
