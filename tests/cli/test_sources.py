"""The options that name a SOURCE: --search-within and --references-from."""

import pytest


def test_a_relative_place_to_search_starts_at_the_callers_folder_or_the_files(tarn, lake, tmp_path):
    (tmp_path / "tarn.conf").write_text("search-within = lake/db\n")
    for target in (lake, tarn.mount(lake)):
        tarn.run("vacuum", target, "-n", "--search-within", "db", cwd=lake)
        tarn.run("vacuum", target, "-n", "--config", tmp_path / "tarn.conf", cwd=lake)
        said = tarn.run("vacuum", target, "-n", "--search-within", "db", cwd=tmp_path, code=2).stderr
        assert f"--search-within: the directory {tmp_path}/db" in said


@pytest.mark.parametrize("place, why", [
    ("LAKE/none", "does not exist"),
    ("LAKE/empty", "there is nothing at"),
    ("LAKE/notes.txt", "ot a directory"),
    ("s3://some-bucket", "--references-from"),
])
def test_a_place_that_cannot_be_searched_stops_the_vacuum(tarn, lake, place, why):
    (lake / "empty").mkdir()
    assert why in tarn.run("vacuum", lake, "--search-within", place.replace("LAKE", str(lake)), code=2).stderr
    assert (lake / "events/old.parquet").exists()


def test_the_place_to_search_lies_in_the_targets_bucket(tarn, lake, bucket):
    bucket.put_tree(lake)
    tarn.run("vacuum", f"{bucket.url}/events", "--search-within", f"S3A://{bucket.name}/db/")
    for place, why in ((f"{bucket.url}/d", "there is nothing at"), (f"{bucket.url}-2", "--references-from"),
                       (lake, "--references-from")):
        assert why in tarn.run("vacuum", f"{bucket.url}/events", "--search-within", place, code=2).stderr


@pytest.mark.parametrize("option", ["--search-within", "--references-from"])
def test_a_path_in_the_mount_stands_for_its_source(tarn, lake, bucket, tmp_path, option):
    bucket.put_tree(lake, "lake/")
    mount = tarn.mount(f"{bucket.url}/lake", option, tmp_path / "mnt/db", at=tmp_path / "mnt")
    (tmp_path / "link").symlink_to(mount.path)
    tarn.run("vacuum", mount / "events", option, "link/db", cwd=tmp_path)
    said = tarn.run("vacuum", mount / "events", option, "link/none", cwd=tmp_path, code=2).stderr
    assert f"there is nothing at {bucket.url}/lake/none/" in said
    mount.unmount()


def test_a_path_in_a_mount_is_no_place_to_search_for_a_source(tarn, lake):
    assert "SOURCE" in tarn.run("vacuum", lake, "--search-within", tarn.mount(lake), code=2).stderr


def test_a_mistyped_prefix_of_references_stops_only_what_deletes(tarn, lake, bucket, tmp_path):
    bucket.put_tree(lake)
    (tmp_path / "mnt").mkdir()
    for words, code in ((["vacuum", lake], 2), (["vacuum", lake, "-n"], 2), (["du", lake], 0),
                        (["mount", lake, tmp_path / "mnt", "--reap", "on"], 2)):
        said = tarn.run(*words, "--references-from", f"{bucket.url}/event", code=code).stderr
        assert f"--references-from: there is nothing at {bucket.url}/event/" in said
    assert (lake / "events/old.parquet").exists()
