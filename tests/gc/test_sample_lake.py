"""--reclaim all on a lake that deltalake and pyiceberg wrote. TARN_LAKES is the number of seeds."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.servers import TOOLS
from tests.support.tarn import ROOT
from tests.table.iceberg.aging import backdate_commits


@pytest.mark.release
@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("TARN_LAKES", 1))))
def test_the_waste_goes_and_every_kept_version_reads(need, tarn, tmp_path, seed):
    home = tmp_path / "sample"
    lake, options = home / "lake", ("--catalog", f"sqlite:///{home}/catalog.db")
    need("deltalake")

    def sample_lake(*arguments):
        subprocess.run([sys.executable, ROOT / "scripts/lake/sample_lake.py", *arguments], check=True,
                       env=os.environ | {"PYICEBERG_PYTHON": str(need(TOOLS / "iceberg/bin/python"))})

    sample_lake("make", home, "--seed", str(seed))
    expected = json.loads((home / "EXPECTED.json").read_text())
    waste = expected["waste"]
    usage = tarn.json("du", lake, *options)
    foretold = usage["could_free"] | {"data": usage["classes"]["reclaimable"]}
    for kind, right in (waste | {"orphans": expected["foreign"]}).items():
        print(f"seed {seed}: {kind} is foretold as {foretold[kind]['bytes'] / right['bytes']:.2%}")
        assert foretold[kind]["bytes"] == pytest.approx(right["bytes"], rel=0.02), kind

    gone = set(tarn.json("vacuum", lake, *options, "--reclaim", "all")["keys"])
    assert not gone & set(waste["snapshots"]["files"])
    # Only Iceberg's commits grow older. Were it the whole lake, more would be due than EXPECTED.json says.
    for name, table in expected["tables"].items():
        if table["format"] == "iceberg":
            backdate_commits(lake / name / "metadata", 5 * 86400 + 60)
    gone |= set(tarn.json("vacuum", lake, *options, "--reclaim", "all")["keys"])

    for kind, right in waste.items():
        freed = sum(size for path, size in right["files"].items() if path in gone and not (lake / path).exists())
        print(f"seed {seed}: {freed / right['bytes']:.2%} of {right['bytes']} bytes of {kind} went")
        assert freed >= 0.95 * right["bytes"], kind
    sample_lake("check", home, "--append")
