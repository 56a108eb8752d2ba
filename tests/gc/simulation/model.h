/* tests/gc/simulation/model.h: what the tables need, by what their writers did. */
#pragma once

#include "tests/gc/simulation/world.h"

/* The version has just been committed. `also` is what it needs beside `live`, or NULL. */
void sim_add_version(struct sim *sim, struct sim_table *table, const struct sim_set *live,
                     const struct sim_set *also);
/* What the current version reads. */
struct sim_set sim_live(const struct sim_table *table);

static inline bool sim_stands(const struct sim_table *table) {
    return table->dropped_ms == SIM_NEVER;
}

/* The table at that root, or NULL. */
struct sim_table *sim_table_at(const struct sim *sim, const char *root);

/* The innermost table above the key, or NULL. */
struct sim_table *sim_table_above(const struct sim *sim, const char *key);

/* What is needed by the versions that are current or within their grace period now, and that
 * began before `before_ms`. It does not ask whether the table stands. */
struct sim_set sim_needs(const struct sim *sim, const struct sim_table *table, int64_t before_ms);
/* The same, of all tables that stand. */
struct sim_set sim_all_needs(const struct sim *sim);
/* Whether any of its versions has named a file of another table. */
bool sim_borrows(const struct sim *sim, const struct sim_table *table);

/* Whether the running pass has been asked to expire the table's snapshots and clean its log. */
bool sim_may_shorten(const struct sim *sim, const struct sim_table *table);

/* Why a commit may still come for this file that none has named, or NULL. */
const char *sim_awaits_commit(const struct sim *sim, const struct sim_file *file);

/* Replaces what is at the key until sim_repair(). It takes `content`; NULL removes the object. */
void sim_damage(struct sim *sim, struct sim_table *table, const char *key, struct buf *content);
/* The same for a file that loses its last bytes. */
void sim_cut(struct sim *sim, struct sim_table *table, const struct sim_file *file, size_t lost);
void sim_repair(struct sim *sim, struct sim_table *table);
