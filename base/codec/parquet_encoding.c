#include "base/codec/parquet_encoding.h"

#include "base/mem.h"

#include <stdlib.h>

enum { LENGTH_SIZE = 4, MAX_DELTA_BLOCK = 1 << 20 };

static size_t bytes_left(const struct thrift *in) {
    return (size_t)(in->end - in->at);
}

uint64_t read_little_endian(struct thrift *in, size_t size) {
    const uint8_t *bytes = thrift_bytes(in, size);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

/* Reads `width` bits, lowest first, and advances *bit. */
static uint64_t unpack(const uint8_t *packed, uint64_t *bit, unsigned width) {
    uint64_t value = 0;
    for (unsigned done = 0; done < width;) {
        unsigned skip = *bit % 8;
        unsigned take = 8 - skip < width - done ? 8 - skip : width - done;
        value |= (uint64_t)((packed[*bit / 8] >> skip) & ((1U << take) - 1)) << done;
        done += take;
        *bit += take;
    }
    return value;
}

/* Takes the bytes of *count packed values. Some writers leave out the padding of the last run, so
 * *count shrinks to what is there. */
static const uint8_t *take_packed(struct thrift *in, uint64_t *count, unsigned width) {
    uint64_t size = *count * width / 8;
    if (size > bytes_left(in)) {
        size = bytes_left(in);
        *count = size * 8 / width;
    }
    return thrift_bytes(in, size);
}

struct hybrid_decoder hybrid_open(struct thrift in, unsigned width) {
    if (width > 32)
        thrift_fail(&in);
    return (struct hybrid_decoder){.in = in, .width = width};
}

static bool start_run(struct hybrid_decoder *decoder) {
    struct thrift *in = &decoder->in;
    uint64_t header = thrift_varint(in);
    if (header > UINT32_MAX)
        thrift_fail(in);
    if (in->failed)
        return false;
    decoder->left = header / 2;
    decoder->packed = NULL;
    decoder->bit = 0;
    if (header % 2) {
        decoder->left *= 8;
        decoder->packed = take_packed(in, &decoder->left, decoder->width);
    } else {
        decoder->repeated = (uint32_t)read_little_endian(in, (decoder->width + 7) / 8);
    }
    return true;
}

uint32_t hybrid_next(struct hybrid_decoder *decoder) {
    while (decoder->left == 0)
        if (!start_run(decoder))
            return 0;
    decoder->left--;
    return decoder->packed ? (uint32_t)unpack(decoder->packed, &decoder->bit, decoder->width)
                           : decoder->repeated;
}

static struct delta_decoder delta_open(struct thrift in) {
    struct delta_decoder decoder = {0};
    /* A page of nulls may have no header at all. */
    if (bytes_left(&in) > 0) {
        uint64_t block_size = thrift_varint(&in);
        decoder.miniblocks = thrift_varint(&in);
        decoder.left = thrift_varint(&in);
        decoder.value = (uint64_t)thrift_zigzag(&in);
        decoder.miniblock_size = decoder.miniblocks ? block_size / decoder.miniblocks : 0;
        if (block_size > MAX_DELTA_BLOCK || decoder.miniblock_size == 0 ||
            decoder.miniblock_size % 8 || block_size % decoder.miniblocks)
            thrift_fail(&in);
    }
    decoder.in = in;
    return decoder;
}

static bool start_miniblock(struct delta_decoder *decoder) {
    struct thrift *in = &decoder->in;
    if (decoder->miniblocks_left == 0) {
        decoder->min_delta = (uint64_t)thrift_zigzag(in);
        decoder->widths = thrift_bytes(in, decoder->miniblocks);
        decoder->miniblocks_left = decoder->miniblocks;
    }
    if (in->failed)
        return false;
    decoder->width = decoder->widths[decoder->miniblocks - decoder->miniblocks_left--];
    decoder->left_in_miniblock = decoder->miniblock_size;
    decoder->packed = take_packed(in, &decoder->left_in_miniblock, decoder->width);
    decoder->bit = 0;
    if (decoder->width > 64 || decoder->left_in_miniblock == 0)
        thrift_fail(in);
    return !in->failed;
}

/* Sums wrap round, as the format says. */
static uint64_t delta_next(struct delta_decoder *decoder) {
    if (decoder->left == 0)
        thrift_fail(&decoder->in);
    if (decoder->in.failed)
        return 0;
    decoder->left--;
    if (!decoder->started) {
        decoder->started = true;
        return decoder->value;
    }
    if (decoder->left_in_miniblock == 0 && !start_miniblock(decoder))
        return 0;
    decoder->left_in_miniblock--;
    decoder->value += decoder->min_delta + unpack(decoder->packed, &decoder->bit, decoder->width);
    return decoder->value;
}

/* The input that follows the numbers of a decoder that has not started. */
static struct thrift delta_rest(struct delta_decoder decoder) {
    uint64_t deltas = decoder.left ? decoder.left - 1 : 0;
    while (deltas > 0 && start_miniblock(&decoder))
        deltas -= deltas < decoder.left_in_miniblock ? deltas : decoder.left_in_miniblock;
    return decoder.in;
}

static size_t number_size(enum parquet_type type) {
    return type == PARQUET_INT32 ? sizeof(int32_t) : sizeof(int64_t);
}

static void set_number(struct parquet_value *value, enum parquet_type type, uint64_t bits) {
    value->number = type == PARQUET_INT32 ? (int32_t)(uint32_t)bits : (int64_t)bits;
}

static void read_text(struct thrift *in, uint32_t length, struct parquet_value *value) {
    value->text = (const char *)thrift_bytes(in, length);
    value->length = length;
}

static bool read_plain(struct thrift *in, enum parquet_type type, struct parquet_value *value) {
    if (type == PARQUET_BYTE_ARRAY)
        read_text(in, (uint32_t)read_little_endian(in, LENGTH_SIZE), value);
    else
        set_number(value, type, read_little_endian(in, number_size(type)));
    return !in->failed;
}

bool dictionary_index(struct parquet_dictionary *dictionary, enum parquet_type type, size_t count) {
    struct thrift in = thrift_open(dictionary->page.data, dictionary->page.length);
    if (count > bytes_left(&in) / LENGTH_SIZE)
        return false;
    const uint8_t *start = in.at;
    dictionary->offsets = xrealloc(dictionary->offsets, (count + 1) * sizeof *dictionary->offsets);
    for (size_t i = 0; i < count; i++) {
        struct parquet_value value;
        dictionary->offsets[i] = (uint32_t)(in.at - start);
        if (!read_plain(&in, type, &value))
            return false;
    }
    dictionary->count = count;
    return true;
}

void dictionary_free(struct parquet_dictionary *dictionary) {
    buf_free(&dictionary->page);
    free(dictionary->offsets);
    *dictionary = (struct parquet_dictionary){0};
}

bool values_start(struct value_decoder *decoder, enum parquet_type type, int32_t encoding,
                  struct thrift in, const struct parquet_dictionary *dictionary) {
    struct buf previous = decoder->previous;
    *decoder = (struct value_decoder){
        .type = type, .encoding = encoding, .in = in, .dictionary = dictionary};
    /* Not emptied: parquet-mr before 1.8 let a page's first value share a prefix with the last. */
    decoder->previous = previous;
    switch (encoding) {
    case ENCODING_PLAIN:
        return true;
    case ENCODING_PLAIN_DICTIONARY:
    case ENCODING_RLE_DICTIONARY: {
        unsigned width = (unsigned)read_little_endian(&in, 1);
        decoder->indexes = hybrid_open(in, width);
        return true;
    }
    case ENCODING_BYTE_STREAM_SPLIT:
        return type != PARQUET_BYTE_ARRAY;
    case ENCODING_DELTA_BINARY_PACKED:
        decoder->numbers = delta_open(in);
        return type != PARQUET_BYTE_ARRAY;
    case ENCODING_DELTA_BYTE_ARRAY:
        decoder->prefixes = delta_open(in);
        in = delta_rest(decoder->prefixes);
        __attribute__((fallthrough));
    case ENCODING_DELTA_LENGTH_BYTE_ARRAY:
        decoder->numbers = delta_open(in);
        decoder->in = delta_rest(decoder->numbers);
        return type == PARQUET_BYTE_ARRAY;
    default:
        return false;
    }
}

static bool read_indexed(struct value_decoder *decoder, struct parquet_value *value) {
    const struct parquet_dictionary *dictionary = decoder->dictionary;
    uint32_t index = hybrid_next(&decoder->indexes);
    if (decoder->indexes.in.failed || index >= dictionary->count)
        return false;
    uint32_t offset = dictionary->offsets[index];
    struct thrift in =
        thrift_open(dictionary->page.data + offset, dictionary->page.length - offset);
    return read_plain(&in, decoder->type, value);
}

static bool read_split(struct value_decoder *decoder, struct parquet_value *value) {
    size_t size = number_size(decoder->type);
    size_t count = bytes_left(&decoder->in) / size;
    if (decoder->position >= count)
        return false;
    uint64_t bits = 0;
    for (size_t i = 0; i < size; i++)
        bits |= (uint64_t)decoder->in.at[i * count + decoder->position] << (8 * i);
    decoder->position++;
    set_number(value, decoder->type, bits);
    return true;
}

static bool read_sized(struct value_decoder *decoder, struct parquet_value *value) {
    read_text(&decoder->in, (uint32_t)delta_next(&decoder->numbers), value);
    return !decoder->in.failed && !decoder->numbers.in.failed;
}

static bool read_suffixed(struct value_decoder *decoder, struct parquet_value *value) {
    uint32_t shared = (uint32_t)delta_next(&decoder->prefixes);
    if (decoder->prefixes.in.failed || shared > decoder->previous.length ||
        !read_sized(decoder, value))
        return false;
    buf_truncate(&decoder->previous, shared);
    buf_add(&decoder->previous, value->text, value->length);
    value->text = buf_text(&decoder->previous);
    value->length = decoder->previous.length;
    return true;
}

bool values_next(struct value_decoder *decoder, struct parquet_value *value) {
    switch (decoder->encoding) {
    case ENCODING_PLAIN_DICTIONARY:
    case ENCODING_RLE_DICTIONARY:
        return read_indexed(decoder, value);
    case ENCODING_BYTE_STREAM_SPLIT:
        return read_split(decoder, value);
    case ENCODING_DELTA_BINARY_PACKED:
        set_number(value, decoder->type, delta_next(&decoder->numbers));
        return !decoder->numbers.in.failed;
    case ENCODING_DELTA_LENGTH_BYTE_ARRAY:
        return read_sized(decoder, value);
    case ENCODING_DELTA_BYTE_ARRAY:
        return read_suffixed(decoder, value);
    default:
        return read_plain(&decoder->in, decoder->type, value);
    }
}

bool values_used_up(const struct value_decoder *decoder) {
    if (decoder->encoding == ENCODING_BYTE_STREAM_SPLIT)
        return decoder->position * number_size(decoder->type) == bytes_left(&decoder->in);
    if (decoder->encoding != ENCODING_PLAIN)
        return decoder->numbers.left == 0;
    /* fastparquet pads a page with zeros. */
    for (const uint8_t *at = decoder->in.at; at < decoder->in.end; at++)
        if (*at)
            return false;
    return true;
}

void values_free(struct value_decoder *decoder) {
    buf_free(&decoder->previous);
}
