#include "gc/index/first_seen.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static int compare_files(const void *left, const void *right) {
    uint64_t a = ((const struct first_seen *)left)->file;
    uint64_t b = ((const struct first_seen *)right)->file;
    return (a > b) - (a < b);
}

void first_seen_load(struct record *record, struct first_seen_list *out) {
    *out = (struct first_seen_list){0};
    sqlite3_stmt *row = db_query(
        record->db, "SELECT checksum, content FROM sightings WHERE table_id = ?", "i", record->id);
    if (!db_next(record->db, row))
        return;
    struct buf content = {0};
    db_bytes(row, 1, &content);
    if (sqlite3_column_int64(row, 0) == (int64_t)XXH3_64bits(content.data, content.length)) {
        out->count = content.length / sizeof *out->items;
        out->items = (void *)buf_take(&content);
    }
    buf_free(&content);
    db_end(row);
}

struct first_seen first_seen_find(const struct first_seen_list *seen_before,
                                  const struct object *object) {
    uint64_t seed = XXH3_64bits(object->etag, strlen(object->etag));
    struct first_seen wanted = {.file =
                                    XXH3_64bits_withSeed(object->key, strlen(object->key), seed)};
    if (seen_before->count == 0)
        return wanted;
    const struct first_seen *found =
        bsearch(&wanted, seen_before->items, seen_before->count, sizeof wanted, compare_files);
    return found ? *found : wanted;
}

void first_seen_save(struct record *record, struct first_seen_list *seen_before) {
    size_t length = seen_before->count * sizeof *seen_before->items;
    if (length > 0)
        qsort(seen_before->items, seen_before->count, sizeof *seen_before->items, compare_files);
    db_run(record->db,
           "INSERT INTO sightings VALUES (?1, ?2, ?3) ON CONFLICT DO"
           " UPDATE SET checksum = ?2, content = ?3 WHERE checksum IS NOT ?2",
           "iib", record->id, (int64_t)XXH3_64bits(seen_before->items, length),
           (const void *)seen_before->items, length);
}
