#include "table/starrocks/framing.h"

#include <string.h>
#include <zlib.h>

/* Offsets in the header. */
enum {
    MAGIC_SIZE = 8,
    AT_FORMAT = 8,
    AT_FILE_LENGTH = 12,
    AT_RESERVED = 20,
    AT_MESSAGE_LENGTH = 24,
    AT_CHECKSUM = 32,
    AT_PADDING = 36,
    HEADER_SIZE = 40,
};
enum { HEADER_MARK = 0xFE, FORMAT_VERSION = 1, SIZE_WORD = 8, CHECKSUM_SIZE = 4 };
#define FOOTER_HAS_CHECKSUM (UINT64_C(1) << 63)

static uint64_t little_endian(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    while (size-- > 0)
        value = value << 8 | bytes[size];
    return value;
}

uint32_t lake_checksum(struct lake_bytes bytes) {
    return (uint32_t)adler32_z(1, bytes.data, bytes.length);
}

int lake_frame_single(struct lake_bytes file, struct lake_bytes *message, bool *combined,
                      struct err *err) {
    *message = file;
    *combined = false;
    if (file.length == 0)
        return err_set(err, ERR_CORRUPT, "the file is empty");
    if (file.data[0] != HEADER_MARK)
        return 0;
    if (file.length <= HEADER_SIZE)
        return err_set(err, ERR_CORRUPT, "the file ends before its message");
    *combined = memcmp(file.data + 1, "MSVLOG1", MAGIC_SIZE - 1) == 0;
    if ((!*combined && memcmp(file.data + 1, "LAKEMTA", MAGIC_SIZE - 1) != 0) ||
        little_endian(file.data + AT_FORMAT, 4) != FORMAT_VERSION ||
        little_endian(file.data + AT_RESERVED, 4) != 0 ||
        little_endian(file.data + AT_PADDING, 4) != 0)
        return err_set(err, ERR_UNSUPPORTED, "its header is of an unknown kind");
    *message = (struct lake_bytes){file.data + HEADER_SIZE, file.length - HEADER_SIZE};
    if (little_endian(file.data + AT_FILE_LENGTH, 8) != file.length ||
        little_endian(file.data + AT_MESSAGE_LENGTH, 8) != message->length)
        return err_set(err, ERR_CORRUPT, "its length differs from the one in its header");
    if (little_endian(file.data + AT_CHECKSUM, CHECKSUM_SIZE) != lake_checksum(*message))
        return err_set(err, ERR_CORRUPT, "its checksum is wrong");
    return 0;
}

int lake_frame_bundle(struct lake_bytes file, struct lake_bytes *footer, struct lake_bytes *pages,
                      struct err *err) {
    if (file.length < SIZE_WORD)
        return err_set(err, ERR_CORRUPT, "the bundle is empty or cut short");
    uint64_t word = little_endian(file.data + file.length - SIZE_WORD, SIZE_WORD);
    uint64_t size = word & ~FOOTER_HAS_CHECKSUM;
    size_t trailer = SIZE_WORD + (word & FOOTER_HAS_CHECKSUM ? CHECKSUM_SIZE : 0);
    if (size == 0 || size + trailer > file.length)
        return err_set(err, ERR_CORRUPT, "the length of the bundle's footer is wrong");
    *pages = (struct lake_bytes){file.data, file.length - trailer - size};
    *footer = (struct lake_bytes){file.data + pages->length, size};
    if ((word & FOOTER_HAS_CHECKSUM) &&
        little_endian(footer->data + size, CHECKSUM_SIZE) != lake_checksum(*footer))
        return err_set(err, ERR_CORRUPT, "the checksum of the bundle's footer is wrong");
    return 0;
}
