"""When a Delta file's grace period starts. No doubt about a time may hasten a deletion."""

import shutil

import pytest

from tests.support.delta_checks import plan, plan_any
from tests.support.delta_log import DAY, DeltaLog, ago, cdc, remove, rfc3339, set_time

RETENTION = "delta.deletedFileRetentionDuration"
DAY_0 = ago(days=60)


@pytest.fixture
def table(tmp_path):
    """It has one live file, which is far older than DAY_0."""
    table = DeltaLog(tmp_path / "t")
    table.commit(table.write("old"))
    return table


def assert_goes_after(tarn, table, time, *options):
    assert plan_any(tarn, table, *options, at=time) == set()
    assert plan_any(tarn, table, *options, at=time + 1) == {"old"}


def test_an_old_file_goes_a_week_after_its_removal(tarn, table):
    table.commit(remove("old"), at=DAY_0)
    assert_goes_after(tarn, table, DAY_0 + 7 * DAY)


def test_a_file_that_is_not_yet_committed_stays(tarn, table):
    adding = table.write("new", at=ago(hours=1))
    assert tarn.json("vacuum", table.root, "--orphans", "any", "--retain", "0s", "--force")["keys"] == []
    table.commit(adding, at=ago())
    assert tarn.json("du", table.root)["classes"]["live"]["files"] == 2


@pytest.mark.parametrize("stated, counts_from", [(DAY_0 - 20 * DAY, DAY_0), (DAY_0 + DAY, DAY_0 + DAY),
                                                 (None, DAY_0), (0, DAY_0)], ids=["behind", "ahead", "absent", "zero"])
def test_the_later_of_the_writers_and_the_stores_time_counts(tarn, table, stated, counts_from):
    table.commit(remove("old", deletionTimestamp=stated), at=DAY_0, info={"timestamp": stated})
    table.checkpoint()
    assert_goes_after(tarn, table, counts_from + 7 * DAY)


def test_a_commit_is_no_older_than_the_one_before(tarn, table):
    table.commit(at=DAY_0)
    table.commit(remove("old"), at=DAY_0 - 20 * DAY)
    assert_goes_after(tarn, table, DAY_0 + 7 * DAY)


@pytest.mark.parametrize("field", ["timestamp", "inCommitTimestamp"])
@pytest.mark.parametrize("action", [remove("old", deletionTimestamp=None), cdc("old")], ids=["remove", "cdc"])
def test_an_action_with_no_time_takes_its_commits_wherever_that_is_stated(tarn, table, field, action):
    table.commit(remove("old"))
    path = table.commit(action, info={field: DAY_0})
    path.write_text("\n".join(reversed(path.read_text().splitlines())))
    set_time(path, table.time)
    assert_goes_after(tarn, table, DAY_0 + 7 * DAY)
    assert tarn.json("history", table.root)["versions"][-1]["time"][:19] == rfc3339(DAY_0)[:19]


def test_a_tombstone_with_no_time_in_a_checkpoint_counts_from_the_checkpoint(tarn, table):
    table.commit(remove("old", deletionTimestamp=None))
    table.commit(at=DAY_0)
    table.checkpoint()
    table.trim()
    assert_goes_after(tarn, table, DAY_0 + 7 * DAY)


def test_a_copy_of_the_log_starts_the_grace_period_again(tarn, table):
    table.commit(remove("old"))
    assert plan(tarn, table) == {"old"}
    for path in list(table.log.iterdir()):
        shutil.copyfile(path, table.root / "copy").replace(path)
    assert plan(tarn, table) == set()


def test_the_newest_retention_property_counts(tarn, table):
    table.commit(table.metadata(configuration={RETENTION: "interval 1 hour"}), remove("old"), at=DAY_0)
    assert_goes_after(tarn, table, DAY_0 + DAY // 24)
    table.commit(table.metadata(configuration={RETENTION: "2 WEEKS 1 day", "other": None}))
    assert_goes_after(tarn, table, DAY_0 + 15 * DAY)
    assert "--force" in tarn.run("vacuum", table.root, "--retain", "14d", code=2).stderr
    table.checkpoint(keep=15 * DAY)
    table.trim()
    table.commit_path(table.version).unlink()
    set_time(next(table.log.iterdir()), table.time + 1)
    assert_goes_after(tarn, table, DAY_0 + 15 * DAY)
    table.commit(table.metadata())
    assert_goes_after(tarn, table, DAY_0 + 7 * DAY)


def checkpoint_without_the_tombstone(table):
    table.commit(remove("old"), at=DAY_0)
    table.commit(at=DAY_0 + 8 * DAY)
    table.checkpoint()


def test_a_longer_retention_finds_the_tombstone_in_the_older_commits(tarn, table):
    checkpoint_without_the_tombstone(table)
    assert_goes_after(tarn, table, DAY_0 + 14 * DAY, "--retain", "14d")
    table.trim()
    assert_goes_after(tarn, table, DAY_0 + 14 * DAY, "--retain", "14d")


@pytest.mark.parametrize("seen_before", [False, True], ids=["empty catalog", "stale catalog"])
def test_a_longer_retention_holds_when_the_commits_have_gone_too(tarn, table, seen_before):
    if seen_before:
        assert plan(tarn, table) == set()
    checkpoint_without_the_tombstone(table)
    table.trim()
    # The checkpoint of day 8 would have kept any tombstone from day 1 on.
    assert_goes_after(tarn, table, DAY_0 + 15 * DAY, "--retain", "14d")
    assert plan_any(tarn, table, at=DAY_0 + 9 * DAY) == {"old"}


def test_an_expired_file_may_have_come_back_and_gone_again_unseen(tarn, table):
    table.commit(remove("old"))
    assert plan(tarn, table, "--retain", "14d") == {"old"}
    table.commit(table.write("old"))
    checkpoint_without_the_tombstone(table)
    table.trim()
    assert_goes_after(tarn, table, DAY_0 + 15 * DAY, "--retain", "14d")


def test_a_removal_that_left_no_trace_is_no_later_than_the_oldest_commit(tarn, table):
    table.commit(remove("old"))
    table.commit(at=DAY_0)
    table.commit(at=DAY_0 + 20 * DAY)
    table.checkpoint()
    table.trim(below=3)
    assert_goes_after(tarn, table, DAY_0 + 30 * DAY, "--retain", "30d")


def test_versions_are_kept_by_number_too(tarn, table):
    table.commit(remove("old"), table.write("newer"))
    table.commit(remove("newer"))
    table.checkpoint()
    assert [plan(tarn, table, "--keep-versions", count) for count in range(3)] == [{"old", "newer"}, {"old"}, set()]
