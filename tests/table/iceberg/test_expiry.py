"""--reclaim snapshots on tables that have no catalog: what expires, the new file, and its commit by name."""

import gzip
import json
import os
import time
from decimal import Decimal

import pytest

from tests.support.waiting import wait_for
from tests.table.asking import after, files_in, notes, plan
from tests.table.iceberg.aging import backdate_commits
from tests.table.iceberg.writer import DAY, HOUR, OLD, Table

EXPIRE = "--reclaim", "snapshots"
HINT = "metadata/version-hint.text"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "lake" / "t"


def overwritten(root, times=3, summaries=(), **settings):
    """A table each of whose snapshots has a file of its own, and their ids."""
    table = Table(root, **settings)
    summaries = dict(summaries)
    return table, [table.snapshot(table.files(f"{n}.parquet"), **summaries.get(n, {})) for n in range(times)]


def newest(table):
    path = max((table.root / "metadata").glob("v*.metadata.json"), key=lambda path: int(path.name[1:].split(".")[0]))
    return json.loads(gzip.decompress(path.read_bytes()) if ".gz." in path.name else path.read_bytes())


def listed(document):
    return [snapshot["snapshot-id"] for snapshot in document["snapshots"]]


def expired(tarn, target, *options):
    """The ids of the snapshots that a vacuum expires."""
    done = tarn.json("vacuum", target, *EXPIRE, *options)["tables"][0]["expired"]
    return [int(id_) for id_ in done["snapshots"]] if done else []


def test_an_expiry_only_commits_and_its_files_go_a_grace_period_later(tarn, make_tarn, root):
    table, ids = overwritten(root, **{"write.metadata.previous-versions-max": "2"})
    table.doc["statistics"] = [{"snapshot-id": id_, "statistics-path": table.uri(table.put(f"metadata/{id_}.stats"))}
                               for id_ in ids[1:]]
    table.commit(log_length=2)
    table.put(HINT, b"5\n")
    checksums = table.put("data/.0.parquet.crc"), table.put("metadata/.version-hint.text.crc")
    tarn.run("vacuum", root, "--trash", "0")
    freed = {"data/0.parquet", checksums[0], "data/1.parquet", f"metadata/{ids[1]}.stats", "metadata/v3.metadata.json",
             *table.avro[ids[0]], *table.avro[ids[1]]}
    tally = {"files": len(freed), "bytes": sum(len(table.read(path)) for path in freed)}
    before = files_in(root)

    assert tarn.json("du", root)["could_free"]["snapshots"] == tally
    assert tarn.json("vacuum", root)["tables"][0]["expired"] is None
    foretold = tarn.json("vacuum", root, *EXPIRE, "--dry-run")["tables"][0]["expired"]
    assert (foretold["snapshots"], foretold["refs"], foretold["frees"]) == ([str(id_) for id_ in ids[:2]], [], tally)
    assert "Would expire 2 snapshot(s)" in tarn.run("vacuum", root, *EXPIRE, "--dry-run").stdout
    assert files_in(root) == before

    assert "Expired 2 snapshot(s)" in tarn.run("vacuum", root, *EXPIRE).stdout
    assert files_in(root) == before - {checksums[1]} | {"metadata/v6.metadata.json"}
    assert not (root / "_tarn").exists()
    assert table.read(HINT) == b"6" and listed(newest(table)) == ids[2:]
    entry = tarn.json("audit", root)["entries"][-1]
    assert (entry["outcome"], entry["path"]) == ("expired", "metadata/v6.metadata.json")
    assert str(ids[0]) in entry["reason"]
    assert expired(tarn, root) == []

    for host in (tarn, make_tarn()):
        assert plan(host, root, *after(days=4, hours=23)) == set()
        assert plan(host, root, *after(days=5, minutes=1)) == freed
    backdate_commits(root, 5 * DAY + HOUR)
    assert set(tarn.json("vacuum", root, *EXPIRE)["keys"]) == freed
    assert tarn.json("du", root)["could_free"]["snapshots"] == {"files": 0, "bytes": 0}


def test_files_wait_even_if_a_writer_removes_the_metadata_from_before_the_expiry(tarn, make_tarn, root):
    table, _ = overwritten(root)
    expired(tarn, root)
    for path in table.written:
        (root / path).unlink()
    assert plan(make_tarn(), root, "--orphans", "any", *after(days=4, hours=23)) == set()


def test_an_expiry_is_no_commit_of_data(tarn, root):
    table, _ = overwritten(root)
    table.age = OLD - DAY
    stalled, = table.files("00000-0-6f1c2a57-3b0e-4d52-9a41-7c5e8d20b913.parquet")
    assert expired(tarn, root)
    later = plan(tarn, root, *after(days=30))
    assert "data/0.parquet" in later and stalled not in later


def test_the_new_file_keeps_every_byte_that_the_expiry_does_not_change(tarn, root):
    table, ids = overwritten(root, 4)
    odd = r'{"exact": [0.1000000000000000055511151231257827, 1.10, 1E2, -0, 9223372036854775807], "é\u00e9]": null}'
    table.doc["refs"] |= {"v\"1}": {"snapshot-id": ids[0], "type": "tag", "future": "ODD"},
                          "brief": {"snapshot-id": ids[2], "type": "tag", "max-ref-age-ms": 1}}
    table.doc["snapshots"][3]["future"] = "ODD"
    table.doc |= {"future": "ODD", "x" * 100: None, "last-sequence-number": 4, "statistics": None,
                  "snapshot-log": [{"snapshot-id": id_, "timestamp-ms": 1} for id_ in ids],
                  "partition-statistics": [
                      {"snapshot-id": id_, "statistics-path": table.uri(table.put(f"metadata/{id_}"))}
                      for id_ in ids[:2]]}
    head = table.commit()
    text = json.dumps(json.loads(table.read(head)), indent=2).replace('"ODD"', odd)
    table.put(head, text.encode())
    os.chmod(root / head, 0o640)

    started_ms = int(time.time() * 1000)
    assert tarn.json("vacuum", root, *EXPIRE)["tables"][0]["expired"]["refs"] == ["brief"]
    new_text = table.read("metadata/v7.metadata.json").decode()
    old, new = (json.loads(each, parse_float=Decimal) for each in (text, new_text))
    assert new_text.count(odd) == 3 and list(new) == list(old)
    assert new["last-updated-ms"] >= started_ms
    del old["refs"]["brief"]
    assert new == old | {
        "last-updated-ms": new["last-updated-ms"], "snapshots": old["snapshots"][::3],
        "snapshot-log": old["snapshot-log"][3:], "partition-statistics": old["partition-statistics"][:1],
        "metadata-log": [*old["metadata-log"],
                         {"timestamp-ms": old["last-updated-ms"], "metadata-file": table.uri(head)}]}
    assert (root / "metadata/v7.metadata.json").stat().st_mode & 0o777 == 0o640


def test_a_table_in_gzip_gets_the_name_that_its_writers_would_take(tarn, root):
    table, ids = overwritten(root, **{"write.metadata.compression-codec": "GZIP"})
    table.commit(ending=".gz.metadata.json")
    assert expired(tarn, root) == ids[:2]
    assert listed(json.loads(gzip.decompress(table.read("metadata/v6.gz.metadata.json")))) == ids[2:]


def test_retain_and_keep_versions_apply(tarn, root):
    table, ids = Table(root), []
    for days in (40, 30, 20, 10, 2, 1):
        table.age = days * DAY
        ids.append(table.snapshot(table.files(f"{days}.parquet")))
    assert expired(tarn, root, "--dry-run") == ids[:4]
    assert expired(tarn, root, "--dry-run", "--retain", "25d") == ids[:2]
    assert expired(tarn, root, "--dry-run", "--keep-versions", "4") == ids[:1]
    assert "--force" in tarn.run("vacuum", root, *EXPIRE, "--retain", "1h", code=2).stderr
    assert expired(tarn, root, "--dry-run", "--retain", "1h", "--force") == ids[:5]

    table.doc["refs"]["main"]["max-snapshot-age-ms"] = 15 * DAY * 1000
    table.commit()
    assert expired(tarn, root, "--dry-run", "--retain", "1h", "--force") == ids[:3]
    assert expired(tarn, root, "--retain", "25d") == ids[:2]
    assert listed(newest(table)) == ids[2:]


def flink(operator):
    return {"flink.job-id": "j", "flink.operator-id": operator, "flink.max-committed-checkpoint-id": "7"}


@pytest.mark.parametrize("one, other", [
    (flink("a"), flink("b")),
    (flink("a"), {"flink.job-id": "j", "flink.operator-id": "a"}),
    ({"spark.sql.streaming.queryId": "a", "spark.sql.streaming.epochId": "1"}, flink("a")),
    ({"kafka.connect.offsets.t.a": "{}", "kafka.connect.offsets.t.b": "{}"}, {"kafka.connect.offsets.t.a": "{}"})])
def test_the_way_to_each_sinks_last_commit_stays_for_90_days(tarn, root, one, other):
    table, ids = overwritten(root, 7, {0: one, 2: one, 4: other})
    assert expired(tarn, root, "--dry-run", *after(days=61)) == ids[:6]
    assert "4 old snapshot(s) stay" in notes(tarn, root, *EXPIRE)
    assert expired(tarn, root) == ids[:2]


def test_a_file_that_something_else_keeps_is_not_counted(tarn, root):
    table, ids = overwritten(root)
    Table(root.parent / "clone").snapshot([table.uri("data/0.parquet")])
    freed = ["data/1.parquet", *table.avro[ids[0]], *table.avro[ids[1]]]
    assert tarn.json("du", root.parent)["could_free"]["snapshots"] == {
        "files": len(freed), "bytes": sum(len(table.read(path)) for path in freed)}


def with_property(name, value):
    return lambda table: table.doc["properties"].update({name: value})


UNFIT = {
    "min-snapshots-to-keep is not a number": with_property("history.expire.min-snapshots-to-keep", "many"),
    "max-ref-age-ms is not a number": with_property("history.expire.max-ref-age-ms", "1d"),
    "previous-versions-max is not a number": with_property("write.metadata.previous-versions-max", ""),
    "which Tarn does not write": with_property("write.metadata.compression-codec", "zstd"),
    "mirrors a table": with_property("delta-version", "3"),
    "is not understood": lambda table: table.doc["refs"]["main"].update({"min-snapshots-to-keep": "3"}),
    "the time or the parent": lambda table: table.doc["snapshots"][0].pop("timestamp-ms"),
    "two snapshots have the id": lambda table: table.doc["snapshots"].append(table.doc["snapshots"][0]),
    "it is an export": lambda table: setattr(table, "number", 1700000000),
    "hint is not a number": lambda table: table.put(HINT, b"v5"),
    "cannot be copied": lambda table: table.doc.update(deep=json.loads("[" * 300 + "]" * 300)),
    "snapshot-log is not a list": lambda table: table.doc.update({"snapshot-log": {}}),
    "hold": lambda table: table.put(f"_tarn/holds/a.{int(time.time() + DAY) * 1000}.v1-hold"),
}


@pytest.mark.parametrize("reason", UNFIT)
def test_a_table_that_is_unfit_is_left_with_a_note(tarn, root, reason):
    table, _ = overwritten(root)
    UNFIT[reason](table)
    table.commit()
    before = files_in(root)
    report = tarn.json("vacuum", root, *EXPIRE)["tables"][0]
    assert report["expired"] is None and reason in " ".join(report["notes"])
    assert files_in(root) <= before


def test_no_commit_goes_to_a_table_that_is_refused_excluded_guessed_or_a_mirror(tarn, root, tmp_path):
    lake = root.parent
    overwritten(lake / "shared", **{"gc.enabled": "false"})
    overwritten(lake / "excluded")
    overwritten(lake / "guessed", catalog=True)[0].commit()
    (overwritten(lake / "damaged")[0].root / "data/0.parquet").unlink()
    mirror = Table(lake / "mirror")
    for _ in range(2):
        mirror.snapshot(["file:///elsewhere/data.parquet"])
    mirror.put_metadata(mirror.number, **{"metadata-log": []})
    (tmp_path / "tarn.conf").write_text(f"[{lake}/excluded]\nexclude = true\n")
    options = "--trust-newest-metadata", "--config", tmp_path / "tarn.conf"
    before = files_in(lake)
    done = tarn.json("vacuum", lake, *EXPIRE, *options, code=3)
    assert [table["expired"] for table in done["tables"]] == [None] * 5
    assert "--catalog" in done["tables"][2]["notes"][0] and "mirror" in done["tables"][3]["notes"][0]
    assert files_in(lake) <= before
    assert tarn.json("du", lake, *options, code=None)["could_free"]["snapshots"]["files"] == 0


def test_no_commit_is_made_without_its_intent_in_the_audit_log(tarn, root, tmp_path):
    table, ids = overwritten(root)
    (tmp_path / "state/audit.log").mkdir(parents=True)
    assert "audit log" in tarn.run("vacuum", root, *EXPIRE, "--state-dir", tmp_path / "state", code=1).stderr
    assert listed(newest(table)) == ids


@pytest.fixture
def uploaded(bucket, root):
    """The ids of a table's snapshots, which lies at t/ in the bucket, and whose next file is v5."""
    table, ids = overwritten(root, location=f"{bucket.url}/t")
    table.put(HINT, b"4")
    bucket.put_tree(root, "t/")
    return ids


def test_a_store_that_ignores_the_condition_gets_no_commit(tarn, bucket, proxy, uploaded):
    before = bucket.keys()
    proxy.faults(drop_headers=["if-none-match"])
    assert "does not enforce" in tarn.json("vacuum", bucket.url, *EXPIRE)["tables"][0]["notes"][0]
    assert bucket.keys() == before


def test_a_lost_reply_is_settled(tarn, bucket, proxy, uploaded):
    before = bucket.keys()
    proxy.faults(lose_rate=1, methods=["PUT"], path="v5.metadata", count=2)
    assert expired(tarn, bucket.url) == uploaded[:2]
    assert bucket.keys() == before | {"t/metadata/v5.metadata.json"} and bucket.get(f"t/{HINT}") == b"5"


def test_a_commit_that_is_forbidden_fails_and_says_why(tarn, bucket, proxy, uploaded):
    proxy.faults(error_rate=1, status=403, code="AccessDenied", methods=["PUT"], path="v5.metadata")
    assert "cannot expire the snapshots of t/" in tarn.run("vacuum", bucket.url, *EXPIRE, code=1).stderr
    assert [entry["outcome"] for entry in tarn.json("audit", bucket.url)["entries"]] == ["failed"]


@pytest.mark.threaded
def test_the_reaper_expires_and_the_mount_shows_it_at_once(tarn, root):
    table, ids = overwritten(root, **{"history.expire.max-snapshot-age-ms": "1000"})
    table.put(HINT, b"4")
    lease = table.put("_tarn/lease", json.dumps({"version": 1, "holder": "x", "expires_ms": 1 << 50}).encode())
    os.utime(root / lease)
    mount = tarn.mount(root, "--reap", "on", "--reap-interval", "100ms", "--metadata-ttl", "1h", *EXPIRE)
    wait_for(lambda: "result=leased" in mount.log(), "the reaper to leave the table to the lease's holder")
    assert (mount / HINT).read_text() == "4" and not (mount / "metadata/v5.metadata.json").exists()
    assert "v5.metadata.json" not in os.listdir(mount / "metadata")

    (root / lease).unlink()
    wait_for(lambda: "expired_snapshots=2" in mount.log(), "the expiry")
    assert (mount / HINT).read_text() == "5" and "v5.metadata.json" in os.listdir(mount / "metadata")
    assert listed(json.loads((mount / "metadata/v5.metadata.json").read_text())) == ids[2:]
    wait_for(lambda: files_in(root / "data") == {"2.parquet"}, "the files to go")


def test_the_reaper_expires_nothing_outside_its_window(tarn, root):
    table, ids = overwritten(root)
    start = time.localtime(time.time() + 6 * HOUR).tm_hour
    tarn.env["TZ"] = os.environ.get("TZ", "/etc/localtime")
    mount = tarn.mount(root, "--reap", "on", "--reap-window", f"{start:02}:00-{start:02}:30", *EXPIRE)
    wait_for(lambda: "pass table=" in mount.log(), "a pass")
    assert listed(newest(table)) == ids
