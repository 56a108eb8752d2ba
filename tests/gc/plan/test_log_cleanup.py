"""`--reclaim log`: Delta's log is cut behind a checkpoint, and every kept version still opens."""

import json
import os
import shutil

import pytest

from tests.support.delta_log import DAY, DeltaLog, ago, remove, rfc3339, set_time
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("pq")
LOG = ("--reclaim", "log")


def history(root, ages=(90, 80, 70, 60, 50, 20, 1), checkpoints=(2, 4, 6), kind="classic", **options):
    """Version N is `ages[N - 1]` days old. By default version 5 was current 30 days ago, so the cut is at 4."""
    table = DeltaLog(root, **options)
    table.made = {}
    for version, age in enumerate(ages, 1):
        table.commit(table.write(f"{version}.parquet"), at=ago(days=age))
        if version in checkpoints:
            table.made[version] = [str(path.relative_to(root)) for path in table.checkpoint(kind)]
    return table


def commits(*versions):
    return [f"_delta_log/{version:020}.json" for version in versions]


def order_of_deletes(tarn, table):
    return [entry["path"] for entry in tarn.json("audit", table.root)["entries"]]


def notes(tarn, table):
    return " ".join(tarn.json("vacuum", table.root, "--dry-run", *LOG)["tables"][0]["notes"])


@pytest.mark.parametrize("kind", ["classic", "multipart", "v2-json", "v2-parquet", "v2-classic"])
def test_what_lies_behind_the_cut_goes_through_the_trash(tarn, plan, lake, kind):
    table = history(lake / "t", kind=kind)
    before, expected = table.files(), sorted(commits(0, 1, 2, 3) + table.made[2])
    assert plan(table.root) == []
    could = tarn.json("du", table.root)["could_free"]["log"]
    assert could == {"files": len(expected), "bytes": sum((table.root / key).stat().st_size for key in expected)}
    assert tarn.json("du", table.root, *LOG)["could_free"]["log"] == could
    assert plan(table.root, *LOG) == expected

    done = tarn.json("vacuum", table.root, *LOG)
    assert sorted(done["keys"]) == expected and done["trashed"]["files"] == len(expected)
    ranks = [2 if "_sidecars" in key else "checkpoint" in key for key in order_of_deletes(tarn, table)]
    assert ranks == sorted(ranks)
    assert {key for key in table.files() if not key.startswith("_tarn/")} == before - set(expected)
    assert plan(table.root, *LOG) == []
    tarn.run("undelete", table.root)
    assert before <= table.files()


def test_an_undelete_brings_no_old_log_into_a_table_that_was_made_again(tarn, lake):
    table = history(lake / "t")
    tarn.run("vacuum", table.root, *LOG)
    shutil.rmtree(table.log)
    DeltaLog(table.root, at=ago(seconds=-2))
    done = tarn.json("undelete", table.root, code=1)
    assert (done["files"], done["failed"]) == (0, 5) and "another table" in done["entries"][0]["reason"]
    assert os.listdir(table.log) == [f"{0:020}.json"]


def test_a_host_with_no_index_reads_the_cleaned_table_alike(tarn, make_tarn, lake):
    table = history(lake / "t")
    tarn.run("vacuum", table.root, *LOG)
    for host in tarn, make_tarn():
        versions = host.json("history", table.root)["versions"]
        assert [(item["version"], item["readable"]) for item in sorted(versions, key=lambda item: item["version"])] == [
            (version, True) for version in (4, 5, 6, 7)]
        assert host.json("vacuum", table.root, "--dry-run", *LOG)["keys"] == []


def test_an_undelete_for_a_version_brings_back_its_log(tarn, lake):
    table = history(lake / "t")
    tarn.run("vacuum", table.root, *LOG, "--retain", "65d")
    before = {key for key in table.files() if not key.startswith("_tarn/")}
    tarn.run("vacuum", table.root, *LOG)
    assert tarn.json("undelete", table.root, "--for-version", "4", "--list")["files"] == 0
    tarn.run("undelete", table.root, "--for-version", "3")
    assert {key for key in table.files() if not key.startswith("_tarn/")} == before


def test_companions_compacted_logs_and_settled_drafts_go_too(plan, lake):
    table = history(lake / "t")
    name = "_delta_log/{}".format
    gone = [name(f"{3:020}.crc"), name(f".{3:020}.json.crc"), name(f"{1:020}.{3:020}.compacted.json"),
            name(f"{4:020}.{5:020}.compacted.json"), name(f".tmp/{3:020}.json.0f0e")]
    kept = [name(f"{4:020}.crc"), name(f".{4:020}.json.crc"), name(f"{5:020}.{6:020}.compacted.json"), name("README")]
    for key in gone + kept:
        table.put(key, b"{}", at=ago(days=50))
    assert plan(table.root, *LOG) == sorted(commits(0, 1, 2, 3) + table.made[2] + gone)


@pytest.mark.parametrize("configuration, options, cut", [
    ({"delta.logRetentionDuration": "interval 65 days"}, (), 2),
    ({"delta.logRetentionDuration": "interval 10 days"}, (), 6),
    ({"delta.logRetentionDuration": "interval 10 days"}, ("--retain", "30d"), 4),
    ({"delta.deletedFileRetentionDuration": "interval 65 days"}, (), 2),
    ({}, ("--keep-versions", "4"), 2),
    ({}, ("--retain", "0s", "--force"), 4),
    ({}, ("--as-of", rfc3339(ago(days=-15))), 6),
    ({"delta.enableExpiredLogCleanup": "TRUE"}, (), 4),
    ({"delta.requireCheckpointProtectionBeforeVersion": "4"}, (), 4),
])
def test_the_longest_retention_decides_the_cut(plan, lake, configuration, options, cut):
    table = history(lake / "t", configuration=configuration)
    assert [key for key in plan(table.root, *LOG, *options) if key.endswith(".json")] == commits(*range(cut))


def test_the_last_two_days_stay_whatever_the_table_says(plan, lake):
    brief = {"delta.logRetentionDuration": "interval 1 seconds",
             "delta.deletedFileRetentionDuration": "interval 1 seconds"}
    table = history(lake / "t", ages=(5, 4, 1.5, 1), checkpoints=(2, 4), configuration=brief)
    assert plan(table.root, *LOG) == commits(0, 1)


@pytest.mark.parametrize("name, value", [
    ("delta.enableExpiredLogCleanup", "false"), ("delta.logRetentionDuration", "a while"),
    ("delta.requireCheckpointProtectionBeforeVersion", "5"), ("delta.requireCheckpointProtectionBeforeVersion", "x")])
def test_a_table_can_forbid_it(tarn, plan, lake, name, value):
    table = history(lake / "t", configuration={name: value})
    assert plan(table.root, *LOG) == [] and tarn.json("du", table.root)["could_free"]["log"]["files"] == 0
    assert "its log is not cleaned" in notes(tarn, table)


def test_a_commit_counts_from_the_latest_time_that_it_or_an_earlier_one_shows(plan, lake):
    copied = history(lake / "a" / "t")
    set_time(copied.commit_path(3), ago(days=3))
    assert plan(copied.root, *LOG) == commits(0, 1)
    stamped = history(lake / "b" / "t")
    path = stamped.commit_path(4)
    path.write_text(path.read_text().replace('"operation"', f'"inCommitTimestamp": {ago(days=9)}, "operation"'))
    set_time(path, ago(days=60))
    assert plan(stamped.root, *LOG) == commits(0, 1)


def test_a_checkpoint_that_is_not_whole_is_no_place_to_cut(tarn, plan, lake):
    cut = history(lake / "a" / "t")
    cut.put(cut.made[4][0], (cut.root / cut.made[4][0]).read_bytes()[:-20], at=ago(days=60))
    assert plan(cut.root, *LOG) == commits(0, 1) and "only in part" in notes(tarn, cut)

    partial = history(lake / "b" / "t", kind="multipart")
    (partial.root / partial.made[4][1]).unlink()
    assert plan(partial.root, *LOG) == commits(0, 1)

    short = history(lake / "c" / "t", ages=(90, 80), checkpoints=())
    short.live.popitem()
    short.checkpoint()
    assert plan(short.root, *LOG) == [] and "names fewer files" in notes(tarn, short)


def test_the_checkpoint_that_readers_start_from_stays(tarn, plan, lake):
    table = history(lake / "t")
    table.put("_delta_log/_last_checkpoint", json.dumps({"version": 2, "size": 4}).encode())
    assert plan(table.root, *LOG) == commits(0, 1)
    table.put("_delta_log/_last_checkpoint", b'{"vers')
    assert plan(table.root, *LOG) == [] and "_last_checkpoint is damaged" in notes(tarn, table)


def test_a_gap_after_the_cut_keeps_the_log(tarn, plan, lake):
    table = history(lake / "t", ages=(90, 80, 70, 60, 20, 10, 1), checkpoints=(2, 7))
    table.commit_path(5).unlink()
    assert plan(table.root, *LOG) == [] and "gap" in notes(tarn, table)


def test_a_sidecar_that_a_kept_checkpoint_shares_stays(tarn, plan, lake):
    table = history(lake / "t", kind="v2-json")
    shared, unshared, _ = table.made[2]
    newest = table.root / table.made[6][-1]
    text = newest.read_text()
    table.put(table.made[6][-1], (text + json.dumps({"sidecar": {"path": os.path.basename(shared)}})).encode())
    assert [key for key in plan(table.root, *LOG) if "_sidecars" in key] == [unshared]
    table.put(f"_delta_log/{5:020}.checkpoint.{0:08}-0000-0000-0000-{0:012}.json", b"{", at=ago(days=50))
    assert [key for key in plan(table.root, *LOG) if "_sidecars" in key] == []
    assert "no sidecar goes" in notes(tarn, table)


def test_data_goes_before_the_log_that_names_it(tarn, lake):
    table = DeltaLog(lake / "t")
    table.commit(table.write("dead"), at=ago(days=90))
    table.commit(remove("dead"), table.write("live"), at=ago(days=80))
    table.commit(at=ago(days=60))
    table.checkpoint(keep=DAY)
    tarn.run("vacuum", table.root, *LOG)
    assert order_of_deletes(tarn, table) == ["dead", *commits(0, 1, 2)]


@pytest.mark.threaded
def test_the_reaper_cleans_the_log(tarn, lake):
    table = history(lake / "t")
    tarn.mount(lake, "--reap", "on", "--reap-interval", "200ms", *LOG)
    wait_for(lambda: not (table.root / table.made[2][0]).exists(), "the old checkpoint to go")
    assert sorted(key for key in table.files() if key.endswith("json")) == commits(4, 5, 6, 7)
