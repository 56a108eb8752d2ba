"""A clone that is refused still keeps every file of its source that can be read in it."""

import json

import pytest

from tests.base.codec.parquet_edits import LZO, SNAPPY, relabelled
from tests.support.delta_log import DeltaLog, add, protocol, remove, uri

NAMES = ["before", "amid", "after"]


class Lake:
    """A source whose files have all expired, and a clone that took three of them, one in each commit."""

    def __init__(self, top, address=None):
        self.top, self.source, self.clone = top, DeltaLog(top / "t"), DeltaLog(top / "clone")
        self.address = address or f"file://{self.source.root}"
        names = [*NAMES, "extra", "dead"]
        self.source.commit(*map(self.source.write, names))
        self.source.commit(*map(remove, names))
        for name in NAMES:
            self.clone.commit(add(self.path(name)))

    def path(self, name):
        return f"{self.address}/{name}"

    def edit(self, version, change):
        path = self.clone.commit_path(version)
        path.write_bytes(change(path.read_bytes()))

    def only_checkpoint(self, *kind, **options):
        """Of a fourth commit, which adds `extra`."""
        self.clone.commit(add(self.path("extra")))
        paths = self.clone.checkpoint(*kind, **options)
        for version in range(5):
            self.clone.commit_path(version).unlink()
        return paths


def damaged_line(lake):
    line = json.dumps(add(lake.path("extra"))).encode()
    lake.edit(2, lambda text: b"\0\0\0\n" + line.replace(b'"size"', b"size\xff") + b"\n" + text)


def cut_commit(lake):
    lake.edit(2, lambda text: text + json.dumps(add(lake.path("extra"))).encode()[:-40])


def gap(lake):
    lake.clone.commit().unlink()
    lake.clone.commit(add(lake.path("extra")))


def bad_escape(lake):
    lake.clone.commit(add("x", path="100%"), add(lake.path("extra")))


def unknown_action(lake):
    lake.clone.commit(protocol("future"), {"futureAdd": {"path": uri(lake.path("extra"))}})


def unknown_vector(lake):
    lake.clone.commit(add("x", deletionVector={"storageType": "r", "pathOrInlineDv": uri(lake.path("extra"))}))


def staged_commit(lake):
    lake.clone.commit(protocol(reader_features=["catalogManaged"]))
    lake.clone.put(f"_delta_log/_staged_commits/{5:020}.id.json", json.dumps(add(lake.path("extra"))).encode())


def link(lake):
    lake.clone.commit(add(lake.path("extra")))
    lake.clone.commit_path(5).symlink_to("elsewhere")


def compacted_log(lake):
    lake.clone.commit(add(lake.path("extra"))).rename(lake.clone.log / f"{4:020}.{4:020}.compacted.json")


def broken_part(lake):
    lake.only_checkpoint("multipart", parts=6)[4].write_bytes(b"PAR1")


def missing_part(lake):
    lake.only_checkpoint("multipart", parts=6)[5].unlink()


def broken_list_of_sidecars(lake):
    lake.only_checkpoint("v2-parquet")[-1].write_bytes(b"PAR1")


def broken_pages(lake):
    """The paths of the first row group, which holds no file, and the sizes of the last."""
    import pyarrow.parquet as pq

    path, = lake.only_checkpoint(row_group_size=2, write_page_checksum=True, use_dictionary=False)
    data, footer = bytearray(path.read_bytes()), pq.read_metadata(path)
    for group, name in (0, "add.path"), (2, "add.size"):
        chunk, = (chunk for chunk in footer.row_group(group).to_dict()["columns"] if chunk["path_in_schema"] == name)
        data[chunk["data_page_offset"] + chunk["total_compressed_size"] - 1] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize("fault", [
    damaged_line, cut_commit, gap, bad_escape, unknown_action, unknown_vector, staged_commit, link, compacted_log,
    broken_part, missing_part, broken_list_of_sidecars, broken_pages])
def test_a_refused_clone_counts_for_all_that_can_be_read(tarn, need, tmp_path, fault):
    need("pyarrow")
    lake = Lake(tmp_path / "lake")
    fault(lake)
    done = tarn.json("vacuum", lake.top, "--dry-run", code=3)
    assert [table["path"] for table in done["tables"] if table["refused"]] == ["clone"]
    assert done["keys"] == ([] if fault is link else ["t/dead"])
    erased = tarn.json("vacuum", lake.top, "--dry-run", "--trash", 0, code=3)["keys"]
    assert erased == ([] if fault in (link, staged_commit, unknown_vector) else ["t/dead"])
    for version in 1, 2:
        lake.source.commit_path(version).unlink()
    # Now only the clone names them.
    assert tarn.json("du", lake.top, "--orphans", "any")["classes"]["retained"]["files"] == 4


@pytest.mark.parametrize("change", [lambda data: relabelled(data, "path", SNAPPY, LZO), lambda data: data[:-1] + b"E"],
                         ids=["LZO", "encrypted"])
def test_nothing_is_erased_beside_a_clone_that_cannot_be_decoded(tarn, need, tmp_path, change):
    need("pyarrow")
    lake = Lake(tmp_path / "lake")
    path, = lake.only_checkpoint()
    path.write_bytes(change(path.read_bytes()))
    assert tarn.json("vacuum", lake.top, "--trash", 0, code=3)["keys"] == []


def test_nothing_is_deleted_beside_a_clone_whose_log_is_a_link(tarn, tmp_path):
    lake = Lake(tmp_path / "lake")
    lake.clone.log.symlink_to(lake.clone.log.rename(tmp_path / "moved"))
    assert tarn.json("vacuum", lake.top, code=3)["keys"] == []


@pytest.mark.parametrize("denied", [f"{2:020}.json", "checkpoint.parquet"])
def test_a_file_that_the_store_denies_hides_no_other(tarn, need, bucket, proxy, tmp_path, denied):
    need("pyarrow")
    lake = Lake(tmp_path / "lake", f"{bucket.url}/t")
    lake.clone.checkpoint()
    lake.clone.commit(add(lake.path("extra")))
    for version in 1, 2:
        lake.source.commit_path(version).unlink()
    bucket.put_tree(lake.top)
    proxy.faults(error_rate=1, status=403, path=f"clone/_delta_log/.*{denied}")
    usage = json.loads(tarn.run("du", bucket.url, "--orphans", "any", "--json", code=None).stdout)
    clone, source = sorted(usage["tables"], key=lambda table: table["path"])
    assert denied in clone["refused"]
    assert source["classes"]["retained"]["files"] == 4
