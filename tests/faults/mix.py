"""Reads, writes, commits and the reaper on two mounts of one bucket, under one fault after another.

The `steady` mount lives through the whole run, so every call on it must succeed, and a leak shows in it.
The `victim` is killed and mounted again; a call on it may fail only if it was killed meanwhile.
"""

import contextlib
import itertools
import json
import os
import random
import re
import subprocess
import threading
import time
import traceback
from pathlib import Path

from tests.support.delta_log import DeltaLog, add, remove
from tests.support.waiting import wait_for

RETAIN_S = 4
MIB = 1 << 20
CACHE_DISK = "24m"


def content(name, size):
    return random.Random(name).randbytes(size)


class Host:
    """One mount, with its cache on a small disk of its own."""

    def __init__(self, tarn, source):
        self.tarn, self.source = tarn, source
        self.state, self.disk = tarn.home / "state-dir", tarn.home / "disk"
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={CACHE_DISK}", "none", self.disk], check=True)
        self.lock = threading.Lock()
        self.life = 0
        self.mount = None

    def start(self):
        self.mount = self.tarn.mount(
            self.source, "--reap", "on", "--reap-interval", "500ms", "--retain", f"{RETAIN_S}s", "--force",
            "--state-dir", self.state, "--cache-dir", self.disk / "cache", "--cache-size", "16M",
            "--memory-cache-size", "8M", "--populate", "always", "--metadata-ttl", "2s",
            at=self.mount and self.mount.path)

    def crash(self, meanwhile):
        with self.lock:
            self.life += 1
            self.mount.kill()
            meanwhile()
            self.start()

    def close(self):
        subprocess.run(["umount", "--lazy", self.disk], check=True)

    @contextlib.contextmanager
    def root(self):
        """A descriptor of the mount, so that nothing can land in the bare mount point during a crash."""
        with self.lock:
            life, fd = self.life, os.open(self.mount, os.O_PATH)
        try:
            yield fd
        except OSError:
            if life == self.life:
                raise
        finally:
            os.close(fd)

    def footprint(self):
        """Anonymous memory in bytes, the part of it outside the cache's buffers, and descriptors."""
        proc = Path(f"/proc/{self.mount.pid}")
        areas = re.findall(r"^Anonymous: +(\d+) kB$.*?^VmFlags:([^\n]*)", (proc / "smaps").read_text(), re.M | re.S)
        memory = sum(int(size) for size, _ in areas) * 1024
        buffers = sum(int(size) for size, flags in areas if "dd" in flags.split())  # only they stay out of dumps
        return memory, memory - buffers * 1024, len(os.listdir(proc / "fd"))


def open_in(root, name, mode):
    return open(name, mode, buffering=0, opener=lambda path, flags: os.open(path, flags, 0o644, dir_fd=root))


def write_in(root, name, data):
    with open_in(root, name, "wb") as file:
        view = memoryview(data)
        while view:
            view = view[file.write(view[:MIB]):]


class Mix:
    def __init__(self, make_tarn, bucket, proxy, folder, seed):
        self.bucket, self.proxy, self.seed = bucket, proxy, seed
        self.rng = random.Random(seed)
        self.still = {f"still/{n}": content(f"still{n}", size)
                      for n, size in enumerate([0, 1, 70_000, MIB, 3 * MIB + 5, 9 * MIB, 21 * MIB])}
        bucket.put_many(self.still | {"table/uncommitted.parquet": b"in progress"})
        bucket.put_tree(DeltaLog(folder / "table").root, "table/")
        self.written = {}  # key: its size, once the write was acknowledged
        self.commits = {}  # version: its bytes, likewise
        self.in_log = {}
        self.tip = 0, ()  # the newest version and its files, read straight from the bucket
        self.removed_at = {}  # of the removed files that still exist
        self.rounds = {}
        self.failures = []
        self.stopping = threading.Event()
        self.hosts = self.steady, self.victim = [Host(make_tarn(), bucket.url) for _ in range(2)]
        self.threads = []

    # ---- the work

    def read(self, root, rng, _):
        name, data = rng.choice(list(self.still.items()))
        with open_in(root, name, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            for _ in range(4):
                start, length = rng.randrange(len(data) + 1), rng.choice([100, 70_000, 3 * MIB])
                got = os.pread(file.fileno(), length, start)
                while len(got) < len(data[start:start + length]):  # the kernel reports an error on the next read
                    more = os.pread(file.fileno(), length - len(got), start + len(got))
                    assert more, f"{name} ends early"
                    got += more
                assert got == data[start:start + length], f"wrong bytes in {name} at {start}"
        listed = os.open("still", os.O_RDONLY, dir_fd=root)
        try:
            assert sorted(f"still/{name}" for name in os.listdir(listed)) == sorted(self.still)
        finally:
            os.close(listed)

    def write(self, root, rng, name):
        size = rng.choice([1, 5000, 300_000, 300_000, 2 * MIB] * 3 + [18 * MIB])
        key = f"out-{name}-{size}"
        write_in(root, key, content(key, size))
        if rng.random() < 0.5:
            os.rename(key, f"{key}.moved", src_dir_fd=root, dst_dir_fd=root)
            self.written[f"{key}.moved"] = size
        else:
            self.written[key] = size

    def commit(self, root, rng, name):
        """Adds a file, and removes one that the version before holds, the way deltalake does."""
        version, live = self.tip
        key = f"{name}.parquet"
        write_in(root, f"table/{key}", content(key, 2000))
        actions = [add(key, 2000), *(remove(old, deletionTimestamp=int(time.time() * 1000))
                                     for old in live[:-3][:rng.randint(0, 3)])]
        version += 1
        body = "".join(json.dumps(action) + "\n" for action in actions).encode()
        final = f"table/_delta_log/{version:020}.json"
        with open_in(root, f"{final}#1", "xb") as draft:
            try:
                draft.write(body)
                os.link(f"{final}#1", final, src_dir_fd=root, dst_dir_fd=root)
                assert self.commits.setdefault(version, body) == body, f"two writers won version {version}"
            except FileExistsError:
                assert self.bucket.get(final) != body, f"version {version} conflicted with itself"
            finally:
                os.unlink(f"{final}#1", dir_fd=root)

    def audit(self):
        """Straight from the bucket: every file of a kept version exists, and every published file is whole."""
        self.follow_log()
        known = {*self.tip[1], *self.removed_at, "uncommitted.parquet"}
        present = {key.removeprefix("table/") for key in self.list_data()}
        listed_at = time.time()
        self.follow_log()  # a file that was live before the listing may have been removed since
        early = [key for key in known - present if self.removed_at.pop(key, listed_at) > listed_at - RETAIN_S]
        assert not early, f"needed files were deleted: {early}"
        self.check_written()

    def list_data(self):
        pages = self.bucket.s3.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket.name, Prefix="table/", Delimiter="/")
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def follow_log(self):
        while keys := self.bucket.keys(f"table/_delta_log/{self.tip[0] + 1:020}.json"):
            body = self.bucket.get(keys.pop())
            version, live = self.tip[0] + 1, list(self.tip[1])
            self.in_log[version] = body
            for action in map(json.loads, body.splitlines()):
                if "add" in action:
                    live.append(action["add"]["path"])
                else:
                    live.remove(action["remove"]["path"])
                    self.removed_at[action["remove"]["path"]] = action["remove"]["deletionTimestamp"] / 1000
            self.tip = version, live

    def check_written(self):
        """Checked files are deleted, so that a long run needs little disk."""
        for key in list(self.written):
            size = self.written.pop(key)
            assert self.bucket.get(key) == content(key.removesuffix(".moved"), size), f"{key} is not what was written"
            self.bucket.delete(key)

    def loop(self, label, step, pause):
        try:
            rng = random.Random(f"{self.seed}{label}")
            for n in itertools.count():
                if self.stopping.wait(pause):
                    return
                step(rng, f"{label}-{n}")
                self.rounds[label] = n + 1
        except Exception:
            self.failures.append(f"{label}: {traceback.format_exc()}")

    def start(self):
        def on(host, work):
            def step(rng, name):
                with host.root() as root:
                    work(root, rng, name)

            return step

        loops = {"audit": (lambda *_: self.audit(), 0.1)}
        for label, host in (("steady", self.steady), ("victim", self.victim)):
            host.start()
            loops |= {f"{label}-read": (on(host, self.read), 0.05), f"{label}-write": (on(host, self.write), 0.2),
                      f"{label}-commit": (on(host, self.commit), 0.2)}
        for label, (step, pause) in loops.items():
            self.rounds[label] = 0
            self.threads.append(threading.Thread(target=self.loop, args=(label, step, pause), daemon=True))
            self.threads[-1].start()

    # ---- the faults

    def link_fault(self, seconds, **faults):
        self.proxy.faults(seed=self.rng.randrange(1 << 30), **faults)
        time.sleep(seconds)
        self.proxy.faults()

    def fill_cache_disks(self, seconds):
        fillers = [host.disk / "filler" for host in self.hosts]
        for _ in range(10):  # again and again, as eviction makes room
            for filler in fillers:
                with contextlib.suppress(OSError), open(filler, "ab", buffering=0) as file:
                    while True:
                        file.write(bytes(MIB))
            time.sleep(seconds / 10)
        for filler in fillers:
            filler.unlink(missing_ok=True)

    def scribble(self, path):
        with contextlib.suppress(OSError), open(path, "r+b", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            if self.rng.random() < 0.2:
                file.truncate(size // 2)
            for _ in range(8):
                os.pwrite(file.fileno(), self.rng.randbytes(min(size, 200)), self.rng.randrange(max(size - 200, 1)))

    def corrupt_caches(self, seconds):
        for host in self.hosts:
            for top, _, names in os.walk(host.disk):
                for name in names:
                    self.scribble(Path(top, name))
        time.sleep(seconds)

    def kill(self, seconds, meanwhile=lambda: None):
        time.sleep(self.rng.uniform(0, seconds))
        self.victim.crash(meanwhile)

    def damage_catalog(self, seconds):
        self.scribble(self.steady.state / "catalog.db")
        self.kill(seconds, lambda: [self.scribble(path) for path in self.victim.state.glob("catalog.db*")])

    def faults(self, outage_s):
        def link(**faults):
            return lambda seconds: self.link_fault(seconds, **faults)

        return {
            "503": link(error_rate=0.3, status=503),
            "500": link(error_rate=0.3, status=500),
            "error inside a 200": link(error_rate=0.3, status=200, code="InternalError", methods=["LIST", "POST"]),
            "cut bodies": link(cut_rate=0.3),
            "lost replies": link(lose_rate=0.3),
            "stalls": link(stall_rate=0.2, stall_ms=2000),
            "empty pages": link(empty_page_rate=0.5),
            "cut listings": link(garble_rate=0.3),
            "failed deletes": link(delete_error_rate=0.5),
            "clock ahead": link(clock_skew_s=3600),
            "clock behind": link(clock_skew_s=-3600),
            "outage": lambda _: self.link_fault(outage_s, down=True),
            "full cache": self.fill_cache_disks,
            "corrupt cache": self.corrupt_caches,
            "damaged catalog": self.damage_catalog,
            "kill": self.kill,
            "kill again": self.kill,
        }

    def run_faults(self, seconds_each, outage_s):
        """Every fault once, in a seeded order."""
        faults = list(self.faults(outage_s).items())
        self.rng.shuffle(faults)
        for name, fault in faults:
            print(time.strftime("%H:%M:%S"), name, flush=True)
            fault(seconds_each)
            assert not self.failures, "\n".join(self.failures)

    # ---- the verdict

    def finish(self):
        before = dict(self.rounds)
        wait_for(lambda: self.failures or all(self.rounds[label] > before[label] + 1 for label in before),
                 "every worker to go on after the faults")
        self.stop()
        assert not self.failures, "\n".join(self.failures)
        self.audit()
        assert self.commits and self.commits.items() <= self.in_log.items(), "an acknowledged commit is not in the log"
        for key in self.tip[1]:
            assert self.bucket.get(f"table/{key}") == content(key, 2000)
        for key, size in self.bucket.sizes("out-").items():  # what a kill kept from being acknowledged
            assert size == int(key.removesuffix(".moved").rpartition("-")[2]), f"{key} was published in part"
        wait_for(lambda: self.audit() or not self.removed_at, "the reaper to take every expired file", timeout=120)

    def stop(self):
        self.stopping.set()
        self.proxy.faults()
        for thread in self.threads:
            thread.join(60)
        assert not any(thread.is_alive() for thread in self.threads), "a call on a mount hangs"

    def close(self):
        try:
            self.stop()
        finally:
            for host in self.hosts:
                host.close()
