"""A local directory's symbolic links show as links."""

import os

import pytest


@pytest.mark.parametrize("crowd", [0, 1100], ids=["from a listing", "found by name"])
def test_a_partition_that_is_a_link_keeps_its_files(tarn, tmp_path, crowd):
    for folder in ("store/t/p=0", "outside"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "part").write_text(folder)
    table = tmp_path / "store/t"
    for number in range(crowd):
        (table / f"a{number}").touch()
    for name, target in {"p=1": "p=0", "p=2": tmp_path / "outside", "p=3": "../../outside", "q": "nowhere"}.items():
        (table / name).symlink_to(target)
    mount = tarn.mount(tmp_path / "store")
    assert [(mount / f"t/p={n}/part").read_text() for n in range(4)] == ["store/t/p=0"] * 2 + ["outside"] * 2
    assert [entry.name for entry in os.scandir(mount / "t") if entry.is_symlink()] == ["p=1", "p=2", "p=3", "q"]
    assert [os.readlink(mount / "t" / name) for name in ("p=1", "q")] == ["p=0", "nowhere"]
    os.unlink(mount / "t/p=2")
    assert not os.path.lexists(table / "p=2") and (tmp_path / "outside/part").exists()
