"""Delta tables in a bucket whose garbage is due at once."""

import uuid

from tests.support.delta_log import DeltaLog, remove
from tests.support.waiting import wait_for

# Objects in a bucket cannot be backdated.
AT_ONCE = ("--retain", "0s", "--force")
REAP = ("--reap", "on", "--reap-interval", "200ms", *AT_ONCE)


def writers_name(seed):
    """A name that a Delta writer could have given, so that the file can be an orphan."""
    return f"part-00000-{uuid.uuid5(uuid.NAMESPACE_OID, str(seed))}-c000.snappy.parquet"


def dead_table(root, dead, **options):
    """Version 1 has `dead` files, and version 2 replaces them all by live.parquet. Returns it and their names."""
    table = DeltaLog(root, **options)
    names = [f"dead-{n:04}.parquet" for n in range(dead)]
    table.commit(*(table.write(name, name.encode()) for name in names))
    table.commit(*map(remove, names), table.write("live.parquet"))
    return table, names


def put_dead_table(bucket, folder, name, dead):
    """The same in a bucket. Returns the keys of the dead files."""
    table, names = dead_table(folder / "tables" / name, dead)
    bucket.put_tree(table.root, f"{name}/")
    return {f"{name}/{file}" for file in names}


def wait_until_due(tarn, target, files):
    """The store's clock is known only to the second, so a removal takes a moment to be in the past."""
    wait_for(lambda: tarn.json("vacuum", target, "--dry-run", *AT_ONCE)["files"] == files, "the garbage to be due",
             step=0.3)
