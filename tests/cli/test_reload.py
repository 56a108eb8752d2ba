"""SIGHUP reloads a mount's config file; and the keys of a section that say how and what to delete."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.gc.dead_tables import dead_table
from tests.support.delta_log import ago, set_time
from tests.support.tarn import is_mounted
from tests.support.waiting import wait_for
from tests.table.catalogs.fakes import Rest
from tests.table.iceberg.writer import Overwritten

REAP = "reap = on\nreap-interval = 100ms\n"


@pytest.fixture
def config(tmp_path):
    return tmp_path / "tarn.conf"


def reload(mount, config, text, outcome):
    """Returns what the daemon logged from then on, but for passes, whose notes repeat an earlier outcome."""
    def logged():
        return "".join(line for line in mount.log()[start:].splitlines(True) if "pass table=" not in line)

    config.write_text(text)
    start = len(mount.log())
    os.kill(mount.pid, signal.SIGHUP)
    wait_for(lambda: outcome in logged(), f"the log to say '{outcome}'")
    return logged()


def test_a_section_takes_trash_and_reclaim(tarn, lake, config):
    for table in "events", "db/small":
        (lake / table / "_temporary").mkdir()
        (lake / table / "_temporary/x").touch()
        set_time(lake / table / "_temporary/x", ago(days=9))
    config.write_text("[events]\ntrash = 0\nreclaim = temporary\n")
    done = tarn.json("vacuum", lake, "--config", config)
    assert sorted(done["keys"]) == ["db/small/old.parquet", "events/_temporary/x", "events/old.parquet"]
    assert done["trashed"]["files"] == 1 and not (lake / "events/_tarn").exists()
    config.write_text("[evnets]\ntrash = 30d\n")
    assert "matches nothing" in tarn.run("vacuum", lake, "--config", config, code=2).stderr


def test_a_section_trusts_the_newest_metadata_of_its_own_tables(tarn, tmp_path, config):
    for name in "ab":
        Overwritten(tmp_path / "lake" / name, catalog=True)
    for text in "[a]\ntrust-newest-metadata = yes\n", "trust-newest-metadata = yes\n[b]\ntrust-newest-metadata = no\n":
        config.write_text(text)
        tables = tarn.json("vacuum", tmp_path / "lake", "--dry-run", "--config", config, code=3)["tables"]
        assert [table["refused"] is None for table in tables] == [True, False]


@pytest.mark.threaded
def test_new_rules_take_effect_after_a_bad_file(tarn, lake, config):
    kept = REAP + "retain = 90d\n[db]\nexclude = true\n"
    config.write_text(kept)
    mount = tarn.mount(lake, "--config", config)
    wait_for(lambda: "result=unchanged" in mount.log(), "a check")
    log = reload(mount, config, kept.replace("90d", "soon"), "nothing is deleted")
    assert "line 3" in log and (mount / "notes.txt").read_text() == "loose"
    log = reload(mount, config, "cache-size = 1G\n" + kept + "[events]\nretain = 8d\n", "reloaded")
    assert "'cache-size' has changed, and needs a remount" in log
    wait_for(lambda: not (lake / "events/old.parquet").exists(), "the file to go")
    assert tarn.json("policy", mount / "events")["tables"][0]["rules"]["retain"]["value"] == "8d"
    assert (mount / "db/small/old.parquet").exists()


@pytest.mark.parametrize("fault", ["[evnets]\nexclude = true\n", "retain = 90 dayz\n", "[events]\nexlude = true\n"])
def test_a_faulty_file_stops_deletes(tarn, lake, config, fault):
    config.write_text(REAP)
    mount = tarn.mount(lake, "--config", config)
    reload(mount, config, REAP + fault, "nothing is deleted through this mount")
    table, (dead,) = dead_table(lake / "new", 1)
    wait_for(lambda: "/new/ result=ok" in mount.log(), "a pass")
    assert dead in table.files() and "put right" in tarn.run("vacuum", mount, code=2).stderr
    reload(mount, config, REAP, "reloaded")
    wait_for(lambda: dead not in table.files(), "the file to go")


@pytest.mark.parametrize("text", [REAP + "retain = 1000d\n", "reap = off\n"])
def test_a_pass_under_way_stops(tarn, lake, config, text):
    table, dead = dead_table(lake / "t", 300)
    config.write_text(REAP)
    mount = tarn.mount(table.root, "--config", config, "--max-delete-rate", "4")
    wait_for(lambda: dead[0] not in table.files(), "the deletes to begin")
    reload(mount, config, text, "reloaded")
    left = len(set(dead) & table.files())
    wait_for(lambda: "pass table=" in mount.log(), "the pass to end")
    assert len(set(dead) & table.files()) >= left - 1 > 0


@pytest.mark.threaded
def test_a_replaced_configuration_closes_its_catalog(tarn, lake, config):
    """Each REST catalog has a thread of its own."""
    def threads():
        with contextlib.suppress(OSError):  # one may end meanwhile
            return [path.read_text() for path in Path(f"/proc/{mount.pid}/task").glob("*/comm")].count("http\n")

    rest = Rest()
    try:
        text = REAP + f"catalog = {rest.uri}\n"
        config.write_text(text)
        mount = tarn.mount(lake, "--config", config)
        before = wait_for(lambda: rest.seen and threads(), "the catalog to be listed")
        for days in 10, 11:
            for _ in range(2):
                reload(mount, config, text + "retain = soon\n", "nothing is deleted")
            reload(mount, config, text + f"retain = {days}d\n", "reloaded")
            assert tarn.json("du", mount)["tables"] and os.listdir(mount / ".tarn/live/events")
        wait_for(lambda: threads() == before, "the old catalogs to be closed")
        mount.unmount()
    finally:
        rest.stop()


def test_a_foreground_mount_outlives_sighup_but_not_its_terminal(tarn, lake, tmp_path):
    path = tmp_path / "mnt"
    path.mkdir()
    master, terminal = os.openpty()
    command = ["env", "--default-signal=HUP", "setsid", "--ctty", *tarn.command("mount", "-f", lake, path)]
    with subprocess.Popen(command, env=tarn.env, stdin=terminal, stdout=terminal, stderr=terminal) as daemon:
        try:
            wait_for(lambda: is_mounted(path))
            os.kill(tarn.json("stats", path)["pid"], signal.SIGHUP)
            wait_for(lambda: "nothing to reload" in tarn.logs()[0].read_text(), "the signal to be taken")
            assert (path / "notes.txt").read_text() == "loose"
            os.close(master)
            assert daemon.wait(60) == 0 and not is_mounted(path)
        finally:
            daemon.terminate()
            os.close(terminal)


def test_a_config_that_came_through_a_pipe_is_not_reloaded(tarn, lake, config):
    os.mkfifo(config)
    with subprocess.Popen(["sh", "-c", 'printf "[events]\\nexclude = true\\n" > "$0"', config]):
        mount = tarn.mount(lake, "--config", config)
    os.kill(mount.pid, signal.SIGHUP)
    wait_for(lambda: "not a regular file" in mount.log(), "the signal to be taken")
    assert tarn.json("vacuum", mount)["keys"] == ["db/small/old.parquet"]
