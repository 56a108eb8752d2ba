"""Which files that no version of an Iceberg table references are the table's own."""

import os
import uuid

import pytest

from tests.table.asking import after, files_in, notes, plan
from tests.table.iceberg.writer import ADDED, DAY, ENTRY_SCHEMA, OLD, Table, avro, entry

ANY = ("--orphans", "any")
U = "0f2365ad-e91c-4a63-aaba-33f405c30223"
JOB, NEXT_JOB = "2dd04c3a17d9a825151c2d3268ede996", "57c004f5ada35552ab46620344b00093"
SINKS = {
    "flink": lambda job: {"flink.job-id": job},
    "spark": lambda job: {"spark.sql.streaming.queryId": job},
    "kafka": lambda job: {f"kafka.connect.offsets.control.{job}": "{}", "kafka.connect.commit-id": str(uuid.uuid4())},
}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "lake/t"


def upload(table, days_ago):
    table.age = days_ago * DAY
    return table.put(f"data/00000-0-{uuid.uuid4()}-00001.parquet")


def append(table, days_ago, **summary):
    return table.snapshot([upload(table, days_ago)], **summary)


def test_only_a_writers_name_in_the_tables_own_folders_is_an_orphan(tarn, root):
    table = Table(root, **{"write.data.path": f"file://{root}/bulk/", "write.metadata.path": f"file://{root}/meta"})
    table.doc["partition-specs"] = [{"fields": [{"name": "day"}]}, {"fields": [{"name": "a b"}, {"name": "_id"}]}]
    own = {table.put(path) for path in [
        f"data/00000-0-{U}.parquet", f"data/day=1/00012-345-{U}-0-00001-deletes.puffin", f"data/a+b=1/_id=2/{U}.orc",
        f"data/20260703_115517_00018_wa2kj-{U}.parquet", f"data/delete-{U}.avro", f"bulk/day=1/{U}-deletes.parquet",
        f"metadata/{U}-m0.avro", f"metadata/snap-1-1-{U}.avro", f"metadata/partition-stats-1-{U}.parquet",
        f"metadata/20260703_115517_00018_wa2kj-{U}.stats", f"meta/{U}-m1.avro"]}
    foreign = {table.put(path) for path in [
        "README.md", "data/export.csv", f"data/00000-0-{U}.csv", f"data/00000-0-{U}.parquet.bak",
        f"data/00000-0-{U} (copy).parquet", f"data/day=1/part-00000-{U}.c000.snappy.parquet", "data/day=1/000000_0",
        f"data/hour=1/00000-0-{U}.parquet", f"data/backup/00000-0-{U}.parquet", f"00000-0-{U}.parquet",
        f"data/0101/0110/1001/10110010/00000-0-{U}.parquet", f"day=1/00000-0-{U}.parquet", f"bulky/{U}.parquet",
        "checkpoint/offsets/0", "checkpoint/metadata", "metadata/notes.avro", f"metadata/{U}.txt",
        f"metadata/old/{U}-m0.avro", f"metadata/00000-0-{U}.parquet"]}
    append(table, 20)
    assert plan(tarn, root) == own
    assert plan(tarn, root, *ANY) == own | foreign
    assert tarn.json("du", root)["classes"]["unmanaged"]["files"] == len(foreign)
    assert "no such name" in tarn.json("why", root / "data/export.csv")["reason"]
    assert "its folder" in tarn.json("why", root / "README.md")["reason"]


def test_the_object_storage_layout_has_folders_of_its_own(tarn, root):
    table = Table(root, **{"write.object-storage.enabled": "true"})
    table.doc["partition-specs"] = [{"fields": [{"name": "day"}]}]
    own = table.files(*(f"{start}00000-0-{U}.parquet" for start in [
        "0101/0110/1001/10110010/day=1/", "0101/0110/1001/10110010-", "2d3905f8/day=1/", "Zk-9xQ/"]))
    table.files(*(f"{start}00000-0-{U}.parquet" for start in ["backup/", "0101/0110/", "2d3905f8/old/"]))
    table.doc["properties"] = {}
    append(table, 20)
    assert plan(tarn, root) == set(own)


def test_an_orphan_waits_for_a_commit_that_adds_data(tarn, root):
    table = Table(root)
    first = append(table, 30)
    orphan = upload(table, 25)
    table.snapshot([upload(table, 20)], operation="replace")
    table.snapshot([], operation="delete")
    table.snapshot([], **{"total-records": "0"})
    table.expire(first)
    table.doc["properties"]["comment"] = "new"
    table.commit()
    assert orphan not in plan(tarn, root, *after(days=900)) and orphan in plan(tarn, root, *ANY)
    assert tarn.json("why", root / orphan)["class"] == "pending"
    append(table, 19, **{"total-records": "1", "added-data-files": "1"})
    assert orphan in plan(tarn, root)


@pytest.mark.parametrize("ref", ["main", "branch"])
def test_a_commit_counts_from_the_earlier_of_its_two_times(tarn, root, ref):
    table = Table(root)
    append(table, 10, ref=ref)
    os.utime(root / table.written[-1], (table.now - OLD,) * 2)  # the writer's clock is ahead
    upload(table, 20)
    table.age = 9 * DAY
    table.commit()
    assert plan(tarn, root) == set()

    copied = Table(root.with_name("copied"))
    append(copied, 30, ref=ref)
    upload(copied, 20)
    os.utime(copied.root / copied.written[-1])
    assert plan(tarn, copied.root, *after(days=9)) == set()


def test_an_export_is_no_commit(tarn, root):
    table = Table(root)
    upload(table, 25)
    table.number = int(table.now - 20 * DAY)
    append(table, 20)
    upload(table, 15)
    assert not any(key.startswith("data/") for key in plan(tarn, root))


def test_what_an_export_drops_stays_for_two_weeks(tarn, root):
    table = Table(root)
    table.number = int(table.now)
    dropped = upload(table, 30)
    first = table.snapshot([dropped])
    append(table, 13)
    table.expire(first)
    assert dropped not in plan(tarn, root) and dropped in plan(tarn, root, *after(days=2))


@pytest.mark.parametrize("sink", SINKS)
def test_a_stopped_sink_keeps_its_files_while_others_write(tarn, root, sink):
    table = Table(root)
    older = upload(table, 25)
    append(table, 20, **SINKS[sink](JOB))
    waiting = upload(table, 19)
    append(table, 10)
    append(table, 9, **SINKS[sink](NEXT_JOB))
    assert plan(tarn, root) == plan(tarn, root, *after(days=69)) == {older}
    assert "streaming sink" in tarn.json("why", root / waiting)["reason"]
    assert plan(tarn, root, *after(days=71)) == plan(tarn, root, *ANY) == {older, waiting}
    append(table, 8, **SINKS[sink](JOB))
    assert plan(tarn, root) == {older, waiting}


@pytest.mark.parametrize("catalog", [False, True])
def test_a_sink_is_remembered_after_its_snapshots_have_expired(tarn, root, catalog):
    table = Table(root, catalog=catalog)
    streamed = append(table, 20, **SINKS["kafka"](JOB))
    waiting = upload(table, 19)
    append(table, 15)
    record = table.written[-1]
    table.expire(streamed)
    append(table, 14)
    for _ in range(3):
        table.commit(log_length=1)
    for _ in range(2):
        tarn.run("vacuum", root, "--trust-newest-metadata", "--trash", "0")
        assert {record, waiting} <= files_in(root)
        assert not {*table.avro[streamed], table.written[3]} & files_in(root)
    assert plan(tarn, root, "--trust-newest-metadata", *after(days=80)) == {record, waiting}


def test_930_what_a_checkpoint_of_flink_names_stays_though_no_snapshot_shows_the_job(tarn, root):
    table = Table(root)
    orphan, waiting = upload(table, 20), upload(table, 20)
    staged = {table.put(f"metadata/{JOB}-{NEXT_JOB}-00000-0-7-00001-{U}.avro",
                        avro(ENTRY_SCHEMA, [entry(ADDED, path=table.uri(waiting))])),
              table.put(f"metadata/{JOB}-{NEXT_JOB}-00000-0-8-00002.avro", b"cut short")}
    append(table, 10)
    assert plan(tarn, root) == {orphan}
    assert plan(tarn, root, *ANY) == {orphan, waiting} | staged

    # The job commits the checkpoint before, a moment after it has made this one.
    table.age = 20 * DAY - 5
    table.snapshot([], ref=None, **SINKS["flink"](JOB))
    assert plan(tarn, root) == {orphan}
    assert notes(tarn, root) == "" and "Flink" in notes(tarn, root, *ANY)
    append(table, 9, **SINKS["flink"](JOB))
    assert waiting in plan(tarn, root)
