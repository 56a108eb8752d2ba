"""A format gets all of Tarn from its own folder and one line in the registry."""

import errno
import os
import uuid

import pytest

from tests.fs.write.helpers import fails_with
from tests.table.asking import after, files_in

OLD, KEPT, NEW, ORPHAN = (f"{uuid.UUID(int=number)}.toy" for number in range(4))


@pytest.fixture
def toy(make_tarn, tool):
    host = make_tarn()
    host.binary = tool("table/toy/tarn")
    return host


def commit(table, version, *names):
    with open(table / f"ledger/{version:06}.txt", "w") as file:
        file.writelines(f"{name}\n" for name in names)


@pytest.fixture
def lake(tmp_path):
    """Version 1 of its table has replaced OLD with NEW. All of it is weeks old, and the commits are the newest."""
    table = tmp_path / "lake/t"
    (table / "ledger").mkdir(parents=True)
    for size, name in enumerate([OLD, KEPT, NEW, ORPHAN, "notes.toy"]):
        (table / name).write_bytes(b"x" * 10**size)
    commit(table, 0, OLD, KEPT)
    commit(table, 1, KEPT, NEW)
    for name in files_in(table):
        then = (table / name).stat().st_mtime - (20 if name.startswith("ledger") else 30) * 86400
        os.utime(table / name, (then, then))
    return table.parent


def test_the_shipped_binary_lacks_it(tarn, lake):
    assert "not a format" in tarn.run("du", lake, "--retain", "toy=1d", code=2).stderr
    assert tarn.json("du", lake)["tables"] == []


def test_du_and_the_views(toy, lake):
    [table] = toy.json("du", lake)["tables"]
    assert (table["format"], table["version"]) == ("toy", 1)
    assert [table["classes"][kind]["bytes"] for kind in ("live", "reclaimable", "unmanaged")] == [110, 1001, 10000]
    views = toy.mount(lake, "--reap", "off") / ".tarn"
    assert files_in(views / "live/t") == files_in(views / "versions/t/@1") == {KEPT, NEW}
    assert files_in(views / "reclaimable/t") == {OLD, ORPHAN}
    assert (views / "live/t" / NEW).read_bytes() == b"x" * 100


def test_a_vacuum_follows_commits_through_a_mount(toy, lake):
    mount = toy.mount(lake, "--reap", "off")
    before = files_in(lake / "t")
    commit(mount / "t", 2, NEW)
    assert set(toy.json("vacuum", mount / "t")["keys"]) == {OLD, ORPHAN}
    assert files_in(lake / "t") == before - {OLD, ORPHAN} | {"ledger/000002.txt"}
    assert toy.json("vacuum", mount / "t", "--dry-run", *after(days=2))["keys"] == [KEPT]


def test_of_two_hosts_that_commit_one_version_the_first_wins(bucket, toy, lake):
    bucket.put_tree(lake)
    one, other = (toy.mount(bucket.url, "--reap", "off") for _ in range(2))
    for mount, name in ((one, KEPT), (other, NEW)):
        (mount / f"t/ledger/{name}.tmp").write_text(f"{name}\n")
    os.rename(one / f"t/ledger/{KEPT}.tmp", one / "t/ledger/000002.txt")
    with fails_with(errno.EEXIST):
        os.rename(other / f"t/ledger/{NEW}.tmp", other / "t/ledger/000002.txt")
    with fails_with(errno.EEXIST, errno.EPERM):
        commit(other / "t", 2, NEW)
    assert bucket.get("t/ledger/000002.txt") == f"{KEPT}\n".encode()


def test_no_commit_names_a_file_whose_upload_failed(bucket, proxy, toy, lake):
    bucket.put_tree(lake)
    mount = toy.mount(bucket.url, "--reap", "off")
    proxy.faults(error_rate=1, status=403, methods=["PUT", "POST"])
    with fails_with(errno.EACCES):
        (mount / "t/lost.toy").write_bytes(b"lost")
    proxy.faults()
    with fails_with(errno.EACCES):
        commit(mount / "t", 2, NEW, "lost.toy")
    commit(mount / "t", 2, NEW)
    assert bucket.get("t/ledger/000002.txt") == f"{NEW}\n".encode()
