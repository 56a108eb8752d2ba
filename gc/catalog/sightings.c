#include "gc/catalog/sightings.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static int compare_sightings(const void *left, const void *right) {
    uint64_t a = ((const struct sighting *)left)->file;
    uint64_t b = ((const struct sighting *)right)->file;
    return (a > b) - (a < b);
}

void sightings_load(struct record *record, struct sightings *out) {
    *out = (struct sightings){0};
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

struct sighting sightings_find(const struct sightings *sightings, const struct object *object) {
    uint64_t seed = XXH3_64bits(object->etag, strlen(object->etag));
    struct sighting wanted = {.file = XXH3_64bits_withSeed(object->key, strlen(object->key), seed)};
    if (sightings->count == 0)
        return wanted;
    const struct sighting *found =
        bsearch(&wanted, sightings->items, sightings->count, sizeof wanted, compare_sightings);
    return found ? *found : wanted;
}

void sightings_save(struct record *record, struct sightings *sightings) {
    size_t length = sightings->count * sizeof *sightings->items;
    if (length > 0)
        qsort(sightings->items, sightings->count, sizeof *sightings->items, compare_sightings);
    db_run(record->db,
           "INSERT INTO sightings VALUES (?1, ?2, ?3) ON CONFLICT DO"
           " UPDATE SET checksum = ?2, content = ?3 WHERE checksum IS NOT ?2",
           "iib", record->id, (int64_t)XXH3_64bits(sightings->items, length),
           (const void *)sightings->items, length);
}
