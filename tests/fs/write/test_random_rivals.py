"""Runs rivals.py, which states the invariant, for TARN_SEEDS seeds."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SEEDS = int(os.environ.get("TARN_SEEDS", "12"))
BATCH = 100


@pytest.mark.threaded
@pytest.mark.parametrize("first_seed", range(0, SEEDS, BATCH))
def test_no_acknowledged_write_is_lost(bucket, proxy, make_tarn, first_seed):
    bucket.s3.put_bucket_policy(Bucket=bucket.name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [{
        "Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": ["s3:*Object"],
        "Resource": [f"arn:aws:s3:::{bucket.name}/*"]}]}))
    mounts = {ttl: make_tarn().mount(bucket.url, "--reap", "off", "--metadata-ttl", ttl) for ttl in ("0", "1s", "1h")}
    plan = {"bucket": [bucket.server.port, f"/{bucket.name}/"], "proxy": proxy.port,
            "mounts": [[str(mount), ttl, str(mount.tarn.logs()[0].parent), str(mount.tarn.binary), mount.tarn.env]
                       for ttl, mount in mounts.items()],
            "seeds": list(range(first_seed, min(first_seed + BATCH, SEEDS)))}
    done = subprocess.run([sys.executable, "-S", Path(__file__).with_name("rivals.py")], input=json.dumps(plan),
                          capture_output=True, text=True)
    assert done.returncode == 0, f"seed {done.stdout.rpartition('seed ')[2]}{done.stderr}"
