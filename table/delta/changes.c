#include "table/delta/changes.h"

#include "base/mem.h"
#include "table/delta/vector.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

enum { PATH_FLAGS = RESOLVE_NORMALISE | RESOLVE_RELATIVE };

struct waiting_ref {
    char *name, *identity;
    enum ref_kind kind;
    uint64_t size;
};

/* Two identities with one hash would only keep a file. */
static uint64_t hash_of(const struct format_ref *ref) {
    uint64_t seed = XXH3_64bits(ref->identity, strlen(ref->identity));
    return XXH3_64bits_withSeed(ref->name, strlen(ref->name), seed);
}

static void report_end(struct delta_changes *changes, struct format_ref ref, int64_t time_ms) {
    ref.dropped_ms = MAX(time_ms, changes->earliest_ms);
    if (ref.kind == REF_CHANGES || changes->keep_only) {
        ref.first = ref.last = ref.kind == REF_CHANGES ? changes->version : FORMAT_UNSET;
        changes->scan->sink->reference(changes->scan, &ref);
    } else if (!hashes_contain(&changes->added, hash_of(&ref))) {
        /* What one commit both adds and removes stays. */
        changes->scan->sink->drop(changes->scan, &ref, changes->version, ref.dropped_ms);
    }
}

static void report(struct delta_changes *changes, const struct delta_action *action,
                   const struct format_ref *ref) {
    if (action->kind == ACTION_ADD) {
        hashes_add(&changes->added, hash_of(ref));
        changes->scan->sink->add(changes->scan, ref, changes->version);
    } else if (action->kind == ACTION_REMOVE && action->deletion_ms > 0) {
        report_end(changes, *ref, delta_time(action->deletion_ms));
    } else if (changes->timed) {
        report_end(changes, *ref, changes->time_ms);
    } else {
        *ARRAY_ADD(changes->waiting, changes->waiting_count) =
            (struct waiting_ref){xstrdup(ref->name), xstrdup(ref->identity), ref->kind, ref->size};
    }
}

/* One file can hold the vectors of many data files, so each of those references it. */
static int take_vector(struct delta_changes *changes, const struct delta_action *action,
                       struct err *err) {
    bool encoded = false;
    if (delta_vector_path(&action->vector, &changes->vector_path, &encoded, err) < 0)
        return -1;
    if (changes->vector_path.length == 0)
        return 0;
    if (address_resolve(changes->scan->addresses, changes->vector_path.data,
                        PATH_FLAGS | (encoded ? RESOLVE_DECODE : 0), &changes->vector_name,
                        err) < 0)
        return -1;
    buf_truncate(&changes->vector_identity, 0);
    buf_printf(&changes->vector_identity, "%s %s", buf_text(&changes->identity),
               buf_text(&changes->name));
    report(changes, action,
           &(struct format_ref){.name = buf_text(&changes->vector_name),
                                .identity = buf_text(&changes->vector_identity),
                                .kind = REF_DELETES});
    return 0;
}

int delta_changes_take(struct delta_changes *changes, const struct delta_action *action,
                       struct err *err) {
    if (address_resolve(changes->scan->addresses, action->path, PATH_FLAGS | RESOLVE_DECODE,
                        &changes->name, err) < 0)
        return -1;
    /* A file can be both change data and data, and then has two references. */
    bool cdc = action->kind == ACTION_CDC;
    buf_truncate(&changes->identity, 0);
    if (cdc)
        buf_add_text(&changes->identity, "cdc");
    else
        delta_vector_id(&action->vector, &changes->identity);
    report(changes, action,
           &(struct format_ref){.name = buf_text(&changes->name),
                                .identity = buf_text(&changes->identity),
                                .kind = cdc ? REF_CHANGES : REF_DATA,
                                .size = (uint64_t)MAX(action->size, 0)});
    return cdc ? 0 : take_vector(changes, action, err);
}

bool delta_resolve_loosely(struct format_scan *scan, const char *uri, struct buf *out) {
    struct err ignored;
    return address_resolve(scan->addresses, uri, PATH_FLAGS | RESOLVE_DECODE, out, &ignored) == 0 ||
           address_resolve(scan->addresses, uri, PATH_FLAGS, out, &ignored) == 0;
}

void delta_changes_set_time(struct delta_changes *changes, int64_t time_ms) {
    if (changes->timed)
        return;
    changes->timed = true;
    changes->time_ms = time_ms;
    for (size_t i = 0; i < changes->waiting_count; i++) {
        struct waiting_ref *ref = &changes->waiting[i];
        report_end(
            changes,
            (struct format_ref){
                .name = ref->name, .identity = ref->identity, .kind = ref->kind, .size = ref->size},
            time_ms);
        free(ref->name);
        free(ref->identity);
    }
}

void delta_changes_free(struct delta_changes *changes) {
    free(changes->waiting);
    hashes_free(&changes->added);
    buf_free(&changes->name);
    buf_free(&changes->identity);
    buf_free(&changes->vector_path);
    buf_free(&changes->vector_name);
    buf_free(&changes->vector_identity);
}
