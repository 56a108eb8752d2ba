#include "table/delta/vector.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

enum { UUID_WORDS = 4, WORD_DIGITS = 5, UUID_DIGITS = UUID_WORDS * WORD_DIGITS };

static const char Z85[] =
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";

void delta_vector_id(const struct delta_vector *vector, struct buf *out) {
    if (!vector->storage)
        return;
    buf_add_text(out, vector->storage);
    buf_add_text(out, vector->text);
    if (vector->offset != DELTA_ABSENT)
        buf_printf(out, "@%" PRId64, vector->offset);
}

static bool decode_uuid(const char *digits, uint32_t words[UUID_WORDS]) {
    for (int i = 0; i < UUID_WORDS; i++) {
        uint64_t word = 0;
        for (int j = 0; j < WORD_DIGITS; j++) {
            const char *digit = strchr(Z85, *digits++);
            if (!digit)
                return false;
            word = word * (sizeof Z85 - 1) + (uint64_t)(digit - Z85);
        }
        if (word > UINT32_MAX)
            return false;
        words[i] = (uint32_t)word;
    }
    return true;
}

/* The text is an optional folder, and then a UUID in Z85. */
static int path_from_uuid(const char *text, struct buf *out, struct err *err) {
    size_t length = strlen(text);
    uint32_t words[UUID_WORDS];
    if (length < UUID_DIGITS || !decode_uuid(text + length - UUID_DIGITS, words))
        return err_set(err, ERR_CORRUPT, "\"%.100s\" does not name a deletion vector", text);
    if (length > UUID_DIGITS) {
        /* The dot keeps a folder that ends in ':' from looking like a scheme. */
        buf_printf(out, "%s%.*s/", *text == '/' ? "" : "./", (int)(length - UUID_DIGITS), text);
    }
    buf_printf(out, "deletion_vector_%08x-%04x-%04x-%04x-%04x%08x.bin", words[0], words[1] >> 16,
               words[1] & 0xffff, words[2] >> 16, words[2] & 0xffff, words[3]);
    return 0;
}

int delta_vector_path(const struct delta_vector *vector, struct buf *out, bool *encoded,
                      struct err *err) {
    buf_truncate(out, 0);
    *encoded = text_equal(vector->storage, "p");
    if (!vector->storage || text_equal(vector->storage, "i"))
        return 0;
    if (text_equal(vector->storage, "u"))
        return path_from_uuid(vector->text, out, err);
    if (!*encoded)
        return err_set(err, ERR_UNSUPPORTED,
                       "a deletion vector has the unknown storage type \"%.20s\"", vector->storage);
    if (!*vector->text)
        return err_set(err, ERR_CORRUPT, "a deletion vector has an empty path");
    buf_add_text(out, vector->text);
    return 0;
}
