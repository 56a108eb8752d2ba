"""A file whose upload failed cannot be missed, and its bytes can still be sent."""

import contextlib
import errno
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.fs.write.helpers import LARGE, commit_key, contents_of, fails_with, files_in, noise
from tests.support.delta_log import add
from tests.support.waiting import wait_for


@pytest.fixture
def lose(proxy):
    """lose(path, data) writes a file while the store refuses uploads."""

    def write(path, data=b"lost", mode="wb"):
        proxy.faults(error_rate=1, status=403, methods=["PUT", "POST"])
        with fails_with(errno.EACCES), open(path, mode) as file:
            file.write(data)
        proxy.faults()

    return write


def unsent_of(mount):
    return sorted(file["path"] for file in mount.stats()["writes"]["unsent"])


@pytest.mark.threaded
def test_it_stays_listed_and_unreadable_until_it_is_written_again_or_removed(bucket, tarn, lose):
    names = ["moved over", "new", "old", "removed"]
    bucket.put_many({"d/old": b"old", "d/removed": b"old"})
    mount = tarn.mount(bucket.url, "--metadata-ttl", "0")
    for name in names:
        lose(mount / "d" / name)
    assert sorted(os.listdir(mount / "d")) == names and unsent_of(mount) == [f"d/{name}" for name in names]
    assert "Not stored: d/new" in tarn.run("stats", mount).stdout
    for name in names:
        for mode in ("rb", "r+b", "ab"):
            with fails_with(errno.EIO):
                open(mount / "d" / name, mode)
    for _ in range(2):
        for old in ("d/new", "d"):
            with fails_with(errno.EACCES):
                os.rename(mount / old, mount / "elsewhere")

    subprocess.run(["sh", "-c", 'exec >"$0"; echo half; kill -9 $$', mount / "d/old"])
    wait_for(lambda: mount.stats()["writes"]["staged_bytes"] == 0, "the killed writer's file to go")
    with fails_with(errno.EIO):
        open(mount / "d/old", "rb")

    for name in ("d/old", "other"):
        (mount / name).write_bytes(b"again")
    os.rename(mount / "other", mount / "d/moved over")
    os.unlink(mount / "d/new")
    os.unlink(mount / "d/removed")
    assert contents_of(bucket) == {"d/old": b"again", "d/moved over": b"again"}
    assert [(mount / "d" / name).read_bytes() for name in os.listdir(mount / "d")] == [b"again"] * 2
    assert not list(tarn.home.glob("state/**/unsent/*"))
    mount.unmount()


def test_it_outlasts_the_mount_and_can_be_sent_or_discarded(bucket, tarn, lose):
    bucket.put_many({"p/grown": b"old", "p/rival": b"old", "p/only/gone": b"x"})
    mount = tarn.mount(f"{bucket.url}/p")
    lose(mount / "only/large", noise(LARGE))
    lose(mount / "grown", b"+", "ab")
    lose(mount / "rival")
    lose(mount / "unwanted")
    bucket.delete("p/only/gone")
    done = tarn.run("unmount", mount, "--json", code=1)
    assert "only/large" in done.stderr and "tarn unsent" in done.stderr
    kept = {file["path"]: Path(file["kept_at"]).read_bytes() for file in json.loads(done.stdout)["unsent"]}
    assert kept == {"only/large": noise(LARGE), "grown": b"old+", "rival": b"lost", "unwanted": b"lost"}

    bucket.put("p/rival", b"theirs")
    mount = tarn.mount(f"{bucket.url}/p")
    assert sorted(os.listdir(mount)) == ["grown", "only", "rival", "unwanted"]
    assert os.listdir(mount / "only") == ["large"]
    assert tarn.json("unsent", mount / "unwanted", "--discard") == {"settled": ["unwanted"], "unsent": []}
    assert tarn.json("unsent", f"{bucket.url}/p/only", "--send")["settled"] == ["large"]
    assert (mount / "only/large").read_bytes() == noise(LARGE)
    result = tarn.json("unsent", mount, "--send", code=1)
    assert result["settled"] == ["grown"] and "another client" in result["unsent"][0]["error"]
    tarn.run("unsent", mount, "--discard")
    assert [(mount / name).read_bytes() for name in ("grown", "rival")] == [b"old+", b"theirs"]
    assert contents_of(bucket) == {"p/only/large": noise(LARGE), "p/grown": b"old+", "p/rival": b"theirs"}
    mount.unmount()


@pytest.mark.release
def test_an_upload_that_landed_unseen_counts_as_sent(bucket, proxy, tarn):
    mount = tarn.mount(bucket.url, "--io-timeout", "3s")
    proxy.faults(lose_rate=1, methods=["PUT"])
    with fails_with(errno.EIO):
        (mount / "a").write_bytes(b"landed")
    proxy.faults()
    assert tarn.json("unsent", bucket.url, "--send")["settled"] == ["a"]
    assert bucket.get("a") == b"landed" and unsent_of(mount) == []


def test_unmount_names_a_file_that_fails_after_its_close(bucket, proxy, tarn):
    mount = tarn.mount(bucket.url)
    proxy.faults(error_rate=1, status=403, methods=["PUT"], stall_rate=1, stall_ms=200)
    (mount / "empty").touch()
    assert "Not stored: empty" in tarn.run("unmount", mount, code=1).stderr


def test_the_loser_of_a_conflict_is_kept_but_hides_nothing(bucket, tarn):
    bucket.put("a", b"0")
    mount = tarn.mount(bucket.url)
    with fails_with(errno.ESTALE), open(mount / "a", "ab", buffering=0) as file:
        file.write(b"1")
        bucket.put("a", b"theirs")
    [file] = mount.stats()["writes"]["unsent"]
    assert file["conflict"] and Path(file["kept_at"]).read_bytes() == b"01"
    assert (mount / "a").read_bytes() == b"theirs"
    assert "Not stored: a" in tarn.run("unmount", mount).stderr


def test_no_job_is_marked_finished_above_it(bucket, tarn, lose):
    bucket.put_many({"out/p=1/good": b"x", "other/good": b"x", "marker": b""})
    mount = tarn.mount(bucket.url)
    lose(mount / "out/p=1/part")
    for _ in range(2):
        for attempt in ((mount / "out/_SUCCESS").touch, lambda: os.rename(mount / "marker", mount / "out/_SUCCESS")):
            with fails_with(errno.EACCES):
                attempt()
    (mount / "other/_SUCCESS").touch()
    tarn.run("unsent", mount, "--send")
    (mount / "out/_SUCCESS").touch()
    mount.unmount()
    assert files_in(bucket) == {"out/p=1/good", "out/p=1/part", "out/_SUCCESS", "other/good", "other/_SUCCESS",
                                "marker"}


def test_no_delta_commit_names_it_in_any_way(bucket, tarn, lose):
    bucket.put(commit_key(0), b"zero")
    mount = tarn.mount(bucket.url, "--reap", "off")
    lose(mount / "t/data")
    lose(mount / "t/deletion_vector_1.bin")
    with_vector = {"add": {"path": "other", "deletionVector": {"storageType": "u"}}}
    actions = [add(f"file://{mount}/t/data", 4), {"cdc": {"path": "data"}}, with_vector]
    for text in [*map(json.dumps, actions), "{", "{"]:
        with fails_with(errno.EACCES):
            (mount / commit_key(1)).write_text(text)
    (mount / commit_key(1)).write_text(json.dumps(add("other", 1)))
    assert files_in(bucket) == {commit_key(0), commit_key(1)}


def test_no_iceberg_commit_names_it(bucket, tarn, lose, shared):
    """The table is a real one, whose newest snapshot's files are lost in turn."""
    case = shared / "corpus/iceberg/py_expired_orphans"
    expected = json.loads((case / "EXPECTED.json").read_text())
    bucket.put_tree(case / "table", "t/")
    newest = max((case / "table/metadata").glob("*.metadata.json"))
    metadata = json.loads(newest.read_text())
    [snapshot] = [each for each in metadata["snapshots"] if each["snapshot-id"] == metadata["current-snapshot-id"]]
    mount = tarn.mount(bucket.url, "--reap", "off")
    draft = mount / "t/metadata/draft"
    draft.write_bytes(newest.read_bytes())
    for name in [min(expected["live"]), "metadata/" + snapshot["manifest-list"].rpartition("/")[2]]:
        lose(mount / "t" / name)
        for _ in range(2):
            with fails_with(errno.EACCES):
                os.rename(draft, mount / "t/metadata/v99.metadata.json")
            with fails_with(errno.EACCES):
                (mount / "t/metadata/00099-for-a-catalog.metadata.json").write_bytes(newest.read_bytes())
        tarn.run("unsent", mount, "--discard")
    assert not [key for key in bucket.keys() if "99.metadata" in key or "catalog" in key]
    lose(mount / "t/unrelated.parquet")
    os.rename(draft, mount / "t/metadata/v99.metadata.json")


def test_no_iceberg_commit_names_it_in_the_first_of_two_new_snapshots(bucket, tarn, lose, shared):
    """An overwrite is a delete and an append, each with a manifest list of its own."""
    table = shared / "corpus/iceberg/py_expired_orphans/table"
    bucket.put_tree(table, "t/")
    metadata = json.loads(max((table / "metadata").glob("*.metadata.json")).read_text())
    first = metadata["snapshots"][-1]
    first["timestamp-ms"] = metadata["metadata-log"][-1]["timestamp-ms"] + 1
    name = "t/metadata/" + first["manifest-list"].rpartition("/")[2]
    bucket.put(name + "2", bucket.get(name))
    metadata["snapshots"].append({**first, "snapshot-id": 2, "parent-snapshot-id": first["snapshot-id"],
                                  "manifest-list": first["manifest-list"] + "2"})
    mount = tarn.mount(bucket.url, "--reap", "off")
    lose(mount / name)
    with fails_with(errno.EACCES):
        (mount / "t/metadata/v99.metadata.json").write_text(json.dumps(metadata))
    tarn.run("unsent", mount, "--discard")
    lose(mount / "t/unrelated.parquet")
    (mount / "t/metadata/v99.metadata.json").write_text(json.dumps(metadata))


@pytest.mark.interop
@pytest.mark.release
def test_a_duckdb_copy_that_met_an_outage_cannot_be_taken_for_stored(bucket, proxy, tarn, need):
    """DuckDB ignores a failed close, so it is the next use of the file that has to fail."""
    duckdb = need("duckdb")
    mount = tarn.mount(bucket.url, "--io-timeout", "3s")
    query = "COPY (SELECT range AS id FROM range(10)) TO '{}'"
    with duckdb.connect() as db:
        db.execute(query.format(mount / "old.parquet"))
        (mount / "out").mkdir()
        db.execute(query.format(mount / "out/good.parquet"))
        stored = contents_of(bucket)
        proxy.faults(error_rate=1, methods=["PUT", "POST"])
        with contextlib.suppress(duckdb.IOException):
            db.execute(query.format(mount / "out/new.parquet"))
        assert unsent_of(mount) == ["out/new.parquet"]
        with pytest.raises(duckdb.IOException):
            db.execute(query.format(mount / "old.parquet"))
        proxy.faults()
        for source in ("out/new.parquet", "out/*.parquet"):
            with pytest.raises(duckdb.IOException):
                db.execute(f"FROM '{mount}/{source}'").fetchall()
    with fails_with(errno.EIO):
        (mount / "out/_SUCCESS").touch()
    assert "out/new.parquet" in tarn.run("unmount", mount, code=1).stderr
    assert contents_of(bucket) == stored
    tarn.run("unsent", bucket.url, "--send")
    assert bucket.get("out/new.parquet") == stored["out/good.parquet"]


def test_one_file_can_be_named_even_if_its_name_has_gone(bucket, tarn, lose):
    bucket.put("deleted", b"old")
    mount = tarn.mount(bucket.url, "--metadata-ttl", "0")
    for name in ("one", "other"):
        lose(mount / name)
    with fails_with(errno.ESTALE), open(mount / "deleted", "ab", buffering=0) as file:
        file.write(b"+")
        bucket.delete("deleted")
    assert tarn.json("unsent", mount / "one", "--send")["settled"] == ["one"]
    assert tarn.json("unsent", mount / "deleted", "--discard")["settled"] == ["deleted"]
    assert (contents_of(bucket), unsent_of(mount)) == ({"one": b"lost"}, ["other"])
