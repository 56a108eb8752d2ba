"""du, history and why."""

from datetime import datetime

import pytest

from tests.gc.dead_tables import writers_name
from tests.support.delta_log import DAY, add, ago, deletion_vector, files_under, remove, rfc3339


def counts(usage):
    return {name: (tally["files"], tally["bytes"]) for name, tally in usage["classes"].items() if tally["files"]}


def test_every_object_is_in_exactly_one_class(tarn, make_table, lake):
    make_table("trashed")
    tarn.run("vacuum", lake, "--trash=1d")
    table, refused = make_table("db/t"), make_table("db/t/refused")
    refused.commit_path(1).unlink()
    table.put(writers_name(1), b"8" * 8, at=ago(hours=1))
    table.put("_SUCCESS", b"16" * 8)
    table.put("../loose", b"32" * 16)
    (lake / "empty").mkdir()
    usage = tarn.json("du", lake)

    sizes = [(lake / key).stat().st_size for key in files_under(lake)]
    assert usage["real_bytes"] == sum(sizes) == sum(size for _, size in counts(usage).values())
    assert len(sizes) == sum(files for files, _ in counts(usage).values())
    tables = {table["path"]: table for table in usage["tables"]}
    assert usage["real_bytes"] == 32 + sum(table["real_bytes"] for table in tables.values())
    assert counts(tables["db/t"]) == {
        "live": (1, 4), "retained": (1, 2), "pending": (1, 8), "reclaimable": (1, 1), "unmanaged": (1, 16),
        "metadata": (4, sum(path.stat().st_size for path in table.log.iterdir()))}
    assert list(counts(tables["db/t/refused"])) == ["unmanaged"]
    assert counts(tables["trashed"])["trash"] == (1, 1)
    assert usage["logical_bytes"] == 8


def test_history_counts_each_file_once_and_knows_what_has_gone(tarn, make_table):
    table = make_table("t")
    key, vector = deletion_vector(1)
    table.put(key, b"123")
    table.commit(remove("live"), add("live", deletionVector=vector), operation="DELETE")
    tarn.run("vacuum", table.root)
    versions = tarn.json("history", table.root)["versions"]
    assert [(v["version"], v["operation"], v["readable"], v["files"], v["logical_bytes"]) for v in versions] == [
        (0, "CREATE TABLE", True, 0, 0), (1, "WRITE", False, 1, 1), (2, "MERGE", True, 1, 2), (3, "WRITE", True, 1, 4),
        (4, "DELETE", True, 2, 7)]
    assert abs(datetime.fromisoformat(versions[-1]["time"]).timestamp() * 1000 - table.time) < 1000


def test_history_needs_a_table_that_is_understood(tarn, make_table, lake):
    make_table("t").commit_path(1).unlink()
    assert "not the root of a table" in tarn.run("history", lake, code=1).stderr
    assert "refused" in tarn.run("history", lake / "t", code=1).stderr


@pytest.mark.parametrize("key, expected, words", [
    ("live", "live", "current version"),
    ("recent", "retained", "grace period"),
    ("old", "reclaimable", "has ended"),
    (writers_name(1), "pending", "commit may be still to come"),
    (writers_name(2), "pending", "write in progress"),
    ("README.md", "unmanaged", "no Delta writer"),
    ("_delta_log/00000000000000000000.json", "metadata", "log"),
    ("_SUCCESS", "unmanaged", "hid"),
    ("../loose", "unmanaged", "outside any table"),
])
def test_why_gives_the_class_and_the_reason(tarn, make_table, key, expected, words):
    table = make_table("t")
    for name in [writers_name(1), "_SUCCESS", "README.md", "../loose"]:
        table.put(name)
    table.put(writers_name(2), at=ago(days=2))
    answer = tarn.json("why", table.root / key)
    assert (answer["class"], words in answer["reason"]) == (expected, True), answer
    assert (answer["reclaimable_at"] is None) == (expected in ("live", "metadata", "unmanaged") or "to come" in words)


def test_a_file_goes_when_why_says(tarn, plan, make_table):
    table = make_table("t")
    due = round(datetime.fromisoformat(tarn.json("why", table.root / "recent")["reclaimable_at"]).timestamp() * 1000)
    assert abs(due - (table.time + 7 * DAY)) <= 1000
    assert plan(table.root, "--as-of", rfc3339(due - 1000)) == ["old"]
    assert plan(table.root, "--as-of", rfc3339(due + 1000)) == ["old", "recent"]
