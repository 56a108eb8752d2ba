#include "gc/gc.h"

#include "base/mem.h"
#include "gc/delete/deleter.h"
#include "gc/discover/rule_finder.h"
#include "gc/model/changes.h"
#include "gc/plan/search_cache.h"
#include "gc/report/recent.h"

#include <stdlib.h>

int gc_open(struct gc **out, const char *state_dir, const struct source *source,
            const struct gc_hooks *hooks, struct clock *clock, struct err *err) {
    struct ref_index *index;
    if (ref_index_open(&index, state_dir, err) < 0)
        return -1;
    struct gc *gc = xcalloc(1, sizeof *gc);
    gc->source = source;
    gc->clock = clock;
    if (hooks)
        gc->hooks = *hooks;
    gc->state_dir = xstrdup(state_dir);
    gc->index = index;
    gc->deleter = deleter_new(state_dir, source, hooks, clock);
    gc->stores = stores_new(source, clock);
    gc->finder = finder_new(gc->stores, clock);
    gc->rule_finder = rule_finder_new();
    gc->changes = changes_new();
    gc->search_cache = search_cache_new();
    gc->recent = recent_new();
    gc->states = table_states_new();
    *out = gc;
    return 0;
}

void gc_close(struct gc *gc) {
    if (!gc)
        return;
    table_states_free(gc->states);
    recent_free(gc->recent);
    search_cache_free(gc->search_cache);
    changes_free(gc->changes);
    rule_finder_free(gc->rule_finder);
    finder_free(gc->finder);
    stores_free(gc->stores);
    deleter_free(gc->deleter);
    ref_index_close(gc->index);
    free(gc->state_dir);
    free(gc);
}

const char *gc_state_dir(const struct gc *gc) {
    return gc->state_dir;
}

bool gc_table_of(struct gc *gc, const char *key, size_t *root_length) {
    return table_roots_find(gc->states, key, root_length);
}
