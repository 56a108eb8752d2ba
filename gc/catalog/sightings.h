/* gc/catalog/sightings.h: when each unreferenced file of a table was first seen to be so. */
#ifndef TARN_GC_CATALOG_SIGHTINGS_H
#define TARN_GC_CATALOG_SIGHTINGS_H

#include "gc/catalog/record.h"

struct sighting {
    uint64_t file; /* a hash of its key and ETag */
    int64_t first_ms;
    uint64_t by_reaper; /* 1 once a background pass has seen it */
};

struct sightings {
    struct sighting *items;
    size_t count;
};

/* Losing them only delays a deletion, so ones that fail their checksum are dropped. */
void sightings_load(struct record *record, struct sightings *out);
/* In loaded sightings. If there is none, `first_ms` and `by_reaper` are 0. */
struct sighting sightings_find(const struct sightings *sightings, const struct object *object);
/* Sorts them, and replaces the record's. */
void sightings_save(struct record *record, struct sightings *sightings);

#endif
