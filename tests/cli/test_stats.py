"""`tarn stats`, `tarn warm` and the metrics endpoint."""

import contextlib
import json
import os
import re
import subprocess

import pytest

from tests.support.servers import free_port, request
from tests.support.tarn import drop_pages


def test_stats_has_the_keys_of_the_contract(tarn, lake):
    mount = tarn.mount(lake, "--cache-size", "1.5G", "--memory-cache-size", "32M", "--reap", "off")
    (mount / "events/live.parquet").read_bytes()
    stats = mount.stats()
    assert (stats["cache"]["memory"]["capacity"], stats["cache"]["disk"]["capacity"]) == (32 << 20, 3 << 29)
    assert stats["cache"]["miss_bytes"] == 5000 and stats["store"]["bytes_down"] >= 5000
    for tier in ("memory", "disk"):
        assert {"capacity", "used", "hit_bytes"} <= set(stats["cache"][tier])
    assert {"requests", "bytes_down", "bytes_up"} <= set(stats["store"])
    assert {"passes", "deleted_files", "deleted_bytes", "queued", "deletes_per_second"} <= set(stats["reaper"])
    assert re.search(r"\nmemory +32.0 MiB ", tarn.run("stats", mount).stdout)
    assert "not in a Tarn mount" in tarn.run("stats", lake, code=1).stderr


def test_stats_and_audit_answer_while_a_source_of_references_is_gone(tarn, lake, tmp_path):
    (tmp_path / "clones").mkdir()
    mount = tarn.mount(lake, "--references-from", tmp_path / "clones")
    (tmp_path / "clones").rmdir()
    assert mount.stats()["pid"] == mount.pid and tarn.json("audit", mount) == {"entries": []}
    assert "--references-from" in tarn.run("vacuum", mount, code=1).stderr


def test_watch_refreshes(tarn, lake):
    mount = tarn.mount(lake)
    with subprocess.Popen(tarn.command("stats", mount, "--watch", "--json"), env=tarn.env,
                          stdout=subprocess.PIPE) as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["cache"]["miss_bytes"] == 0
            (mount / "notes.txt").read_bytes()
            assert any(json.loads(watcher.stdout.readline())["cache"]["miss_bytes"] == 5 for _ in range(10))
        finally:
            watcher.terminate()


@pytest.mark.threaded
def test_a_command_is_metered_apart_from_other_readers(tarn, lake):
    (lake / "theirs").mkdir()
    (lake / "theirs/big").write_bytes(os.urandom(300_000))
    mount = tarn.mount(lake)
    file = mount / "events/live.parquet"
    script = 'echo ready; read -r _; cat "$0" >/dev/null; exit 7'

    def meter():
        with subprocess.Popen(tarn.command("stats", mount, "--json", "--", "sh", "-c", script, file), env=tarn.env,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"ready\n"
            (mount / "theirs/big").read_bytes()
            report = json.loads(process.communicate(b"\n")[0])
        assert process.returncode == report["exit_code"] == 7
        return report["memory_bytes"], report["disk_bytes"], report["store_bytes"]

    assert meter() == (0, 0, 5000)
    drop_pages(file)
    assert meter() == (5000, 0, 0)
    assert "cannot run" in tarn.run("stats", mount, "--", "no-such-program", code=127).stderr


def test_prometheus_gets_the_figures(tarn, lake, tmp_path):
    port = free_port()
    mount = tarn.mount(lake, "--metrics-listen", f"127.0.0.1:{port}")
    (mount / "notes.txt").read_bytes()
    tarn.run("vacuum", mount)
    status, body = request(port, "GET", "/metrics")
    lines = body.decode().splitlines()
    samples = dict(line.split(" ") for line in lines if not line.startswith("#"))
    assert status == 200 and request(port, "GET", "/other")[0] == 404
    assert samples['tarn_cache_capacity_bytes{tier="memory"}'] == str(256 << 20)
    assert (samples["tarn_cache_miss_bytes_total"], samples["tarn_reaper_deleted_bytes_total"]) == ("5", "3003")
    assert sorted({name.partition("{")[0] for name in samples}) == sorted(
        line.split()[2] for line in lines if line.startswith("# TYPE"))
    (tmp_path / "second").mkdir()
    assert "in use" in tarn.run("mount", lake, tmp_path / "second", "--metrics-listen", port, code=1).stderr


@pytest.mark.threaded
def test_warm_loads_the_live_files_of_tables_and_every_loose_one(tarn, lake):
    mount = tarn.mount(lake)
    assert tarn.json("warm", mount / "events") == {"files": 1, "cached_bytes": 0, "fetched_bytes": 5000}
    assert tarn.json("warm", mount, mount / "notes.txt") == {"files": 3, "cached_bytes": 5000, "fetched_bytes": 10}
    assert tarn.json("why", mount / "events/old.parquet")["cache"]["cached_bytes"] == 0
    assert tarn.json("why", mount / "events/live.parquet")["cache"]["cached_bytes"] == 5000
    assert "does not exist" in tarn.run("warm", mount / "none", code=1).stderr
    assert "no cache" in tarn.run("warm", tarn.mount(lake, "--no-cache"), code=1).stderr


def test_warm_loads_only_the_columns_named(tarn, lake, pa, pq):
    columns = {name: [os.urandom(1000) for _ in range(1000)] for name in "abcd"}
    pq.write_table(pa.table(columns), lake / "wide.parquet", use_dictionary=False)
    mount = tarn.mount(lake)
    assert 2_000_000 < tarn.json("warm", mount / "wide.parquet", "--columns", "a, c")["fetched_bytes"] < 2_600_000
    assert "spelling" in tarn.run("warm", mount / "wide.parquet", "--columns", "a,z", code=1).stderr


@pytest.mark.release
def test_commands_that_run_for_long_hold_up_no_other(tarn, lake):
    mount = tarn.mount(lake)
    with contextlib.ExitStack() as stack:
        for _ in range(70):
            process = stack.enter_context(subprocess.Popen(
                tarn.command("stats", mount, "--", "sh", "-c", "echo; read _"), env=tarn.env, stdin=subprocess.PIPE,
                stdout=subprocess.PIPE))
            assert process.stdout.readline() == b"\n"
        assert mount.stats()["pid"] == mount.pid
