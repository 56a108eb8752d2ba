"""Real servers for Iceberg catalogs, on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support.servers import TOOLS, Server, free_port, request
from tests.support.waiting import wait_for


class Postgres:
    """Debian's PostgreSQL, which asks for PASSWORD. It will not run as root, so root runs it as `postgres`."""

    PROGRAM = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=Path("/usr/lib/postgresql/postgres"))
    PASSWORD = "tarn-test-password-4711"

    def __init__(self, _):
        self.folder = Path(tempfile.mkdtemp(prefix="tarn-postgres-"))
        (self.folder / "password").write_text(self.PASSWORD)
        process = {"cwd": self.folder, "env": {"LC_ALL": "C"}, "stdin": subprocess.DEVNULL}
        if os.geteuid() == 0:
            user = pwd.getpwnam("postgres")
            process |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in self.folder, self.folder / "password":
                os.chown(path, user.pw_uid, user.pw_gid)
        subprocess.run([self.PROGRAM.with_name("initdb"), "--pgdata=data", "--username=lake", "--pwfile=password",
                        "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"], check=True, capture_output=True,
                       **process)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}/postgres"
        log = self.folder / "log"
        with open(log, "ab") as out:
            self.process = subprocess.Popen(
                [self.PROGRAM, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"],
                stdout=out, stderr=out, **process)
        wait_for(lambda: "ready to accept" in log.read_text() or self.process.poll() is not None, "PostgreSQL to start")
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)


class Moto(Server):
    """Answers as Glue."""

    PROGRAM = TOOLS / "iceberg/bin/moto_server"

    def __init__(self, folder):
        self.port = free_port()
        with open(folder / "moto.log", "ab") as log:
            self.process = subprocess.Popen(
                [self.PROGRAM, "--host", "127.0.0.1", "--port", str(self.port)], stdin=subprocess.DEVNULL,
                env={"HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"}, stdout=log, stderr=log)
        wait_for(self._ready, "moto to start", timeout=180)

    def _ready(self):
        assert self.process.poll() is None, "moto has exited"
        try:
            return request(self.port, "GET", "/moto-api/")[0] == 200
        except OSError:
            return False
