"""What the tests of Delta tables ask of Tarn again and again."""

from tests.support.delta_log import rfc3339


def plan(tarn, table, *options, at=None):
    """The keys that a vacuum would delete, now or `at` a time."""
    when = [] if at is None else ["--as-of", rfc3339(at)]
    return set(tarn.json("vacuum", table.root, "--dry-run", *options, *when)["keys"])


def refusal(tarn, table):
    """Why a real vacuum refuses the table. It must delete nothing, though an old orphan tempts it."""
    table.put("orphan", at=0)
    before = table.files()
    report = tarn.json("vacuum", table.root, code=3)
    assert report["keys"] == [] and table.files() == before
    return report["tables"][0]["refused"]
