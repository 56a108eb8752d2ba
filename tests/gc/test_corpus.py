"""Tables that real writers made, each against the answer that comes with it."""

import json
import os
import re
import shutil
from urllib.parse import unquote

import pytest

from tests.support.delta_log import files_under
from tests.support.tarn import ROOT

CORPUS = ROOT.parent / "shared/corpus"
FOLDERS = ("delta", "starrocks", "iceberg", "other", "reported/delta", "reported/iceberg")
LONG_AGO = 1_000_000_000


def tables_of(folder):
    # With no corpus, one case is left to say that it skips.
    return [f"{folder}/{path.parent.name}" for path in sorted((CORPUS / folder).glob("*/EXPECTED.json"))] or [folder]


def copy_with_times(source, target, mtimes):
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for path in [target, *target.rglob("*")]:
        path.chmod(0o700)
        os.utime(path, (mtimes.get(str(path.relative_to(target)), LONG_AGO),) * 2)


def is_companion(key, of):
    folder, _, name = key.rpartition("/")
    return name.startswith(".") and name.endswith(".crc") and os.path.join(folder, name[1:-len(".crc")]) in of


def added_by_drafts(table):
    drafts = "".join(draft.read_text(errors="replace") for draft in table.glob("_delta_log/.tmp/*"))
    return {unquote(path) for path in re.findall(r'"add": ?{[^}]*?"path": ?"([^"]+)"', drafts)}


@pytest.mark.parametrize("name", [name for folder in FOLDERS for name in tables_of(folder)])
def test_a_table_gives_its_expected_answer(tarn, need, tmp_path, name):
    expected = json.loads(need(CORPUS / name / "EXPECTED.json").read_text())
    table = tmp_path / "lake/table"
    copy_with_times(CORPUS / name / "table", table, expected.get("mtimes", {}))
    files = files_under(table)
    by_default = ["--as-of", expected["as_of"]]
    if expected["format"] == "iceberg":
        by_default += ["--location", expected["location"], "--trust-newest-metadata"]
    options = [*by_default, "--orphans", "any"]
    refused = expected["refuse"] and not name.startswith("other/")

    def plan(*arguments):
        return tarn.json("vacuum", table, "--dry-run", *arguments, code=3 if refused else 0)["keys"]

    reclaim = set(expected["reclaim"])
    keys = plan(*options)
    reclaim -= added_by_drafts(table) - set(keys)
    reclaim |= {key for key in files if is_companion(key, reclaim)}
    assert sorted(keys) == sorted(reclaim)
    own = set(plan(*by_default))
    assert own <= reclaim
    for key in reclaim - own:
        if not is_companion(key, reclaim - own):
            why = tarn.json("why", table / key, *options[2:])
            assert why["versions"] == [] and "no known version" in why["reason"], key
    assert files_under(table) == files

    # This answer comes from the index that the first command filled.
    usage = tarn.json("du", table, *options)
    report = usage["tables"][0]
    assert report["format"] == expected["format"]
    assert usage["real_bytes"] == sum((table / key).stat().st_size for key in files)
    assert usage["classes"]["reclaimable"]["files"] == len(reclaim)
    if "live" in expected and not refused:
        assert report["refused"] is None
        assert report["version"] == expected.get("version", report["version"])
        assert usage["classes"]["live"]["files"] == len(expected["live"])
        assert usage["logical_bytes"] == sum((table / key).stat().st_size for key in expected["live"])
