"""Queries that take many neighbouring columns, each too narrow to show by itself that it is wanted."""

import os

import pytest

from tests.cache.helpers import KIB, MIB
from tests.cache.test_gaps import with_footer
from tests.cache.test_parquet import chunk_of, encode, make_rows, with_duckdb, with_polars, with_pyarrow

COLUMNS, GROUPS, ROWS = 200, 6, 2500
CHUNK, STEP = 8 * ROWS, 64 * KIB


@pytest.fixture(scope="module")
def rows(pa):
    return make_rows(pa, COLUMNS, GROUPS * ROWS)


@pytest.fixture(scope="module")
def wide(pq, rows):
    return encode(pq, rows, ROWS)


@pytest.mark.parametrize("abreast", [1, GROUPS], ids=["in turn", "in step"])
@pytest.mark.parametrize("first, last", [(0, COLUMNS - 1), (60, 139)], ids=["all", "middle"])
def test_a_run_of_narrow_columns_comes_in_few_requests(tarn, bucket, proxy, pq, wide, first, last, abreast):
    bucket.put("a.parquet", wide)
    path = with_footer(tarn.mount(bucket.url, "--reap", "off", "--metadata-ttl", "1h"), "a.parquet")
    proxy.settle()
    proxy.reset()
    starts = [chunk_of(pq, wide, group, first)[0] for group in range(GROUPS)]
    length = (last + 1 - first) * CHUNK
    with open(path, "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # the kernel then asks for no more than is read
        for group in range(0, GROUPS, abreast):
            for offset in range(0, length, STEP):
                for start in starts[group:group + abreast]:
                    assert os.pread(file.fileno(), STEP, start + offset) == wide[start + offset:][:STEP]
    traffic = proxy.settle()
    # In step, the row groups that get no guess follow the others read by read.
    unaided = abreast - 4 if abreast > 4 else 0
    assert traffic["requests"]["GET"] <= 12 * GROUPS + unaided * length // STEP
    assert traffic["bytes_down"] <= GROUPS * (length + 4 * STEP) + min(abreast + 1, 4) * length * 5 // 4


@pytest.mark.parametrize("engine", [pytest.param(with_duckdb, marks=pytest.mark.threaded), with_pyarrow, with_polars])
def test_an_engine_reads_most_columns_right_and_once(tarn, bucket, proxy, need, rows, wide, engine):
    bucket.put("a.parquet", wide)
    columns = rows.column_names[20:]
    got = engine(need, [str(tarn.mount(bucket.url) / "a.parquet")], columns)
    assert all(got[column].equals(rows[column]) for column in columns)
    assert proxy.settle()["bytes_down"] <= len(wide) + MIB


def test_tiny_row_groups_are_fetched_many_at_a_time(tarn, bucket, proxy, pa, pq):
    groups, length = 800, 8 * 500
    data = encode(pq, make_rows(pa, 4, groups * 500), 500)
    footer = pq.read_metadata(pa.BufferReader(data))
    bucket.put("a.parquet", data)
    path = with_footer(tarn.mount(bucket.url, "--reap", "off", "--metadata-ttl", "1h"), "a.parquet")
    with open(path, "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        for start in (footer.row_group(group).column(1).data_page_offset for group in range(groups)):
            assert os.pread(file.fileno(), length, start) == data[start:start + length]
    assert proxy.settle()["requests"]["GET"] <= 60


@pytest.mark.release
def test_a_reader_that_goes_round_a_row_group_larger_than_the_buffer_is_fetched_for(tarn, bucket, proxy, pa, pq):
    columns, length = 60, 2 * MIB
    column = make_rows(pa, 1, length // 8)[0]
    data = encode(pq, pa.table({f"c{n}": column for n in range(columns)}), length // 8)
    starts = [chunk_of(pq, data, 0, n)[0] for n in range(columns)]
    bucket.put("a.parquet", data)
    mount = tarn.mount(bucket.url, "--no-cache", "--reap", "off", "--metadata-ttl", "1h")
    with open(with_footer(mount, "a.parquet"), "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        for at in (start + offset for offset in range(0, length, STEP) for start in starts):
            assert os.pread(file.fileno(), STEP, at) == data[at:at + STEP]
    assert mount.stats()["cache"]["prefetch"]["used_bytes"] >= 0.96 * len(data)
    assert proxy.settle()["bytes_down"] <= 1.1 * len(data)
