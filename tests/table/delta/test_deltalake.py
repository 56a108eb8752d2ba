"""Histories that deltalake writes and then reads, with Tarn deleting in between. TARN_HISTORIES counts the seeds."""

import os
import random
from urllib.parse import unquote

import pytest

from tests.gc.dead_tables import wait_until_due
from tests.support.waiting import wait_for

pytestmark = pytest.mark.interop

PARTITIONS = ["a b", "a~b", "100%", "é+=:"]
KEPT = 3


class History:
    """A table, and the rows and files of each of its versions."""

    def __init__(self, need, bucket, seed):
        self.deltalake, self.pa = need("deltalake"), need("pyarrow")
        self.bucket, self.url = bucket, f"{bucket.url}/t"
        self.rng = random.Random(seed)
        self.rows, self.files = {}, {}
        self.write("append")
        self.record()

    def open(self, version=None):
        return self.deltalake.DeltaTable(self.url, version=version, storage_options=self.bucket.storage_options)

    def read(self, version):
        reader = self.deltalake.QueryBuilder().register("t", self.open(version)).execute("select id, p, value from t")
        return sorted(tuple(row.values()) for row in self.pa.table(reader.read_all()).to_pylist())

    def record(self):
        table = self.open()
        self.version = table.version()
        self.files[self.version] = {f"t/{unquote(path)}"
                                    for path in table.get_add_actions().column("path").to_pylist()}
        self.rows[self.version] = self.read(self.version)

    def batch(self):
        ids = self.rng.sample(range(20), 6)
        return self.pa.table({"id": ids, "p": [PARTITIONS[number % 4] for number in ids],
                              "value": [self.rng.randrange(1000) for _ in ids]})

    def write(self, mode):
        self.deltalake.write_deltalake(self.url, self.batch(), mode=mode, partition_by=["p"],
                                       storage_options=self.bucket.storage_options)

    def append(self):
        self.write("append")

    def overwrite(self):
        self.write("overwrite")

    def delete(self):
        self.open().delete(f"id % 3 = {self.rng.randrange(3)}")

    def merge(self):
        merge = self.open().merge(self.batch(), "old.id = new.id", source_alias="new", target_alias="old")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    def optimize(self):
        self.open().optimize.compact()

    def restore(self):
        """To a version that is still kept after this commit."""
        if self.version > 0:
            self.open().restore(self.rng.randrange(max(0, self.version + 1 - KEPT), self.version))

    def checkpoint(self):
        self.open().create_checkpoint()

    def kept(self):
        return range(max(0, self.version - KEPT), self.version + 1)

    def data_keys(self):
        return {key for key in self.bucket.keys("t/") if not key.startswith("t/_")}


@pytest.mark.threaded
@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("TARN_HISTORIES", 1))))
def test_random_histories_while_the_reaper_runs(tarn, bucket, need, seed):
    history = History(need, bucket, seed)
    mount = tarn.mount(bucket.url, "--reap", "on", "--reap-interval", "100ms", "--retain", "0s", "--force",
                       "--keep-versions", KEPT)
    steps = [history.append, history.overwrite, history.delete, history.merge, history.optimize, history.restore,
             history.checkpoint] * 2
    history.rng.shuffle(steps)
    for step in steps:
        step()
        history.record()
        oldest = history.kept()[0]
        assert history.read(oldest) == history.rows[oldest], f"after {step.__name__}"

    needed = set().union(*(history.files[version] for version in history.kept()))
    wait_for(lambda: history.data_keys() <= needed, "the expired files to go")
    assert history.data_keys() == needed
    wait_for(lambda: mount.stats()["reaper"]["deleted_files"] > 0, "the deletes to be counted")
    for version in history.kept():
        assert history.read(version) == history.rows[version]


def test_files_in_escaped_partitions_really_leave_the_bucket(tarn, bucket, need):
    history = History(need, bucket, seed=3)
    history.overwrite()
    history.record()
    assert history.data_keys() == history.files[0] | history.files[1]
    wait_until_due(tarn, history.url, len(history.files[0]))
    tarn.run("vacuum", history.url, "--retain", "0s", "--force")
    assert history.data_keys() == history.files[1]
    assert history.read(1) == history.rows[1]
