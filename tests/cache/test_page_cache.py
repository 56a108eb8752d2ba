"""Which reads go past the kernel's page cache. A read that the kernel serves is not counted by the mount."""

import contextlib
import mmap
import os
import re
from pathlib import Path

import pytest

from tests.cache.helpers import KIB, MIB, noise, pin
from tests.support.waiting import wait_for

HEAD = noise(4 * MIB)


@pytest.fixture
def source(tmp_path):
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 6):
        pytest.skip("only Linux 6.6 and later can map a file that is open past the page cache")
    folder = tmp_path / "source"
    folder.mkdir()
    for name, size in {"large": 256 * MIB, "large.parquet": 256 * MIB, "smaller": 255 * MIB}.items():
        (folder / name).write_bytes(HEAD)
        os.truncate(folder / name, size)
    return folder


def reaches_the_mount(mount, name, step, pins):
    """Read the file's head in a new open, and say whether most of that came from the daemon."""
    def served():
        cache = mount.stats()["cache"]
        return cache["memory"]["hit_bytes"] + cache["disk"]["hit_bytes"] + cache["miss_bytes"]

    before = served()
    with open(mount / name, "rb", buffering=0) as file:
        assert b"".join(file.read(step) for _ in range(len(HEAD) // step)) == HEAD
        reached = served() - before > len(HEAD) // 2
        if pins is not None:
            pins.enter_context(pin(file, len(HEAD)))
    return reached


@pytest.mark.parametrize("name, step, options, expected", [
    ("large", MIB, [], [True, True, True]),
    ("large", 8 * KIB, [], [True, True, False]),
    ("large", MIB, ["--cache-size", "200M"], [True, False, False]),
    ("large.parquet", MIB, [], [True, False, False]),
    ("smaller", MIB, [], [True, False, False]),
])
def test_only_large_reads_of_a_large_file_that_the_disk_keeps_go_past(tarn, source, name, step, options, expected):
    mount = tarn.mount(source, *options)
    with contextlib.ExitStack() as pins:
        # The pages are pinned where the next open is to find them.
        assert [reaches_the_mount(mount, name, step, None if next_reaches else pins)
                for next_reaches in [*expected[1:], True]] == expected


def test_a_second_scan_fills_the_page_cache(tarn, source):
    mount = tarn.mount(source)
    with open(mount / "large", "rb", buffering=0) as file:
        while file.read(MIB):
            pass
    with contextlib.ExitStack() as pins:
        assert [reaches_the_mount(mount, "large", MIB, held) for held in (pins, None)] == [True, False]


def test_such_an_open_can_be_mapped_and_sees_what_the_mount_writes(tarn, source):
    mount = tarn.mount(source)
    with open(mount / "large", "rb", buffering=0) as file:
        assert os.pread(file.fileno(), 100, 256 * MIB - 7) == bytes(7)
        assert os.pread(file.fileno(), 70001, 12345) == HEAD[12345:82346]
        with mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED, mmap.PROT_READ) as mapping:
            assert mapping[:MIB] == HEAD[:MIB]
        (mount / "large").write_bytes(b"rewritten")
        assert os.pread(file.fileno(), 100, 0) == b"rewritten"


@pytest.mark.threaded
def test_threads_that_poll_for_a_scans_next_part_sleep_once_it_pauses(tarn, source):
    mount = tarn.mount(source)
    tasks = Path(f"/proc/{mount.pid}/task")

    def states():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # another thread has just ended
            return set(re.findall(r"\(fuse\) (\w)", "".join(path.read_text() for path in tasks.glob("*/stat"))))

    with open(mount / "large", "rb", buffering=0) as file:
        for _ in range(8):
            assert os.pread(file.fileno(), len(HEAD), 0) == HEAD
        wait_for(lambda: states() == {"S"}, "the threads that read requests to sleep")
