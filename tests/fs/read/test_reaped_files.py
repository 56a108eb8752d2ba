"""How a vacuum inside the mount shows in it."""

import os

import pytest

from tests.support.delta_log import DeltaLog, ago, remove
from tests.support.waiting import wait_for


@pytest.mark.threaded
def test_a_reaped_file_leaves_at_once_and_an_open_one_waits(tmp_path, tarn):
    table = DeltaLog(tmp_path / "store/t")
    table.commit(table.write("p=1/closed"), table.write("p=1/open"), table.write("p=2/alone"))
    table.commit(remove("p=1/closed"), remove("p=1/open"), remove("p=2/alone"), table.write("p=1/live"),
                 at=ago(days=30))
    mount = tarn.mount(tmp_path / "store", "--metadata-ttl", "1h", "--reap", "off")
    root = mount / "t"
    assert os.listdir(root) == ["_delta_log", "p=1", "p=2"]
    assert [(root / "p=1" / name).read_bytes() for name in os.listdir(root / "p=1")] == [b"data"] * 3

    with open(root / "p=1/open", "rb") as file:
        wait_for(lambda: mount.stats()["fs"]["open_files"] == 1, "the other files to be released")
        assert tarn.json("vacuum", root)["keys"] == ["p=1/closed", "p=2/alone"]
        assert not os.access(root / "p=1/closed", os.F_OK)
        assert not (root / "p=1/closed").exists()
        assert os.listdir(root / "p=1") == ["live", "open"]
        assert "p=2" not in os.listdir(root)
        assert file.read() == b"data"
    wait_for(lambda: tarn.json("vacuum", root)["keys"] == ["p=1/open"], "the file to go once it is closed")
    assert os.listdir(root / "p=1") == ["live"]
