/* fs/views/place.h: a path in `.tarn/`, and the node ids that the kernel holds for such paths.
 * Threads: any call on `struct places` may overlap any other, except places_free(). */
#pragma once

#include "gc/gc.h"

enum place_kind {
    PLACE_TOP,     /* .tarn itself */
    PLACE_CLASS,   /* .tarn/live/PATH and the like */
    PLACE_TABLES,  /* .tarn/versions/PATH */
    PLACE_VERSION, /* .tarn/versions/TABLE/@N/PATH */
};

/* Which tree a place is in. Fields that do not apply to its kind are 0. */
struct scope {
    enum place_kind kind;
    enum file_class class;
    int64_t version;
    size_t table_length; /* this much of a key is the table's root */
};

/* A folder's object has no ETag, and a key that is a prefix. */
struct place {
    struct scope scope;
    struct object object;
};

bool scope_equal(const struct scope *a, const struct scope *b);

static inline bool place_is_folder(const struct place *place) {
    return !place->object.etag;
}

/* The node id that the place gets unless another has it. It differs for each ETag, so the kernel
 * never holds pages of two versions for one node. */
uint64_t place_id(const struct place *place);

struct places;

struct places *places_new(void);
void places_free(struct places *places);
/* Counts one lookup of the place, which it copies, and gives its node id. */
uint64_t places_remember(struct places *places, const struct place *place);
void places_forget(struct places *places, uint64_t id, uint64_t count);
/* False if there is no such node; else the caller frees out->object. */
bool places_find(struct places *places, uint64_t id, struct place *out);
