"""Runs the tarn binary in a home of its own, and cleans up the mounts that it makes."""

import json
import os
import signal
import subprocess
from pathlib import Path

from tests.support.servers import ACCESS_KEY, REGION, SECRET_KEY
from tests.support.waiting import wait_for

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("TARN_BUILD", "build")
# Nothing listens there, so a test that names no server reaches none.
NO_SERVER = "http://127.0.0.1:1"


def is_running(pid):
    try:
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text() or len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return False


def is_mounted(path):
    field = str(path).replace("\\", "\\134").replace(" ", "\\040")
    return any(line.split(" ")[4] == field for line in Path("/proc/self/mountinfo").read_text().splitlines())


def peak_memory(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def drop_pages(path):
    """Make the kernel forget a file's pages, so that the next read reaches the daemon."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(fd)


class Mount:
    """`mount / "name"` is a path in it, and it can itself stand for its mount point."""

    def __init__(self, tarn, path, pid=None):
        self.tarn, self.path = tarn, path
        self.pid = pid or self.stats()["pid"]
        self.ended = False

    def __truediv__(self, name):
        return self.path / name

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def stats(self):
        return self.tarn.json("stats", self.path)

    def log(self):
        """The lines that this daemon wrote."""
        lines = [line for path in self.tarn.logs() for line in path.read_text().splitlines(True)]
        return "".join(line for line in lines if f" [{self.pid}] " in line)

    def peak_memory(self):
        return peak_memory(self.pid)

    def unmount(self):
        self.tarn.run("unmount", self.path)
        self.ended = True

    def kill(self, how=signal.SIGKILL):
        """After SIGKILL the mount point stays, as it does after a crash."""
        os.kill(self.pid, how)
        wait_for(lambda: not is_running(self.pid), "the daemon to end")
        self.ended = True


class Tarn:
    """One host: its own home, state and cache folders. `env` and `mount_options` may be changed.

    With `hedging`, a pause of the machine adds a request, which can also escape a fault that was meant for the first.
    """

    def __init__(self, home, endpoint=NO_SERVER, hedging=True):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.binary = BUILD / "tarn"
        self.mounts = []
        self.mount_options = []
        self.state_dirs = {self.home / "state"}
        reports = f"log_path={self.home}/sanitizer"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "XDG_STATE_HOME": str(self.home / "state"),
            "XDG_CACHE_HOME": str(self.home / "cache"),
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": REGION,
            "TARN_NO_HEDGING": "" if hedging else "1",
            "ASAN_OPTIONS": f"{reports}:exitcode=66",
            "UBSAN_OPTIONS": f"{reports}:print_stacktrace=1",
            "TSAN_OPTIONS": f"{reports}:suppressions={ROOT}/tests/support/tsan.supp",
        }

    def command(self, *args):
        return [str(self.binary), *map(str, args)]

    def run(self, *args, code=0, timeout=120, **popen):
        """The finished process, with text output. `code` is the exit code it must have, or None for any."""
        done = subprocess.run(self.command(*args), env=self.env, stdin=subprocess.DEVNULL, capture_output=True,
                              text=True, errors="surrogateescape", timeout=timeout, **popen)
        assert code is None or done.returncode == code, (
            f"tarn {' '.join(map(str, args))}: exit code {done.returncode}\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
        return done

    def json(self, *args, code=0):
        return json.loads(self.run(*args, "--json", code=code).stdout)

    def mount(self, source, *options, at=None):
        """Mount at a new folder, or `at` an earlier mount's path, which also means its cache folder."""
        path = Path(at) if at else self.home / f"mnt{len(self.mounts)}"
        if not is_mounted(path):
            path.mkdir(exist_ok=True)
        if "--state-dir" in options:
            self.state_dirs.add(Path(options[options.index("--state-dir") + 1]))
        started = self.json("mount", source, path, *self.mount_options, *options)
        self.mounts.append(Mount(self, path, started["pid"]))
        return self.mounts[-1]

    def logs(self):
        return [path for folder in self.state_dirs for path in folder.rglob("tarn.log")]

    def close(self):
        """Unmount all, and fail if a daemon crashed or hung, or a sanitizer spoke."""
        faults = []
        for mount in reversed(self.mounts):
            if not mount.ended and is_running(mount.pid):
                os.kill(mount.pid, signal.SIGTERM)
                try:
                    wait_for(lambda: not is_running(mount.pid), "the daemon to end on SIGTERM", step=0.01)
                except AssertionError as error:
                    faults.append(str(error))
                    mount.kill()
            elif not mount.ended and is_mounted(mount.path):
                faults.append(f"the daemon of {mount.path} has crashed")
            if is_mounted(mount.path):
                subprocess.run(["fusermount3", "-uz", mount.path], check=False)
        faults += [path.read_text()[:8000] for path in self.home.glob("sanitizer.*")]
        assert not faults, "\n".join(faults)
