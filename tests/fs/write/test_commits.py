"""A commit is put-if-absent, whichever way an engine makes it and whatever becomes of the reply."""

import errno
import os
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fs.write.helpers import LARGE, commit_key, contents_of, fails_with, files_in, noise, rename2

ICEBERG = "t/metadata/v1.metadata.json"


def link_as_deltalake(mount, key, data):
    draft = mount / f"{key}#1"
    with open(draft, "xb", buffering=0) as file:
        file.write(data)
        try:
            os.link(draft, mount / key)
        finally:
            draft.unlink()


def rename_as_hadoop(mount, key, data, rename=os.rename):
    path = mount / key
    draft = path.with_name(f".{path.name}.{uuid.uuid4()}.tmp")
    draft.write_bytes(data)
    try:
        rename(draft, path)
    except OSError:
        draft.unlink()
        raise


def link_as_lance(mount, key, data):
    rename_as_hadoop(mount, key, data, lambda draft, path: (os.link(draft, path), draft.unlink()))


def rename_without_replacing(mount, key, data):
    rename_as_hadoop(mount, key, data, rename2)


def create_exclusively(mount, key, data):
    with open(mount / key, "xb") as file:
        file.write(data)


def create_in_place(mount, key, data):
    (mount / key).write_bytes(data)


WAYS = [(link_as_deltalake, commit_key(1)), (rename_as_hadoop, commit_key(1)), (create_in_place, commit_key(1)),
        (rename_as_hadoop, ICEBERG), (link_as_lance, "t/_versions/4.manifest"), (rename_without_replacing, "t/a"),
        (create_exclusively, "t/a")]


@pytest.mark.threaded
def test_of_two_hosts_exactly_one_wins(store, mount_store):
    """Also lancedb issue 1305."""
    hosts = [mount_store(), mount_store()]

    def attempt(way, host, key):
        try:
            way(hosts[host], key, b"host %d" % host)
            return True
        except (FileExistsError, PermissionError):
            return False

    winners = {}
    with ThreadPoolExecutor(2) as pool:
        for number, (way, key) in enumerate(WAYS * 2):
            key = f"{number}/{key}"
            for host in hosts:
                os.makedirs((host / key).parent, exist_ok=True)
            won = list(pool.map(attempt, [way] * 2, range(2), [key] * 2))
            assert sum(won) == 1, (way, key)
            winners[key] = b"host %d" % won.index(True)
    assert contents_of(store) == winners


def test_the_loser_sees_the_winner_at_once(store, mount):
    store.put(commit_key(0), b"zero")
    log = (mount / commit_key(0)).parent
    with open(mount / f"{commit_key(1)}#1", "xb", buffering=0) as draft:
        draft.write(b"loser")
        assert len(os.listdir(log)) == 2 and not (mount / commit_key(1)).exists()
        store.put(commit_key(1), b"winner")
        with fails_with(errno.EEXIST):
            os.link(draft.name, mount / commit_key(1))
        assert f"{1:020}.json" in os.listdir(log)
        assert (mount / commit_key(1)).read_bytes() == b"winner"
        os.link(draft.name, mount / commit_key(2))
    assert contents_of(store) == {commit_key(0): b"zero", commit_key(1): b"winner", commit_key(2): b"loser"}


def test_a_commit_cannot_be_replaced_truncated_or_empty(store, mount):
    store.put(commit_key(0), b"zero")
    path = mount / commit_key(0)
    with fails_with(errno.EEXIST):
        rename_as_hadoop(mount, commit_key(0), b"other")
    for attempt in (lambda: path.write_bytes(b"Hadoop's fall-back"), lambda: os.truncate(path, 1)):
        with fails_with(errno.EEXIST, errno.EPERM):
            attempt()
    with pytest.raises(OSError):
        link_as_deltalake(mount, commit_key(1), b"")
    (mount / commit_key(2)).touch()
    assert path.read_bytes() == b"zero"
    mount.unmount()
    assert contents_of(store) == {commit_key(0): b"zero"}


@pytest.mark.parametrize("way, key, size", [(link_as_deltalake, commit_key(1), 100), (create_exclusively, "t/a", LARGE),
                                            (rename_without_replacing, "t/a", 100)])
def test_a_lost_reply_is_neither_a_conflict_nor_a_second_commit(bucket, proxy, tarn, way, key, size):
    bucket.enable_versioning()
    mount = tarn.mount(bucket.url)
    os.makedirs((mount / key).parent)
    method, path = ("POST", rf"/{key}\?uploadId=") if size == LARGE else ("PUT", f"/{key}$")
    proxy.faults(lose_rate=1, methods=[method], path=path, count=1)
    way(mount, key, noise(size))
    assert contents_of(bucket) == {key: noise(size)}
    assert len(bucket.s3.list_object_versions(Bucket=bucket.name, Prefix=key)["Versions"]) == 1
    log = proxy.control("GET", "/__log")
    lost = next(at for at, (kind, target) in enumerate(log) if kind == method and re.search(path, target))
    assert any(kind == "HEAD" and target.endswith(key) for kind, target in log[lost:]), "the token settles it"


@pytest.mark.parametrize("still_open", [False, True])
def test_a_commit_stands_though_its_draft_cannot_be_deleted(bucket, proxy, tarn, still_open):
    """An engine that is told that its commit failed deletes the files that the commit names."""
    mount = tarn.mount(bucket.url)
    draft = mount / "t/metadata/draft"
    os.makedirs(draft.parent)
    proxy.faults(error_rate=1, status=403, methods=["DELETE", "POST"])
    with open(draft, "wb", buffering=0) as file:
        file.write(b"one")
        os.fsync(file.fileno())
        if not still_open:
            file.close()
        os.rename(draft, mount / ICEBERG)
    assert bucket.get(ICEBERG) == (mount / ICEBERG).read_bytes() == b"one"
    assert "stays after it was committed" in mount.log()


def test_a_store_that_ignores_the_condition_gets_no_commit(bucket, proxy, tarn):
    bucket.put(commit_key(0), b"zero")
    mount = tarn.mount(bucket.url)
    proxy.faults(drop_headers=["if-none-match"])
    for way in (link_as_deltalake, rename_as_hadoop, create_in_place):
        with fails_with(errno.ENOTSUP):
            way(mount, commit_key(1), b"one")
    assert "does not enforce conditional writes" in mount.log()
    assert "does not enforce conditional writes" in tarn.run("stats", mount).stdout
    (mount / "plain").write_bytes(b"x")
    assert files_in(bucket) == {commit_key(0), "plain"}


def test_a_commit_costs_one_write(bucket, proxy, tarn):
    bucket.put(commit_key(0), b"zero")
    mount = tarn.mount(bucket.url, "--reap", "off")
    link_as_deltalake(mount, commit_key(1), b"one")
    proxy.reset()
    link_as_deltalake(mount, commit_key(2), b"two")
    requests = proxy.stats()["requests"]
    assert (requests["PUT"], requests["POST"], requests["DELETE"]) == (1, 0, 0)
