"""--config."""

import pytest

CONFIG = "# Shorter than the tables ask for.\nretain = 1d\nforce = true\n\n[db/small]\nretain = 60d\n"
PLAN = ["events/old.parquet", "events/recent.parquet"]


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "tarn.conf"
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize("text", [
    CONFIG,
    CONFIG.replace("\n", "\r\n"),
    "\ufeff" + CONFIG,
    CONFIG.replace("\n", " \t\n"),
    CONFIG.rstrip(),
    CONFIG.replace("retain", "RETAIN").replace("true", "True"),
    CONFIG.replace("1d", '"1 day"').replace("60d", "'60d'"),
    CONFIG.replace("\nforce", "\n    force").replace("\nretain", "\n\tretain"),
    CONFIG.replace("1d", "1d  # a comment"),
    "[tarn]\ncache_size = 1G\n" + CONFIG.replace("[db/small]", '[Table "db/small/"]'),
    CONFIG.replace("[db/small]\nretain = 60d", "[prefix db]\nexclude = yes"),
    CONFIG.replace("retain = 60d", "reap = off"),
    CONFIG.replace("retain = 60d", "keep-versions = 5"),
])
def test_a_file_reads_the_same_however_it_was_saved(tarn, lake, config, text):
    done = tarn.json("vacuum", lake, "-n", "--config", config(text))
    assert done["keys"] == PLAN


def test_the_command_line_overrides_the_file(tarn, lake, config):
    plan = tarn.json("vacuum", lake, "-n", "--retain", "7d", "--config", config(CONFIG.replace("= 1d", "= delta=1d")))
    assert plan["keys"] == ["events/old.parquet"]


@pytest.mark.parametrize("section", ["db/small", "db", "LAKE/db/small", "file://LAKE/db", "LAKE"])
def test_a_section_holds_whichever_folder_is_the_target(tarn, lake, config, section):
    path = config(f"[{section.replace('LAKE', str(lake))}]\nexclude = true\n")
    mount = tarn.mount(lake, "--config", path)
    for target in (lake, lake / "db", lake / "db/small"):
        tarn.run("vacuum", target, "--config", path)
    tarn.run("vacuum", mount / "db/small")
    assert (lake / "db/small/old.parquet").exists()
    assert (lake / "events/old.parquet").exists() == (section == "LAKE")


@pytest.mark.parametrize("start", ["", "LAKE/"])
def test_the_longest_path_wins_when_the_target_is_deeper_than_both(tarn, lake, config, start):
    path = config(f"[{start}db/small]\nretain = 60d\n[{start}db]\nretain = 10d\n".replace("LAKE", str(lake)))
    for target in (lake / "db", lake / "db/small"):
        assert tarn.json("vacuum", target, "-n", "--config", path)["keys"] == []


def test_an_exclusion_is_not_lifted_below_it(tarn, lake, config):
    path = config("[db]\nexclude = true\n[db/small]\nexclude = false\n")
    for target in (lake / "db", lake / "db/small"):
        assert tarn.json("vacuum", target, "-n", "--config", path)["keys"] == []


def test_a_section_with_two_meanings_only_lengthens_outside_the_nearer(tarn, lake, config):
    def plan(retain):
        done = tarn.run("vacuum", lake, "-n", "--config", config(f"force = true\n[{lake.name}]\nretain = {retain}\n"))
        assert "write its full address" in done.stderr
        return done.stdout

    (lake / "db").rename(lake / lake.name)
    shorter = plan("1h")
    assert "events/old.parquet" in shorter and "events/recent.parquet" not in shorter
    assert f"{lake.name}/small/recent.parquet" in shorter
    assert "old.parquet" not in plan("60d")


def test_a_scheme_may_be_in_capitals(tarn, lake, config, bucket):
    bucket.put_tree(lake)
    path = config(f"[S3A://{bucket.name}/db]\nexclude = true\n")
    plan = tarn.json("vacuum", bucket.url, "-n", "--as-of", "2200-01-01T00:00:00Z", "--config", path)
    assert plan["keys"] == PLAN


def test_a_mount_takes_its_options_and_paths_from_the_file(tarn, lake, config, tmp_path):
    stats = tarn.mount(lake, "--config", config("cache-size = 1G\ncache-dir = here\n")).stats()
    assert (stats["cache"]["disk"]["capacity"], stats["cache_dir"]) == (1 << 30, str(tmp_path / "here"))


@pytest.mark.parametrize("text, message", [
    ("force = true\n\nretian = 1d\n", "line 3: unknown key 'retian'; the nearest is 'retain'"),
    ("[events]\nexclud = true\n", "line 2: unknown key 'exclud'; the nearest is 'exclude'"),
    ("[events]\ncache-size = 1G\n", "line 2: 'cache-size' cannot be set for one table"),
    ("[events]\nexclude = maybe\n", "line 2: exclude: 'maybe' is not one of"),
    ("[../events]\nexclude = true\n", "line 1: the section [../events]"),
    ("exclude = true\n", "line 1: 'exclude' belongs in a section"),
    ("dry-run = true\n", "line 1: 'dry-run' belongs on the command line"),
    ("retain = soon\n", "line 1: retain: 'soon' is not a duration"),
    ("retain = 30d\nretain 1d\n", "line 2"),
    ("[events\nexclude = true\n", "line 1"),
])
def test_a_fault_names_its_line_and_stops_the_vacuum(tarn, lake, config, text, message):
    assert message in tarn.run("vacuum", lake, "--config", config(text), code=2).stderr
    assert (lake / "events/old.parquet").exists()


def test_a_missing_file_stops_the_vacuum(tarn, lake, tmp_path):
    assert "none.conf" in tarn.run("vacuum", lake, "--config", tmp_path / "none.conf", code=2).stderr


def test_a_second_file_does_not_silently_replace_the_first(tarn, lake, config, tmp_path):
    (tmp_path / "second.conf").touch()
    files = ["--config", config("[events]\nexclude = true\n"), "--config", tmp_path / "second.conf"]
    assert "--config is given twice" in tarn.run("vacuum", lake, *files, code=2).stderr
    assert (lake / "events/old.parquet").exists()
