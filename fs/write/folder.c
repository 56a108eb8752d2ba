/* The rename of a folder: copy every key, list again until nothing is new, then delete.
 *
 * A failure leaves the copies where they are. Deleting them could take the only ones, if another
 * host is making the same rename and has already deleted the sources. */
#include "fs/write/write.h"

#include "backend/ops.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "fs/write/copy.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_LISTINGS = 4 };

/* A table's log arrives last and leaves first, so on neither side does it name a missing file. */
enum phase { PHASE_DATA, PHASE_LOG, PHASE_MARKER };

struct move {
    struct object source;
    struct object copy; /* zeroed until this version of the source is copied */
    UT_hash_handle hh;
};

struct folder_move {
    struct writer *writer;
    const char *from, *to;
    struct move *moves; /* by the source's key */
    struct move **due;  /* what the last listing showed to be not yet copied */
    size_t due_count;
    enum phase phase;
};

static enum phase phase_of(const char *key) {
    if (text_ends_with(key, "/"))
        return PHASE_MARKER;
    return key_info(key).certain ? PHASE_LOG : PHASE_DATA;
}

static int note_page(void *context, struct listing *page, struct err *err) {
    struct folder_move *folder = context;
    if (page->skipped.count > 0)
        return err_set(err, ERR_UNSUPPORTED, "%s is no ordinary file, and cannot be moved",
                       page->skipped.items[0]);
    for (size_t i = 0; i < page->count; i++) {
        const struct object *object = &page->objects[i];
        struct move *move;
        HASH_FIND_STR(folder->moves, object->key, move);
        if (!move) {
            move = xcalloc(1, sizeof *move);
            move->source = object_copy(object);
            HASH_ADD_KEYPTR(hh, folder->moves, move->source.key, strlen(object->key), move);
        } else if (move->copy.key && ((is_bare_marker(object) && is_bare_marker(&move->source)) ||
                                      text_equal(move->source.etag, object->etag))) {
            continue;
        } else {
            text_assign(&move->source.etag, object->etag);
            move->source.size = object->size;
            object_free(&move->copy);
            move->copy = (struct object){0};
        }
        *ARRAY_ADD(folder->due, folder->due_count) = move;
    }
    return 0;
}

static int copy_step(void *context, size_t index, struct err *err) {
    const struct folder_move *folder = context;
    struct move *move = folder->due[index];
    if (phase_of(move->source.key) != folder->phase)
        return 0;
    char *key = xasprintf("%s%s", folder->to, move->source.key + strlen(folder->from));
    struct target target = target_of(key, WRITE_REPLACE);
    int rc = copy_version(folder->writer, &move->source, &target, &move->copy, err);
    free(key);
    /* The next listing shows what became of a source that has changed. */
    return rc < 0 && !version_is_gone(err) ? -1 : 0;
}

static int copy_all(struct folder_move *folder, struct err *err) {
    for (unsigned listings = 1;; listings++) {
        free(folder->due);
        folder->due = NULL;
        folder->due_count = 0;
        if (store_list(folder->writer->store, STORE_WAITED, folder->from, false, NULL, note_page,
                       folder, err) < 0)
            return -1;
        if (folder->due_count == 0)
            return 0;
        if (listings == MAX_LISTINGS)
            return err_set(err, ERR_BUSY, "another writer keeps changing the folder");
        for (folder->phase = PHASE_DATA; folder->phase <= PHASE_MARKER; folder->phase++)
            if (fan_out(folder->due_count, copy_step, folder, err) < 0)
                return -1;
    }
}

static int delete_batch(const struct folder_move *folder, struct store_deletion *items,
                        size_t count, struct err *err) {
    struct writer *writer = folder->writer;
    char *parent = xstrndup(folder->from, key_folder_length(folder->from));
    struct store_request request = {
        .op = STORE_DELETE,
        .key = folder->from,
        .remove = {.items = items,
                   .count = count,
                   .repeat = true,
                   .prune_below = parent,
                   .moves_folder = true},
    };
    int rc = store_run(writer->store, &request, err);
    free(parent);
    for (size_t i = 0; i < count; i++) {
        writer_forget(writer, items[i].key);
        if (rc == 0 && items[i].result == ERR_STALE)
            log_warn("%s stays after its rename: another writer has replaced it", items[i].key);
        else if (rc == 0 && items[i].result != ERR_NONE)
            rc = err_set(err, items[i].result, "cannot delete %s: %s", items[i].key,
                         items[i].reason);
    }
    return rc;
}

static int delete_phase(const struct folder_move *folder, enum phase phase, struct err *err) {
    struct store_deletion *items = NULL;
    size_t count = 0;
    for (const struct move *move = folder->moves; move; move = move->hh.next)
        if (move->copy.key && phase_of(move->source.key) == phase)
            *ARRAY_ADD(items, count) = (struct store_deletion){
                .key = move->source.key,
                .if_match = is_bare_marker(&move->source) ? NULL : move->source.etag};
    int rc = 0;
    size_t most = folder->writer->store->caps.most_deletions;
    for (size_t at = 0; rc == 0 && at < count; at += most)
        rc = delete_batch(folder, items + at, MIN(count - at, most), err);
    free(items);
    return rc;
}

static void move_free(struct move *move) {
    object_free(&move->source);
    object_free(&move->copy);
    free(move);
}

int writer_rename_folder(struct writer *writer, const char *from, const char *to, moved_fn moved,
                         void *context, struct err *err) {
    if (text_starts_with(to, from) || text_starts_with(from, to))
        return err_set(err, ERR_INVALID, "%s cannot be moved to %s: one holds the other", from, to);
    struct folder_move folder = {.writer = writer, .from = from, .to = to};
    int rc = copy_all(&folder, err);
    if (rc < 0) {
        err_prefix(err, "%s is whole, and only part of it may have been copied", from);
    } else {
        for (const struct move *move = folder.moves; moved && move; move = move->hh.next)
            if (move->copy.key)
                moved(context, &move->source, &move->copy);
        if (delete_phase(&folder, PHASE_LOG, err) < 0 ||
            delete_phase(&folder, PHASE_DATA, err) < 0 ||
            delete_phase(&folder, PHASE_MARKER, err) < 0)
            rc = err_prefix(err, "all was copied, but part of %s is still there", from);
    }
    HASH_FREE_ALL(folder.moves, move_free);
    free(folder.due);
    return rc < 0 ? writer_note_failure(writer, to, err) : 0;
}
