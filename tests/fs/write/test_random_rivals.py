"""Two mounts, a direct client and their child processes change the same files at random, through faults and kills.

A file is a run of unique records, and its first record names its generation, which only a truncation begins.

- What the store has shown stays, until a new generation replaces it.
- What close or fsync acknowledged has been in the store.
- What a failed close did not store is kept, and unless it lost a conflict, the file cannot be read.
"""

import contextlib
import errno
import itertools
import mmap
import os
import random
import signal
from pathlib import Path

import pytest

from tests.fs.write.helpers import fails_with
from tests.support.waiting import wait_for

SEEDS = int(os.environ.get("TARN_SEEDS", "6"))
RECORD = 8
FAULTS = [{}, {}, {}, {"error_rate": 1, "status": 403, "methods": ["PUT"]},
          {"lose_rate": 1, "methods": ["PUT"], "count": 1}, {"down": True, "count": 2}]


def records_in(data):
    return {data[at:at + RECORD] for at in range(0, len(data), RECORD)}


def is_given_up(fd):
    """The close of a copy of the descriptor, in a child or of a mapping, can fail too."""
    try:
        return os.fstat(fd).st_nlink == 0
    except OSError:
        return True


class World:
    def __init__(self, bucket, proxy, mounts, seed):
        self.bucket, self.proxy, self.mounts, self.rng = bucket, proxy, mounts, random.Random(seed)
        self.numbers = itertools.count()
        self.stored = {f"{seed}/{name}": b"" for name in "ab"}
        self.seen = set()
        self.open_files = {}  # (mount, key): (descriptor, the records that this process wrote)
        for key in self.stored:
            bucket.put(key, self.record())
        self.look()

    def record(self):
        return b"%07d\n" % next(self.numbers)

    def look(self):
        for key, before in self.stored.items():
            now = self.stored[key] = self.bucket.get(key)
            is_new_generation = now[:RECORD] not in self.seen
            assert is_new_generation or records_in(before) - {bytes(RECORD)} <= records_in(now), (before, now)
            self.seen |= records_in(now)

    def open(self, place):
        mount, key = place
        truncates = self.rng.random() < 0.25
        with contextlib.suppress(OSError):
            self.open_files[place] = os.open(mount / key, os.O_RDWR | os.O_APPEND | os.O_TRUNC * truncates), set()
            self.write(place)

    def write(self, place):
        fd, written = self.open_files[place]
        record = self.record()
        with contextlib.suppress(OSError):
            os.write(fd, record)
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

    def child(self, work, killed):
        """Whether the work succeeded. The child has every descriptor of this process."""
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

        def work():
            fd = self.open_files[place][0] if shares else os.open(place[0] / place[1], os.O_WRONLY | os.O_APPEND)
            os.write(fd, record)
            if not killed:
                os.close(fd)

        if self.child(work, killed):
            self.look()
            assert record in self.seen

    def fsync(self, place):
        fd, written = self.open_files[place]
        with contextlib.suppress(OSError):
            os.fsync(fd)
            self.look()
            assert written <= self.seen

    def close(self, place):
        mount, key = place
        fd, written = self.open_files.pop(place)
        try:
            os.close(fd)
        except OSError:
            self.look()
            if not written <= self.seen:
                self.check_kept(mount, key, written)
        else:
            self.look()
            assert written <= self.seen

    def check_kept(self, mount, key, written):
        def kept():
            return [file for file in mount.stats()["writes"]["unsent"] if file["path"] == key and file["kept_at"]
                    and written - self.seen <= records_in(Path(file["kept_at"]).read_bytes())]

        wait_for(kept, "the bytes to be kept", timeout=20)
        if not kept()[0]["conflict"]:
            with fails_with(errno.EIO):
                open(mount / key, "rb")
        mount.tarn.run("unsent", mount / key, self.rng.choice(["--send", "--discard"]), code=None)

    def write_directly(self, key):
        if self.rng.random() < 0.3:
            return self.bucket.put(key, self.record())
        old = self.bucket.s3.get_object(Bucket=self.bucket.name, Key=key)
        with contextlib.suppress(self.bucket.s3.exceptions.ClientError):
            self.bucket.s3.put_object(Bucket=self.bucket.name, Key=key, Body=old["Body"].read() + self.record(),
                                      IfMatch=old["ETag"])

    def step(self):
        place = self.rng.choice(self.mounts), self.rng.choice(list(self.stored))
        choice = self.rng.random()
        if choice < 0.1:
            self.write_directly(place[1])
        elif choice < 0.25:
            self.proxy.faults(**self.rng.choice(FAULTS))
        else:
            actions = [self.write, self.write_mapped, self.write_in_child, self.fsync, self.close, self.close]
            action = self.rng.choice(actions) if place in self.open_files else self.open
            print(action.__name__, self.mounts.index(place[0]), place[1])
            action(place)
        self.look()
        for place, (fd, _) in list(self.open_files.items()):
            if is_given_up(fd):
                self.close(place)


@pytest.mark.threaded
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("first_seed", range(0, SEEDS, 100))
def test_no_acknowledged_write_is_lost(bucket, proxy, make_tarn, first_seed):
    mounts = [make_tarn().mount(bucket.url, "--reap", "off", "--metadata-ttl", ttl) for ttl in ("0", "1s")]
    for seed in range(first_seed, min(first_seed + 100, SEEDS)):
        print("seed", seed)
        proxy.faults()
        world = World(bucket, proxy, mounts, seed)
        try:
            for _ in range(30):
                world.step()
            for place in list(world.open_files):
                world.close(place)
        finally:
            for fd, _ in world.open_files.values():
                with contextlib.suppress(OSError):
                    os.close(fd)
