#include "tests/gc/simulation/rules.h"

#include "base/mem.h"
#include "base/text.h"
#include "tests/gc/simulation/model.h"
#include "tests/gc/simulation/writers.h"

#include <inttypes.h>

/* Longer than any table's own. */
#define STORED_RETAIN_MS (20 * DAY_MS)

int64_t sim_retention_ms(const struct sim *sim, const struct sim_table *table) {
    bool ruled = sim->retain_scope && text_starts_with(table->root, sim->retain_scope);
    return ruled ? STORED_RETAIN_MS : table->own_retention_ms;
}

/* A rule lies in the folder that it is for, or in one above. */
static void put_rule(struct sim *sim, const char *scope, const char *name, const char *value) {
    const char *folder = sim_one_in(sim, 2) ? scope : "";
    char *key = xasprintf("%s_tarn/rules/%s%s.000001.0123456789abcdef.v1-rule", folder,
                          scope + strlen(folder), name);
    char *text = xasprintf("{\"version\":1,\"rule\":\"%s\",\"value\":%s}", name, value);
    sim_bucket_put(&sim->bucket, key, text, strlen(text), ++sim->now_ms);
    sim_tell(sim, "someone stores %s=%s for /%s", name, value, scope);
    sim->counts.rules++;
    free(text);
    free(key);
}

/* A rule brings back no version whose grace period had ended before. */
static void lengthen(const struct sim *sim, struct sim_table *table) {
    for (size_t i = 0; i < table->version_count; i++)
        if (table->versions[i].replaced_ms < sim->now_ms - table->retention_ms)
            table->versions[i].replaced_ms = 0;
    table->retention_ms = sim_retention_ms(sim, table);
}

/* Such a write may have lost its files already, and a longer orphan age would let it commit. */
static bool any_is_stalled(const struct sim *sim) {
    for (int i = 0; i < sim->table_count; i++)
        if (sim_stands(sim->tables[i]) && sim->tables[i]->stalled)
            return true;
    return false;
}

void sim_store_rule(struct sim *sim) {
    const char *scope = sim_one_in(sim, 3) ? "" : SIM_LAKE;
    if (sim->may_shorten && !sim->reclaim_scope && sim_one_in(sim, 2)) {
        put_rule(sim, scope, "reclaim", "\"snapshots,log\"");
        sim->reclaim_scope = scope;
    } else if (!sim->retain_scope && !any_is_stalled(sim)) {
        char *value = xasprintf("%" PRId64, STORED_RETAIN_MS);
        put_rule(sim, scope, "retain", value);
        free(value);
        sim->retain_scope = scope;
        for (int i = 0; i < sim->table_count; i++)
            lengthen(sim, sim->tables[i]);
    }
}
