#include "gc/delete/guard.h"

#include "backend/ops.h"
#include "base/log.h"
#include "base/mem.h"
#include "gc/delete/audit_log.h"
#include "gc/model/work.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { KEYS_IN_MESSAGE = 3 };

static const char named_again[] = "a new commit names it";

static uint64_t hash_of(const char *key) {
    return XXH3_64bits(key, strlen(key));
}

struct suspect {
    uint64_t hash;
    const char *key;
    bool sent;
};

static int by_hash(const void *left, const void *right) {
    const struct suspect *a = left;
    const struct suspect *b = right;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

/* Remembers the keys that commits name. Returns the new ones among them for which a delete was
 * sent. */
static struct strings learn(struct guard *guard, const struct strings *named) {
    struct suspect *suspects = NULL;
    size_t count = 0;
    for (size_t i = 0; i < named->count; i++)
        if (key_set_add(&guard->named, named->items[i]))
            *ARRAY_ADD(suspects, count) =
                (struct suspect){hash_of(named->items[i]), named->items[i], false};
    struct strings hit = {0};
    if (!suspects)
        return hit;
    qsort(suspects, count, sizeof *suspects, by_hash);
    for (size_t i = 0; i < guard->sent_count; i++) {
        struct suspect wanted = {.hash = guard->sent[i]};
        struct suspect *found = bsearch(&wanted, suspects, count, sizeof *suspects, by_hash);
        if (found && !found->sent) {
            found->sent = true;
            strings_add(&hit, found->key);
        }
    }
    free(suspects);
    strings_sort(&hit);
    return hit;
}

struct lookup {
    struct store *store;
    const struct strings *keys;
    struct object *objects; /* zeroed for a key that could not be seen */
};

static void look_for(void *context, size_t index) {
    const struct lookup *lookup = context;
    struct object object;
    struct err err;
    if (store_head(lookup->store, STORE_AHEAD, lookup->keys->items[index], &object, &err) == 0)
        lookup->objects[index] = object;
}

static struct object *look_up(struct store *store, const struct strings *keys) {
    struct lookup lookup = {store, keys, xcalloc(keys->count, sizeof *lookup.objects)};
    work_each_request(keys->count, look_for, &lookup);
    return lookup.objects;
}

/* A request that named a key may have failed, and a writer may have uploaded the file again. */
static struct strings those_missing(struct store *store, const struct strings *keys) {
    struct object *objects = look_up(store, keys);
    struct strings missing = {0};
    for (size_t i = 0; i < keys->count; i++) {
        if (!objects[i].key)
            strings_add(&missing, keys->items[i]);
        object_free(&objects[i]);
    }
    free(objects);
    return missing;
}

/* Brings back what it can, and gives the keys that are not in the store afterwards. */
static struct strings rescue(struct guard *guard, struct batch *batch, const struct strings *keys,
                             const char *reason) {
    trash_bring_back(guard->trash, keys);
    struct object *objects = look_up(guard->deleter->store, keys);

    struct audit_batch audit = audit_begin(guard->deleter, guard->job->table);
    struct key_set back = {0};
    struct strings lost = {0};
    for (size_t i = 0; i < keys->count; i++) {
        if (!objects[i].key) {
            strings_add(&lost, keys->items[i]);
            continue;
        }
        key_set_add(&back, keys->items[i]);
        deleter_announce(guard->deleter, keys->items[i], true);
        audit_add(&audit, "restored", keys->items[i], objects[i].size, reason);
        object_free(&objects[i]);
    }
    for (size_t i = 0; i < batch->count; i++)
        if (key_set_has(&back, batch->files[i].object.key))
            batch_file_settle(&batch->files[i], FATE_RESTORED, reason);
    if (lost.count < keys->count)
        strings_adopt(&guard->result->notes, xasprintf("%zu deleted file(s) were brought back: %s",
                                                       keys->count - lost.count, reason));
    audit_flush_or_warn(&audit);
    key_set_free(&back);
    free(objects);
    return lost;
}

static int report_lost(struct guard *guard, const struct strings *lost, struct err *err) {
    struct buf names = {0};
    for (size_t i = 0; i < lost->count; i++) {
        log_error("%s was deleted, and a commit made during the pass names it", lost->items[i]);
        strings_add(&guard->result->failed, lost->items[i]);
        if (i < KEYS_IN_MESSAGE)
            buf_printf(&names, "%s%s", i > 0 ? ", " : "", lost->items[i]);
    }
    err_set(err, ERR_IO,
            "a commit made during the pass names %zu deleted file(s) that could not be brought "
            "back; restore them from a backup or roll that commit back (the trash guards against "
            "this): %s%s",
            lost->count, buf_text(&names), lost->count > KEYS_IN_MESSAGE ? " and more" : "");
    buf_free(&names);
    return -1;
}

/* Asks which files new commits name, keeps those, and brings back any that have gone. Sets *unclear
 * if it failed because the table could not be judged, and not because a file was lost. */
static int check(struct guard *guard, struct batch *batch, bool *unclear, struct err *err) {
    struct strings named = {0};
    bool moved = false;
    int rc = guard->job->recheck(guard->job->context, &moved, &named, err);
    *unclear = rc < 0;
    guard->moved |= moved;
    struct strings hit = learn(guard, &named);
    struct strings missing = those_missing(guard->deleter->store, &hit);
    strings_free(&hit);
    strings_free(&named);
    if (missing.count > 0) {
        struct strings lost = rescue(guard, batch, &missing, named_again);
        if (lost.count > 0)
            rc = report_lost(guard, &lost, err);
        strings_free(&lost);
    }
    strings_free(&missing);
    for (size_t i = 0; i < batch->count; i++) {
        struct batch_file *file = &batch->files[i];
        if (file->fate == FATE_PENDING && key_set_has(&guard->named, file->object.key))
            batch_file_settle(file, FATE_KEPT, named_again);
    }
    return rc;
}

int guard_before(struct guard *guard, struct batch *batch, struct err *err) {
    bool unclear = false;
    return check(guard, batch, &unclear, err);
}

/* The table changed in a way that cannot be judged, so the files may be needed. */
static void undo_in_doubt(struct guard *guard, struct batch *batch) {
    struct strings keys = {0};
    for (size_t i = 0; i < batch->count; i++)
        if (batch->files[i].fate == FATE_DELETED && batch->files[i].trashed)
            strings_add(&keys, batch->files[i].object.key);
    if (keys.count > 0) {
        struct strings lost = rescue(guard, batch, &keys, "the table changed during the delete");
        strings_free(&lost);
    }
    strings_free(&keys);
}

int guard_after(struct guard *guard, struct batch *batch, struct err *err) {
    for (size_t i = 0; i < batch->count; i++)
        if (batch->files[i].sent)
            *ARRAY_ADD(guard->sent, guard->sent_count) = hash_of(batch->files[i].object.key);
    bool unclear = false;
    int rc = check(guard, batch, &unclear, err);
    if (!unclear)
        return rc;
    /* Old metadata that came back would make a dropped table look like a broken one. */
    if (!err_may_pass(err->code) && err->code != ERR_CANCELLED && err->code != ERR_NOT_FOUND)
        undo_in_doubt(guard, batch);
    return err_prefix(err, "cannot check the table after a delete (`tarn audit` names the files)");
}

void guard_free(struct guard *guard) {
    key_set_free(&guard->named);
    free(guard->sent);
}
