"""pyiceberg and the reaper share a mount."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.servers import TOOLS
from tests.support.waiting import wait_for


@pytest.mark.interop
@pytest.mark.release
def test_pyiceberg_writes_and_expires_and_the_reaper_frees_the_files(need, tarn, bucket, tmp_path):
    python = need(TOOLS / "iceberg/bin/python")
    mount = tarn.mount(f"{bucket.url}/lake", "--reap", "on", "--reap-interval", "200ms", "--retain", "iceberg=1s",
                       "--force", "--trust-newest-metadata")
    command = [python, Path(__file__).with_name("pyiceberg_client.py"), tmp_path / "catalog.db", mount]
    with subprocess.Popen(command, env={"HOME": str(tmp_path)}, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as client:
        expired = {path.replace(f"file://{mount}", "lake") for path in json.loads(client.stdout.readline())}
        assert sum(key.endswith(".parquet") for key in expired) == 4
        wait_for(lambda: mount.stats()["reaper"]["deleted_files"] >= len(expired), "the expired files to go")
        assert json.loads(client.communicate("\n")[0]) == [[3, 4], [7, 8], [7, 8, 9]]
    assert not expired & bucket.keys()
    assert mount.stats()["reaper"]["deleted_files"] == len(expired)
    classes = tarn.json("du", mount)["classes"]
    assert [classes[name]["files"] for name in ("live", "retained", "pending", "reclaimable")] == [3, 2, 0, 0]


@pytest.mark.release
def test_history_calls_readable_what_pyiceberg_reads(need, tarn, tmp_path):
    lake = tmp_path / "lake"
    lake.mkdir()

    def pyiceberg(*arguments):
        command = [need(TOOLS / "iceberg/bin/python"), Path(__file__).with_name("pyiceberg_history.py"), *arguments]
        return subprocess.run(command, env={"HOME": str(tmp_path)}, check=True, capture_output=True, text=True).stdout

    def compare():
        """Only a metadata file that no other names may be left out, as one that may never have been committed."""
        answers = []
        for name, scans in json.loads(pyiceberg("read", lake)).items():
            told = {v["version"]: v["readable"] for v in tarn.json("history", lake / "db" / name)["versions"]}
            read = {int(number): can for number, can in scans.items()}
            assert told == {number: can for number, can in read.items() if number in told or number + 1 in read}, name
            answers += told.values()
        return answers

    pyiceberg("write", lake, "6")
    assert all(compare())
    tarn.run("vacuum", lake, "--trust-newest-metadata", "--retain", "0", "--force")
    assert set(compare()) == {True, False}
