/* gc/find/finder.h: finds tables by listing folders, and remembers what it saw.
 * Threads: any call may overlap any other, except finder_free(). */
#ifndef TARN_GC_FIND_FINDER_H
#define TARN_GC_FIND_FINDER_H

#include "gc/find/markers.h"

struct finder;

struct finder *finder_new(struct clock *clock);
void finder_free(struct finder *finder);

struct tables_above {
    struct known_tables inside; /* at or under the source's prefix, outermost first */
    /* Those above the source, whose roots are addresses: a table there may own what is below. */
    struct known_tables beyond;
};

/* The tables whose roots are the folders that hold `key`, which may be a prefix and then does not
 * count itself. An answer for a folder in the source is at most `max_age_ms` old. Only with
 * `beyond` does it look above the source. */
int finder_above(struct finder *finder, const struct source *source, const char *key,
                 int64_t max_age_ms, bool beyond, struct work *work, struct tables_above *out,
                 struct err *err);
void tables_above_free(struct tables_above *above);

enum search_depth {
    SEARCH_CHEAP,    /* only the folders that are due, and a bounded number of them */
    SEARCH_COMPLETE, /* every folder outside tables, unless a costly search has only just run */
};

/* Adds the outermost tables of the source. */
int finder_search(struct finder *finder, const struct source *source, enum search_depth depth,
                  struct work *work, struct known_tables *out, struct err *err);
/* The next search looks at this root again, since its table has gone. */
void finder_doubt(struct finder *finder, const struct source *source, const char *root);
/* A table that referenced other tables' files has gone. It may be elsewhere now, so the next
 * complete search of each source is complete whatever it costs. */
void finder_note_loss(struct finder *finder);
/* How often that has happened. */
uint64_t finder_losses(const struct finder *finder);

#endif
