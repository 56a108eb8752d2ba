"""The safety rules that do not depend on a table's format."""

import contextlib
import shutil
import sqlite3
import subprocess

import pytest

from tests.support.delta_log import DAY, DeltaLog, add, ago, files_under, remove, rfc3339

STARROCKS_META = "meta/0000000000002711_0000000000000002.meta"
FORCE_NOW = ["--retain", "0s", "--force"]
ANY = "--orphans=any"


def put(root, key):
    (root / key).parent.mkdir(parents=True, exist_ok=True)
    (root / key).write_bytes(b"x")


def clone_of(path, *uris):
    clone = DeltaLog(path)
    clone.commit(*map(add, uris), at=ago(days=40))
    return clone


def catalog_of(tarn):
    (path,) = (tarn.home / "state").rglob("catalog.db")
    return path


def test_a_failed_listing_or_a_withheld_table_stops_every_delete(tarn, bucket, proxy, make_table, lake):
    make_table("a"), make_table("b")
    bucket.put_tree(lake)
    before = set(bucket.keys())
    denied = {"error_rate": 1, "status": 403, "code": "AccessDenied"}
    proxy.faults(**denied, path="list-type", skip=1)
    tarn.run("vacuum", bucket.url, *FORCE_NOW, code=1)
    assert set(bucket.keys()) == before
    proxy.faults(**denied, path="/a/_delta_log/")
    done = tarn.json("vacuum", bucket.url, *FORCE_NOW, code=3)
    assert "AccessDenied" in done["tables"][0]["refused"]
    assert f"{bucket.url}/a/" in done["tables"][1]["notes"][0]
    assert set(bucket.keys()) == before
    (lake / "tarn.conf").write_text("[a]\nexclude = true\n")
    proxy.faults(**denied, path="/a/_delta_log/", methods=["GET"])
    tarn.run("vacuum", bucket.url, *FORCE_NOW, "--config", lake / "tarn.conf", code=3)
    assert before - set(bucket.keys()) == {"b/old", "b/recent"}


@pytest.mark.parametrize("skew, retain, expected", [(-600, "0s", []), (600, "5m", []), (600, "0s", ["old", "recent"])])
def test_the_earlier_clock_counts(plan, bucket, proxy, make_table, skew, retain, expected):
    bucket.put_tree(make_table("t").root)
    proxy.faults(clock_skew_s=skew)
    assert plan(bucket.url, "--retain", retain, "--force") == expected


def test_a_short_retention_needs_force_before_any_table_is_touched(tarn, make_table, lake):
    lenient = make_table("a")
    lenient.commit(lenient.metadata(configuration={"delta.deletedFileRetentionDuration": "1 hour"}))
    make_table("b")
    before = files_under(lake)
    for option in ["--retain=2h", "--orphan-age=23h"]:
        message = tarn.run("vacuum", lake, option, "--trash=0", code=2).stderr
        assert "--force" in message and "--trash" in message
    assert files_under(lake) == before
    assert sorted(tarn.json("vacuum", lake / "a", "--retain=2h")["keys"]) == ["old", "recent"]


def test_among_mixed_formats_a_short_retention_names_its_own(tarn, plan, make_table, lake):
    make_table("t")
    put(lake, f"partition/{STARROCKS_META}")
    assert "--retain delta=1h" in tarn.run("vacuum", lake, "--retain=1h", "--force", code=2).stderr
    assert plan(lake, "--retain=delta=1h", "--force", code=3) == ["t/old", "t/recent"]
    assert plan(lake, "--retain=starrocks=1m", "--force", code=3) == ["t/old"]


@pytest.mark.parametrize("option", ["--visible-version=3", "--min-active-txn=3"])
def test_a_coordinators_facts_need_exactly_one_partition(tarn, make_table, lake, option):
    table = make_table("t")
    put(lake, f"partitions/1/{STARROCKS_META}")
    for target in [lake, table.root, lake / "partitions"]:
        assert "one StarRocks partition" in tarn.run("vacuum", target, option, code=2).stderr
    tarn.run("vacuum", lake / "partitions/1", option, code=3)
    assert "old" in table.files()


def test_a_short_retention_does_not_shorten_the_orphan_age(plan, make_table):
    table = make_table("t")
    table.put("six-days", at=ago(days=6))
    table.put("eight-days", at=ago(days=8))
    assert plan(table.root, ANY, *FORCE_NOW) == ["eight-days", "old", "recent"]
    assert plan(table.root, ANY, "--orphan-age=2d") == ["eight-days", "old", "six-days"]
    assert plan(table.root, ANY, "--retain=9d") == ["old"]


def test_a_file_belongs_to_the_innermost_table_and_any_reference_keeps_it(tarn, plan, make_table, lake):
    outer, inner = make_table("events"), make_table("events/inner")
    make_table("events_old").put("orphan", at=ago(days=50))
    inner.put("borrowed", at=ago(days=50))
    outer.commit(add("inner/borrowed"), add("inner/old"))
    outer.put("z-orphan", at=ago(days=50))
    assert plan(outer.root, ANY) == ["old", "z-orphan"]
    mount = tarn.mount(lake, "--reap=off")
    assert plan(mount / "events/inner", ANY) == []
    assert plan(mount / "events_old", ANY) == ["old", "orphan"]


def test_a_clone_keeps_files_until_its_own_grace_period_ends(tarn, plan, make_table, lake):
    source = make_table("source")
    clone = clone_of(lake / "clone", f"file://{source.root}/old")
    assert plan(lake) == []
    assert "clone/" in tarn.json("why", tarn.mount(lake, "--reap=off") / "source/old")["reason"]
    clone.commit(remove(f"file://{source.root}/old"), at=ago(days=6))
    assert plan(lake) == []
    assert plan(lake, "--as-of", rfc3339(ago(days=-2))) == ["source/old"]


@pytest.mark.parametrize("spelling", ["file://{source}/old", "{source}/old", "../lake/source/old", "s3://alias/old"])
def test_references_from_elsewhere_count(plan, make_table, tmp_path, spelling):
    source = make_table("source")
    clone = clone_of(tmp_path / "clone", spelling.format(source=source.root))
    assert plan(source.root) == ["old"]
    assert plan(source.root, "--references-from", tmp_path / "lake") == ["old"]
    assert plan(source.root, "--references-from", clone.root) == []


def test_a_short_retention_is_not_the_clones(plan, make_table, tmp_path):
    source = make_table("source")
    clone = clone_of(tmp_path / "clone", f"{source.root}/old")
    clone.commit(remove(f"{source.root}/old"), at=ago(days=1))
    assert plan(source.root, "--references-from", clone.root, *FORCE_NOW) == ["recent"]


def test_a_refused_tables_last_known_references_count_until_it_is_dropped(plan, make_table, lake):
    source = make_table("source")
    clone = clone_of(lake / "clone", f"{source.root}/old")
    assert plan(lake) == []
    clone.commit_path(1).write_text("{")
    assert plan(lake, code=3) == []
    shutil.rmtree(clone.root)
    assert plan(lake) == ["source/old"]


def test_a_dropped_clone_does_not_cost_the_catalog_what_it_knows_of_others(plan, make_table, tmp_path):
    source = make_table("source")
    dropped = clone_of(tmp_path / "clones/dropped", f"{source.root}/live")
    damaged = clone_of(tmp_path / "clones/damaged", f"{source.root}/old")
    clones = ["--references-from", tmp_path / "clones"]
    assert plan(source.root, *clones) == []
    damaged.commit_path(1).write_text("{")
    shutil.rmtree(dropped.root)
    assert plan(source.root, *clones) == []


def test_references_from_the_table_around_a_local_target_count(plan, make_table, lake):
    outer, inner = make_table("outer"), make_table("outer/inner")
    outer.commit(add("inner/old"))
    for references in [outer.root, lake]:
        assert plan(inner.root, "--references-from", references, *FORCE_NOW) == ["recent"]


def test_a_clone_keeps_a_file_that_it_names_through_a_link(tarn, plan, make_table, lake):
    make_table("v2")
    (lake / "current").symlink_to("v2")
    clone_of(lake / "clone", f"{lake}/current/old")
    assert plan(lake, *FORCE_NOW) == ["v2/recent"]
    assert plan(lake / "v2", *FORCE_NOW) == plan(tarn.mount(lake, "--reap=off") / "v2", *FORCE_NOW) == ["recent"]


def test_a_short_retention_is_not_an_excluded_clones(plan, make_table, lake, tmp_path):
    source = make_table("source")
    source.commit(source.metadata(configuration={"delta.deletedFileRetentionDuration": "1 hour"}))
    clone_of(lake / "clone", f"{source.root}/old").commit(remove(f"{source.root}/old"), at=ago(days=1))
    (tmp_path / "tarn.conf").write_text("[clone]\nexclude = true\n")
    assert plan(lake, "--retain=2h", "--config", tmp_path / "tarn.conf") == ["source/recent"]


def test_a_clones_own_section_holds_when_it_is_read_as_a_reference(plan, bucket, make_table, lake, tmp_path):
    make_table("source")
    clone_of(lake / "clone", f"{bucket.url}/source/old").commit(remove(f"{bucket.url}/source/old"))
    bucket.put_tree(lake)
    (tmp_path / "tarn.conf").write_text(f"[{bucket.url}/clone]\nretain = 30d\n")
    options = ["--references-from", bucket.url, "--config", tmp_path / "tarn.conf", "--as-of", rfc3339(ago(days=-9))]
    assert plan(f"{bucket.url}/source", *options) == ["recent"]


def test_references_from_a_place_without_tables_is_remarked(tarn, make_table, tmp_path):
    source = make_table("source")
    (tmp_path / "empty").mkdir()
    assert "holds no table" in tarn.run("vacuum", source.root, "--references-from", tmp_path / "empty").stderr


def test_a_mount_finds_a_clone_that_it_has_never_used(tarn, make_table, lake):
    source = make_table("source")
    mount = tarn.mount(lake, "--reap=off")
    assert tarn.json("du", mount / "source")["classes"]["reclaimable"]["files"] == 1
    clone_of(lake / "far/away/clone", f"{mount}/source/old")
    assert tarn.json("du", mount / "source")["classes"]["reclaimable"]["files"] == 0
    assert tarn.json("vacuum", mount / "source")["keys"] == []
    assert "old" in source.files()


@pytest.mark.parametrize("marker", [".hoodie/hoodie.properties", "schema/schema-0", "_versions/1.manifest"])
def test_nothing_goes_under_a_foreign_tables_root_whatever_the_target(tarn, make_table, lake, marker):
    table = make_table("foreign/deep/t")
    put(lake, f"foreign/{marker}")
    before = files_under(lake)
    for target in [lake, lake / "foreign/deep", table.root]:
        assert tarn.json("vacuum", target)["keys"] == []
    assert files_under(lake) == before


def test_a_foreign_root_above_a_prefix_is_seen_in_a_bucket(plan, bucket, make_table, lake):
    make_table("foreign/t")
    bucket.put_tree(lake)
    later = ["--as-of", rfc3339(ago(days=-9))]
    assert plan(f"{bucket.url}/foreign/t", *later) == ["old", "recent"]
    bucket.put("foreign/.hoodie/hoodie.properties", b"")
    assert plan(f"{bucket.url}/foreign/t", *later) == []


def test_a_folder_inside_a_table_is_measured_but_not_vacuumed(tarn, make_table, lake):
    table = make_table("t")
    table.commit(table.write("p=1/live", b"123"))
    table.put("p=1/orphan", at=ago(days=50))
    mount = tarn.mount(lake, "--reap=off")
    assert "inside the delta table" in tarn.run("vacuum", table.root / "p=1").stderr
    assert tarn.json("vacuum", mount / "t/p=1")["keys"] == []
    usage = tarn.json("du", mount / "t/p=1", ANY)
    assert (usage["real_bytes"], usage["logical_bytes"], usage["classes"]["reclaimable"]["files"]) == (7, 3, 1)


def test_tarns_own_folder_holds_no_table(tarn, plan, make_table, lake):
    make_table("t"), make_table("t/_tarn/trash/copy")
    assert [table["path"] for table in tarn.json("du", lake)["tables"]] == ["t"]
    assert plan(lake) == ["t/old"]


@pytest.mark.parametrize("link, target, refused", [
    ("live", "moved", True),
    ("p=1", "elsewhere", True),
    ("_delta_log/00000000000000000005.json", "moved", True),
    ("stray", "moved", False),
])
def test_a_link_that_the_table_depends_on_refuses_it(plan, make_table, link, target, refused):
    table = make_table("t")
    table.commit(table.write("p=1/file") if link != "p=1" else add("p=1/file"))
    table.put("moved", at=ago(days=50))
    (table.root / link).unlink(missing_ok=True)
    (table.root / link).symlink_to(table.root / target)
    assert plan(table.root, ANY, code=3 * refused) == ([] if refused else ["moved", "old"])


def test_a_nested_table_whose_log_is_a_link_keeps_its_files(plan, make_table, lake):
    outer, inner = make_table("t"), make_table("t/inner")
    inner.log.rename(lake / "log")
    inner.log.symlink_to(lake / "log")
    assert plan(outer.root, ANY, code=3) == []
    (lake / "tarn.conf").write_text("[inner]\nexclude = true\n")
    assert plan(outer.root, ANY, "--config", lake / "tarn.conf", code=3) == ["old"]


@pytest.mark.parametrize("damage", ["header", "pages", "cut", "rows"])
def test_a_damaged_catalog_is_set_aside_and_changes_no_answer(tarn, plan, make_table, damage):
    table = make_table("t")
    assert plan(table.root) == ["old"]
    path = catalog_of(tarn)
    content = path.read_bytes()
    if damage == "rows":
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as catalog:
            catalog.execute("DELETE FROM refs WHERE name = 'live'")
    else:
        path.write_bytes({"header": b"x" * 100 + content[100:], "cut": content[:6000],
                          "pages": content[:4096] + b"x" * (len(content) - 4096)}[damage])
    assert plan(table.root, "--as-of", rfc3339(table.time + 30 * DAY)) == ["old", "recent"]
    assert path.with_name("catalog.db.damaged").exists()


@pytest.mark.parametrize("version", [7163749, -5])
def test_a_catalog_with_a_damaged_version_number_is_rebuilt(tarn, make_table, version):
    table = make_table("t")
    before = tarn.json("du", table.root)["classes"]
    with contextlib.closing(sqlite3.connect(catalog_of(tarn))) as catalog:
        catalog.execute(f"PRAGMA user_version = {version}")
    assert tarn.json("du", table.root)["classes"] == before
    assert catalog_of(tarn).with_name("catalog.db.damaged").exists()


def test_a_newer_catalog_stops_the_vacuum(tarn, make_table):
    table = make_table("t")
    tarn.run("du", table.root)
    with contextlib.closing(sqlite3.connect(catalog_of(tarn))) as catalog:
        catalog.execute("PRAGMA user_version = 99")
    assert "newer release" in tarn.run("vacuum", table.root, code=1).stderr
    assert "old" in table.files()


@pytest.mark.threaded
def test_processes_share_a_catalog_and_count_each_file_once(tarn, make_table, lake):
    tables = [make_table(f"t{number}") for number in range(12)]
    runs = [subprocess.Popen(tarn.command("vacuum", lake), env=tarn.env, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [run.wait(120) for run in runs] == [0] * 4
    assert all({"recent", "live"} <= table.files() and "old" not in table.files() for table in tables)
    assert not list((tarn.home / "state").rglob("*.damaged"))
