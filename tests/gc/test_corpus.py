"""Tables that real writers made, each against the answer that comes with it."""

import json
import os
import shutil

import pytest

from tests.support.delta_log import files_under
from tests.support.tarn import ROOT

CORPUS = ROOT.parent / "shared/corpus"
LONG_AGO = 1_000_000_000


def tables_of(folder):
    # With no corpus, one case is left to say that it skips.
    return [f"{folder}/{path.parent.name}" for path in sorted((CORPUS / folder).glob("*/EXPECTED.json"))] or [folder]


def copy_with_times(source, target, mtimes):
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for path in [target, *target.rglob("*")]:
        path.chmod(0o700)
        os.utime(path, (mtimes.get(str(path.relative_to(target)), LONG_AGO),) * 2)


@pytest.mark.parametrize("name", [name for folder in ("delta", "starrocks", "iceberg", "other")
                                  for name in tables_of(folder)])
def test_a_table_gives_its_expected_answer(tarn, need, tmp_path, name):
    expected = json.loads(need(CORPUS / name / "EXPECTED.json").read_text())
    table = tmp_path / "table"
    copy_with_times(CORPUS / name / "table", table, expected.get("mtimes", {}))
    files = files_under(table)
    options = ["--as-of", expected["as_of"]]
    if expected["format"] == "iceberg":
        options += ["--location", expected["location"], "--trust-newest-metadata"]
    refused = expected["refuse"] and not name.startswith("other/")

    plan = tarn.json("vacuum", table, "--dry-run", *options, code=3 if refused else 0)
    assert sorted(plan["keys"]) == sorted(expected["reclaim"])
    assert files_under(table) == files

    # This answer comes from the catalog that the first command filled.
    usage = tarn.json("du", table, *options)
    report = usage["tables"][0]
    assert report["format"] == expected["format"]
    assert usage["real_bytes"] == sum((table / key).stat().st_size for key in files)
    assert usage["classes"]["reclaimable"]["files"] == len(expected["reclaim"])
    if "live" in expected and not refused:
        assert report["refused"] is None
        assert report["version"] == expected.get("version", report["version"])
        assert usage["classes"]["live"]["files"] == len(expected["live"])
        assert usage["logical_bytes"] == sum((table / key).stat().st_size for key in expected["live"])
