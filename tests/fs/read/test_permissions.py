"""Other users, with and without --allow-other."""

import os
import stat
import subprocess

import pytest

OWNER, OTHER = 4001, 4002

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


@pytest.fixture
def source(tmp_path):
    (tmp_path / "store/d").mkdir(parents=True)
    (tmp_path / "store/d/file").write_text("data")
    return tmp_path / "store"


def succeeds(mount, script, user, group=None):
    done = subprocess.run(["sh", "-ec", script], cwd=mount, user=user, group=group or user, extra_groups=[],
                          capture_output=True, text=True, timeout=60, env={"PATH": os.environ["PATH"]})
    assert done.returncode == 0 or "Permission denied" in done.stderr or "not permitted" in done.stderr, done.stderr
    return done.returncode == 0


def test_a_mount_is_its_owners_alone_by_default(source, tarn):
    assert not succeeds(tarn.mount(source), "cat d/file", OTHER)


def test_the_kernel_checks_the_mounts_owner_and_modes(source, tarn):
    mount = tarn.mount(source, "--allow-other", "--uid", OWNER, "--gid", OWNER, "--file-mode", "640")
    info = (mount / "d/file").stat()
    assert (info.st_uid, info.st_gid, stat.S_IMODE(info.st_mode)) == (OWNER, OWNER, 0o640)
    assert succeeds(mount, "cat d/file; echo new > d/new", OWNER)
    assert succeeds(mount, "cat d/file", OTHER, group=OWNER)
    for script in ["cat d/file", "echo x > d/file", "rm -f d/file", "mkdir d/e", "chmod 666 d/file"]:
        assert not succeeds(mount, script, OTHER)
    assert (source / "d/file").read_text() == "data"


def test_what_a_user_makes_stays_theirs(source, tarn):
    mount = tarn.mount(source, "--allow-other", "--dir-mode", "777", "--metadata-ttl", "0")
    assert succeeds(mount, "mkdir tmp; echo secret > tmp/f; chmod 4600 tmp/f; mv tmp/f tmp/g; mv tmp out", OWNER)
    info = (mount / "out/g").stat()
    assert (info.st_uid, info.st_gid, stat.S_IMODE(info.st_mode)) == (OWNER, OWNER, 0o600)
    assert (mount / "out").stat().st_uid == OWNER
    assert succeeds(mount, "cat out/g", OWNER)
    assert not succeeds(mount, "cat out/g", OTHER)
    assert not succeeds(mount, "echo x > out/h", OTHER)
