"""An Iceberg table that is refused still keeps the files of other tables that can be seen to be its own."""

import json
import shutil

import pytest

from tests.table.asking import after, plan, refusal
from tests.table.iceberg.writer import (
    ENTRY_SCHEMA, LIST_SCHEMA, SYNC, Overwritten, Table, avro, entry, without_last_block)


class Borrower(Table):
    """Its only snapshot has a file of its own, and then one that `lender` has let go."""

    def __init__(self, lender, root, **settings):
        super().__init__(root, **settings)
        self.borrowed = lender.uri(lender.old)
        self.manifest, self.list = self.avro[self.snapshot([*self.files("own"), self.borrowed])]
        self.head = self.written[-1]

    def change(self, path, how):
        self.put(path, how(self.read(path)))

    def edit_head(self, **fields):
        self.change(self.head, lambda text: json.dumps(json.loads(text) | fields).encode())

    def remove(self, *paths):
        for path in paths:
            (self.root / path).unlink()

    def rename(self, path, to):
        (self.root / to).parent.mkdir(exist_ok=True)
        (self.root / path).rename(self.root / to)

    def move_manifests(self, folder):
        row = {"manifest_path": f"{self.root.parent}/{folder}/m.avro", "manifest_length": 0}
        self.rename(self.manifest, f"../{folder}/m.avro")
        self.remove(self.list)
        self.put(f"../{folder}/snap-1.avro", avro(LIST_SCHEMA, [row]))
        return f"{self.root.parent}/{folder}"


def second_head(table):
    table.doc.update({"snapshots": [], "refs": {}, "current-snapshot-id": -1})
    table.put_metadata(table.number - 1, stem="00002-other")


def manifests_outside(table):
    folder = table.move_manifests("manifests")
    table.edit_head(snapshots=[table.doc["snapshots"][0] | {"manifest-list": f"{folder}/snap-1.avro"}])


def metadata_elsewhere(table):
    folder = table.move_manifests("newer")
    table.edit_head(**{"properties": {"write.metadata.path": folder}, "snapshots": [], "refs": {},
                       "current-snapshot-id": -1})


def registered_copy(table):
    table.rename(table.head, "../registered/v2.metadata.json")
    table.remove(table.written[0])
    (table.root.parent / "copy").mkdir()
    table.rename("../registered", "../copy/metadata")


def relative_paths(table):
    table.put(table.manifest, avro(ENTRY_SCHEMA, [entry(path="../t/data/old.parquet")]))
    table.edit_head(**{"format-version": 4, "snapshots": [{"snapshot-id": 1, "manifests": [table.manifest]}]})


def spoil_first_block(content):
    start = content.index(SYNC) + len(SYNC)
    return content[:start] + b"\xff" * 12 + content[start + 12:]


DAMAGE = {
    "two heads": second_head,
    "no number": lambda table: table.rename(table.head, "metadata/edited.metadata.json"),
    "only no number": lambda table: (table.rename(table.head, "metadata/a.metadata.json"),
                                     table.remove(table.written[0])),
    "cut head": lambda table: table.change(table.head, lambda text: text[:-9]),
    "cut older file": lambda table: table.put(table.written[0], b"{"),
    "malformed head": lambda table: table.edit_head(snapshots=[{}, *table.doc["snapshots"]], statistics={}),
    "unknown version": lambda table: table.edit_head(**{"format-version": 4}),
    "relative paths": relative_paths,
    "unknown field": lambda table: table.edit_head(indexes=["s3://bucket/index"]),
    "gc disabled": lambda table: table.edit_head(properties={"gc.enabled": "false"}),
    "no list": lambda table: table.remove(table.list),
    "cut list": lambda table: table.change(table.list, without_last_block),
    "cut manifest": lambda table: table.change(table.manifest, lambda content: content + b"\2\x7e"),
    "damaged block": lambda table: table.change(table.manifest, spoil_first_block),
    "unknown status": lambda table: table.put(table.manifest, avro(ENTRY_SCHEMA, [
        entry(path=""), entry(status=3, path=table.borrowed)])),
    "missing file": lambda table: table.remove("data/own"),
    "moved": lambda table: shutil.move(table.root, table.root.with_name("moved")),
    "registered copy": registered_copy,
    "manifests outside": manifests_outside,
    "metadata elsewhere": metadata_elsewhere,
    "link": lambda table: (table.root / "metadata/v9.metadata.json").symlink_to("nowhere"),
}
UNREAD = {"unknown version", "relative paths", "unknown field", "unknown status", "metadata elsewhere", "link"}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_refused_table_keeps_what_can_be_read_of_it(tarn, tmp_path, damage):
    lake = tmp_path / "lake"
    lender = Overwritten(lake / "t")
    DAMAGE[damage](Borrower(lender, lake / "borrower", catalog=damage == "metadata elsewhere"))
    report = tarn.json("du", lake)
    report["tables"].sort(key=lambda table: table["path"] != "t")
    assert [bool(table["refused"]) for table in report["tables"]] == [False, True]
    assert report["tables"][0]["classes"]["retained"]["files"] == 1
    # What a table may name in a part that is sound but unread cannot be erased.
    erased = {f"t/{key}" for key in lender.garbage - {lender.old} if damage not in UNREAD}
    assert set(tarn.json("vacuum", lake, "--trash", "0", code=3)["keys"]) == erased


@pytest.mark.parametrize("damage", ["no list", "manifests outside", "only no number", "moved"])
def test_a_refused_table_beside_the_target_keeps_its_files_too(tarn, tmp_path, damage):
    lender = Overwritten(tmp_path / "lake/t")
    DAMAGE[damage](Borrower(lender, tmp_path / "lake/borrower", catalog=True))
    assert plan(tarn, lender) == lender.garbage - {lender.old}


@pytest.mark.parametrize("content", [b"AGS1" + bytes(99), "bzip2"], ids=["encrypted", "codec"])
def test_nothing_is_erased_beside_a_table_that_cannot_be_decoded(tarn, tmp_path, content):
    lender = Overwritten(tmp_path / "lake/t")
    table = Borrower(lender, tmp_path / "lake/borrower")
    table.put(table.manifest, avro(ENTRY_SCHEMA, [], content) if content == "bzip2" else content)
    assert tarn.json("vacuum", lender, "--trash", "0", code=None)["keys"] == []


@pytest.mark.parametrize("part", ["head", "list", "other manifest"])
def test_a_file_that_the_store_keeps_back_hides_no_other(tarn, proxy, bucket, tmp_path, part):
    lender = Overwritten(tmp_path / "lake/t", location=f"{bucket.url}/t")
    table = Borrower(lender, tmp_path / "lake/borrower", location=f"{bucket.url}/borrower")
    denied = {"head": table.head, "list": table.list}.get(part) or table.avro[table.snapshot([])][0]
    bucket.put_tree(tmp_path / "lake")
    proxy.faults(error_rate=1, status=403, path=f"borrower/{denied}")
    tables = {table["path"]: table for table in tarn.json("du", bucket.url, *after(days=9), code=None)["tables"]}
    assert "AccessDenied" in tables["borrower"]["refused"]
    assert tables["t"]["classes"]["retained"]["files"] == 1


def relist(table, totals, **row):
    """Makes a snapshot of two files whose manifest list says something else of its manifest."""
    summary = {} if totals else {"total-data-files": "unknown"}
    manifest, manifest_list = table.avro[table.snapshot([table.new, *table.files("second")], **summary)]
    table.put(manifest_list, avro(LIST_SCHEMA, [{
        "manifest_path": table.uri(manifest), "manifest_length": len(table.read(manifest)),
        "added_data_files_count": 2, "existing_data_files_count": 0} | row]))
    return manifest


@pytest.mark.parametrize("totals, row", [
    (False, {"manifest_length": 9999}), (False, {"manifest_length": 1}), (False, {"deleted_data_files_count": 7}),
    (True, {"manifest_length": 9999, "added_data_files_count": None}), (True, {"added_data_files_count": 0})])
def test_a_wrong_length_or_count_refuses_only_where_an_entry_is_missing(tarn, tmp_path, totals, row):
    table = Overwritten(tmp_path / "lake/t")
    manifest = relist(table, totals, **row)
    assert plan(tarn, table) == table.garbage
    table.put(manifest, without_last_block(table.read(manifest)))
    assert " says " in refusal(tarn, table)


@pytest.mark.parametrize("added", [None, 0])
def test_a_short_manifest_that_no_count_vouches_for_refuses(tarn, tmp_path, added):
    table = Overwritten(tmp_path / "lake/t")
    manifest = relist(table, False, added_data_files_count=added)
    table.put(manifest, without_last_block(table.read(manifest)))
    assert "bytes, but its manifest list says" in refusal(tarn, table)


def test_a_doubled_slash_is_folded_where_only_that_key_exists(tarn, bucket, tmp_path):
    table = Overwritten(tmp_path / "t", location=f"{bucket.url}/t/")
    bucket.put_tree(table.root, "t/")
    assert plan(tarn, bucket.url, *after(days=9)) == {f"t/{key}" for key in table.garbage}
    assert tarn.json("du", bucket.url)["classes"]["live"]["files"] == 1


def test_a_log_entry_at_a_wrong_path_refuses_while_its_namesake_would_go(tarn, tmp_path):
    table = Table(tmp_path / "lake/t")
    table.written[0] = f"t/{table.written[0]}"
    table.commit()
    assert "metadata/v1.metadata.json looks unreferenced" in refusal(tarn, table)
    (table.root / "metadata/v1.metadata.json").unlink()
    assert plan(tarn, table) == set()
