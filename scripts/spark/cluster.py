"""The cluster of scripts/spark-scale-out: MinIO, a master, two workers and a driver, all on loopback."""

import contextlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow
import pyarrow.parquet

from tests.support.servers import TOOLS, Bucket, Minio, free_port
from tests.support.tarn import Tarn
from tests.support.waiting import wait_for

HERE = Path(__file__).resolve().parent
SPARK = TOOLS / "spark"
WORKERS = ("worker1", "worker2")
FILES, ROWS_PER_FILE = 8, 50_000
LOOPBACK = "127.0.0.1"
DEPLOY = "org.apache.spark.deploy"


def sales(file: int) -> list[dict[str, int]]:
    numbers = range(file * ROWS_PER_FILE, (file + 1) * ROWS_PER_FILE)
    return [{"region": n % 4, "customer": n * 7919 % 10_007, "amount": n % 997} for n in numbers]


def fill(bucket: Bucket) -> None:
    for file in range(FILES):
        body = io.BytesIO()
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(sales(file)), body)
        bucket.put(f"sales/part-{file}.parquet", body.getvalue())


@contextlib.contextmanager
def node(home: Path, bucket: Bucket, mountpoint: Path | None, program: str,
         *args: object) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs one of Spark's programs. With a mount point, it has a mount there that no other node sees."""
    tarn = Tarn(home, bucket.endpoint)
    spark_home = SPARK / "lib/python3.12/site-packages/pyspark"
    env = tarn.env | {
        "JAVA_HOME": str(SPARK / "lib/jvm"), "SPARK_HOME": str(spark_home), "PYSPARK_PYTHON": str(SPARK / "bin/python"),
        "SPARK_LOCAL_IP": LOOPBACK, "SPARK_LOCAL_HOSTNAME": LOOPBACK, "SPARK_LOCAL_DIRS": str(home),
        "SPARK_DAEMON_MEMORY": "256m", "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    command = [spark_home / "bin" / program, *args]
    if mountpoint:
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
        command = [*unshare, HERE / "node", tarn.binary, bucket.url, mountpoint, *command]
    with open(home / "output.log", "wb") as log:
        process = subprocess.Popen(list(map(str, command)), env=env, cwd=home, stdin=subprocess.DEVNULL, stdout=log,
                                   stderr=log)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def wait_for_line(process: "subprocess.Popen[bytes]", home: Path, text: str) -> None:
    log = home / "output.log"
    wait_for(lambda: text in log.read_text() or process.poll() is not None, f"{home.name} to start", 180, 0.5)
    if process.poll() is not None:
        sys.exit(f"{home.name} did not start:\n{log.read_text()[-2000:]}")


def run_job(folder: Path, bucket: Bucket) -> None:
    lake = folder / "lake"
    lake.mkdir()
    port = free_port()
    master = f"spark://{LOOPBACK}:{port}"
    listen = ("--host", LOOPBACK, "--webui-port", 0)
    with contextlib.ExitStack() as nodes:
        process = nodes.enter_context(node(folder / "master", bucket, None, "spark-class", f"{DEPLOY}.master.Master",
                                           *listen, "--port", port))
        wait_for_line(process, folder / "master", "ALIVE")
        for name in WORKERS:
            process = nodes.enter_context(node(folder / name, bucket, lake, "spark-class", f"{DEPLOY}.worker.Worker",
                                               *listen, "--cores", 1, "--memory", "1g", "--work-dir",
                                               folder / name / "work", master))
            wait_for_line(process, folder / name, "Successfully registered")
        print(f"{len(WORKERS)} workers are up, each with its own mount at {lake}.", flush=True)
        driver = nodes.enter_context(node(folder / "driver", bucket, lake, "spark-submit", "--master", master,
                                          "--driver-memory", "600m", "--executor-memory", "600m", "--conf",
                                          "spark.ui.enabled=false", HERE / "job.py", lake, len(WORKERS)))
        if driver.wait(timeout=900):
            sys.exit("the job failed")


def check_worker(home: Path) -> None:
    stats = json.loads((home / "stats.json").read_text())
    fetched, written = stats["cache"]["miss_bytes"], stats["writes"]["uploads"]
    print(f"{home.name} read {fetched:,} bytes from the store and wrote {written} objects.")
    if not fetched or not written or stats["writes"]["failed_uploads"]:
        sys.exit(f"{home.name} did not both read and write through its own mount without a failure")


def check_totals(bucket: Bucket) -> None:
    want: Counter[tuple[int, int]] = Counter()
    for row in (row for file in range(FILES) for row in sales(file)):
        want[row["region"], row["customer"]] += row["amount"]
    keys = bucket.keys("totals/")
    if "totals/_SUCCESS" not in keys or any("_temporary" in key for key in keys):
        sys.exit(f"the job's output is not committed: {sorted(keys)}")
    files = [key for key in keys if key.endswith(".parquet")]
    got = []
    for key in files:
        region = int(key.split("/")[1].removeprefix("region="))
        rows = pyarrow.parquet.read_table(io.BytesIO(bucket.get(key))).to_pylist()
        got += [((region, row["customer"]), row["amount"]) for row in rows]
    if sorted(got) != sorted(want.items()):
        sys.exit("the totals in the bucket are wrong")
    print(f"A direct S3 client reads the right {len(got):,} totals from {len(files)} files.")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the nodes are stopped
    folder = Path(tempfile.mkdtemp(prefix="tarn-spark-"))
    print(f"Logs are in {folder}, which stays if anything fails.", flush=True)
    server = Minio(folder / "minio")
    try:
        bucket = Bucket(server)
        fill(bucket)
        run_job(folder, bucket)
        for name in WORKERS:
            check_worker(folder / name)
        check_totals(bucket)
    finally:
        server.stop()
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
