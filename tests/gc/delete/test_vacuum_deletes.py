"""How `tarn vacuum` deletes from a bucket, and what `tarn audit` says afterwards."""

import json
import signal
import subprocess
import time
from html import escape

import pytest

from tests.gc.dead_tables import AT_ONCE, dead_table, put_dead_table, wait_until_due
from tests.gc.relay import Relay
from tests.support.delta_log import add
from tests.support.waiting import wait_for

SLOW_DOWN = (503, b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>")


def test_one_slow_down_and_one_failed_key_cost_two_more_requests(tarn, bucket, tmp_path):
    dead = put_dead_table(bucket, tmp_path, "t", 25)
    wait_until_due(tarn, bucket.url, 25)
    unlucky = "t/dead-0012.parquet"

    def fail_one_key(request):
        others = [key for key in request.deletes if key != unlucky]
        bucket.s3.delete_objects(Bucket=bucket.name, Delete={"Objects": [{"Key": key} for key in others]})
        deleted = "".join(f"<Deleted><Key>{escape(key)}</Key></Deleted>" for key in others)
        error = f"<Error><Key>{unlucky}</Key><Code>InternalError</Code><Message>Try again.</Message></Error>"
        return 200, f"<DeleteResult>{deleted}{error}</DeleteResult>".encode()

    with Relay(tarn, bucket.server) as relay:
        script = iter([lambda _: SLOW_DOWN, lambda _: None, fail_one_key, lambda _: None, lambda _: None])
        relay.intercept = lambda request: request.deletes and next(script)(request)
        report = tarn.json("vacuum", bucket.url, "--delete-batch", 10, *AT_ONCE)
    assert [len(request.deletes) for request in relay.deletes()] == [10, 10, 10, 1, 5]
    assert (sorted(report["keys"]), report["failed"]) == (sorted(dead), [])
    assert not dead & bucket.keys()
    for request in relay.deletes():
        assert "_delta_log" in relay.seen[relay.seen.index(request) - 1].path
        assert "_delta_log" in relay.seen[relay.seen.index(request) + 1].path


def test_a_key_that_is_denied_is_reported_and_not_counted(tarn, bucket, proxy, tmp_path):
    key, = put_dead_table(bucket, tmp_path, "t", 1)
    wait_until_due(tarn, bucket.url, 1)
    proxy.faults(delete_error_rate=1, code="AccessDenied")
    report = tarn.json("vacuum", bucket.url, *AT_ONCE, code=1)
    entry, = tarn.json("audit", bucket.url)["entries"]
    assert (report["files"], report["keys"], report["failed"]) == (0, [], [key])
    assert entry["outcome"] == "failed" and "AccessDenied" in entry["reason"]


@pytest.mark.parametrize("safety_net", ["none", "trash", "versions"])
def test_a_restore_that_slips_in_during_a_delete(tarn, bucket, tmp_path, safety_net):
    if safety_net == "versions":
        bucket.enable_versioning()
    table, names = dead_table(tmp_path / "t", 4)
    bucket.put_tree(table.root, "t/")
    wait_until_due(tarn, bucket.url, 4)
    commit = table.commit(add(names[0]), add(names[3]), operation="RESTORE")

    def restore(request):
        if f"t/{names[0]}" in request.deletes and b"VersionId" not in request.body:
            bucket.put(f"t/_delta_log/{commit.name}", commit.read_bytes())

    with Relay(tarn, bucket.server) as relay:
        relay.intercept = restore
        options = [] if safety_net == "trash" else ["--trash", "0"]
        done = tarn.run("vacuum", bucket.url, "--delete-batch", 2, *AT_ONCE, *options, code=int(safety_net == "none"))
    assert f"t/{names[3]}" in bucket.keys()
    if safety_net == "none":
        assert names[0] in done.stderr
    else:
        assert bucket.get(f"t/{names[0]}") == names[0].encode()
        assert bucket.keys("t/dead") == {f"t/{names[0]}", f"t/{names[3]}"}


def test_a_table_that_gets_a_commit_during_every_batch_is_still_reaped(tarn, bucket, tmp_path):
    table, _ = dead_table(tmp_path / "t", 12)
    bucket.put_tree(table.root, "t/")
    wait_until_due(tarn, bucket.url, 12)

    def append(request):
        if request.deletes:
            name = f"new-{table.version}.parquet"
            commit = table.commit(add(name))
            bucket.put(f"t/{name}", b"data")
            bucket.put(f"t/_delta_log/{commit.name}", commit.read_bytes())

    with Relay(tarn, bucket.server) as relay:
        relay.intercept = append
        assert tarn.json("vacuum", bucket.url, "--delete-batch", 3, *AT_ONCE)["files"] == 12
    assert len(bucket.keys("t/new")) == 4 and not bucket.keys("t/dead")


def test_the_rate_is_for_all_tables_together(tarn, tmp_path):
    for name in "abcd":
        dead_table(tmp_path / "lake" / name, 10)
    started = time.monotonic()
    assert tarn.json("vacuum", tmp_path / "lake", "--max-delete-rate", 40)["files"] == 40
    assert time.monotonic() - started >= 30 / 40


def test_the_audit_log_outlives_the_catalog(tarn, tmp_path):
    _, names = dead_table(tmp_path / "lake/t", 2)
    dead_table(tmp_path / "lake/t2", 1)
    state = ("--state-dir", tmp_path / "state")
    tarn.run("vacuum", tmp_path / "lake", "--dry-run", *state)
    assert tarn.json("audit", tmp_path / "lake", *state)["entries"] == []
    tarn.run("vacuum", tmp_path / "lake", *state)
    for path in (tmp_path / "state").glob("catalog.db*"):
        path.unlink()
    entries = tarn.json("audit", tmp_path / "lake", *state)["entries"]
    assert sorted(entry["path"] for entry in entries) == [*(f"t/{name}" for name in names), f"t2/{names[0]}"]
    assert all(entry["outcome"] == "trashed" and entry["reason"] for entry in entries)
    assert [entry["path"] for entry in tarn.json("audit", tmp_path / "lake/t", *state)["entries"]] == names
    assert (tmp_path / "state/audit.log").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_vacuum_that_is_told_to_stop_reports_what_it_did(tarn, tmp_path, how):
    table, names = dead_table(tmp_path / "t", 400)
    command = tarn.command("vacuum", table.root, "--max-delete-rate", 20, "--delete-batch", 5, "--json")
    vacuum = subprocess.Popen(command, env=tarn.env, stdout=subprocess.PIPE,
                              preexec_fn=lambda: signal.signal(how, signal.SIG_DFL))
    wait_for(lambda: not (table.root / names[0]).exists(), "the first delete")
    vacuum.send_signal(how)
    report = json.loads(vacuum.communicate()[0])
    gone = [name for name in names if not (table.root / name).exists()]
    assert vacuum.returncode == -how and 0 < len(gone) < len(names)
    assert report["keys"] == gone
    assert [entry["path"] for entry in tarn.json("audit", table.root)["entries"]] == gone
    assert tarn.json("undelete", table.root)["files"] == len(gone)
