#include "base/text.h"

#include "base/buf.h"
#include "base/mem.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

bool text_starts_with(const char *text, const char *prefix) {
    return text_after(text, prefix) != NULL;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && memcmp(text + length - tail, suffix, tail) == 0;
}

const char *text_after(const char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_equal(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

char *text_unquoted(const char *text) {
    size_t length = strlen(text);
    bool quoted = length >= 2 && strchr("\"'", *text) && text[length - 1] == *text;
    return quoted ? xstrndup(text + 1, length - 2) : xstrdup(text);
}

size_t edit_distance(const char *a, const char *b) {
    size_t length = strlen(b);
    size_t *row = xcalloc(length + 1, sizeof *row);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < length; j++) {
            size_t changed = diagonal + (a[i] != b[j]);
            diagonal = row[j + 1];
            row[j + 1] = MIN(changed, MIN(row[j], row[j + 1]) + 1);
        }
    }
    size_t distance = row[length];
    free(row);
    return distance;
}

void text_assign(char **field, const char *text) {
    char *copy = xstrdup(text);
    free(*field);
    *field = copy;
}

const char *key_name(const char *key) {
    const char *slash = strrchr(key, '/');
    return slash ? slash + 1 : key;
}

size_t key_name_offset(const char *key) {
    return (size_t)(key_name(key) - key);
}

size_t key_folder_length(const char *key) {
    size_t length = strlen(key);
    if (length > 0)
        length--;
    while (length > 0 && key[length - 1] != '/')
        length--;
    return length;
}

size_t key_parent_length(const char *key, size_t length) {
    const char *slash = length > 0 ? memrchr(key, '/', length - 1) : NULL;
    return slash ? (size_t)(slash - key) + 1 : 0;
}

bool key_directly_in(const char *key, const char *folder, size_t *above) {
    size_t length = key_parent_length(key, key_name_offset(key));
    if (!text_starts_with(key + length, folder))
        return false;
    *above = length;
    return true;
}

bool key_anywhere_in(const char *key, const char *folder, size_t *above) {
    const char *at = strstr(key, folder);
    while (at && at > key && at[-1] != '/')
        at = strstr(at + 1, folder);
    if (at)
        *above = (size_t)(at - key);
    return at != NULL;
}

bool name_matches(const char *name, const char *const *patterns) {
    while (patterns && *patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return patterns && *patterns;
}

int hex_digit(char c) {
    if (c >= '0' && c <= '9')
        return c - '0';
    if (c >= 'a' && c <= 'f')
        return c - 'a' + 10;
    if (c >= 'A' && c <= 'F')
        return c - 'A' + 10;
    return -1;
}

bool text_starts_with_uuid(const char *text) {
    for (const char *shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"; *shape; shape++, text++)
        if (*shape == '-' ? *text != '-' : hex_digit(*text) < 0)
            return false;
    return true;
}

bool text_holds_uuid(const char *text) {
    while (*text && !text_starts_with_uuid(text))
        text++;
    return *text;
}

void hex_encode(char *out, const void *bytes, size_t length) {
    const unsigned char *in = bytes;
    for (size_t i = 0; i < length; i++) {
        *out++ = "0123456789abcdef"[in[i] >> 4];
        *out++ = "0123456789abcdef"[in[i] & 15];
    }
    *out = '\0';
}

void hex_random(char *out, size_t digits) {
    unsigned char bytes[32];
    if (digits > 2 * sizeof bytes)
        abort();
    arc4random_buf(bytes, digits / 2);
    hex_encode(out, bytes, digits / 2);
}

bool text_to_int64(const char *digits, size_t length, int64_t *out) {
    int64_t value = 0;
    for (size_t i = 0; i < length; i++)
        if (digits[i] < '0' || digits[i] > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digits[i] - '0', &value))
            return false;
    if (length == 0)
        return false;
    *out = value;
    return true;
}

bool percent_decode(char *text) {
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (*in != '%') {
            *out++ = *in;
            continue;
        }
        int high = hex_digit(in[1]);
        int low = high < 0 ? -1 : hex_digit(in[2]);
        if (low < 0 || (high == 0 && low == 0))
            return false;
        *out++ = (char)(high << 4 | low);
        in += 2;
    }
    *out = '\0';
    return true;
}

/* The length of the valid UTF-8 sequence that `text` starts with, or 0. */
static size_t utf8_sequence(const char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *in = (const unsigned char *)text;
    if (in[0] < 0x80)
        return in[0] != 0;
    if (in[0] < 0xc0 || in[0] >= 0xf8)
        return 0;
    size_t length = in[0] < 0xe0 ? 2 : in[0] < 0xf0 ? 3 : 4;
    uint32_t point = in[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((in[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (in[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < least[length] || point > 0x10ffff || surrogate ? 0 : length;
}

bool utf8_valid(const char *text) {
    for (size_t length; (length = utf8_sequence(text)) > 0;)
        text += length;
    return *text == '\0';
}

static bool is_control(const unsigned char *in) {
    return in[0] < 0x20 || in[0] == 0x7f || (in[0] == 0xc2 && in[1] < 0xa0);
}

static char *escaped(const char *text, bool controls_too) {
    struct buf out = {0};
    while (*text) {
        size_t length = utf8_sequence(text);
        if (length == 0 || (controls_too && is_control((const unsigned char *)text))) {
            buf_printf(&out, "\\x%02x", (unsigned char)*text++);
        } else {
            buf_add(&out, text, length);
            text += length;
        }
    }
    return buf_take(&out);
}

char *text_printable(const char *text) {
    return escaped(text, true);
}

char *text_as_utf8(const char *text) {
    return escaped(text, false);
}
