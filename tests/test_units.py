"""Runs each cmocka program, so that one runner schedules and counts every test."""

import os
import subprocess

import pytest

from tests.support.tarn import ROOT

TESTS = ROOT / "tests"
PROGRAMS = sorted(str(path.relative_to(TESTS).with_suffix("")) for path in TESTS.rglob("test_*.c"))


@pytest.mark.threaded
@pytest.mark.parametrize("program", PROGRAMS)
def test_cmocka(tool, tmp_path, program):
    env = os.environ | {"TMPDIR": str(tmp_path), "TSAN_OPTIONS": f"suppressions={TESTS}/support/tsan.supp"}
    done = subprocess.run([tool(program)], cwd=ROOT, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, errors="replace", timeout=200)
    assert done.returncode == 0 and "[       OK ]" in done.stdout, done.stdout[-8000:]
    if "[  SKIPPED ]" in done.stdout:
        pytest.skip(done.stdout[-2000:])
