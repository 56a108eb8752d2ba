"""Each table's metrics, and the alert rules that ship with them."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support.delta_log import DeltaLog, ago, remove
from tests.support.servers import TOOLS, free_port, request
from tests.support.tarn import ROOT
from tests.support.waiting import wait_for

ALERTS = ROOT / "packaging/alerts.yml"


@pytest.fixture
def promtool(need):
    program = need(TOOLS / "prometheus/bin/promtool")

    def run(*words, text=None):
        done = subprocess.run([program, *words], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


class Watched:
    def __init__(self, tarn, lake, *options):
        self.port = free_port()
        self.mount = tarn.mount(lake, "--metrics-listen", self.port, *options)

    def text(self):
        return request(self.port, "GET", "/metrics")[1].decode()

    def by_table(self, metric):
        samples = re.findall(rf'^tarn_table_{metric}{{table=(".*")}} (\d+)$', self.text(), re.M)
        assert len(samples) == len(dict(samples))
        return {json.loads(label): int(value) for label, value in samples}

    def wait(self, metric, expected):
        wait_for(lambda: self.by_table(metric) == expected, f"{metric} to be {expected}")


@pytest.mark.threaded
def test_a_mount_that_only_reports_measures_tables_that_nobody_opened(tarn, lake):
    started = ago() // 1000
    watched = Watched(tarn, lake, "--reap-interval", "100ms")
    watched.wait("reclaimable_bytes", {"events": 3000, "db/small": 3})
    for metric in ("real_bytes", "logical_bytes"):
        assert watched.by_table(metric) == {table["path"]: table[metric] for table in tarn.json("du", lake)["tables"]}
    assert all(started <= at <= ago() // 1000 for at in watched.by_table("last_pass_timestamp_seconds").values())
    assert (lake / "events/old.parquet").exists()

    tarn.run("vacuum", watched.mount / "events")
    watched.wait("reclaimable_bytes", {"events": 0, "db/small": 3})
    (lake / "events/_delta_log/00000000000000000004.json").write_text("{")
    watched.wait("refused", {"events": 1, "db/small": 0})
    shutil.rmtree(lake / "db")
    watched.wait("refused", {"events": 1})


def test_a_file_that_falls_due_is_counted_with_no_new_commit(tarn, tmp_path):
    table = DeltaLog(tmp_path / "table")
    table.commit(table.write("a.parquet"))
    table.commit(remove("a.parquet"), at=ago(days=7, seconds=-1))
    Watched(tarn, table.root, "--reap-interval", "100ms").wait("reclaimable_bytes", {".": 4})


def test_what_a_pass_deletes_is_no_longer_counted(tarn, lake):
    watched = Watched(tarn, lake, "--reap", "on", "--trash", "0")
    watched.wait("reclaimable_bytes", {"events": 0, "db/small": 0})
    assert watched.by_table("real_bytes") == {table["path"]: table["real_bytes"]
                                              for table in tarn.json("du", lake)["tables"]}


@pytest.mark.release
def test_any_name_makes_a_valid_label_and_the_rules_name_real_metrics(tarn, tmp_path, promtool):
    labels = {'a"} 1\nb\\': 'a"} 1\nb\\', "größe": "größe", os.fsdecode(b"\xff"): r"\xff", r"\xff": r"\x5cxff"}
    for name in labels:
        DeltaLog(tmp_path / "lake" / name)
    watched = Watched(tarn, tmp_path / "lake")
    watched.wait("pass_failed", dict.fromkeys(labels.values(), 0))
    text = watched.text()
    promtool("check", "metrics", text=text)
    assert set(re.findall(r"tarn_\w+", ALERTS.read_text())) <= set(re.findall(r"^# TYPE (\w+)", text, re.M))


@pytest.mark.release
def test_each_alert_fires_when_it_should_and_only_then(promtool):
    cases = ROOT / "tests/cli/alerts_test.yml"
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", cases)
    tested = set(re.findall(r"alertname: (\w+)", cases.read_text()))
    assert set(re.findall(r"alert: (\w+)", ALERTS.read_text())) == tested
