"""SeaweedFS on loopback: the second S3 server that the tests run on, and a REST catalog."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.servers import ACCESS_KEY, SECRET_KEY, TOOLS, Bucket, Server, free_port, request
from tests.support.waiting import wait_for


class Seaweed(Server):
    PROGRAM = TOOLS / "engines/bin/weed"

    def __init__(self, folder):
        folder = Path(folder)
        (folder / "data").mkdir(parents=True, exist_ok=True)
        (folder / "s3.json").write_text(json.dumps({"identities": [{
            "name": "tester", "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"]}]}))
        names = [f"{part}.{port}" for part in ("master", "volume", "filer", "s3") for port in ("port", "port.grpc")]
        names.append("s3.port.iceberg")
        free = set()
        while len(free) < len(names):
            free.add(free_port())
        ports = dict(zip(names, free))
        self.port = ports["s3.port"]
        self.catalog = f"http://127.0.0.1:{ports['s3.port.iceberg']}"
        self._sockets = [Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock")
                         for name, port in ports.items() if name.endswith("grpc")]
        options = {
            **ports, "dir": "data", "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256, "master.raftHashicorp": "true", "volume.max": 2000,
            "volume.minFreeSpace": "10MiB", "filer.localSocket": "filer.sock", "s3": "true", "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
        }
        # Each bucket gets volumes of its own, seven at once unless told otherwise.
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder),
               "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with open(folder / "weed.log", "ab") as log:
            self.process = subprocess.Popen(
                [self.PROGRAM, "server", *(f"-{name}={value}" for name, value in options.items())],
                cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            wait_for(self._ready, "SeaweedFS to start")
            for _ in range(2):  # a new master takes many seconds to grant its second volume
                Bucket(self).put("ready", b"yes")
        except BaseException:
            self.stop()
            raise

    def stop(self):
        super().stop()
        for path in self._sockets:
            path.unlink(missing_ok=True)

    def _ready(self):
        assert self.process.poll() is None, "SeaweedFS has exited"
        try:
            return request(self.port, "GET", "/healthz")[0] == 200
        except OSError:
            return False
