"""Two clients change one file: neither's acknowledged write is lost to a call that never saw it."""

import errno
import os
import time

import pytest

from tests.fs.write.helpers import LARGE, commit_key, contents_of, fails_with, noise
from tests.support.waiting import wait_for


def append(path, data):
    fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(fd, data)
    return fd


@pytest.mark.interop
def test_of_two_appends_the_later_one_fails_and_can_be_repeated(store, mount_store):
    starts = {"small": b"0", "empty": b"", "missing": None, "large": noise(LARGE)}
    for name, start in starts.items():
        if start is not None:
            store.put(name, start)
    one, two = mount_store(), mount_store()
    for name, start in starts.items():
        winner, loser = append(one / name, b"1"), append(two / name, b"2")
        os.close(winner)
        with fails_with(errno.ESTALE):
            os.close(loser)
        assert store.get(name) == (two / name).read_bytes() == (start or b"") + b"1"
        os.close(append(two / name, b"2"))
        os.close(append(two / name, b"3"))
        assert store.get(name) == (start or b"") + b"123"


def test_only_a_file_that_was_emptied_replaces_a_version_that_it_never_saw(store, mount):
    for name in ("changed", "cut", "deleted", "synced", "emptied"):
        store.put(name, b"old")
    changed, cut, deleted = (os.open(mount / name, os.O_RDWR) for name in ("changed", "cut", "deleted"))
    synced, emptied = (os.open(mount / name, os.O_RDWR | os.O_TRUNC) for name in ("synced", "emptied"))
    os.fsync(synced)
    os.ftruncate(cut, 1)
    for fd in (changed, deleted, synced, emptied):
        os.write(fd, b"ours")
    theirs = dict.fromkeys(("changed", "cut", "synced", "emptied"), b"theirs")
    for name, data in theirs.items():
        store.put(name, data)
    store.delete("deleted")
    for fd in (changed, cut, deleted, synced):
        for call in (os.fsync, os.close):
            with fails_with(errno.ESTALE):
                call(fd)
    os.close(emptied)
    assert contents_of(store) == theirs | {"emptied": b"ours"}


def test_an_append_survives_a_lost_reply_and_a_store_without_the_condition(bucket, proxy, tarn):
    bucket.put("a", b"0")
    mount = tarn.mount(bucket.url)
    for faults in ({"lose_rate": 1}, {"error_rate": 1, "status": 501, "code": "NotImplemented"}):
        proxy.faults(**faults, methods=["PUT"], count=1)
        os.close(append(mount / "a", b"+"))
    assert bucket.get("a") == b"0++"
    proxy.faults(drop_headers=["if-match"])
    loser = append(mount / "a", b"+")
    bucket.put("a", b"theirs")
    with fails_with(errno.ESTALE):
        os.close(loser)
    assert bucket.get("a") == b"theirs"


@pytest.mark.interop
def test_unlink_spares_a_version_that_the_mount_has_not_shown(store, mount_store):
    store.put("a", b"old")
    mount = mount_store("--metadata-ttl", "1h")
    (mount / "a").stat()
    store.put("a", b"theirs")
    with fails_with(errno.ESTALE):
        os.unlink(mount / "a")
    assert store.get("a") == (mount / "a").read_bytes() == b"theirs"
    os.unlink(mount / "a")
    assert contents_of(store) == {}


@pytest.mark.threaded
def test_a_writer_with_nothing_unpublished_hides_no_other_clients_change(store, mount_store):
    mount = mount_store("--metadata-ttl", "0")
    names = ["deleted", "kept", "replaced"]
    deleted, kept, replaced = files = [append(mount / name, b"ours") for name in names]
    for fd in files:
        os.fsync(fd)
    store.delete("deleted")
    store.put("replaced", b"theirs")
    assert sorted(os.listdir(mount)) == names[1:] and not (mount / "deleted").exists()
    assert [(mount / name).read_bytes() for name in names[1:]] == [b"ours", b"theirs"]
    for fd in (deleted, replaced):
        with fails_with(errno.ESTALE):
            os.write(fd, b"+")
    os.write(kept, b"+")
    for fd in files:
        os.close(fd)
    assert contents_of(store) == {"kept": b"ours+", "replaced": b"theirs"}


def test_a_commit_that_was_overwritten_is_not_served_from_any_cache(store, mount_store):
    store.put(commit_key(0), b"read")
    mount = mount_store("--metadata-ttl", "1h")
    (mount / f"{commit_key(1)}#1").write_bytes(b"made")
    os.rename(mount / f"{commit_key(1)}#1", mount / commit_key(1))
    assert [(mount / commit_key(n)).read_bytes() for n in range(2)] == [b"read", b"made"]
    wait_for(lambda: mount.stats()["fs"]["open_files"] == 0, "the files to be released")
    for n in range(2):
        store.put(commit_key(n), b"over")
    time.sleep(1)
    assert [(mount / commit_key(n)).read_bytes() for n in range(2)] == [b"over"] * 2
