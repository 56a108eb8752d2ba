"""What the tests of Delta tables ask of Tarn again and again."""

import uuid

from tests.support.delta_log import rfc3339


def part(label):
    """The name that Spark would give a data file. One label always gives the same."""
    return f"part-00000-{uuid.uuid5(uuid.NAMESPACE_OID, str(label))}-c000.snappy.parquet"


def plan(tarn, table, *options, at=None):
    """The keys that a vacuum would delete, now or `at` a time."""
    when = [] if at is None else ["--as-of", rfc3339(at)]
    return set(tarn.json("vacuum", table.root, "--dry-run", *options, *when)["keys"])


def plan_any(tarn, table, *options, at=None):
    """The same where only a reference keeps an old file, whatever its name."""
    return plan(tarn, table, "--orphans", "any", *options, at=at)


def refusal(tarn, table):
    """Why a real vacuum refuses the table. It must delete nothing, though an old orphan tempts it."""
    table.put("orphan", at=0)
    before = table.files()
    report = tarn.json("vacuum", table.root, "--orphans", "any", code=3)
    assert report["keys"] == [] and table.files() == before
    return report["tables"][0]["refused"]
