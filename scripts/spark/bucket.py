"""The direct S3 client of scripts/spark-scale-out: bucket.py fill|check BUCKET [STATS.json...]"""

import io
import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import boto3
import pyarrow
import pyarrow.parquet

FILES, ROWS_PER_FILE = 8, 50_000


def sales(file: int) -> list[dict[str, int]]:
    numbers = range(file * ROWS_PER_FILE, (file + 1) * ROWS_PER_FILE)
    return [{"region": n % 4, "customer": n * 7919 % 10_007, "amount": n % 997} for n in numbers]


def fill(s3: Any, bucket: str) -> None:
    s3.create_bucket(Bucket=bucket)
    for file in range(FILES):
        body = io.BytesIO()
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(sales(file)), body)
        s3.put_object(Bucket=bucket, Key=f"sales/part-{file}.parquet", Body=body.getvalue())


def check_totals(s3: Any, bucket: str) -> None:
    want: Counter[tuple[int, int]] = Counter()
    for row in (row for file in range(FILES) for row in sales(file)):
        want[row["region"], row["customer"]] += row["amount"]
    keys = [item["Key"] for item in s3.list_objects_v2(Bucket=bucket, Prefix="totals/")["Contents"]]
    files = [key for key in keys if key.endswith(".parquet")]
    if "totals/_SUCCESS" not in keys or any("_temporary" in key for key in keys):
        sys.exit(f"the job's output is not committed: {keys}")
    got = []
    for key in files:
        region = int(key.split("/")[1].removeprefix("region="))
        table = pyarrow.parquet.read_table(io.BytesIO(s3.get_object(Bucket=bucket, Key=key)["Body"].read()))
        got += [((region, row["customer"]), row["amount"]) for row in table.to_pylist()]
    if sorted(got) != sorted(want.items()):
        sys.exit("the totals in the bucket are wrong")
    print(f"A direct S3 client reads the right {len(got):,} totals from {len(files)} files.")


def check_worker(path: Path) -> None:
    stats = json.loads(path.read_text())
    cache, uploads = stats["cache"], stats["writes"]["uploads"]
    print(f"{path.parent.name}: {cache['miss_bytes']:,} bytes read from the store, {uploads} objects written")
    if not cache["miss_bytes"] or not uploads:
        sys.exit(f"{path.parent.name} did not both read and write through its own mount")


def main(command: str, bucket: str, *worker_stats: str) -> None:
    s3 = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    if command == "fill":
        fill(s3, bucket)
        return
    for path in worker_stats:
        check_worker(Path(path))
    check_totals(s3, bucket)


if __name__ == "__main__":
    main(*sys.argv[1:])
