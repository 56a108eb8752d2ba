"""Queries over many small Parquet files: which footers are fetched ahead, and how much of each."""

import io
import os
import random
import time

import pytest

from tests.cache.helpers import KIB, PIECE, downloaded, noise, pread
from tests.support.waiting import wait_for


def encode(pa, pq, size):
    out = io.BytesIO()
    pq.write_table(pa.table({"c": [noise(size)]}), out, compression="none", write_statistics=False)
    return out.getvalue()


def fetched(proxy):
    return {path.partition("/t/")[2] for kind, path in proxy.control("GET", "/__log") if kind == "GET"}


@pytest.fixture
def table(bucket, tarn, pa, pq):
    """The mounted table, and the names of its files in an order like a log's."""
    names = [f"p={folder}/{n:03}.parquet" for folder in range(3) for n in range(100)]
    log = {f"t/_delta_log/{n:020}.json": b"{}" for n in range(3)}
    bucket.put_many(dict.fromkeys((f"t/{name}" for name in names), encode(pa, pq, 100)) | log)
    mount = tarn.mount(bucket.url, "--reap", "off", "--metadata-ttl", "1h")
    assert len(list((mount / "t").rglob("*.parquet"))) == len(names)
    return mount / "t", random.Random(1).sample(names, len(names))


@pytest.mark.release
def test_a_query_in_the_order_of_a_log_gets_the_rest_of_its_partitions(proxy, table):
    root, names = table
    wanted = [name for name in names if not name.startswith("p=2")]
    for name in wanted[:12]:
        (root / name).read_bytes()
    assert len(fetched(proxy)) <= 30
    for name in wanted[12:60]:
        (root / name).read_bytes()
    wait_for(lambda: fetched(proxy) >= set(wanted), "the files that were not read yet")
    assert len(fetched(proxy)) <= len(wanted) + 20


def test_a_footer_is_fetched_as_far_back_as_the_last_reader_looked(tarn, bucket, proxy, pa, pq):
    data = encode(pa, pq, 5 * PIECE + 20 * KIB)
    bucket.put_many({f"{name}.parquet": data for name in "ab"})
    mount = tarn.mount(bucket.url, "--reap", "off", "--metadata-ttl", "1h")
    for name in "ab":
        downloaded(proxy)
        assert pread(mount / f"{name}.parquet", 8, len(data) - 8) == data[-8:]
        wait_for(lambda: mount.stats()["cache"]["footers"] == "ab".index(name) + 1, "the footer to be parsed")
    assert downloaded(proxy) == len(data) % PIECE


@pytest.mark.parametrize("second, ahead", [("day=11", range(12, 18)), ("day=12", []), ("more", [])])
def test_opens_in_two_neighbouring_partitions_fetch_the_next_files(tarn, bucket, proxy, pa, pq, second, ahead):
    folders = [*(f"day={n}" for n in range(10, 30)), "more"]
    bucket.put_many({f"t/{folder}/{n}.parquet": encode(pa, pq, 100) for folder in folders for n in range(2)})
    mount = tarn.mount(bucket.url, "--reap", "off", "--metadata-ttl", "1h")
    assert len(list((mount / "t").rglob("*.parquet"))) == 2 * len(folders)
    opened = {f"{second}/1.parquet", "day=29/1.parquet" if second == "more" else "day=10/1.parquet"}
    wait_for(lambda: fetched(proxy), "the schema")
    for name in sorted(opened):
        open(mount / "t" / name, "rb").close()
    proxy.settle()
    guessed = {f"day={day}/{n}.parquet" for day in ahead for n in range(2)}
    assert fetched(proxy) == {"day=10/0.parquet", *opened, *guessed}


@pytest.mark.release
def test_a_long_walk_of_partitions_is_fetched_ever_further_ahead(tarn, bucket, proxy, pa, pq):
    names = [f"day={n}/0.parquet" for n in range(100, 300)]
    bucket.put_many(dict.fromkeys((f"t/{name}" for name in names), encode(pa, pq, 100)))
    mount = tarn.mount(bucket.url, "--reap", "off", "--metadata-ttl", "1h")
    assert len(list((mount / "t").rglob("*.parquet"))) == len(names)
    leads = []
    for count, name in enumerate(names[:90], 1):
        open(mount / "t" / name, "rb").close()
        proxy.settle()
        leads.append(len(fetched(proxy)) - count)
        assert leads[-1] <= max(12, count // 2)
    assert max(leads) >= 30


@pytest.mark.parametrize("folder, others, expected", [
    ("day={}", {}, {"day=10/0.parquet"}), ("d{}", {}, set()), ("day={}", {f"t/_delta_log/{0:020}.json": b"{}"}, set())],
    ids=["partitions", "plain folders", "a table with a log"])
def test_a_walk_of_partitions_fetches_the_schema(tarn, bucket, proxy, pa, pq, folder, others, expected):
    names = ["0.parquet", "1.parquet", ".0.parquet.crc"]
    folders = [folder.format(n) for n in range(10, 30)]
    bucket.put_many({f"t/{folder}/{name}": encode(pa, pq, 100) for folder in folders for name in names} | others)
    mount = tarn.mount(bucket.url, "--reap", "off", "--metadata-ttl", "1h")
    assert len(list((mount / "t").rglob("*.parquet"))) == 2 * len(folders)
    wait_for(lambda: fetched(proxy) >= expected, "the first file")
    proxy.settle()
    assert fetched(proxy) == expected


@pytest.mark.parametrize("listed, first, ahead", [(True, 0, range(1, 9)), (True, 1, []), (False, 0, [])])
def test_the_first_file_of_a_listed_folder_brings_the_next_footers(tarn, bucket, proxy, pa, pq, listed, first, ahead):
    bucket.put_many({f"t/part-{n:02}.parquet": encode(pa, pq, 100) for n in range(20)} | {"t/_SUCCESS": b""})

    def open_promptly():
        """False if the machine paused between the listing and the open."""
        mount = tarn.mount(bucket.url, "--reap", "off", "--metadata-ttl", "1h")
        proxy.settle()
        proxy.reset()
        start = time.monotonic()
        assert not listed or len(os.listdir(mount / "t")) == 21
        open(mount / f"t/part-{first:02}.parquet", "rb").close()
        proxy.settle()
        return len(fetched(proxy)) > 1 or not ahead or time.monotonic() - start < 0.45

    wait_for(open_promptly, "an open that follows its listing")
    assert fetched(proxy) == {f"part-{n:02}.parquet" for n in [first, *ahead]}


@pytest.mark.release
def test_a_guess_that_the_cache_could_not_keep_is_not_made_again(tarn, bucket, proxy, pa, pq):
    names = [f"{n:03}.parquet" for n in range(300)]
    bucket.put_many(dict.fromkeys((f"t/{name}" for name in names), encode(pa, pq, 150 * KIB)) | {
        f"t/_delta_log/{0:020}.json": b"{}"})
    mount = tarn.mount(bucket.url, "--cache-size", "0", "--memory-cache-size", "1M", "--reap", "off",
                       "--metadata-ttl", "1h")
    assert len(list((mount / "t").rglob("*.parquet"))) == len(names)
    for name in random.Random(1).sample(names, 130):
        (mount / "t" / name).read_bytes()
    assert proxy.settle()["requests"]["GET"] <= len(names) + 2 * 130
