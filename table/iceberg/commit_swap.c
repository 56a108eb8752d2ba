/* Commits through a catalog that holds only a pointer: writes the next file, then swaps to it.
 *
 * To remove a file that has become current would destroy the table. So no reply is taken as proof
 * of a loss, since a request may be sent twice unseen: only the table's own state is. */
#include "base/mem.h"
#include "base/text.h"
#include "table/iceberg/commit.h"

#include <stdlib.h>

enum { MAX_LOGS = 100 };

enum fate { FATE_UNCLEAR, FATE_NOT_YET, FATE_WON, FATE_LOST };

/* The newest mention of either file decides, since ours would come right after its base. */
static enum fate fate_by_log(const struct attempt *attempt, const struct document *document) {
    for (size_t i = document->log_count; i-- > 0;) {
        if (text_equal(key_name(document->log[i]), attempt->name))
            return FATE_WON;
        if (text_equal(key_name(document->log[i]), attempt->base_name))
            return FATE_LOST;
    }
    return FATE_UNCLEAR;
}

/* A log is trimmed, so its oldest file's log may have to be read too. */
static enum fate follow_logs(const struct format_scan *scan, const struct attempt *attempt,
                             const char *current) {
    enum fate fate = FATE_UNCLEAR;
    char *name = xstrdup(current);
    for (int logs = 0; name && fate == FATE_UNCLEAR && logs < MAX_LOGS; logs++) {
        struct document document;
        struct err ignored;
        bool read = attempt_read(scan, attempt, name, NULL, &document, &ignored) == 0;
        free(name);
        name = read && document.log_count > 0 ? xstrdup(key_name(document.log[0])) : NULL;
        if (read)
            fate = fate_by_log(attempt, &document);
        document_free(&document);
    }
    free(name);
    return fate;
}

static enum fate find_fate(const struct format_scan *scan, const struct attempt *attempt) {
    struct catalog_state now = {0};
    struct err ignored;
    enum fate fate = FATE_UNCLEAR;
    if (catalog_load(attempt->entry, &now, &ignored) == 0) {
        const char *name = key_name(now.metadata_location);
        if (text_equal(name, attempt->name))
            fate = FATE_WON;
        else if (text_equal(name, attempt->base_name))
            fate = FATE_NOT_YET;
        else
            fate = follow_logs(scan, attempt, name);
    }
    catalog_state_free(&now);
    return fate;
}

/* To send the same swap again is harmless: at most one of them finds the pointer unmoved. */
static enum expiry_end swap(const struct format_scan *scan, const struct attempt *attempt,
                            const char *address, struct err *why) {
    struct catalog_commit commit = {.base = &attempt->state, .metadata_location = address};
    bool under_way = false; /* an earlier request may yet land */
    for (int tries = 0; tries < SETTLE_TRIES; tries++) {
        struct catalog_state after = {0};
        enum commit_outcome outcome = catalog_commit(attempt->entry, &commit, &after, why);
        catalog_state_free(&after);
        enum fate fate = outcome == COMMIT_WON ? FATE_WON : find_fate(scan, attempt);
        under_way |= outcome == COMMIT_UNKNOWN;
        if (fate == FATE_WON)
            return EXPIRY_COMMITTED;
        if (fate == FATE_LOST)
            return EXPIRY_OUTRUN;
        if (fate == FATE_NOT_YET && !under_way)
            return outcome == COMMIT_LOST ? EXPIRY_OUTRUN : EXPIRY_FAILED;
    }
    return EXPIRY_UNKNOWN;
}

void commit_by_swap(const struct format_scan *scan, const struct expiry_draft *draft,
                    struct expiry_outcome *out) {
    const struct attempt *attempt = draft->detail;
    char *address = xasprintf("%s%s", attempt->basis->folder_address, attempt->name);
    strings_add(&out->written, draft->key);
    if (attempt_write(scan, draft, (struct store_condition){0}, &out->why) < 0)
        out->end = out->why.code == ERR_NOT_FOUND ? EXPIRY_OUTRUN : EXPIRY_FAILED;
    else
        out->end = swap(scan, attempt, address, &out->why);
    if (out->end == EXPIRY_OUTRUN || out->end == EXPIRY_FAILED)
        attempt_withdraw(scan, draft, out);
    free(address);
}
