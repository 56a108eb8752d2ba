"""A locator, as a catalog gives it, says which metadata file is current."""

import json
import subprocess

import pytest

from tests.table.iceberg.writer import Table


@pytest.fixture
def read(tool):
    """read(table, path...) reads it once for each metadata file, sharing memos. "" stands for no locator."""

    def run(table, *paths):
        done = subprocess.run([tool("table/read_tool"), table, *(path and table.uri(path) for path in paths)],
                              env={}, stdout=subprocess.PIPE, check=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def data(report, quality):
    return {ref["name"] for ref in report["references"] if ref[quality] and ref["name"].startswith("data/")}


@pytest.fixture
def table(tmp_path):
    """Versions 1 to 3 each have one file, and each expires the snapshot before."""
    table = Table(tmp_path / "t", catalog=True)
    for name in "abc":
        table.doc["snapshots"] = []
        table.age -= 60
        table.snapshot(table.files(name))
    return table


def test_the_located_file_needs_no_other_proof(table, read):
    guessed, located = read(table, "", table.written[3])
    assert "only its catalog knows" in (guessed["refused_to_delete"] or "")
    assert (located["version"], located["refused"], located["refused_to_delete"]) == (3, None, None)
    assert data(located, "live") == data(located, "kept") == {"data/c"}


def test_higher_files_are_not_current_but_keep_what_they_name(table, read):
    [report] = read(table, table.written[1])
    assert (report["version"], report["refused"], report["refused_to_delete"]) == (1, None, None)
    assert data(report, "live") == {"data/a"}
    assert data(report, "tentative") == {"data/b", "data/c"}
    assert data(report, "kept") == {"data/a", "data/b", "data/c"}


def test_it_settles_a_race_for_one_number(table, read):
    winner = table.written.pop()
    table.number -= 1
    table.doc["snapshots"] = []
    table.snapshot(table.files("rival"))
    guessed, first, second = read(table, "", winner, table.written[-1])
    assert "share the highest number" in guessed["refused"]
    assert first["refused"] is None and second["refused"] is None
    assert (data(first, "live"), data(second, "live")) == ({"data/c"}, {"data/rival"})
    assert data(first, "kept") == data(second, "kept") == {"data/c", "data/rival"}


def test_memos_of_one_locator_do_not_mislead_the_next(tmp_path, read):
    table = Table(tmp_path / "t", catalog=True)
    for name in "abcd":
        table.snapshot(table.files(name))
    alone = {path: read(table, path)[0] for path in ["", *table.written]}
    order = [path for before in alone for after in alone for path in (before, after)]
    for path, report in zip(order, read(table, *order), strict=True):
        assert sorted(map(str, report["references"])) == sorted(map(str, alone[path]["references"]))


def test_a_locator_that_the_folder_contradicts_refuses_the_table(table, tmp_path, read):
    [report] = read(table, "metadata/00009-gone.metadata.json")
    assert "00009-gone.metadata.json, which is no metadata file" in report["refused"]
    assert data(report, "kept") == {"data/a", "data/b", "data/c"}
    by_path = Table(tmp_path / "u")
    by_path.snapshot(by_path.files("a"))
    behind, level = read(by_path, *by_path.written)
    assert "v2.metadata.json has been committed" in behind["refused"] and level["refused"] is None


def test_a_reader_links_without_the_index(tool):
    symbols = subprocess.check_output(["nm", tool("table/read_tool")], text=True)
    assert " format_iceberg" in symbols and " sqlite3_" not in symbols and " gc_" not in symbols
