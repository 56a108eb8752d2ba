/* tests/gc/simulation/format.h: how an engine writes one table format. It shares no code with the
 * product's readers. */
#pragma once

#include "tests/gc/simulation/world.h"

struct sim_format {
    const char *name;
    int64_t trash_ms; /* the default that the manual promises */
    /* It names files by path, so it can restore and clone, and its orphans go by default. */
    bool by_paths;

    /* Sets the table's retention and state, and commits its first version. */
    void (*create)(struct sim *sim, struct sim_table *table);
    struct sim_file *(*write_data)(struct sim *sim, struct sim_table *table);
    /* Optional. Writes what comes between the data and the commit. */
    void (*prepare)(struct sim *sim, struct sim_table *table, struct sim_change *change);
    /* Optional. Decides the commit, and leaves it to commit() to put it into the log. */
    void (*draft)(struct sim *sim, struct sim_table *table, const struct sim_change *change);
    /* `live` is what the new version reads. */
    void (*commit)(struct sim *sim, struct sim_table *table, const struct sim_change *change,
                   const struct sim_set *live);
    /* Optional. The owner's upkeep: cleans the log, or expires snapshots. */
    void (*tidy)(struct sim *sim, struct sim_table *table);
    /* Calls sim_damage(), or does nothing if the table is too young. With `legible`, every
     * reference can still be read. */
    void (*damage)(struct sim *sim, struct sim_table *table, bool legible);
    /* Optional. Tarn has written this object in the table. If that is a commit or a part of one,
     * judges it, makes it the table's own, and returns true. */
    bool (*take_commit)(struct sim *sim, struct sim_table *table, const struct sim_object *object);
    /* Optional. Tarn removes this file of the log. Returns why it may not, or NULL. */
    const char *(*take_from_log)(struct sim *sim, struct sim_table *table, struct sim_file *file);
    /* Optional. Whether the manual says that this garbage stays until the next write. */
    bool (*lingers)(const struct sim_table *table, const struct sim_file *file);
};

extern const struct sim_format sim_delta, sim_iceberg, sim_starrocks;
