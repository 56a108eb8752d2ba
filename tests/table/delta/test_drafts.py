"""A commit that is not in the log yet, and may already be acknowledged, keeps what it adds."""

import json

import pytest

from tests.gc.relay import Relay
from tests.support.delta_checks import plan_any, refusal
from tests.support.delta_log import DeltaLog, add, ago, cdc, deletion_vector, remove
from tests.support.waiting import wait_for

ID = "0b7e1a52-6c1d-4f0e-9a43-5d2c8e7f1b90"
SPARK = ".tmp/{version:020}.json." + ID
NAMES = [SPARK, f"_commit_{ID}.json.tmp", ".{version:020}.json." + ID + ".tmp", "{version:020}.json#1",
         "_staged_commits/{version:020}." + ID + ".json"]
NO_GRACE = ("--retain", "0s", "--force", "--trash", 0)


@pytest.fixture
def table(tmp_path):
    table = DeltaLog(tmp_path / "lake/t")
    table.commit(table.write("expired"), table.write("restored"))
    table.commit(remove("expired"), remove("restored"))
    return table


def draft(table, *actions, name=SPARK):
    text = "".join(json.dumps(action) + "\n" for action in actions)
    return table.put("_delta_log/" + name.format(version=table.version + 1), text.encode())


@pytest.mark.parametrize("name", NAMES)
def test_a_draft_keeps_its_files_until_another_commit_takes_its_place(tarn, make_tarn, table, name):
    key, vector = deletion_vector(1)
    drafted = {"new", "_change_data/c", key}
    for path in drafted:
        table.put(path)
    assert plan_any(tarn, table) == {"expired", "restored"} | drafted
    draft(table, add("new", deletionVector=vector), add("restored"), add("absent"), cdc("_change_data/c"), name=name)
    for host in tarn, tarn, make_tarn():
        assert plan_any(host, table) == {"expired"}
    assert tarn.json("why", table.root / "new")["class"] == "pending"
    assert tarn.json("du", table.root)["logical_bytes"] == 0
    table.commit(at=ago(days=50))
    assert plan_any(tarn, table) == {"expired", "restored"} | drafted
    assert tarn.json("why", table.root / "new")["class"] == "unmanaged"


def test_a_draft_that_becomes_the_commit(tarn, table):
    adding = table.write("new")
    draft(table, adding)
    table.put(f"_delta_log/{table.version:020}.crc", b'{"numFiles": 0}')
    assert "new" not in plan_any(tarn, table)
    table.commit(adding)
    assert tarn.json("why", table.root / "new")["class"] == "live"
    table.commit(remove("new"))
    assert "new" in plan_any(tarn, table)


def test_a_clones_draft_keeps_the_files_of_its_source(tarn, table):
    clone = DeltaLog(table.root.parent / "clone")
    path = draft(clone, add(f"file://{table.root}/restored"))
    assert tarn.json("vacuum", table.root.parent, "--dry-run")["keys"] == ["t/expired"]
    path.unlink()
    assert set(tarn.json("vacuum", table.root.parent, "--dry-run")["keys"]) == {"t/expired", "t/restored"}


def test_a_draft_that_cannot_be_read_stops_every_delete(tarn, table):
    path = draft(table, add("restored"), add("expired"))
    path.write_bytes(path.read_bytes()[:-100])
    done = tarn.json("vacuum", table.root)
    assert done["keys"] == [] and "cannot be read" in done["tables"][0]["notes"][0]
    draft(table, add("x", deletionVector={"storageType": "r", "pathOrInlineDv": "v"}))
    assert "storage type" in refusal(tarn, table)
    table.commit()
    assert plan_any(tarn, table) == {"expired", "restored", "orphan"}


def test_settled_drafts_are_never_fetched_and_others_once(tarn, bucket, proxy, table):
    for _ in range(5):
        draft(table, add("restored"))
        table.commit()
    draft(table, add("restored"))
    bucket.put_tree(table.root, "t/")
    proxy.reset()
    for _ in range(2):
        tarn.run("du", f"{bucket.url}/t")
    assert len([path for kind, path in proxy.control("GET", "/__log") if kind == "GET" and ID in path]) == 1


@pytest.mark.parametrize("strays", [0, 200], ids=["short log", "long log"])
@pytest.mark.parametrize("name", NAMES[:2])
def test_a_draft_that_comes_during_a_pass_is_seen(tarn, server, bucket, table, name, strays):
    for number in range(strays):
        table.put(f"_delta_log/.tmp/{0:020}.json.{number}")
    bucket.put_tree(table.root, "t/")
    url = f"{bucket.url}/t"
    wait_for(lambda: tarn.json("vacuum", url, "--dry-run", *NO_GRACE)["files"] == 2)  # by the store's clock
    commit, late = table.commit(), draft(table, add("restored"), name=name)
    bucket.put(f"t/_delta_log/{commit.name}", commit.read_bytes())
    with Relay(tarn, server) as relay:
        relay.intercept = lambda request: request.path.endswith(commit.name) and bucket.put(
            f"t/{late.relative_to(table.root)}", late.read_bytes())
        tarn.run("vacuum", url, *NO_GRACE, code=None)
        tarn.run("vacuum", url, *NO_GRACE)
    assert bucket.keys() & {"t/expired", "t/restored"} == {"t/restored"}
