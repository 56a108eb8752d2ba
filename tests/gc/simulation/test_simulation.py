"""The seeded simulation of docs/simulation.md."""

import os
import subprocess
import tempfile

import pytest

from tests.support.tarn import BUILD, ROOT

SEEDS = 30 if BUILD.name == "asan" else 150


@pytest.fixture
def simulate(tool, tmp_path):
    """simulate(*arguments) gives the story, and the figures of the last line. A seed that fails fails the test."""

    def run(*arguments):
        with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else tmp_path) as folder:
            done = subprocess.run([tool("gc/simulation/simulate_tool"), *map(str, arguments)], text=True,
                                  env=os.environ | {"TMPDIR": folder}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode != 0:
            pytest.fail(done.stdout, pytrace=False)
        *story, figures = done.stdout.splitlines()
        return story, {name: float(value) for name, value in (pair.split("=") for pair in figures.split())}

    return run


@pytest.mark.parametrize("first", [1, 1 + SEEDS])
def test_no_seed_breaks_a_rule(simulate, first):
    _, figures = simulate(first, SEEDS)
    assert figures["seeds"] == SEEDS and figures["failed"] == 0
    assert min(figures["trashed"], figures["expired"]) > SEEDS and figures["kills"] > 0
    assert min(figures["expiries"], figures["cleaned"], figures["rules"]) > 0


def test_a_seed_replays_exactly_whatever_ran_before(simulate):
    together, _ = simulate("--requests", 1, 6)
    assert together == [line for seed in range(1, 7) for line in simulate("--requests", seed, 1)[0]]
    assert any("_tarn/trash/" in line for line in together)


@pytest.mark.release
def test_every_rule_has_a_patch_that_takes_it_out():
    patches = sorted((ROOT / "tests/gc/simulation/without").glob("rule-*.patch"))
    assert {int(patch.name.split("-")[1]) for patch in patches} == set(range(1, 12))
    for patch in patches:
        done = subprocess.run(["patch", "--dry-run", "--force", "--fuzz=0", "-p1", "--input", patch], cwd=ROOT,
                              capture_output=True, text=True)
        assert done.returncode == 0, f"{patch.name} no longer applies:\n{done.stdout}"
