"""Manifest lists are remembered as edits of each other, which must not change any answer."""

import sqlite3

from tests.table.iceberg.appends import Appended


def remembered_bytes(tarn):
    index, = tarn.home.rglob("catalog.db")
    with sqlite3.connect(index) as db:
        return sum(len(value) for row in db.execute("SELECT * FROM memos") for value in row if isinstance(value, bytes))


def test_the_index_grows_in_line_with_the_appends(make_tarn, tmp_path):
    sizes = []
    for appends in 20, 200:
        tarn = make_tarn()
        table = Appended(tmp_path / str(appends) / "t", appends)
        assert tarn.json("du", table)["classes"]["live"]["files"] == appends
        sizes.append(remembered_bytes(tarn))
    assert 0 < sizes[1] < 12 * sizes[0]


def test_an_old_index_answers_as_a_new_one_does_when_lists_come_and_go(tarn, make_tarn, tmp_path):
    table = Appended(tmp_path / "lake" / "t", 12)

    def check(live):
        usage = tarn.json("du", table)
        assert usage["classes"] == make_tarn().json("du", table)["classes"]
        assert usage["classes"]["live"]["files"] == live

    check(12)
    table.append()
    check(13)
    table.doc["snapshots"] = [each for each in table.doc["snapshots"] if each["snapshot-id"] not in (1, 2, 7)]
    table.commit()
    check(13)
    for number in 1, 7:
        (table.root / table.lists[number - 1]).unlink()
    check(13)
    whole = table.read(table.lists[8])
    table.put(table.lists[8], whole[:-30])
    check(0)
    table.put(table.lists[8], whole)
    check(13)
