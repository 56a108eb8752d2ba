"""Parquet files that pyarrow cannot write, made by editing ones that it can."""

import struct

NONE, SNAPPY, LZO, HADOOP_LZ4 = 0, 1, 3, 5


def relabelled(data, name, old, new):
    """The footer states another codec for the columns of that name. In Thrift it follows the column's path."""
    before, after = (name.encode() + bytes([0x15, 2 * codec]) for codec in (old, new))
    assert before in data
    return data.replace(before, after)


def thrift_number(number):
    """Of a size that takes two bytes."""
    assert 64 <= number < 8192
    return bytes([2 * number & 0x7F | 0x80, number >> 6])


def with_hadoop_lz4(pa, pq, texts):
    """A column `t` of one page, in Hadoop's frames."""
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"t": texts}), sink, compression="none", use_dictionary=False, write_statistics=False)
    data = sink.getvalue().to_pybytes()
    chunk = pq.read_metadata(pa.BufferReader(data)).row_group(0).column(0).total_compressed_size
    size = (data[7] & 0x7F | data[8] << 7) // 2
    header, page, footer = data[4:4 + chunk - size], data[4 + chunk - size:4 + chunk], data[4 + chunk:]
    frames = b""
    for piece in page[:1000], page[1000:]:
        block = pa.compress(piece, "lz4_raw", asbytes=True)
        frames += struct.pack(">II", len(piece), len(block)) + block
    header = header.replace(thrift_number(size) + b"\x15" + thrift_number(size),
                            thrift_number(size) + b"\x15" + thrift_number(len(frames)))
    footer = footer.replace(thrift_number(chunk) + b"\x16" + thrift_number(chunk),
                            thrift_number(chunk) + b"\x16" + thrift_number(len(header + frames)))
    return b"PAR1" + header + frames + relabelled(footer, "t", NONE, HADOOP_LZ4)
