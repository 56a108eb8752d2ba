"""Questions that the tests of several formats put to tarn."""

from datetime import datetime, timedelta, timezone


def after(**delta):
    """Options for the answer as it would be that much later."""
    return "--as-of", (datetime.now(timezone.utc) + timedelta(**delta)).isoformat()


def plan(tarn, target, *options):
    """The keys that a vacuum would delete."""
    return set(tarn.json("vacuum", target, "--dry-run", *options)["keys"])


def refusal(tarn, target, *options):
    """Why a real vacuum refuses the first table, having deleted nothing."""
    done = tarn.json("vacuum", target, *options, code=3)
    assert done["keys"] == []
    return done["tables"][0]["refused"]


def notes(tarn, target, *options):
    return "\n".join(tarn.json("vacuum", target, "--dry-run", *options)["tables"][0]["notes"])


def files_in(folder):
    """Every file below the folder, but for Tarn's own."""
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file() and "_tarn" not in path.parts}
