"""What is particular to a directory as a store."""

import os
import random
import resource
import signal

import pytest

from tests.backend.driver import refusal
from tests.support.waiting import wait_for


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def store(root, open_store):
    return open_store(root)


def tree(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


def test_a_conditional_delete_spares_a_file_that_has_changed(store, root):
    etag = store.put("f", b"old")
    (root / "f").write_bytes(b"newer")
    assert store("delete", keys=["f"], etags=[etag]) == ["STALE"]
    assert (root / "f").read_bytes() == b"newer"


def test_no_link_is_followed(store, root, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("precious")
    (root / "t").mkdir()
    (root / "t/folder").symlink_to(outside)
    (root / "t/link").symlink_to(outside / "file")
    os.mkfifo(root / "t/pipe")
    store.put("source", b"x")

    keys = ["t/folder/file", "t/link", "t/pipe"]
    for key in [*keys, "../outside/file", str(outside / "file")]:
        assert refusal(store.get, key).code == refusal(store, "head", key=key).code == "NOT_FOUND"
        assert refusal(store, "copy", key="copy", source=key).code == "NOT_FOUND"
        assert refusal(store.put, key, b"y").code == refusal(store, "copy", key=key, source="source").code == "INVALID"
        assert store("delete", keys=[key], prune_below="") == ["INVALID"]
    assert refusal(store.put, "t/folder/new/").code == "INVALID"
    store("delete", keys=["t/folder/"])
    assert store("list", key="t/")["skipped"] == ["t/folder", "t/link", "t/pipe"]
    assert store.keys("t/folder/") == store.keys("../outside/") == []
    assert (tree(outside), (outside / "file").read_text()) == (["file"], "precious")


def test_paging_is_in_key_order_even_without_its_cursor(root, open_store):
    rng = random.Random(3)
    names = ["a", "a-", "a.b", "a0", "b", "é"]
    for _ in range(150):
        path = root.joinpath(*rng.choices(names, k=rng.randint(0, 3)), rng.choice(names) + rng.choice(["!", "~"]))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    want = sorted((name for name in tree(root) if (root / name).is_file()), key=str.encode)
    one, other = open_store(root), open_store(root)
    assert one.keys(max_keys=7) == want
    pages = [one("list", key="", max_keys=7)]
    while pages[-1]["next"]:
        one, other = other, one
        pages.append(one("list", key="", max_keys=7, token=pages[-1]["next"]))
    assert [item["key"] for page in pages for item in page["objects"]] == want
    for start in rng.sample(want, 10) + ["a", "a/", "a-/a"]:
        assert one.keys(start_after=start) == [key for key in want if key.encode() > start.encode()]


def test_what_vanishes_between_pages_hides_nothing_else(store, root):
    for key in ("a/1", "a/2", "b/1", "c"):
        store.put(key)
    first = store("list", key="", max_keys=1)
    store("delete", keys=["a/1", "a/2", "b/1"], prune_below="")
    assert [item["key"] for item in store("list", key="", token=first["next"])["objects"]] == ["c"]


def test_a_folder_that_cannot_be_read_fails_the_listing(root, open_store):
    (root / "t/locked").mkdir(parents=True)
    (root / "t/locked/file").touch()
    (root / "t/locked").chmod(0)
    as_anyone = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    store = open_store(root, popen={"launcher": as_anyone})
    failure = refusal(store.keys)
    assert failure.code == "DENIED" and "t/locked/" in failure.message
    assert refusal(store, "head", key="t/locked/file").code == "DENIED"
    (root / "t/locked").chmod(0o700)


def test_a_directory_that_is_gone_is_not_an_empty_one(store, root):
    root.rmdir()
    assert refusal(store.keys).code == refusal(store, "head", key="f").code == "IO"


def test_a_folder_outlives_its_last_file_unless_pruned(store, root):
    for key in ("t/rm/f", "t/p=1/q=1/f", "t/p=2/f", "t/p=2/kept", "u/only/f"):
        store.put(key)
    store("delete", keys=["t/rm/f"])
    store("delete", keys=["t/p=1/q=1/f", "t/p=2/f"], prune_below="t/")
    store("delete", keys=["u/only/f"], prune_below="u/")
    assert tree(root) == ["t", "t/p=2", "t/p=2/kept", "t/rm", "u"]


def test_an_edit_in_place_changes_the_etag_even_with_its_time_put_back(store, root):
    etag = store.put("f", b"before")
    status = (root / "f").stat()
    wait_for(lambda: store.put("tick") and (root / "tick").stat().st_ctime_ns > status.st_ctime_ns, step=0.001)
    (root / "f").write_bytes(b"after!")
    os.utime(root / "f", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert refusal(store.get, "f", etag=etag).code == "STALE"


def test_a_private_file_stays_private(store, root):
    store.put("f", b"1")
    (root / "f").chmod(0o600)
    store.put("f", b"2")
    store("copy", key="g", source="f")
    assert [(root / name).stat().st_mode & 0o777 for name in "fg"] == [0o600, 0o600]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(root, open_store):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    store = open_store(root, popen={"preexec_fn": limit_file_size})
    store.put("f", b"old")
    for key in ("f", "new/folder/f"):
        assert "too large" in refusal(store.put, key, b"x" * 10_000).message
    store.upload("d/unfinished", [b"part"])
    assert (tree(root), store.get("f")) == (["f"], b"old")


def test_what_a_kill_left_is_hidden_and_cleared(store, root):
    for name in ("d/.tarn-tmp-swap", "e/.tarn-tmp-0123456789abcdef"):
        (root / name).parent.mkdir()
        (root / name).touch()
    assert store.keys() == ["d/", "e/"]
    store.put("d/f")
    store("delete", keys=["e/"])
    assert tree(root) == ["d", "d/f"]
