"""The page of `tarn du --html`, read with a parser in place of a browser."""

import itertools
import os
import re
import resource
import subprocess
from html.parser import HTMLParser

import pytest

from tests.support.delta_log import DeltaLog, ago, remove


class Page(HTMLParser):
    """`elements` has each one's tag, attributes and own text."""

    def __init__(self, path):
        super().__init__()
        self.elements, self.open = [], []
        self.feed(path.read_text(encoding="utf-8"))
        assert not self.open

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", **dict(attributes)})
        if tag not in ("meta", "br"):
            self.open.append(self.elements[-1])

    def handle_startendtag(self, tag, attributes):
        self.elements.append({"tag": tag, **dict(attributes)})

    def handle_endtag(self, tag):
        assert self.open.pop()["tag"] == tag

    def handle_data(self, text):
        if self.open:
            self.open[-1]["text"] += text

    def all(self, tag, key="text"):
        return [element[key] for element in self.elements if element["tag"] == tag]


@pytest.fixture(params=["source", "mount"])
def target(request, tarn, lake):
    return lake if request.param == "source" else tarn.mount(lake).path


@pytest.fixture
def draw(tarn, tmp_path):
    def run(*words):
        tarn.run("du", *words, "--html", "page.html", cwd=tmp_path)
        return Page(tmp_path / "page.html")

    return run


def paste(tarn, command):
    subprocess.run(["bash", "-c", command], env=tarn.env | {"PATH": f"{tarn.binary.parent}:/bin"}, cwd="/", check=True)


def test_the_tiles_fill_the_map_in_proportion_to_the_bytes(tarn, draw, tmp_path):
    for n in range(1, 21):
        table = DeltaLog(tmp_path / f"many/t{n}")
        table.commit(table.write("a.parquet", b"x" * 500 * n * n))
    report = tarn.json("du", tmp_path / "many")
    page = draw(tmp_path / "many")
    tiles = {title.split("\n")[0]: [float(number) for number in re.findall(r"[\d.]+", style)]
             for title, style in zip(page.all("a", "title"), page.all("a", "style"))}
    assert {name: width * height for name, (_, _, width, height) in tiles.items()} == pytest.approx(
        {table["path"]: 10_000 * table["real_bytes"] / report["real_bytes"] for table in report["tables"]}, abs=0.1)
    assert all(x + width < 100.01 and y + height < 100.01 for x, y, width, height in tiles.values())
    for a, b in itertools.combinations(tiles.values(), 2):
        assert any(a[i] + a[i + 2] < b[i] + 0.01 or b[i] + b[i + 2] < a[i] + 0.01 for i in (0, 1))
    assert sorted(page.all("a", "href")) == sorted("#" + name for name in page.all("article", "id"))
    assert len(draw(tmp_path / "many", "--limit", "3").all("article")) == 3


def test_the_chart_shows_live_and_dropped_data_over_time(tarn, draw, tmp_path):
    table = DeltaLog(tmp_path / "t")
    start = table.time
    table.commit(table.write("a.parquet", b"a" * 300), at=start + 1_000_000)
    table.commit(remove("a.parquet"), table.write("b.parquet", b"b" * 100), at=start + 2_000_000)
    assert draw(table.root).all("path", "d") == ["M0 200H0V200H475V50H950V0H1000V200Z",
                                                 "M0 200H0V200H475V50H950V150H1000V200Z"]
    tarn.run("vacuum", table.root)
    assert draw(table.root).all("path", "d") == ["M0 200H0V200H475V0H950V133H1000V200Z"] * 2
    for n in range(200):
        table.commit(table.write(f"{n}.parquet", b"c"), at=start + 3_000_000 + n * 100_000)
    page = draw(table.root)
    assert "Live data went from 0 B to 300 B" in page.all("title") and 30 < page.all("path", "d")[0].count("H") <= 41


def test_names_stay_text_and_commands_can_be_pasted(tarn, draw, target, lake):
    names = ["<script>alert(1)</script>", "\"'><img src=x>&amp;  $(false) `false`", os.fsdecode(b"-a\xff\n\x1b1\\'")]
    for name in names:
        table = DeltaLog(lake / name)
        table.commit(table.write("old.parquet"))
        table.commit(remove("old.parquet"))
        table.put("<b>/export.csv")
    page = draw(target)
    assert {names[0], names[1], r"-a\xff\x0a\x1b1\'"} <= set(page.all("bdi"))
    assert not page.all("script") + page.all("img") + page.all("link")
    assert not re.search(r"url\(|@import", page.all("style")[0])
    assert all("src" not in element and element.get("href", "#")[0] == "#" for element in page.elements)

    whole, *by_table = [command for command in page.all("code") if "--orphans" not in command]
    assert whole == f"tarn vacuum {target}" and len(by_table) == 5
    for done, command in enumerate(by_table, 1):
        paste(tarn, command)
        assert len(list(lake.rglob("old.parquet"))) == 5 - done


def test_a_command_keeps_all_that_the_report_kept(tarn, draw, lake, tmp_path):
    (tmp_path / "keep.conf").write_text("[db]\nexclude = true\n")
    clone = DeltaLog(tmp_path / "clone")
    table = DeltaLog(lake / "base")
    table.commit(table.write("shared.parquet"), table.write("dead.parquet"), table.write("young.parquet"))
    clone.commit({"add": table.write("shared.parquet")["add"] | {"path": f"file://{table.root}/shared.parquet"}})
    table.commit(remove("shared.parquet"), remove("dead.parquet"))
    table.commit(remove("young.parquet"), at=ago(days=10))
    commands = draw("lake", "--retain", "20d", "--config", "keep.conf", "--json").all("code")
    assert commands[0] == f"tarn vacuum {lake} --retain 20d --config {tmp_path}/keep.conf"
    for number, command in enumerate(reversed(commands)):
        paste(tarn, f"{command} --state-dir {tmp_path}/state{number}")
    assert sorted(path.name for path in table.root.glob("*.parquet")) == ["shared.parquet", "young.parquet"]
    assert [path.parent.name for path in lake.rglob("old.parquet")] == ["small"]


def test_the_file_is_whole_or_as_it_was(tarn, target, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    page = folder / "page.html"
    page.write_text("before")
    page.chmod(0o640)
    (folder / "link").symlink_to(page)
    tarn.run("du", target, "--html", page, "--retain", "1h", code=2)
    if target.name != "lake":  # only the daemon's index is free of the limit
        done = tarn.run("du", target, "--html", page, code=1, restore_signals=False,
                        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
        assert "File too large" in done.stderr
    assert page.read_text() == "before"
    tarn.run("du", target, "--html", folder / "link")
    assert Page(page).all("article") and page.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(folder)) == ["link", "page.html"] and (folder / "link").is_symlink()
    for bad in (folder, folder / "none/page.html"):
        done = tarn.run("du", target, "--html", bad, code=1)
        assert f"cannot write {bad}" in done.stderr and done.stdout == ""
    tarn.run("du", target, "--html", target / "page.html")
    assert Page(target / "page.html").all("article")


def test_an_empty_folder_has_a_page_too(draw, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "Nothing can be freed now." in draw(tmp_path / "empty").all("p")
