"""Which files a Delta log names: paths, deletion vectors, change data and hidden names."""

import pytest

from tests.support.delta_checks import plan_any
from tests.support.delta_log import DAY, DeltaLog, add, ago, cdc, deletion_vector, files_under, remove, uri


@pytest.fixture
def table(tmp_path):
    return DeltaLog(tmp_path / "lake/t")


def test_escaped_paths_are_decoded_once(tarn, table):
    spellings = {
        "h=2024-12-13 00%3A00%3A00/a.parquet": "h=2024-12-13%2000%253A00%253A00/a.parquet",
        "h=2024-12-13 00:00:00/a.parquet": "h=2024-12-13%2000:00:00/a.parquet",
        "p=a+b/a.parquet": "p=a+b/a.parquet",
        "p=c+d/a.parquet": "p=c%2bd/a.parquet",
        "p=Grüße☃😀/a.parquet": "p=Grüße%E2%98%83😀/a.parquet",
        "p=?#&/a.parquet": "./x/../p=%3F%23&//a.parquet",
    }
    table.commit(*(table.write(key, path=path) for key, path in spellings.items()))
    near_misses = {"h=2024-12-13 00%253A00%253A00/a.parquet", "p=a b/a.parquet"}
    for key in near_misses:
        table.put(key)
    assert plan_any(tarn, table) == near_misses
    table.commit(*map(remove, spellings))
    assert plan_any(tarn, table) == near_misses | set(spellings)


def test_absolute_paths_into_the_table_are_its_files(tarn, table):
    root = uri(str(table.root))
    spellings = {"a": f"file://{root}/a", "b": f"file:{root}/b", "c d": f"{root}/c%20d", "e": "../t/e"}
    table.commit(*(table.write(key, path=path) for key, path in spellings.items()))
    assert plan_any(tarn, table) == set()
    assert tarn.json("du", table.root)["classes"]["live"]["files"] == 4
    table.commit(*map(remove, spellings))
    assert plan_any(tarn, table) == set(spellings)


def test_a_file_outside_the_root_is_never_deleted(tarn, table):
    outside = table.put("../t2/x")
    table.commit(add("../t2/x"), add(str(outside)))
    table.commit(remove("../t2/x"), remove(str(outside)))
    assert tarn.json("vacuum", table.root.parent, "--orphans", "any")["keys"] == []
    assert outside.exists()


def test_a_key_that_an_address_elsewhere_ends_with_is_spared(tarn, table):
    table.put("p=1/aliased")
    table.put("p=2/aliased")
    table.commit(add("s3://another-name/t/p=1/aliased"))
    assert plan_any(tarn, table) == {"p=2/aliased"}


@pytest.mark.parametrize("features", [(), ("someFutureFeature",)], ids=["understood", "refused"])
def test_a_shallow_clone_keeps_the_files_of_its_source(tarn, table, features):
    table.commit(table.write("cloned"), table.write("dead"))
    clone = DeltaLog(table.root.parent / "clone", features=features)
    clone.commit(add(f"file://{table.root}/cloned"))
    table.commit(remove("cloned"), remove("dead"))
    assert tarn.json("vacuum", table.root.parent, "--orphans", "any", code=3 if features else 0)["keys"] == ["t/dead"]
    assert plan_any(tarn, table, "--references-from", clone.root) == set()


def test_a_clone_keeps_what_it_names_after_a_damaged_commit(tarn, table):
    table.put("cloned")
    clone = DeltaLog(table.root.parent / "clone")
    clone.commit().write_text("{")
    clone.commit(add(f"file://{table.root}/cloned"))
    assert tarn.json("vacuum", table.root.parent, "--orphans", "any", code=3)["keys"] == []


@pytest.mark.parametrize("kind", [None, "classic"])
def test_of_successive_vectors_only_the_last_stays(tarn, table, kind):
    table.commit(table.write("data"))
    keys, old = [], None
    for number in range(3):
        key, new = deletion_vector(number, prefix="a:" * (number % 2))
        keys.append(key)
        table.put(key)
        table.commit(add("data", deletionVector=new), remove("data", deletionVector=old))
        old = new
    if kind:
        table.checkpoint(kind)
        table.trim()
    assert plan_any(tarn, table) == set(keys[:2])
    assert tarn.json("du", table.root)["logical_bytes"] == 8


def test_a_vector_file_stays_while_any_data_file_uses_it(tarn, table):
    key, first = deletion_vector(1)
    second = {**first, "offset": 50}
    table.put(key)
    table.commit(table.write("a", deletionVector=first), table.write("b", deletionVector=second))
    table.commit(remove("a", deletionVector=first))
    assert plan_any(tarn, table) == {"a"}
    table.commit(remove("b", deletionVector=second), at=ago(days=1))
    assert plan_any(tarn, table) == {"a"}
    assert plan_any(tarn, table, at=table.time + 8 * DAY) == {"a", "b", key}


def test_vectors_by_absolute_path_and_inline(tarn, table):
    by_path = {"storageType": "p", "pathOrInlineDv": uri(f"file://{table.put('my vector.bin')}"), "offset": 1}
    inline = {"storageType": "i", "pathOrInlineDv": "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L%"}
    table.commit(table.write("a", deletionVector=by_path), table.write("b", deletionVector=inline))
    table.commit(remove("a"), remove("b"))
    assert plan_any(tarn, table) == set()
    table.commit(remove("a", deletionVector=by_path), remove("b", deletionVector=inline))
    assert plan_any(tarn, table) == {"a", "b", "my vector.bin"}


def test_a_file_that_one_commit_adds_and_removes_stays_in_either_order(tarn, table):
    many = [f"{number}" for number in range(200)]
    table.commit(*map(table.write, many), *map(remove, many), remove("b"), table.write("b"))
    assert plan_any(tarn, table) == set()


def test_change_data_is_kept_for_a_grace_period_after_its_commit(tarn, table):
    for key in "_change_data/old", "_change_data/new", "both":
        table.put(key)
    table.commit(cdc("_change_data/old"), cdc("both"), add("both"))
    table.commit(cdc("_change_data/new"), at=ago(days=1))
    table.checkpoint()
    assert plan_any(tarn, table) == {"_change_data/old"}
    assert plan_any(tarn, table, at=table.time + 8 * DAY) == {"_change_data/old", "_change_data/new"}
    assert tarn.json("du", table.root)["logical_bytes"] == 4


def test_a_partition_column_is_hidden_again_once_it_is_none(tarn, tmp_path):
    table = DeltaLog(tmp_path / "t", partition_by=["_g"])
    table.commit(table.write("_g=1/a"))
    table.commit(remove("_g=1/a"), table.write("_g=1/b"))
    for key in "_other/x", "_gg=1/x", "_g=1/.b.crc", "_SUCCESS", "p/_temporary/0/x", "stray.csv":
        table.put(key)
    assert plan_any(tarn, table) == {"_g=1/a", "stray.csv"}
    table.commit(table.metadata(partition_by=["h"]), remove("_g=1/b"))
    assert plan_any(tarn, table) == {"stray.csv"}


@pytest.mark.parametrize("uniform", [True, False])
def test_the_folder_of_uniform_stays(tarn, tmp_path, uniform):
    table = DeltaLog(tmp_path / "t", configuration={"delta.universalFormat.enabledFormats": "iceberg" * uniform})
    table.commit(table.write("live"))
    for key in "metadata/v1.metadata.json", "metadata/snap-1.avro", "orphan", "p/metadata/x", "metadata2/x":
        table.put(key)
    assert plan_any(tarn, table) == {"orphan", "metadata2/x", *([] if uniform else ["p/metadata/x"])}


def test_a_nested_table_keeps_its_own_files(tarn, table):
    inner = DeltaLog(table.root / "p=1/inner")
    inner.commit(inner.write("live"), inner.write("dead"))
    inner.commit(remove("dead"))
    for key in "p=1/orphan", "half-made/_delta_log/_last_checkpoint", "half-made/data":
        table.put(key)
    assert set(tarn.json("vacuum", table.root, "--orphans", "any", code=3)["keys"]) == {"p=1/orphan", "p=1/inner/dead"}


def test_the_spelling_of_the_target_does_not_matter(tarn, table):
    sibling = DeltaLog(table.root.parent / "t2")
    table.put("orphan")
    sibling.put("orphan")
    before = files_under(table.root.parent)
    for target in table.root, f"{table.root}/", "t", "./t/", "t2/../t":
        assert '"orphan"' in tarn.run("vacuum", target, "--orphans", "any", "--dry-run", "--json",
                                      cwd=table.root.parent).stdout
    tarn.run("vacuum", "t", "--orphans", "any", cwd=table.root.parent)
    assert before - files_under(table.root.parent) == {"t/orphan"}
