"""Two mounts, a direct client and their child processes change the same files at random, through faults and kills.

A file is a run of unique records, and its first record names its generation, which a truncation or a new file begins.

- What the store has shown stays, until a truncation or a rename replaces it, or an unlink removes it.
- What close, fsync or rename acknowledged has been in the store.
- What a failed close did not store is kept, and unless it lost a conflict, the file cannot be read.
- A rename, also one that fails, deletes only what it has put at the new name.
- An unlink deletes only the version that the mount showed, and what is written afterwards is never stored.

Steps follow each other, so none falls between the look and the delete on a store that ignores If-Match there.
This is a program of its own that imports little, because it forks all the time.
"""

import contextlib
import errno
import itertools
import json
import mmap
import os
import random
import signal
import socket
import subprocess
import sys
import time

RECORD = 8
STEPS = 30
PATIENCE_S = 600
FAULTS = [{}, {}, {}, {}, {"error_rate": 1, "status": 403, "methods": ["PUT"]},
          {"lose_rate": 1, "methods": ["PUT"], "count": 1}, {"down": True, "count": 2},
          {"error_rate": 1, "status": 403, "methods": ["DELETE", "POST"]},
          {"lose_rate": 1, "methods": ["DELETE", "POST"], "count": 1}]


class Client:
    """Unsigned requests on one connection, for as long as the server keeps it."""

    def __init__(self, port, root):
        self.port, self.root, self.stream = port, root, None

    def send(self, method, path, body=b"", header=""):
        if not self.stream:
            with socket.create_connection(("127.0.0.1", self.port), PATIENCE_S) as connection:
                self.stream = connection.makefile("rwb")
        self.stream.write(f"{method} {self.root}{path} HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\n{header}"
                          f"Content-Length: {len(body)}\r\n\r\n".encode() + body)
        self.stream.flush()
        status = int(self.stream.readline().split()[1])
        fields = (line.decode().lower().partition(":") for line in iter(self.stream.readline, b"\r\n"))
        headers = {name: value.strip() for name, _, value in fields}
        content = self.stream.read(int(headers.get("content-length", 0)))
        if headers.get("connection") == "close" or status == 412:
            self.stream = self.stream.close()
        assert status in (200, 204, 404, 412), content
        return (content, headers.get("etag")) if status == 200 else (None, None)


class Mount:
    def __init__(self, path, ttl, state, binary, env):
        self.path, self.ttl, self.state, self.binary, self.env = path, ttl, state, binary, env

    def __truediv__(self, key):
        return f"{self.path}/{key}"

    def __repr__(self):
        return f"mount({self.ttl})"

    def kept(self, key):
        """The bytes of the unsent file and whether it lost a conflict, as fs/write/unsent.c stores them."""
        with contextlib.suppress(FileNotFoundError):
            for name in os.listdir(f"{self.state}/unsent"):
                stem, _, ending = f"{self.state}/unsent/{name}".rpartition(".")
                if ending == "record" and (fields := read(f"{stem}.record").split(b"\0"))[2] == key.encode():
                    return read(f"{stem}.data"), fields[6] == b"2"
        return b"", False

    def settle(self, key, option):
        done = subprocess.run([self.binary, "unsent", self / key, option], env=self.env, capture_output=True)
        print("  unsent", option, done.stdout, done.stderr)
        assert done.stdout.startswith((b"Sent", b"Not stored") if option == "--send" else b"Discarded")


def records_in(data):
    return {data[at:at + RECORD] for at in range(0, len(data or b""), RECORD)} - {bytes(RECORD)}


def read(path):
    with open(path, "rb") as file:
        return file.read()


def is_given_up(fd):
    """The close of a copy of the descriptor, in a child or of a mapping, can fail too."""
    try:
        return os.fstat(fd).st_nlink == 0
    except OSError:
        return True


def succeeds(call, *args):
    try:
        call(*args)
    except OSError as error:
        print(" ", error)
        return False
    return True


class World:
    def __init__(self, bucket, proxy, mounts, seed):
        self.bucket, self.proxy, self.mounts, self.rng = bucket, proxy, mounts, random.Random(seed)
        self.numbers = itertools.count()
        self.stored = {f"{seed}{name}": None for name in "ab"}
        self.seen, self.seen_at = set(), {key: set() for key in self.stored}
        self.appended = set()  # records that may begin a file, but never one that replaces another
        self.orphaned = set()  # records that were written to a file that had lost its name
        self.open_files = {}  # (mount, key): (descriptor, the records that this process wrote)
        proxy.send("POST", "faults")
        for key in self.stored:
            self.put(key, self.record())

    def record(self):
        return b"%07d\n" % next(self.numbers)

    def note(self, key, now):
        if now != self.stored[key]:
            print("  store", key, now)
        self.stored[key] = now
        self.seen |= records_in(now)
        self.seen_at[key] |= records_in(now)
        assert not self.seen & self.orphaned

    def get(self, key):
        return self.bucket.send("GET", key)[0]

    def put(self, key, data, header=""):
        if self.bucket.send("PUT", key, data, header)[1]:
            self.note(key, data)

    def follows(self, key, now):
        """Whether `now` has all that the key held, or comes from a truncation."""
        if records_in(self.stored[key]) <= records_in(now):
            return True
        return now is not None and now[:RECORD] not in self.seen_at[key] | self.appended

    def check(self, key, now):
        assert self.follows(key, now), (key, self.stored[key], now)
        self.note(key, now)

    def look(self, *keys):
        for key in keys or self.stored:
            self.check(key, self.get(key))

    def open(self, place):
        mount, key = place
        truncates = self.rng.random() < 0.25
        with contextlib.suppress(OSError):
            fd = os.open(mount / key, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC * truncates, 0o644)
            self.open_files[place] = fd, set()
            self.write(place)
            print("  truncates" if truncates else "  appends")
            if not truncates:
                self.appended |= self.open_files[place][1]

    def write(self, place):
        fd, written = self.open_files[place]
        record = self.record()
        if succeeds(os.write, fd, record):
            written.add(record)

    def write_mapped(self, place):
        fd, written = self.open_files[place]
        record = self.record()
        with contextlib.suppress(OSError):
            size = os.fstat(fd).st_size
            os.ftruncate(fd, size + RECORD)
            os.pread(fd, size + RECORD, 0)  # a page that cannot be read would be a SIGBUS
            with mmap.mmap(fd, 0) as pages:
                pages[size:] = record
                written.add(record)
                self.child(lambda: None, killed=True)
        self.look(place[1])

    def child(self, work, killed):
        """Whether the work succeeded. The child has every descriptor of this process, and may publish each."""
        pid = os.fork()
        if pid == 0:
            try:
                work()
                if killed:
                    os.kill(os.getpid(), signal.SIGKILL)
                os._exit(0)
            finally:
                os._exit(1)
        return os.waitpid(pid, 0)[1] == 0

    def write_in_child(self, place):
        record, killed, shares = self.record(), self.rng.random() < 0.5, self.rng.random() < 0.5
        print("  killed" * killed, "  shares" * shares, record)

        def work():
            fd = self.open_files[place][0] if shares else os.open(place[0] / place[1], os.O_WRONLY | os.O_APPEND)
            os.write(fd, record)
            if not killed:
                os.close(fd)

        acknowledged = self.child(work, killed)
        if not killed:
            self.look(*{key for _, key in self.open_files})
        assert not acknowledged or record in self.seen

    def fsync(self, place):
        fd, written = self.open_files[place]
        acknowledged = succeeds(os.fsync, fd)
        self.look(place[1])
        assert not acknowledged or written <= self.seen

    def close(self, place):
        mount, key = place
        fd, written = self.open_files.pop(place)
        acknowledged = succeeds(os.close, fd)
        self.look(key)
        if not written <= self.seen:
            assert not acknowledged, written - self.seen
            self.check_kept(mount, key, written - self.seen)

    def check_kept(self, mount, key, missing):
        deadline = time.monotonic() + PATIENCE_S / 10
        while not missing <= records_in((kept := mount.kept(key))[0]):
            assert time.monotonic() < deadline, f"{missing} is not kept"
            time.sleep(0.05)
        is_conflict = kept[1]
        if not is_conflict:
            try:
                raise AssertionError(f"an unsent file reads as {read(mount / key)}")
            except OSError as error:
                assert error.errno == errno.EIO, error
        if not is_conflict or self.rng.random() < 0.2:  # a conflict's loser is in nobody's way
            mount.settle(key, self.rng.choice(["--send", "--discard"]))
            self.look()  # the command's process began with every descriptor, and so published each mapped file

    def orphan(self, place):
        if place in self.open_files:
            fd, record = self.open_files.pop(place)[0], self.record()
            self.orphaned.add(record)
            succeeds(os.write, fd, record)
            succeeds(os.close, fd)

    def unlink(self, place):
        mount, key = place
        shown = None
        if mount.ttl == "1h" and place not in self.open_files:  # any other may look again in between
            with contextlib.suppress(OSError):
                shown = read(mount / key)
        self.look(key)
        acknowledged = succeeds(os.unlink, mount / key)
        if acknowledged:
            self.orphan(place)
        now = self.get(key)
        if now is None:
            assert shown is None or records_in(self.stored[key]) <= records_in(shown), shown
            self.note(key, None)
        else:
            assert not (acknowledged and shown == now)
            self.check(key, now)

    def rename(self, place):
        mount, old = place
        (new,) = set(self.stored) - {old}
        self.look()
        acknowledged = succeeds(os.rename, mount / old, mount / new)
        left, moved = self.get(old), self.get(new)
        if left is None:
            assert self.follows(old, moved), (self.stored[old], moved)
            self.note(old, None)
        else:
            self.check(old, left)
        assert moved is not None or (not acknowledged and self.stored[new] is None)
        self.note(new, moved)
        if acknowledged:
            self.orphan((mount, new))
            if place in self.open_files:
                fd, written = self.open_files[mount, new] = self.open_files.pop(place)
                assert written <= self.seen, written - self.seen

    def write_directly(self, place):
        key = place[1]
        old, etag = self.bucket.send("GET", key)
        self.check(key, old)
        if self.rng.random() < 0.3:
            self.put(key, self.record())
        else:
            self.put(key, (old or b"") + self.record(), f"If-Match: {etag}\r\n" if etag else "If-None-Match: *\r\n")

    def change_faults(self, _):
        faults = json.dumps(self.rng.choice(FAULTS))
        print(" ", faults)
        self.proxy.send("POST", "faults", faults.encode())

    def step(self):
        place = self.rng.choice(self.mounts), self.rng.choice(list(self.stored))
        on_file = [self.write, self.write_mapped, self.write_in_child, self.fsync, self.close, self.close]
        (action,) = self.rng.choices(
            [self.write_directly, self.change_faults, self.rename, self.unlink,
             self.rng.choice(on_file) if place in self.open_files else self.open], [10, 15, 5, 3, 67])
        print(action.__name__, *place)
        action(place)
        for place, (fd, _) in list(self.open_files.items()):
            if is_given_up(fd):
                print("given up", *place)
                self.close(place)

    def run(self):
        for _ in range(STEPS):
            self.step()
        for place in list(self.open_files):
            print("close", *place)
            self.close(place)
        self.look()
        for key in self.stored:
            self.bucket.send("DELETE", key)


def main(bucket, proxy, mounts, seeds):
    bucket, proxy = Client(*bucket), Client(proxy, "/__")
    first, *others = (Mount(*mount) for mount in mounts)
    for seed in seeds:
        print("seed", seed)
        World(bucket, proxy, [first, others[seed % len(others)]], seed).run()


if __name__ == "__main__":
    main(**json.load(sys.stdin))
