/* parquet_tool FILE [--quiet] LEAF...: prints each row as JSON, with [definition level, value] for
 * each value of each leaf, and then a line of totals. On a failure it prints the error instead. */
#include "base/codec/parquet.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct file {
    int fd;
    uint64_t reads, bytes, rows;
};

static int read_ranges(void *context, const struct parquet_range *ranges, size_t count,
                       struct err *err) {
    struct file *file = context;
    for (const struct parquet_range *range = ranges; range < ranges + count; range++) {
        file->reads++;
        file->bytes += range->length;
        if (pread_fully(file->fd, range->bytes, range->length, range->offset) !=
            (ssize_t)range->length)
            return err_set(err, ERR_IO, "a range lies outside the file");
    }
    return 0;
}

static void print_row(const struct parquet_cell **cells, size_t count) {
    json_t *row = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *values = json_array();
        for (size_t j = 0; j < cells[i]->count; j++) {
            const struct parquet_value *value = &cells[i]->values[j];
            json_t *content = !value->present ? NULL
                              : value->text   ? json_stringn(value->text, value->length)
                                              : json_integer(value->number);
            json_array_append_new(values, json_pack("[io?]", value->definition, content));
        }
        json_array_append_new(row, values);
    }
    json_dumpf(row, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(row);
}

static int select_leaf(struct parquet_reader *reader, const char *path,
                       const struct parquet_cell **cell, struct err *err) {
    const struct parquet_footer *footer = parquet_describe(reader);
    for (size_t i = 0; i < footer->leaf_count; i++)
        if (text_equal(footer->leaves[i]->path, path))
            return parquet_select(reader, footer->leaves[i], cell, err);
    return err_set(err, ERR_USAGE, "no leaf %s", path);
}

static int read_rows(struct file *file, char **paths, size_t count, bool quiet, struct err *err) {
    struct parquet_input input = {(uint64_t)lseek(file->fd, 0, SEEK_END), read_ranges, file};
    struct parquet_reader *reader = NULL;
    const struct parquet_cell **cells = xcalloc(count + 1, sizeof *cells);
    int rc = parquet_open(&reader, &input, err);
    for (size_t i = 0; i < count && rc == 0; i++)
        rc = select_leaf(reader, paths[i], &cells[i], err);
    while (rc >= 0 && (rc = parquet_next_row(reader, err)) > 0) {
        file->rows++;
        if (!quiet)
            print_row(cells, count);
    }
    parquet_close(reader);
    free(cells);
    return rc;
}

static long peak_memory(void) {
    struct buf status = {0};
    struct err err;
    const char *line = file_read("/proc/self/status", 1 << 16, &status, &err) == 0
                           ? strstr(buf_text(&status), "VmHWM:")
                           : NULL;
    long kib = line ? strtol(line + strlen("VmHWM:"), NULL, 10) : -1;
    buf_free(&status);
    return kib * 1024;
}

int main(int argc, char **argv) {
    struct file file = {.fd = argc > 1 ? open(argv[1], O_RDONLY) : -1};
    if (file.fd < 0)
        return 2;
    int first = argc > 2 && text_equal(argv[2], "--quiet") ? 3 : 2;
    struct err err;
    if (read_rows(&file, argv + first, (size_t)(argc - first), first == 3, &err) < 0) {
        printf("%s: %s\n",
               err.code == ERR_CORRUPT       ? "corrupt"
               : err.code == ERR_UNSUPPORTED ? "unsupported"
                                             : "failed",
               err.msg);
        return 3;
    }
    printf("{\"rows\":%" PRIu64 ",\"reads\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"memory\":%ld}\n",
           file.rows, file.reads, file.bytes, peak_memory());
    return 0;
}
