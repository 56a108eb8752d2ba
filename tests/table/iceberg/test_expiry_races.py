"""An expiry through a catalog, while other commits come between and replies get lost."""

import json
import os
import select
import subprocess
from pathlib import Path

import pytest

from tests.support.servers import TOOLS
from tests.table.asking import after, files_in, plan
from tests.table.iceberg.racing_catalog import Glue, Rest
from tests.table.iceberg.writer import Table

rest_only = pytest.mark.parametrize("catalog", [Rest], indirect=True)
glue_only = pytest.mark.parametrize("catalog", [Glue], indirect=True)


@pytest.fixture(params=[Rest, Glue])
def catalog(request, tmp_path):
    """Of a table with three old snapshots, whose ids are `ids`."""
    table = Table(tmp_path / "lake" / "t", catalog=True)
    catalog = request.param(table)
    catalog.ids = [table.snapshot(table.files(f"{n}.parquet")) for n in range(3)]
    table.age = 0
    yield catalog
    catalog.stop()


def vacuum(tarn, catalog, code=0):
    done = tarn.json("vacuum", catalog.table, "--catalog", catalog.uri, "--reclaim", "snapshots", code=code)
    return done["tables"][0]


def listed(catalog):
    return [snapshot["snapshot-id"] for snapshot in catalog.current()["snapshots"]]


def strays(catalog):
    """The metadata files that were never current."""
    return {path for path in files_in(catalog.table.root) if path.endswith(".json")} - set(catalog.table.written)


def outcomes(tarn, catalog):
    return [entry["outcome"] for entry in tarn.json("audit", catalog.table)["entries"]]


def tag(catalog, snapshot):
    catalog.table.doc["refs"]["audit"] = {"snapshot-id": snapshot, "type": "tag"}
    catalog.table.commit()


def test_refs_and_statistics_go_with_their_snapshots(tarn, catalog):
    table, ids = catalog.table, catalog.ids
    table.doc["refs"]["brief"] = {"snapshot-id": ids[0], "type": "tag", "max-ref-age-ms": 1}
    for name in ("statistics", "partition-statistics"):
        table.doc[name] = [{"snapshot-id": id_, "statistics-path": table.uri(table.put(f"metadata/{name}{id_}"))}
                           for id_ in ids]
    table.commit()
    assert vacuum(tarn, catalog)["expired"]["refs"] == ["brief"]
    now = catalog.current()
    assert listed(catalog) == ids[2:] and list(now["refs"]) == ["main"]
    assert [entry["snapshot-id"] for entry in now["statistics"] + now["partition-statistics"]] == ids[2:] * 2
    assert plan(tarn, table, "--catalog", catalog.uri, *after(days=4)) == set()
    assert "data/0.parquet" in plan(tarn, table, "--catalog", catalog.uri, *after(days=6))


def test_an_append_that_comes_first_is_kept_and_the_expiry_planned_again(tarn, catalog):
    table = catalog.table
    catalog.script = [lambda apply: (catalog.ids.append(table.snapshot(table.files("new"))), apply())[1]]
    assert len(vacuum(tarn, catalog)["expired"]["snapshots"]) == 3
    assert listed(catalog) == catalog.ids[3:] and not strays(catalog)
    assert outcomes(tarn, catalog) == ["kept", "expired"]


def test_a_tag_that_is_moved_meanwhile_keeps_its_snapshot(tarn, catalog):
    tag(catalog, catalog.ids[2])
    catalog.script = [lambda apply: (tag(catalog, catalog.ids[0]), apply())[1]]
    vacuum(tarn, catalog)
    assert listed(catalog) == catalog.ids[::2] and "audit" in catalog.current()["refs"]


def test_a_metadata_file_that_is_still_being_written_stops_nothing_and_stays(tarn, catalog):
    catalog.table.age = 0
    half = catalog.table.put("metadata/00004-0c7e3f0a-52d1-4f7b-8a36-d94b1e6c2a85.metadata.json", b'{"format-ver')
    assert half not in plan(tarn, catalog.table, "--catalog", catalog.uri, "--orphans", "any", "--orphan-age", "0s",
                            "--force")
    assert vacuum(tarn, catalog)["expired"] and vacuum(tarn, catalog)["expired"] is None


@glue_only
def test_a_table_that_forbids_it_meanwhile_is_left(tarn, catalog):
    table = catalog.table
    table.doc["properties"]["gc.enabled"] = "false"
    catalog.script = [lambda apply: (table.commit(), apply())[1]]
    assert "gc.enabled" in vacuum(tarn, catalog)["notes"][0]
    assert listed(catalog) == catalog.ids and not strays(catalog)


@glue_only
def test_a_new_tag_makes_a_swap_plan_again(tarn, catalog):
    catalog.script = [lambda apply: (tag(catalog, catalog.ids[0]), apply())[1]]
    vacuum(tarn, catalog)
    assert listed(catalog) == catalog.ids[::2] and not strays(catalog)


@rest_only
@pytest.mark.parametrize("reply_lost", [False, True])
def test_a_new_tag_that_the_server_drops_holds_the_table_on_every_host(tarn, make_tarn, catalog, reply_lost):
    def race(apply):
        tag(catalog, catalog.ids[0])
        reply = apply()
        catalog.table.commit()
        return None if reply_lost else reply

    catalog.script = [race]
    table, options = catalog.table, ("--catalog", catalog.uri)
    complaint = tarn.run("vacuum", table, *options, "--reclaim", "snapshots", code=1).stderr
    assert f'the tag "audit" of snapshot {catalog.ids[0]}' in complaint
    later = make_tarn().json("vacuum", table, *options, "--dry-run", *after(days=400))
    assert later["keys"] == [] and "dropped a new branch or tag" in later["tables"][0]["notes"][0]
    hold, = (table.root / "_tarn/holds").iterdir()
    assert table.written[4].removeprefix("metadata/") in hold.read_text()
    hold.unlink()
    assert "data/1.parquet" in plan(tarn, table, *options, *after(days=400))


@rest_only
def test_a_commit_between_that_needs_nothing_old_is_no_loss(tarn, catalog):
    catalog.script = [lambda apply: (tag(catalog, catalog.ids[2]), apply())[1]]
    vacuum(tarn, catalog)
    assert listed(catalog) == catalog.ids[2:] and not (catalog.table.root / "_tarn").exists()


@pytest.mark.parametrize("lands, failure", [(True, None), (True, "FAILURE"), (False, None), (False, "FAILURE")])
def test_an_unclear_reply_is_settled(tarn, catalog, lands, failure):
    def unclear(apply):
        if lands:
            apply()
            for _ in range(3):
                catalog.table.commit(log_length=1)
        return failure and getattr(catalog, failure)

    catalog.script = [unclear]
    assert len(vacuum(tarn, catalog)["expired"]["snapshots"]) == 2
    assert listed(catalog) == catalog.ids[2:] and len(catalog.commits) == 2 - lands
    assert not strays(catalog) and set(catalog.table.written) <= files_in(catalog.table.root)
    assert outcomes(tarn, catalog) == ["expired"]


@glue_only
def test_the_file_stays_if_a_conflict_was_with_the_same_request(tarn, catalog):
    catalog.script = [lambda apply: (apply(), apply())[1]]
    assert vacuum(tarn, catalog)["expired"] and listed(catalog) == catalog.ids[2:]


def test_a_refusal_is_reported_and_leaves_no_file(tarn, catalog):
    catalog.script = [lambda _: catalog.DENIAL]
    assert vacuum(tarn, catalog, code=1)["expired"] is None
    assert listed(catalog) == catalog.ids and not strays(catalog) and outcomes(tarn, catalog) == ["failed"]


@glue_only
def test_the_file_of_an_unsettled_commit_stays_until_another_has_its_number(tarn, catalog):
    catalog.script = [lambda _: catalog.FAILURE] * 3
    vacuum(tarn, catalog, code=1)
    stray, = strays(catalog)
    options = "--catalog", catalog.uri, *after(days=400)
    assert outcomes(tarn, catalog) == ["intended"] and plan(tarn, catalog.table, *options) == set()
    vacuum(tarn, catalog)
    assert listed(catalog) == catalog.ids[2:] and stray in plan(tarn, catalog.table, *options)


@pytest.mark.release
@pytest.mark.timeout(900)
def test_pyiceberg_loses_no_commit_to_expiries_that_run_all_the_while(need, tarn, tmp_path):
    uri, lake = f"sqlite:///{tmp_path}/catalog.db", tmp_path / "site/lake"
    commits = os.environ.get("TARN_COMMITS", "100")
    command = [need(TOOLS / "iceberg/bin/python"), Path(__file__).with_name("pyiceberg_rival.py"),
               json.dumps({"type": "sql", "uri": uri, "warehouse": f"file://{lake}"}), commits]
    options = "--catalog", uri, "--reclaim", "snapshots", "--retain", "0", "--force", "--trash", "0"
    with subprocess.Popen(command, env={"HOME": str(tmp_path)}, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as rival:
        assert rival.stdout.readline()
        while not select.select([rival.stdout], [], [], 0.05)[0]:
            # A file that grows under each of its reads refuses the table for that pass.
            tarn.run("vacuum", lake, *options, code=None)
        conflicts = int(rival.stdout.readline())
        tarn.run("vacuum", lake, *options)
        table = json.loads(rival.communicate("\n")[0])
    assert table["found"] == table["right"] and len(table["right"]["main"]) + len(table["right"]) - 1 == int(commits)
    assert table["snapshots"] <= len(table["right"])
    entries = [entry["outcome"] for entry in tarn.json("audit", lake)["entries"] if "expir" in entry["reason"]]
    print(f"{entries.count('expired')} expiries won, {entries.count('kept')} lost; pyiceberg lost {conflicts} times")
    assert entries.count("expired") > 2 and "intended" not in entries
