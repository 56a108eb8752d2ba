"""Drives a store through store_tool."""

import json
import subprocess

EVERYTHING = -1


class Refusal(Exception):
    """A failed request: `code` is the name of an err_code without ERR_."""

    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code, self.message = code, message


def refusal(call, *args, **kwargs):
    """The Refusal that the call must raise."""
    try:
        result = call(*args, **kwargs)
    except Refusal as failure:
        return failure
    raise AssertionError(f"succeeded with {result!r}")


class Store:
    """store("head", key="a") sends one request, and returns its result or raises Refusal."""

    def __init__(self, program, host, source, options, launcher=(), **popen):
        self.scratch = host.home / "scratch"
        self.log_path = host.home / "store_tool.log"
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen([*launcher, program, str(source), json.dumps(options)], env=host.env,
                                            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True,
                                            **popen)

    def answer(self):
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise Refusal(reply["error"], reply["message"])
        return reply["result"]

    def __call__(self, op, **fields):
        print(json.dumps({"op": op, **fields}), file=self.process.stdin, flush=True)
        return self.answer()

    def close(self):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def send(self, op, data, **fields):
        """A request whose body is a range of a file."""
        self.scratch.write_bytes(b"before" + data + b"after")
        return self(op, file=str(self.scratch), offset=len(b"before"), length=len(data), **fields)

    def put(self, key, data=b"", **fields):
        return self.send("put", data, key=key, **fields)

    def get(self, key, offset=0, length=EVERYTHING, **fields):
        self("get", key=key, offset=offset, length=length, file=str(self.scratch), **fields)
        return self.scratch.read_bytes()

    def received(self):
        """What the last GET gave its sink."""
        return self.scratch.read_bytes()

    def pages(self, op, prefix, **fields):
        pages = [self(op, key=prefix, **fields)]
        while pages[-1]["next"] is not None:
            pages.append(self(op, key=prefix, token=pages[-1]["next"], **fields))
        return pages

    def objects(self, prefix="", **fields):
        return [item for page in self.pages("list", prefix, **fields) for item in page["objects"]]

    def keys(self, prefix="", **fields):
        return [item["key"] for item in self.objects(prefix, **fields)]

    def folders(self, prefix="", **fields):
        return [name for page in self.pages("list", prefix, by_folder=True, **fields) for name in page["folders"]]

    def items(self, op, prefix="", **fields):
        return [item for page in self.pages(op, prefix, **fields) for item in page["items"]]

    def upload(self, key, parts, token=None):
        """Begins an upload and sends its parts. Returns the fields of the request that completes it."""
        upload = self("begin", key=key, token=token)
        receipts = [self.send("part", data, key=key, upload=upload, number=n) for n, data in enumerate(parts, 1)]
        return {"key": key, "upload": upload, "parts": receipts, "token": token}
