"""Random logs, against an independent implementation of Delta's vacuum."""

import random
import runpy

import pytest

from tests.support.delta_checks import plan_any
from tests.support.delta_log import DAY, DeltaLog, add, ago, cdc, deletion_vector, remove, rfc3339, set_time

FOLDERS = ["", "_p=1/", "p=a b%3A/", "_hidden/", "é+/"]
KINDS = ["classic", "multipart", "v2-json", "v2-parquet", "v2-classic"]


def random_commit(rng, table, names):
    def new_file(folder=None):
        key = f"{rng.choice(FOLDERS) if folder is None else folder}{next(names)}"
        table.put(key)
        return key

    def as_kind(make, action, **fields):
        body, = action.values()
        return make("", path=body["path"], **{"deletionVector": body.get("deletionVector"), **fields})

    actions = [add(new_file()) for _ in range(rng.randrange(4))]
    for action in rng.sample(list(table.live.values()), min(len(table.live), rng.randrange(3))):
        actions.append(as_kind(remove, action))
        if rng.random() < 0.4:
            key, vector = deletion_vector(next(names), prefix=rng.choice(["", "Xq"]))
            table.put(key)
            actions.append(as_kind(add, action, deletionVector=vector))
    if table.tombstones and rng.random() < 0.3:
        actions.append(as_kind(add, rng.choice(list(table.tombstones.values()))))
    if rng.random() < 0.3:
        actions.append(cdc(new_file("_change_data/")))
    if rng.random() < 0.2:
        new_file()
    rng.shuffle(actions)
    table.commit(*actions, at=table.time + rng.randrange(1, 3 * DAY))


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.release) for n in range(2, 8))])
def test_tarn_agrees_with_the_oracle(tarn, make_tarn, need, shared, tmp_path, seed):
    need("pyarrow")
    oracle = runpy.run_path(str(need(shared / "tools/delta_oracle.py")))["expected"]
    rng, names = random.Random(seed), iter(range(10_000))
    table = DeltaLog(tmp_path / "t", at=ago(days=200), partition_by=["_p"])
    checkpoints, reclaimed = [], set()
    for _ in range(4):
        for _ in range(rng.randrange(2, 9)):
            random_commit(rng, table, names)
            if rng.random() < 0.25:
                table.checkpoint(rng.choice(KINDS))
                checkpoints.append(table.version)
        if checkpoints and rng.random() < 0.5:
            table.trim(below=rng.choice(checkpoints) - rng.randrange(3))
        if seed % 2:
            for key in table.files():
                set_time(table.root / key, 0)

        now = table.time + rng.randrange(1, 9 * DAY)
        expected = oracle(table.root, rfc3339(now), real_mtimes=True)
        assert not expected["refuse"]
        assert plan_any(make_tarn(), table, at=now) == set(expected["reclaim"])
        reclaimed.update(expected["reclaim"])
        # A catalog remembers change data whose commit has been cleaned up.
        remembered = plan_any(tarn, table, at=now) ^ set(expected["reclaim"])
        assert all(key.startswith("_change_data/") and key in expected["reclaim"] for key in remembered)
        assert tarn.json("du", table.root)["classes"]["live"]["files"] == len(expected["live"])
    assert reclaimed
