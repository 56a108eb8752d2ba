"""Seeded random operations give the same results on the mount as on a local folder."""

import errno
import os
import random

import pytest

from tests.fs.write.helpers import contents_of, rename2, tree_of
from tests.support.waiting import wait_for

FILES = ["a", "b", "c d#1", "d/a", "d/b", "e/a", "d/e/a"]
FOLDERS = ["d", "e", "d/e"]
OPENINGS = [os.O_RDWR, os.O_RDWR | os.O_CREAT, os.O_RDWR | os.O_CREAT | os.O_EXCL, os.O_RDWR | os.O_CREAT | os.O_TRUNC,
            os.O_RDWR | os.O_APPEND, os.O_RDONLY]


class Side:
    """One tree, and the descriptors that are open in it."""

    def __init__(self, root):
        self.root, self.open_files = root, {}

    def open(self, slot, name, flags):
        self.close(slot)
        if (self.root / name).is_dir():
            return "a folder"
        self.open_files[slot] = os.open(self.root / name, flags, 0o644)

    def close(self, slot):
        if slot in self.open_files:
            os.close(self.open_files.pop(slot))

    def on_descriptor(self, slot, call, *args):
        return call(self.open_files[slot], *args) if slot in self.open_files else None

    def on_path(self, call, name, *args):
        return call(self.root / name, *args)

    def on_paths(self, call, old, new):
        return call(self.root / old, self.root / new)

    def attempt(self, method, *args):
        try:
            return method(self, *args)
        except OSError as error:
            return errno.errorcode[error.errno]


def write_whole(path, data):
    path.write_bytes(data)


def read_whole(path):
    return path.read_bytes()


def size_of(path):
    return "a folder" if path.is_dir() else path.stat().st_size


def list_folder(path):
    return sorted(os.listdir(path))


def size_of_open(fd):
    return os.fstat(fd).st_size


def random_operation(rng):
    slot, offset = rng.randrange(3), rng.choice([0, 1, 4096, rng.randrange(200_000)])
    data = rng.randbytes(rng.choice([1, 4096, rng.randrange(70_000)]))
    file, other = (rng.choice(FILES * 5 + FOLDERS) for _ in range(2))
    folder = rng.choice(FOLDERS)
    return rng.choice([
        *[(Side.open, slot, file, rng.choice(OPENINGS))] * 3,
        (Side.close, slot),
        *[(Side.on_descriptor, slot, os.pwrite, data, offset)] * 3,
        *[(Side.on_descriptor, slot, os.pread, 300_000, offset)] * 2,
        (Side.on_descriptor, slot, os.ftruncate, offset),
        (Side.on_descriptor, slot, os.fsync),
        (Side.on_descriptor, slot, size_of_open),
        *[(Side.on_path, write_whole, file, data)] * 2,
        *[(Side.on_path, read_whole, file)] * 2,
        (Side.on_path, size_of, file),
        (Side.on_path, os.truncate, file, offset),
        (Side.on_path, os.unlink, file),
        *[(Side.on_path, os.mkdir, folder)] * 2,
        (Side.on_path, os.rmdir, folder),
        (Side.on_path, list_folder, rng.choice([".", folder])),
        (Side.on_paths, os.rename, file, other),
        (Side.on_paths, rename2, file, other),
        (Side.on_paths, os.rename, folder, rng.choice(FOLDERS)),
    ])


def brief(value):
    return f"{len(value)} bytes" if isinstance(value, bytes) else getattr(value, "__name__", value)


@pytest.mark.parametrize("seed", [pytest.param(1, marks=pytest.mark.threaded),
                                  *range(2, 2 + int(os.environ.get("TARN_SEEDS", "1")))])
def test_the_mount_agrees_with_a_local_folder(store, mount, tmp_path, seed):
    (tmp_path / "model").mkdir()
    model, real = Side(tmp_path / "model"), Side(mount.path)
    rng = random.Random(seed)
    try:
        for step in range(500):
            operation = random_operation(rng)
            want, got = model.attempt(*operation), real.attempt(*operation)
            print(step, *map(brief, operation), "->", brief(want))
            same = got == want
            assert same, f"step {step}: the mount gave {brief(got)}"
    finally:
        for slot in range(3):
            model.close(slot)
            real.close(slot)
    tree = tree_of(model.root)
    assert tree_of(mount) == tree
    files = {name: data for name, data in tree.items() if data is not None}
    wait_for(lambda: files.keys() <= store.keys() and contents_of(store) == files, "the store to agree", timeout=20)
