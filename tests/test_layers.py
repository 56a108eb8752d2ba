"""scripts/check-layers fails on each kind of fault, and on nothing else."""

import subprocess

import pytest

from tests.support.tarn import ROOT


def check(folder, path, text):
    (folder / path).parent.mkdir(parents=True)
    (folder / path).write_text(f"/* Two lines\n * about _delta_log. */\n{text}\n")
    return subprocess.run([ROOT / "scripts/check-layers", path], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("path, text, message", [
    ("base/a.c", '#include "backend/store.h"', ":3: base/ may not include backend/store.h"),
    ("table/delta/a.c", '#include "gc/gc.h"', "table/ may not include"),
    ("cache/a.h", "#include <table/role.h>", "cache/ may not include"),
    ("gc/plan/a.c", '#include "cache/cache.h"', "gc/ may not include"),
    ("serve/a.c", '#include "fs/fs.h"', "serve/ may not include"),
    ("base/a.c", '#include "base/../gc/gc.h"', "not a path from the root"),
    ("gc/index/a.c", '#include "gc/plan/classify.h"', "comes later"),
    ("gc/model/a.h", '#include "gc/discover/finder.h"', "comes later"),
    ("gc/reaper/a.c", '#include "gc/gc.h"', "comes later"),
    ("gc/stray.c", "", "belongs in one of the stages"),
    ("gc/other/a.c", "", "belongs in one of the stages"),
    ("fs/a.c", 'char *a = "/*", *b = "_delta_log/", *c = "*/";', ":3: only table/ may know a format's name: delta"),
    ("fs/a.c", 'char *a = "_SUCCESS";', "name: _SUCCESS"),
    ("gc/plan/a.c", 'char *a = ".metadata.json";', "name: metadata.json"),
    ("cache/a.c", "bool is_iceberg;", "name: iceberg"),
    ("cli/du.c", 'char *a = "one StarRocks partition";', "name: StarRocks"),
    ("cli/options.c", 'char *a = "hudi";', "name: hudi"),
    ("base/codec/parquet.c", 'char *a = "version-hint.text";', "name: version-hint"),
])
def test_a_fault_is_named(tmp_path, path, text, message):
    done = check(tmp_path, path, text)
    assert done.returncode == 1 and done.stderr.startswith(path) and message in done.stderr


@pytest.mark.parametrize("path, text", [
    ("gc/delete/a.c", '#include "gc/plan/classify.h"\n#include "table/format.h"\n#include <sys/param.h>'),
    ("gc/gc.c", '#include "gc/gc.h"\n#include "gc/reaper/reaper.h"'),
    ("table/a.c", 'char *a = "_delta_log/";'),
    ("cli/options.c", 'char *a = "delete from an Iceberg table";'),
    ("base/codec/parquet.c", "int a = PARQUET_DELTA_BINARY_PACKED;"),
    ("fs/a.c", "int balance = EXIT_SUCCESS;"),
    ("tests/a.c", '#include "cli/job.h"\nchar *a = "_delta_log/";'),
])
def test_what_is_allowed_passes(tmp_path, path, text):
    done = check(tmp_path, path, text)
    assert (done.returncode, done.stderr) == (0, "")
