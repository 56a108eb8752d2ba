"""What an earlier release stored is used whole. make_fixture.py says how each folder here was made."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.releases.store import CACHED, CACHED_LINES, URL, content, fixed_times, new_bucket, point_at, remove_bucket

# After every grace period, and before the trash and the hold expire.
LATER = ["--as-of", "2100-01-01T00:00:00Z"]
GARBAGE = ["a.parquet", "b.parquet"]


@pytest.fixture(params=["0.1.0", "0.2.0", "0.3.0", "0.4.0"])
def release(request):
    return Path(__file__).with_name(request.param)


@pytest.fixture
def bucket(server, release):
    bucket = new_bucket(server)
    bucket.put_tree(release / "bucket")
    yield bucket
    remove_bucket(bucket)


@pytest.fixture
def new_host(bucket, server, make_tarn):
    return point_at(make_tarn(), server)


@pytest.fixture
def upgraded(bucket, server, make_tarn, release):
    """A host with the release's state folder in its usual place."""
    tarn = point_at(make_tarn(), server)
    shutil.copytree(release / "state", tarn.home / "state")
    return tarn


def plan(tarn, table, code=0):
    """What a vacuum of the whole bucket would take from this table."""
    keys = tarn.json("vacuum", URL, "-n", *LATER, code=code)["keys"]
    return [key.removeprefix(f"{table}/") for key in keys if key.startswith(f"{table}/")]


def test_a_reference_that_only_the_index_knows_still_counts(upgraded, new_host, bucket):
    bucket.put(f"clone/_delta_log/{1:020}.json", b"lost")
    assert plan(new_host, "source", code=3) == GARBAGE
    for _ in range(2):
        assert plan(upgraded, "source", code=3) == ["b.parquet"]
    assert [path.name for path in upgraded.home.rglob("catalog.db*")] == ["catalog.db"]


def test_the_index_answers_as_a_new_one_does_and_takes_new_commits(upgraded, new_host, bucket):
    def classes(tarn):
        done = tarn.run("du", URL, *LATER, "--json")
        assert done.stderr == ""
        return done.stdout

    before = classes(upgraded)
    assert before == classes(new_host)
    bucket.put(f"source/_delta_log/{3:020}.json", b'{"remove": {"path": "live.parquet", "dataChange": true}}\n')
    assert before != classes(upgraded) == classes(new_host)
    assert plan(upgraded, "source") == ["b.parquet", "live.parquet"]


@pytest.mark.parametrize("release", [Path(__file__).with_name("0.2.0")], ids=["0.2.0"])
def test_a_read_that_goes_on_from_the_index_learns_what_that_lacks(upgraded, new_host, server):
    """That release kept none of the properties of Delta's log, and kept Iceberg's manifest lists whole."""
    def lineages():
        index, = upgraded.home.rglob("catalog.db")
        with closing(sqlite3.connect(index)) as db:
            return dict(db.execute("SELECT root, lineage FROM tables WHERE root LIKE 'resumed/%cleaned/'"))

    def keys(tarn):
        with fixed_times(tarn, server):
            return tarn.json("vacuum", f"{URL}/resumed", "-n", "--reclaim", "log", *LATER)["keys"]

    before, planned = lineages(), keys(upgraded)
    assert len(before) == 2 and lineages() == before
    assert [key for key in planned if "_delta_log" in key] == [f"cleaned/_delta_log/{0:020}.json"]
    assert "iceberg/data/old.parquet" in planned and "iceberg/data/new.parquet" not in planned
    assert planned == keys(upgraded) == keys(new_host)


def test_the_audit_log_shows_its_entries_before_new_ones(upgraded):
    upgraded.run("undelete", f"{URL}/trashed")
    entries = upgraded.json("audit", URL)["entries"]
    steps = [("trashed", "trashed"), ("held", "trashed"), ("held", "restored"), ("trashed", "restored")]
    assert [(entry["path"], entry["outcome"], entry["bytes"]) for entry in entries] == [
        (f"{table}/{key}", outcome, len(content(f"{table}/{key}"))) for table, outcome in steps for key in GARBAGE]


def test_the_trash_outlasts_a_vacuum_and_gives_the_bytes_back(new_host, bucket):
    assert plan(new_host, "trashed") == []
    new_host.run("vacuum", f"{URL}/trashed")
    assert new_host.json("undelete", f"{URL}/trashed")["files"] == 2
    for key in GARBAGE:
        assert bucket.get(f"trashed/{key}") == content(f"trashed/{key}")


def test_the_hold_stops_a_vacuum(new_host, bucket):
    assert plan(new_host, "held") == []
    new_host.run("vacuum", f"{URL}/held", "--retain", "0s", "--force")
    assert {f"held/{key}" for key in GARBAGE} <= bucket.keys()
    new_host.run("policy", f"{URL}/held", "--unset", "hold")
    assert plan(new_host, "held") == GARBAGE


@pytest.mark.parametrize("release", ["0.3.0", "0.4.0"], indirect=True)
def test_a_stored_rule_still_keeps_files(new_host):
    assert plan(new_host, "ruled") == []
    new_host.run("policy", f"{URL}/ruled", "--unset", "retain")
    assert plan(new_host, "ruled") == GARBAGE


def test_cached_blocks_are_hits_with_the_right_bytes(upgraded, bucket, release, tmp_path):
    expected = content(CACHED, CACHED_LINES)
    bucket.put(CACHED, expected)
    cache = shutil.copytree(release / "cache", tmp_path / "cache")
    mount = upgraded.mount(URL, "--reap", "off", "--no-io-adaptor", "--cache-dir", cache)
    assert (mount / CACHED).read_bytes() == expected
    figures = mount.stats()["cache"]
    assert figures["miss_bytes"] == 0 and figures["disk"]["hit_bytes"] > 0
    assert mount.stats()["store"]["bytes_down"] < len(expected) / 4


def test_a_mount_clears_what_the_staging_journal_names(upgraded, new_host, bucket):
    entry, = upgraded.home.rglob("staging/*/entry-*")
    new_host.mount(URL, "--reap", "off")
    assert len(bucket.keys("ingest/_tarn/probe-")) == 1
    upgraded.mount(URL, "--reap", "off")
    assert bucket.keys("ingest/_tarn/probe-") == set() and not entry.parent.exists()
