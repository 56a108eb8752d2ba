"""Runs Tarn and its peers side by side over a link with 20 ms of delay and 80 MB/s for each connection.

Everything is on loopback. It needs about 8 GB of disk, and the first run makes the data set.
The exit code is 1 if a goal is missed.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
from pathlib import Path

from scripts.benchmark import azure, chart, endpoint, growth, jobs, mounts, reads, vacuums
from scripts.benchmark.lab import ROOT, Lab, print_table


def parse_arguments() -> argparse.Namespace:
    parts = [*reads.WORKLOADS, *jobs.JOBS, "endpoint", *vacuums.PARTS, *growth.PARTS, "azure"]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)} (those up to growth)")
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of (3)")
    parser.add_argument("--peers", default=",".join(mounts.PEERS), help="the peers to run, or '' (%(default)s)")
    parser.add_argument("--keep-cache-pages", action="store_true",
                        help="before a warm run, drop only the mount's pages and not those of its cache files")
    parser.add_argument("--dir", type=Path, default=ROOT / "build/bench", help="the working folder (build/bench)")
    parser.add_argument("--baseline", type=lambda text: Path(text).resolve(), metavar="PROGRAM",
                        help="Tarn 0.1.0, for the goals that compare the daemon's processor time with it")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write an SVG chart of the times")
    args = parser.parse_args()
    args.parts = args.parts or parts[:parts.index("growth") + 1]
    args.peers = [peer for peer in args.peers.split(",") if peer]
    if unknown := {*args.parts} - {*parts, *endpoint.PARTS} | {*args.peers} - {*mounts.PEERS}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    if args.baseline and not args.baseline.is_file():
        parser.error(f"--baseline: {args.baseline} is not a file")
    if args.runs < 1:
        parser.error("--runs is at least 1")
    return args


def main() -> int:
    args = parse_arguments()
    with contextlib.closing(Lab(args.dir.resolve(), args.baseline)) as lab:
        if names := [name for name in args.parts if name in reads.WORKLOADS]:
            results = reads.run(lab, names, args.peers, args.runs, not args.keep_cache_pages)
            if args.chart:
                args.chart.write_text(chart.draw(results))
        if names := [name for name in args.parts if name in jobs.JOBS]:
            jobs.run(lab, names, args.peers, args.runs)
        for name in args.parts:
            if name in endpoint.PARTS:
                endpoint.run(lab, name, args.runs)
            elif name in vacuums.PARTS:
                vacuums.run(lab, name, args.runs)
            elif name in growth.PARTS:
                growth.run(lab, name)
            elif name == "azure":
                azure.run(lab, args.peers, args.runs)
    print_table([["Goal", "Measured", "At most", "Met"]] + [
        [goal.name, f"{goal.measured:.{2 if goal.limit < 15 else 0}f}", f"{goal.limit:g}", "yes" if goal.met else "NO"]
        for goal in lab.goals], 1)
    return 0 if all(goal.met for goal in lab.goals) else 1


if __name__ == "__main__":
    sys.exit(main())
