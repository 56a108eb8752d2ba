#include "table/delta/legible.h"

#include "base/mem.h"
#include "base/text.h"
#include "table/delta/vector.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

/* No store or file system takes a longer path, even with every byte escaped. */
enum { MAX_PATH = 16 << 10, MAX_KEY = 32 };

#define VECTOR_FIELD "pathOrInlineDv"

/* The storage type of a vector may be lost, so its text is given as either kind of path. */
static void give(struct delta_finds finds, const char *text, bool is_vector) {
    if (!*text || strlen(text) > MAX_PATH)
        return;
    finds.take(finds.context, text);
    struct buf path = {0};
    struct err ignored;
    bool encoded = false;
    if (is_vector && delta_vector_path(&(struct delta_vector){.storage = "u", .text = text}, &path,
                                       &encoded, &ignored) == 0)
        finds.take(finds.context, buf_text(&path));
    buf_free(&path);
}

static bool follows_key(const char *start, const char *colon, const char *key) {
    while (colon > start && isspace((unsigned char)colon[-1]))
        colon--;
    size_t length = strlen(key);
    return (size_t)(colon - start) >= length && memcmp(colon - length, key, length) == 0;
}

/* Takes the value after a colon, if it is a string. False if more bytes are needed to tell. */
static bool take_value(const struct buf *text, const char *colon, struct buf *value,
                       struct delta_finds finds) {
    const char *end = text->data + text->length, *open = colon + 1;
    while (open < end && isspace((unsigned char)*open))
        open++;
    if (open < end && *open != '"')
        return true;
    const char *close = MIN(open + 1, end);
    while (close < end && *close != '"' && *close != '\n')
        close += *close == '\\' && close + 1 < end ? 2 : 1;
    if (close == end)
        return end - colon > MAX_PATH;
    struct json_scan scan = json_scan_open(open, (size_t)(close - open) + 1);
    json_scan_string(&scan, value);
    bool is_vector = follows_key(text->data, colon, VECTOR_FIELD "\"");
    if (!scan.fault &&
        (is_vector || follows_key(text->data, colon, "\"path\"") ||
         text_ends_with(buf_text(value), ".parquet") || text_ends_with(buf_text(value), ".bin")))
        give(finds, buf_text(value), is_vector);
    return true;
}

/* What is kept for the next piece may be searched twice, which only repeats a find. */
void delta_legible_json(struct buf *rest, const char *bytes, size_t length,
                        struct delta_finds finds) {
    buf_add(rest, bytes, length);
    struct buf value = {0};
    size_t done = 0;
    for (; done < rest->length; done++)
        if (rest->data[done] == ':' && !take_value(rest, rest->data + done, &value, finds))
            break;
    buf_free(&value);
    done -= MIN(done, MAX_KEY);
    if (done > 0)
        memmove(rest->data, rest->data + done, rest->length - done);
    buf_truncate(rest, rest->length - done);
}

static const char *const PATH_COLUMNS[] = {
    "add.path",
    "remove.path",
    "add.deletionVector." VECTOR_FIELD,
    "remove.deletionVector." VECTOR_FIELD,
};

static const struct parquet_field *find_leaf(const struct parquet_footer *footer,
                                             const char *path) {
    for (size_t i = 0; i < footer->fields->leaf_count; i++)
        if (text_equal(footer->leaves[i]->path, path) &&
            footer->leaves[i]->type == PARQUET_BYTE_ARRAY)
            return footer->leaves[i];
    return NULL;
}

/* Reads one column to its end. */
static int read_column(struct parquet_reader *reader, const char *path, struct delta_finds finds,
                       struct err *err) {
    const struct parquet_field *leaf = find_leaf(parquet_describe(reader), path);
    const struct parquet_cell *cell = NULL;
    if (!leaf)
        return 0;
    if (parquet_select(reader, leaf, &cell, err) < 0)
        return -1;
    int rc = 0;
    while ((rc = parquet_next_row(reader, err)) != 0) {
        if (rc < 0 && err->code != ERR_CORRUPT)
            return -1;
        if (rc < 0)
            parquet_skip_group(reader);
        else if (cell->values[0].present)
            give(finds, cell->values[0].text, text_ends_with(path, VECTOR_FIELD));
    }
    return 0;
}

int delta_legible_parquet(const struct parquet_input *input, struct delta_finds finds,
                          struct err *err) {
    int rc = 0;
    for (size_t i = 0; i < COUNT_OF(PATH_COLUMNS); i++) {
        struct parquet_reader *reader = NULL;
        if (parquet_open(&reader, input, err) < 0)
            return -1;
        struct err fault;
        if (delta_check_row_count(reader, input->size, &fault) < 0 ||
            read_column(reader, PATH_COLUMNS[i], finds, &fault) < 0) {
            *err = fault;
            rc = -1;
        }
        parquet_close(reader);
        if (rc < 0 && err->code != ERR_UNSUPPORTED)
            break;
    }
    return rc;
}
