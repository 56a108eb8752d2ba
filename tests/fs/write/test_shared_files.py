"""Several processes on one file: the death of one takes nothing from the others."""

import os
import re
import sqlite3
import subprocess
import sys
from concurrent import futures

import pytest

from tests.fs.write.helpers import contents_of
from tests.support.waiting import wait_for

PRELUDE = """
import mmap, os, signal, sys, time
path = sys.argv[1]

def killed_child(work=lambda: None):
    pid = os.fork()
    if pid == 0:
        work()
        os.kill(os.getpid(), 9)
    os.waitpid(pid, 0)

def change_as_orphan(pages):
    parent = os.getpid()
    if os.fork():
        time.sleep(100)
    pages[:2] = b"AB"
    os.kill(parent, 9)
    while os.getppid() == parent:
        time.sleep(0.01)

def map_and_close():
    # Python's mmap would keep a descriptor.
    import ctypes
    call = ctypes.CDLL(None).mmap
    call.restype = ctypes.c_void_p
    fd = os.open(path, os.O_RDWR)
    address = call(None, ctypes.c_size_t(4), mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, fd, ctypes.c_long(0))
    os.close(fd)
    return (ctypes.c_char * 4).from_address(address)
"""


def run(script, path, code=0):
    """Returns once the script's children have ended too, since they hold its output."""
    done = subprocess.run([sys.executable, "-S", "-c", PRELUDE + script, path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (code, "")


SURVIVALS = {
    "an idle child of a mapper": ("""
fd = os.open(path, os.O_RDWR)
pages = mmap.mmap(fd, 0)
pages[:2] = b"AB"
killed_child()
pages.close()
os.close(fd)
""", 0, b"AB23"),
    "the parent of a mapper": ("""
fd = os.open(path, os.O_RDWR)
pages = mmap.mmap(fd, 0)
change_as_orphan(pages)
pages.flush()
""", -9, b"AB23"),
    "a child on the same descriptor": ("""
fd = os.open(path, os.O_RDWR)
os.write(fd, b"A")
killed_child(lambda: os.write(fd, b"b"))
os.close(fd)
""", 0, b"Ab23"),
    "a writer whose bytes another can read": ("""
fd = os.open(path, os.O_RDWR)
killed_child(lambda: os.write(os.open(path, os.O_RDWR), b"b"))
os.fsync(fd)
""", 0, b"b123"),
}

# These are published after the last release, which nobody waits for.
LATE_SURVIVALS = {
    "a mapper with no descriptor that exits": ("""
map_and_close()[:2] = b"AB"
""", 0, b"AB23"),
    "the parent of a mapper with no descriptor": ("""
change_as_orphan(map_and_close())
""", -9, b"AB23"),
    "a mapper that outlives another": ("""
pages = mmap.mmap(fd := os.open(path, os.O_RDWR), 0)
ready, told = os.pipe()
if (child := os.fork()) == 0:
    pages.close()
    os.close(fd)
    pages = mmap.mmap(os.open(path, os.O_RDWR), 0)
    os.write(told, b".")
    time.sleep(100)
os.read(ready, 1)
pages[:2] = b"AB"
pages.close()
os.close(fd)
time.sleep(0.05)
os.kill(child, 9)
""", 0, b"AB23"),
    "a child of a writer of nothing": ("""
fd = os.open(path, os.O_WRONLY | os.O_TRUNC)
killed_child()
os.close(fd)
""", 0, b""),
}

DROPS = {
    "a lone mapper": ("""
pages = mmap.mmap(os.open(path, os.O_RDWR), 0)
pages[:2] = b"ab"
os.kill(os.getpid(), 9)
""", -9),
    "a child whose output is redirected": ("""
fd = os.open(path, os.O_WRONLY | os.O_TRUNC)
killed_child(lambda: os.write(fd, b"half"))
os.close(fd)
""", 0),
    "every writer": ("""
os.write(os.open(path, os.O_RDWR), b"a")
killed_child(lambda: os.write(os.open(path, os.O_RDWR), b"b"))
os.kill(os.getpid(), 9)
""", -9),
    "a writer that has opened the file twice": ("""
os.open(path, os.O_RDWR)
os.write(os.open(path, os.O_RDWR), b"a")
os.open(path, os.O_RDWR)
os.kill(os.getpid(), 9)
""", -9),
    "a mapper with a child that runs another program": ("""
os.posix_spawnp("cat", ["cat"], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, os.pipe()[0], 0)])
pages = mmap.mmap(os.open(path, os.O_RDWR), 0)
pages[:2] = b"ab"
os.kill(os.getpid(), 9)
""", -9),
    "a child that was left the file and has not written yet": ("""
fd = os.open(path, os.O_WRONLY | os.O_TRUNC)
if (child := os.fork()) == 0:
    time.sleep(100)
os.close(fd)
os.kill(child, 9)
""", 0),
}

# An older kernel lets a process go before the mount has seen its pages.
if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 16):
    DROPS["a mapper with no descriptor"] = ("""
map_and_close()[:2] = b"ab"
os.kill(os.getpid(), 9)
""", -9)


@pytest.mark.threaded
def test_a_death_takes_no_other_processs_writes(store, mount):
    for name in SURVIVALS:
        store.put(name, b"0123")
    for name, (script, code, content) in SURVIVALS.items():
        run(script, mount / name, code)
        assert store.get(name) == content, name


def test_a_death_takes_nothing_that_waits_for_the_last_release(store, mount):
    for name in LATE_SURVIVALS:
        store.put(name, b"0123")
    for name, (script, code, _) in LATE_SURVIVALS.items():
        run(script, mount / name, code)
    wait_for(lambda: mount.stats()["writes"]["staged_bytes"] == mount.stats()["fs"]["open_files"] == 0, "the releases")
    mount.unmount()
    assert contents_of(store) == {name: content for name, (_, _, content) in LATE_SURVIVALS.items()}


def test_what_only_killed_processes_wrote_is_dropped(store, mount):
    for name in DROPS:
        store.put(name, b"0123")
    for name, (script, code) in DROPS.items():
        run(script, mount / name, code)
    wait_for(lambda: mount.stats()["writes"]["staged_bytes"] == mount.stats()["fs"]["open_files"] == 0, "the releases")
    mount.unmount()
    assert contents_of(store) == dict.fromkeys(DROPS, b"0123")


@pytest.mark.threaded
def test_close_stores_a_write_that_waited_for_the_close_of_a_duplicate(bucket, proxy, tarn):
    mount = tarn.mount(bucket.url, "--reap", "off")
    with open(mount / "a", "wb", buffering=0) as file, futures.ThreadPoolExecutor(2) as pool:
        file.write(b"one")
        proxy.faults(methods=["PUT"], hold=True)
        try:
            closed = pool.submit(os.close, os.dup(file.fileno()))
            wait_for(lambda: proxy.stats()["requests"].get("PUT"), "the upload")
            written = pool.submit(file.write, b"two")
            futures.wait([written], 0.1)
        finally:
            proxy.faults()
        assert (closed.result(), written.result()) == (None, 3)
        os.close(os.dup(file.fileno()))
        assert bucket.get("a") == b"onetwo"


CLIENT = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute(f"PRAGMA synchronous = {sys.argv[2]}")
for line in sys.stdin:
    db.execute(line).fetchall()
    print(flush=True)
db.close()
"""


@pytest.mark.parametrize("synchronous", ["OFF", "NORMAL"])
def test_a_sqlite_client_keeps_its_commits_when_another_is_killed(store, mount, tmp_path, synchronous):
    def start():
        return subprocess.Popen([sys.executable, "-S", "-c", CLIENT, mount / "db", synchronous], text=True,
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def execute(client, statement):
        print(statement, file=client.stdin, flush=True)
        assert client.stdout.readline()

    with start() as survivor, start() as victim:
        execute(survivor, "PRAGMA journal_mode = WAL")
        execute(survivor, "CREATE TABLE t (who)")
        for _ in range(20):
            execute(survivor, "INSERT INTO t VALUES ('survivor')")
        execute(victim, "INSERT INTO t VALUES ('victim')")
        execute(victim, "PRAGMA wal_checkpoint(TRUNCATE)" if synchronous == "OFF" else "SELECT 1")
        victim.kill()
        victim.wait()
    assert survivor.returncode == 0
    mount.unmount()
    os.mkdir(tmp_path / "copy")
    for key, data in contents_of(store).items():
        (tmp_path / "copy" / key).write_bytes(data)
    db = sqlite3.connect(tmp_path / "copy/db")
    assert db.execute("SELECT count(*) FROM t WHERE who = 'survivor'").fetchone() == (20,)
    db.close()
