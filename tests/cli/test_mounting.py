"""Starting and ending a mount, and what goes wrong with either."""

import os
import signal
import stat
import subprocess

import pytest

from tests.support.servers import ACCESS_KEY, SECRET_KEY
from tests.support.tarn import NO_SERVER, is_mounted, is_running
from tests.support.waiting import wait_for


@pytest.mark.threaded
def test_unmount_returns_once_the_daemon_has_exited(tarn, lake):
    mount = tarn.mount(lake)
    assert (mount / "notes.txt").read_text() == "loose"
    mount.unmount()
    assert not is_running(mount.pid) and not is_mounted(mount.path)
    assert "not a Tarn mount" in tarn.run("unmount", mount, code=1).stderr


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_unmounts_even_with_a_file_open(tarn, lake, how):
    mount = tarn.mount(lake)
    fd = os.open(mount / "notes.txt", os.O_RDONLY | os.O_CLOEXEC)
    try:
        mount.kill(how)
    finally:
        os.closerange(fd, fd + 1)
    assert not is_mounted(mount.path)


def test_the_foreground_daemon_exits_with_0(tarn, lake, tmp_path):
    path = tmp_path / "with space"
    path.mkdir()
    with subprocess.Popen(tarn.command("mount", "-f", lake, path), env=tarn.env, stderr=subprocess.PIPE) as daemon:
        try:
            wait_for(lambda: is_mounted(path))
            assert tarn.json("stats", path)["pid"] == daemon.pid
            tarn.run("unmount", path)
        finally:
            daemon.terminate()
        assert b"mounted file://" in daemon.communicate()[1] and daemon.returncode == 0


def test_a_crashed_mount_is_named_mounted_over_and_unmounted(tarn, lake):
    first = tarn.mount(lake)
    first.kill()
    assert "has crashed" in tarn.run("du", first / "events", code=1).stderr
    second = tarn.mount(lake, at=first.path)
    assert (second / "notes.txt").read_text() == "loose"
    assert len(list((tarn.home / "state").rglob("control-*"))) == 1
    second.kill()
    tarn.run("unmount", f"{second}/")
    assert not is_mounted(second.path)


def test_a_mount_in_use_stays_unless_lazy(tarn, lake):
    mount = tarn.mount(lake)
    with open(mount / "notes.txt") as file:
        assert "is busy" in tarn.run("unmount", mount, code=1).stderr
        assert "not a mount point" in tarn.run("unmount", mount / "events", code=1).stderr
        tarn.run("unmount", "--lazy", mount)
        assert not is_mounted(mount.path) and file.read() == "loose"
    wait_for(lambda: not is_running(mount.pid))


def test_a_bad_mount_point_is_refused(tarn, lake, tmp_path):
    mount = tarn.mount(lake)
    (lake / "empty").mkdir()
    for path, code, cause in [(mount, 1, "already mounted"), (tmp_path / "none", 1, "does not exist"),
                              (tmp_path, 1, "not empty"), (lake / "notes.txt", 1, "is a file"),
                              (lake / "empty", 2, "inside the source")]:
        assert cause in tarn.run("mount", lake, path, code=code).stderr
    assert (mount / "notes.txt").read_text() == "loose"


def test_a_missing_fuse_device_names_the_remedy(tarn, lake, tmp_path):
    (tmp_path / "mnt").mkdir()
    script = 'mount -t tmpfs none /dev && exec "$@"'
    unshare = ["unshare", "-rm" if os.getuid() else "-m"]  # a chroot may not make user namespaces
    done = subprocess.run([*unshare, "sh", "-c", script, "sh", *tarn.command("mount", lake, tmp_path / "mnt")],
                          env=tarn.env, capture_output=True, text=True)
    assert done.returncode == 1 and "/dev/fuse is missing; run 'modprobe fuse'" in done.stderr


def test_a_source_that_cannot_be_listed_fails_the_mount(tarn, bucket, tmp_path):
    path = tmp_path / "mnt"
    path.mkdir()

    def failure(*args):
        message = tarn.run("mount", *args, path, code=1, timeout=30).stderr
        assert len(message.splitlines()) == 1 and SECRET_KEY[:-1] not in message and not is_mounted(path)
        return message

    assert "no-such-bucket" in failure("s3://no-such-bucket")
    assert "127.0.0.1:1" in failure(bucket.url, "--endpoint", NO_SERVER)
    assert str(tmp_path / "none") in failure(tmp_path / "none")
    tarn.env["AWS_SECRET_ACCESS_KEY"] = SECRET_KEY[:-1]
    assert "secret" in failure(bucket.url).lower()


def test_the_daemon_still_finds_a_file_of_keys_that_was_named_by_a_relative_path(tarn, bucket, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text(f"[default]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}")
    del tarn.env["AWS_ACCESS_KEY_ID"], tarn.env["AWS_SECRET_ACCESS_KEY"]
    tarn.env["AWS_SHARED_CREDENTIALS_FILE"] = "keys"
    monkeypatch.chdir(tmp_path)
    assert tarn.json("du", tarn.mount(bucket.url), "--references-from", bucket.url)["real_bytes"] == 0


def test_folders_and_the_control_socket_are_private(tarn, lake, tmp_path):
    folders = {name: tmp_path / name for name in ("state", "cache", "staging")}
    folders["state"].mkdir(0o755)
    mount = tarn.mount(lake, *(word for name, path in folders.items() for word in (f"--{name}-dir", path)))
    (mount / "new").write_text("new")
    for path in [*folders.values(), *folders["state"].iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_unmount_ends_a_mount_of_which_another_namespace_has_a_copy(tarn, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can make a mount namespace")
    (tmp_path / "store").mkdir()
    mount = tarn.mount(tmp_path / "store")
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", "echo; read _"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        tarn.run("unmount", mount, timeout=60)
        assert not os.path.exists(f"/proc/{mount.pid}/fd/0")


def test_the_log_is_whole_after_sigterm_though_nobody_reads_standard_error(tarn, lake, tmp_path):
    path = tmp_path / "mnt"
    path.mkdir()
    with subprocess.Popen(tarn.command("mount", "-f", lake, path), env=tarn.env, stderr=subprocess.PIPE) as daemon:
        daemon.stderr.close()
        try:
            wait_for(lambda: is_mounted(path))
            fd = os.open(path / "unfinished", os.O_WRONLY | os.O_CREAT)
            os.write(fd, b"half")
        finally:
            daemon.terminate()
    os.closerange(fd, fd + 1)
    log = tarn.logs()[0].read_text()
    assert daemon.returncode == 0
    assert "stopping on SIGTERM" in log and "unmounting" in log and "unfinished changes to unfinished" in log


def test_a_vacuum_finishes_though_nobody_reads_its_output(tarn, lake):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(tarn.command("vacuum", lake, "--verbose"), env=tarn.env, stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 1  # it could not write its report
    assert tarn.json("audit", lake)["entries"] and tarn.json("vacuum", lake, "--dry-run")["keys"] == []
