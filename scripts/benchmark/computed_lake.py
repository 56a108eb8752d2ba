"""A read-only bucket of Delta tables that is computed for each request, so that its size costs no memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from scripts.benchmark.vacuums import commit, file_name
from tests.fs.read.key_server import KeyServer

FILES_EACH = 1000
# Every table has the same log: one commit adds its files, and one removes a tenth of them.
LOG = dict([commit(0, range(FILES_EACH)), commit(1, (), range(FILES_EACH // 10))])
PATHS = sorted([*LOG, *map(file_name, range(FILES_EACH))])


class Keys(Sequence[str]):
    def __init__(self, tables: int) -> None:
        self.tables = tables

    def __len__(self) -> int:
        return self.tables * len(PATHS)

    def __getitem__(self, index: Any) -> Any:
        table, path = divmod(index, len(PATHS))
        return f"db{table // 100:04}/t{table:06}/{PATHS[path]}"


class ComputedLake(KeyServer):  # type: ignore[misc]  # tests carry no annotations
    def __init__(self, tables: int) -> None:
        super().__init__([])
        self.keys = Keys(tables)
        self.requests = 0

    def before(self, key: str) -> None:
        self.requests += 1

    def content(self, key: str) -> bytes:
        return LOG.get(key.split("/", 2)[2], b"")
