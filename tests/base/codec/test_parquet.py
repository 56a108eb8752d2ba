"""The Parquet reader against files that pyarrow and DuckDB wrote."""

import json
import random
import subprocess

import pytest

from tests.base.codec.parquet_edits import LZO, SNAPPY, relabelled, with_hadoop_lz4

LEAVES = ["count", "file.path", "file.size", "file.vector.offset", "names.list.element",
          "pairs.key_value.key", "pairs.key_value.value"]
TEXTS = [LEAVES[1], *LEAVES[4:]]
NUMBERS = [leaf for leaf in LEAVES if leaf not in TEXTS]
SMALL_PAGES = {"data_page_size": 200, "write_batch_size": 7}


@pytest.fixture
def read(tool):
    def run(path, *leaves, code=0):
        done = subprocess.run([tool("base/codec/parquet_tool"), path, *leaves], capture_output=True, text=True)
        assert done.returncode == code, done.stdout[-500:] + done.stderr
        lines = done.stdout.splitlines()
        return lines[-1] if code else [json.loads(line) for line in lines]

    return run


def random_rows(count):
    rng = random.Random(count)

    def maybe(make):
        return make() if rng.random() < 0.8 else None

    def text():
        return rng.choice(["", "a", "é/☃", f"part-{rng.randrange(10 ** rng.randrange(1, 9))}.parquet"])

    def number(bits):
        return rng.choice([0, -1, 2 ** bits - 1, -2 ** bits, rng.randrange(2 ** rng.randrange(bits))])

    return [{
        "count": index,
        "file": maybe(lambda: {"path": maybe(text), "size": maybe(lambda: number(63)),
                               "vector": maybe(lambda: {"offset": maybe(lambda: number(31))})}),
        "names": maybe(lambda: [maybe(text) for _ in range(rng.choice([0, 1, 3, 40]))]),
        "pairs": maybe(lambda: [(f"k{key}", maybe(text)) for key in range(rng.randrange(3))]),
        "skipped": rng.random(),
    } for index in range(count)]


def as_table(pa, rows):
    text = pa.string()
    return pa.Table.from_pylist(rows, pa.schema([
        pa.field("count", pa.int64(), nullable=False),
        ("file", pa.struct({"path": text, "size": pa.int64(), "vector": pa.struct({"offset": pa.int32()})})),
        ("names", pa.list_(text)), ("pairs", pa.map_(text, text)), ("skipped", pa.float64())]))


def cells_of(row):
    """The row as the tool prints it."""

    def scalar(value, *path):
        level = 0
        for name in path:
            if value[name] is None:
                return [[level, None]]
            value, level = value[name], level + 1
        return [[level, value]]

    def repeated(items, pick, optional=True):
        if not items:
            return [[int(items is not None), None]]
        return [[2 + (optional and pick(item) is not None), pick(item)] for item in items]

    return [[[0, row["count"]]], scalar(row, "file", "path"), scalar(row, "file", "size"),
            scalar(row, "file", "vector", "offset"), repeated(row["names"], lambda name: name),
            repeated(row["pairs"], lambda pair: pair[0], optional=False), repeated(row["pairs"], lambda pair: pair[1])]


def encoded(texts, numbers):
    return {"use_dictionary": False,
            "column_encoding": {**dict.fromkeys(TEXTS, texts), **dict.fromkeys(NUMBERS, numbers)}}


SHAPES = {
    "plain": {"use_dictionary": False, "compression": "none"},
    "old dictionary": {"version": "1.0", "compression": "snappy"},
    "dictionary, then plain": {"dictionary_pagesize_limit": 300, "compression": "zstd", **SMALL_PAGES},
    "many row groups": {"row_group_size": 33, "compression": "gzip", "write_page_checksum": True},
    "brotli": {"compression": "brotli", "compression_level": 1, "row_group_size": 300},
    "lz4": {"compression": "lz4", "use_dictionary": ["file.path"]},
    "delta lengths": {**encoded("DELTA_LENGTH_BYTE_ARRAY", "DELTA_BINARY_PACKED")},
    "delta prefixes": {**encoded("DELTA_BYTE_ARRAY", "DELTA_BINARY_PACKED"), "write_page_checksum": True},
    "delta in small pages": {**encoded("DELTA_BYTE_ARRAY", "DELTA_BINARY_PACKED"), **SMALL_PAGES},
    "split streams": {**encoded("PLAIN", "BYTE_STREAM_SPLIT"), "write_page_index": True, **SMALL_PAGES},
}


@pytest.mark.parametrize("pages", ["1.0", "2.0"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_reads_back(pa, pq, read, tmp_path, shape, pages):
    for rows in random_rows(700), random_rows(1), [{**dict.fromkeys(["file", "names", "pairs"]), "count": 1}] * 9, []:
        pq.write_table(as_table(pa, rows), tmp_path / "f", data_page_version=pages, **SHAPES[shape])
        *got, totals = read(tmp_path / "f", *LEAVES)
        assert got == [cells_of(row) for row in rows]
        assert totals["reads"] == 1


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_a_second_writer(pa, need, read, tmp_path, version):
    rows = random_rows(3000)
    with need("duckdb").connect() as db:
        db.register("source", as_table(pa, rows))
        db.execute(f"COPY source TO '{tmp_path}/f' (FORMAT parquet, PARQUET_VERSION {version}, COMPRESSION zstd)")
    assert read(tmp_path / "f", *LEAVES[1:])[:-1] == [cells_of(row)[1:] for row in rows]


def test_a_page_header_with_long_statistics(pa, pq, read, tmp_path):
    texts = ["a" * 3000, "b" * 3000]
    pq.write_table(pa.table({"t": texts}), tmp_path / "f", write_page_index=False)
    assert read(tmp_path / "f", "t")[:-1] == [[[[1, text]]] for text in texts]


def test_lz4_in_hadoops_frames(pa, pq, read, tmp_path):
    texts = [f"part-{number}.parquet" for number in range(300)]
    path = tmp_path / "f"
    path.write_bytes(with_hadoop_lz4(pa, pq, texts))
    assert pq.read_table(path)["t"].to_pylist() == texts
    assert read(path, "t")[:-1] == [[[[1, text]]] for text in texts]


def test_what_is_not_supported_is_refused(pa, pq, read, tmp_path):
    path = tmp_path / "f"
    pq.write_table(as_table(pa, random_rows(5)), path, compression="snappy")
    path.write_bytes(relabelled(path.read_bytes(), "count", SNAPPY, LZO))
    for leaf, message in ("count", "compression codec 3 is not supported"), ("skipped", "neither integers nor text"):
        assert (answer := read(path, leaf, code=3)).startswith("unsupported") and message in answer


def test_damage_is_refused(pa, pq, read, tmp_path):
    path = tmp_path / "f"
    pq.write_table(pa.table({"t": ["first", "second"]}), path, compression="none", write_page_checksum=True)
    good = path.read_bytes()
    for data, message in [
        (b"", "corrupt: it is too short"),
        (good[:-1], "corrupt: it is cut short"),
        (good[:-4] + b"PARE", "unsupported: the Parquet file is encrypted"),
        (good[:-8] + len(good).to_bytes(4, "little") + b"PAR1", "corrupt: the Parquet footer's length does not fit"),
        (good[:-8] + (20).to_bytes(4, "little") + b"PAR1", "corrupt: damaged Parquet footer"),
        (good.replace(b"first", b"worst", 1), "corrupt: column t: a page fails its checksum"),
        (good[:4] + good[20:], "corrupt: column t: a page"),
    ]:
        path.write_bytes(data)
        assert read(path, "t", code=3).startswith(message)


def test_a_row_past_the_limits_is_refused(pa, pq, read, tmp_path):
    pq.write_table(pa.table({"l": [[0] * 100_001]}), tmp_path / "f")
    assert "more than 100000 values" in read(tmp_path / "f", "l.list.element", code=3)


def large_table(pa, count):
    def texts(width):
        data = pa.py_buffer(random.Random(width).randbytes(count * width // 2).hex().encode())
        return pa.FixedSizeBinaryArray.from_buffers(pa.binary(width), count, [None, data]).cast(pa.string())

    return pa.table({"path": texts(60), "stats": texts(40), "size": pa.array(range(count))})


@pytest.mark.parametrize("group", [700, 100_000])
def test_a_file_larger_than_one_read(pa, pq, read, tmp_path, group):
    table = large_table(pa, 100_000)
    pq.write_table(table, tmp_path / "f", row_group_size=group)
    *rows, totals = read(tmp_path / "f", "path", "size")
    assert [(path[0][1], size[0][1]) for path, size in rows] == list(zip(table["path"].to_pylist(), range(100_000)))
    assert totals["reads"] <= 6


@pytest.mark.release
def test_a_million_rows_take_little_memory_and_only_their_columns(pa, pq, read, tmp_path):
    pq.write_table(large_table(pa, 1_000_000), tmp_path / "f", compression="none")
    chunks = pq.read_metadata(tmp_path / "f").row_group(0)
    totals, = read(tmp_path / "f", "--quiet", "path", "size")
    assert totals["rows"] == 1_000_000
    assert totals["bytes"] < sum(chunks.column(index).total_compressed_size for index in (0, 2)) + 200_000
    assert totals["reads"] < 30
    assert totals["memory"] < 30 << 20
