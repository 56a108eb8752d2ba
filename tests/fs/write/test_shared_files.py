"""Several processes on one file: the death of one takes nothing from the others."""

import os
import sqlite3
import subprocess
import sys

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
parent = os.getpid()
if os.fork():
    time.sleep(100)
pages[:2] = b"AB"
os.kill(parent, 9)
while os.getppid() == parent:
    time.sleep(0.01)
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
}


@pytest.mark.threaded
def test_a_death_takes_no_other_processs_writes(store, mount):
    for name in SURVIVALS:
        store.put(name, b"0123")
    for name, (script, code, content) in SURVIVALS.items():
        run(script, mount / name, code)
        assert store.get(name) == content, name


def test_what_only_killed_processes_wrote_is_dropped(store, mount):
    for name in DROPS:
        store.put(name, b"0123")
    for name, (script, code) in DROPS.items():
        run(script, mount / name, code)
    wait_for(lambda: mount.stats()["writes"]["staged_bytes"] == 0, "the staged files to go")
    mount.unmount()
    assert contents_of(store) == dict.fromkeys(DROPS, b"0123")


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
