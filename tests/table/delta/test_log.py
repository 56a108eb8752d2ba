"""Which Delta logs are read, which are refused, and what a later pass makes of a changed one."""

import json
import shutil

import pytest

from tests.base.codec.parquet_edits import LZO, SNAPPY, relabelled
from tests.support.delta_checks import plan_any, refusal
from tests.support.delta_log import DeltaLog, add, ago, protocol, remove

KINDS = ["classic", "multipart", "v2-json", "v2-parquet", "v2-classic"]


@pytest.fixture
def table(tmp_path, need):
    """At version 3, with a live, a retained and a reclaimable file."""
    need("pyarrow")
    table = DeltaLog(tmp_path / "t")
    table.commit(*map(table.write, ["live", "retained", "expired"]))
    table.commit(remove("expired"))
    table.commit(remove("retained"), at=ago(days=1))
    return table


def history(tarn, table):
    return {version["version"]: version for version in tarn.json("history", table.root)["versions"]}


def test_a_table_that_trino_replaces_in_its_folder_goes_on_under_the_new_id(tarn, make_tarn, table):
    assert plan_any(tarn, table) == {"expired"}
    table.id = "0c7e3f0a-52d1-4f7b-8a36-d94b1e6c2a85"
    table.commit(remove("live"), protocol(), table.metadata(partition_by=["id"]), table.write("id=1/new"),
                 operation="CREATE OR REPLACE TABLE AS SELECT")
    for host in tarn, make_tarn():
        assert plan_any(host, table) == {"expired"}
        assert [version["files"] for version in history(host, table).values()] == [0, 3, 2, 1, 1]


@pytest.mark.parametrize("kind", KINDS)
def test_a_log_may_start_at_any_kind_of_checkpoint(tarn, make_tarn, table, kind):
    table.checkpoint(kind)
    table.commit(table.write("later"))
    assert plan_any(tarn, table) == {"expired"}
    table.trim(below=3)
    table.commit_path(3).unlink()
    for host in tarn, make_tarn():
        assert plan_any(host, table) == {"expired"}
        assert {number: version["files"] for number, version in history(host, table).items()} == {3: 1, 4: 2}


@pytest.mark.parametrize("options", [
    {"compression": "zstd", "row_group_size": 700, "data_page_size": 2000},
    {"compression": "gzip", "data_page_version": "2.0", "dictionary_pagesize_limit": 4000},
    {"compression": "none", "use_compliant_nested_type": False, "use_dictionary": False},
    {"compression": "brotli", "compression_level": 1},
    {"compression": "lz4"},
], ids=lambda options: options["compression"])
def test_a_large_checkpoint(tarn, table, options):
    names = [f"p={number % 50}/part-{number:06}-{'x' * 60}.parquet" for number in range(14_000)]
    adds = [add(f"s3://elsewhere/{name}") if number % 1000 else table.write(name, at=0)
            for number, name in enumerate(names)]
    table.commit(*adds, table.metadata(["_a", "_b"], {"delta.deletedFileRetentionDuration": "1 hour"}))
    table.put("_b=1/orphan", at=0)
    table.checkpoint(**options)
    table.trim()
    table.commit_path(4).unlink()
    assert plan_any(tarn, table) == {"expired", "retained", "_b=1/orphan"}
    assert history(tarn, table)[4]["files"] == 14_001


def put_parts(table, *parts):
    """A checkpoint whose parts have only the columns that their rows need, of the types that pyarrow infers."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    for number, rows in enumerate(parts, 1):
        name = f"{table.version:020}.checkpoint.{number:010}.{len(parts):010}.parquet"
        pq.write_table(pa.Table.from_pylist(rows), table.log / name)


def test_the_parts_of_a_checkpoint_may_lack_columns(tarn, table):
    put_parts(table, [{"add": {"path": "live", "deletionVector": None}, "remove": None}], [{"txn": {"appId": "a"}}],
              [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2, "readerFeatures": None}}],
              [{"metaData": {"id": table.id, "partitionColumns": [], "configuration": None}}])
    table.trim()
    assert plan_any(tarn, table) == {"expired"}


def test_what_only_the_checkpoint_names_is_kept(tarn, table):
    table.live["unlogged"] = table.write("unlogged", at=0)
    table.checkpoint()
    assert plan_any(tarn, table) == {"expired"}


def test_versions_between_a_gap_and_a_checkpoint_cannot_be_read(tarn, table):
    table.commit()
    table.checkpoint()
    table.commit_path(2).unlink()
    assert plan_any(tarn, table) == {"expired"}
    assert [number for number, version in history(tarn, table).items() if version["readable"]] == [0, 1, 4]


def test_what_is_not_a_whole_checkpoint_or_a_commit_is_passed_over(tarn, table):
    table.checkpoint("multipart", parts=3)[1].unlink()
    for name in (f"{3:020}.checkpoint.parquet", "_last_checkpoint", f".tmp/{4:020}.json", f".{4:020}.json.crc",
                 f"{4:020}.json#1", f"_staged_commits/{4:020}.id.json", "4.json", f"{1:020}.{3:020}.compacted.json"):
        table.put(f"_delta_log/{name}", b"")
    assert plan_any(tarn, table) == {"expired"}


def test_a_damaged_checkpoint_that_a_newer_one_replaces_is_done_without(tarn, table):
    table.checkpoint("v2-json")[1].unlink()
    table.commit()
    table.checkpoint()
    table.trim(below=3)
    assert plan_any(tarn, table) == {"expired"}
    assert [version["readable"] for version in history(tarn, table).values()] == [False, True]


def test_writers_may_differ_in_what_does_not_matter(tarn, table):
    table.commit().write_text(
        '\r\n{"commitInfo": {"timestamp": "noon", "operation": {"a": 1e999}, "n": 99999999999999999999}}\r\n\n'
        '{"txn": {"appId": "\\u0000"}, "remove": null}\n{"futureAction": [1]}\n'
        '{"add": {"path": "expired", "deletionVector": null, "futureField": {"path": 1}}}')
    assert plan_any(tarn, table) == set()


@pytest.mark.parametrize("indent, between", [(2, "\n"), (1, "\r\n\r\n"), (None, " "), (None, ""), (None, "\r")])
def test_actions_may_span_lines_or_share_one_but_not_be_cut(tarn, table, indent, between):
    for path in table.log.iterdir():
        actions = [json.dumps(json.loads(line), indent=indent) for line in path.read_text().splitlines()]
        table.put(path, between.join(actions).encode(), at=path.stat().st_mtime_ns // 1_000_000)
    assert plan_any(tarn, table) == {"expired"}
    cut(table.commit_path(1), 1)
    assert "cut short" in refusal(tarn, table)


def cut(path, count=10):
    path.write_bytes(path.read_bytes()[:-count])


def drop_last_lines(path, count):
    path.write_text("".join(path.read_text().splitlines(True)[:-count]))


def vector(storage, text):
    return add("x", deletionVector={"storageType": storage, "pathOrInlineDv": text})


def without(table, kind):
    del table.settings[kind]
    return table


FAULTS = {
    "commit 2 is missing": lambda table: table.commit_path(2).unlink(),
    "commit 0 is missing": lambda table: table.trim(below=1),
    "commit 4 is missing": lambda table: table.put(f"_delta_log/{4:020}.crc", b"{}"),
    "no commit and no complete checkpoint": lambda table: (table.trim(below=9), table.put("_delta_log/x")),
    "3.json: line 2: it is cut short": lambda table: cut(table.commit_path(3)),
    "3.json: it is empty": lambda table: table.commit_path(3).write_text(""),
    "1.json: it is empty": lambda table: (table.checkpoint(), table.commit_path(1).write_text("\n")),
    "4.json is not a regular file": lambda table: table.commit_path(4).symlink_to(table.commit_path(3)),
    "_delta_log/ is a link": lambda table: table.log.symlink_to(table.log.rename(table.root / "_moved")),
    ".tmp is not a regular file": lambda table: (table.log / ".tmp").symlink_to("elsewhere"),
    "is too large": lambda table: table.put(f"_delta_log/{'9' * 20}.json", b"{}"),
    "checkpoint.parquet: it is cut short": lambda table: cut(table.checkpoint()[0]),
    ".parquet: it is cut short": lambda table: cut(table.checkpoint("v2-parquet")[0]),
    ".parquet is missing": lambda table: table.checkpoint("v2-classic")[1].unlink(),
    "checkpoint has no protocol": lambda table: drop_last_lines(table.checkpoint("v2-json")[-1], 3),
    "checkpoint has no metaData": lambda table: without(table, "metaData").checkpoint("multipart"),
    "of another version": lambda table: (path := table.checkpoint("v2-classic")[-1]).rename(
        path.with_name(f"{2:020}.checkpoint.parquet")),
    "compression codec 3": lambda table: (path := table.checkpoint()[0]).write_bytes(
        relabelled(path.read_bytes(), "path", SNAPPY, LZO)),
    "none of the columns": lambda table: put_parts(table, [{"id": 1}]),
    "column add has no field path": lambda table: put_parts(table, [{"add": {"file": "x"}}]),
    "path has an unknown type": lambda table: put_parts(table, [{"add": {"path": 1}}]),
    "storageType has an unknown type": lambda table: put_parts(table, [{"add": {"path": "x", "deletionVector": "v"}}]),
    "add.path has an unknown shape": lambda table: put_parts(table, [{"add": {"path": ["x"]}}]),
    "log has no metaData": lambda table: table.commit_path(0).write_text(json.dumps(protocol())),
    "reader 4": lambda table: table.commit({"protocol": {"minReaderVersion": 4, "minWriterVersion": 7}}),
    "unknown feature liquid": lambda table: table.commit(protocol("appendOnly", "liquid")),
    "only to its catalog": lambda table: (table.commit(protocol(reader_features=["catalogManaged"])),
                                          table.checkpoint(), table.trim(), table.commit_path(4).unlink()),
    '"1 month"': lambda table: table.commit(table.metadata([], {"delta.deletedFileRetentionDuration": "1 month"})),
    'storage type "r"': lambda table: table.commit(vector("r", "v.bin")),
    "bad % escape": lambda table: table.commit(add("x", path="100%/x")),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_log_that_is_not_understood_is_refused(tarn, table, reason):
    FAULTS[reason](table)
    assert reason in refusal(tarn, table)


def test_a_refusal_ends_with_its_cause(tarn, table):
    assert plan_any(tarn, table) == {"expired"}
    whole = table.commit_path(1).read_bytes()
    cut(table.commit_path(1))
    assert "cut short" in refusal(tarn, table)
    table.put(table.commit_path(1), whole, at=0)
    table.commit(protocol("redirectWriterOnly-preview"))
    assert "may now live elsewhere" in refusal(tarn, table)
    table.commit(protocol())
    assert plan_any(tarn, table) == {"expired", "orphan"}


def test_a_checksum_shows_a_commit_that_was_cut_between_lines(tarn, table):
    path = table.commit(table.write("a"), table.write("b"))
    checksum = table.put(f"_delta_log/{4:020}.crc", b'{"tableSizeBytes": 12, "numFiles": 3}')
    assert plan_any(tarn, table) == {"expired"}
    drop_last_lines(path, 1)
    assert "checksum" in refusal(tarn, table)
    cut(checksum)
    assert "orphan" in plan_any(tarn, table)


def test_a_rewritten_commit_is_read_afresh(tarn, table):
    assert plan_any(tarn, table) == {"expired"}
    path = table.commit_path(2)
    table.put(path, path.read_bytes().replace(b"expired", b"another"), at=ago(days=99))
    assert plan_any(tarn, table) == set()


def test_a_log_that_was_rolled_back_is_read_afresh(tarn, table):
    assert plan_any(tarn, table) == {"expired"}
    table.commit_path(3).unlink()
    table.commit_path(2).unlink()
    assert plan_any(tarn, table) == set()


@pytest.mark.parametrize("version, trimmed", [(1, False), (3, False), (4, True), (9, True)])
def test_a_table_that_was_made_again_is_read_afresh(tarn, table, version, trimmed):
    assert plan_any(tarn, table) == {"expired"}
    shutil.rmtree(table.log)
    table = DeltaLog(table.root)
    table.commit(add("expired"))
    while table.version < version:
        table.commit()
    if trimmed:
        table.checkpoint()
        table.trim()
    assert plan_any(tarn, table) == {"live", "retained"}
    assert tarn.json("du", table.root)["classes"]["live"]["files"] == 1
