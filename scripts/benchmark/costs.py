"""What a command or a mount has cost: requests, processor time and peak memory."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scripts.benchmark.lab import MB, TARN, Lab
from tests.support.tarn import peak_memory

HEADINGS = ["Requests", "Processor s", "Peak memory MB"]


@dataclasses.dataclass(frozen=True)
class Cost:
    requests: int | None
    seconds: float
    memory: float

    def since(self, before: Cost) -> Cost:
        return Cost((self.requests or 0) - (before.requests or 0), self.seconds - before.seconds, self.memory)

    def cells(self) -> list[str]:
        return ["" if self.requests is None else f"{self.requests:,}", f"{self.seconds:.2f}", f"{self.memory:.0f}"]


def command(lab: Lab, *args: str | Path) -> tuple[Any, Cost]:
    usage = lab.folder / "usage.txt"
    done = subprocess.run(["/usr/bin/time", "-f", "%U %S %M", "-o", usage, TARN, *args, "--json"], env=lab.env,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=True)
    user, system, kib = map(float, usage.read_text().split())
    return json.loads(done.stdout), Cost(None, user + system, kib * 1024 / MB)


@contextlib.contextmanager
def mounted(lab: Lab, source: str | Path, *options: str) -> Iterator[Path]:
    path = lab.fresh("growth-mnt")
    command(lab, "mount", source, path, "--state-dir", lab.fresh("state"), "--cache-dir", lab.fresh("cache"), *options)
    try:
        yield path
    finally:
        command(lab, "unmount", path)


def daemon_cost(lab: Lab, path: Path) -> Cost:
    stats = command(lab, "stats", path)[0]
    ticks = Path(f"/proc/{stats['pid']}/stat").read_text().rpartition(")")[2].split()[11:13]
    return Cost(stats["store"]["requests"], sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"),
                peak_memory(stats["pid"]) / MB)
