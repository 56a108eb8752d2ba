/* Commits through a REST catalog, which applies the updates to whatever it has by then.
 *
 * No requirement can say that the table has no further branch or tag, and the server silently drops
 * one whose snapshot goes. So every ref that is known is asserted, the table is loaded once more
 * just before, and afterwards the file that the commit really replaced is held against the plan. */
#include "base/mem.h"
#include "base/text.h"
#include "table/iceberg/commit.h"
#include "table/iceberg/rewrite.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_STEPS_BACK = 100 };

static bool is_dropped_ref(const struct attempt *attempt, const struct document_ref *ref) {
    const json_t *was = json_object_get(json_object_get(attempt->base.json, "refs"), ref->name);
    return json_integer_value(json_object_get(was, "snapshot-id")) == ref->snapshot_id &&
           strings_contain(&attempt->expiry.dropped.refs, ref->name);
}

static bool has_what_goes(const struct attempt *attempt, const struct document *document) {
    for (size_t i = 0; i < document->snapshot_count; i++)
        if (!expiry_keeps(&attempt->expiry, document->snapshots[i].id))
            return true;
    for (size_t i = 0; i < document->ref_count; i++)
        if (is_dropped_ref(attempt, &document->refs[i]))
            return true;
    return false;
}

/* What the commit took that a plan on `replaced` would have kept, from malloc; or NULL. */
static char *find_loss(const struct attempt *attempt, const struct document *replaced) {
    struct expiry right = expiry_plan(replaced, attempt->expiry.terms);
    char *settings = offer_settings(replaced), *doubt = expiry_doubt(replaced, &right);
    char *loss = NULL;
    for (size_t i = 0; !loss && i < replaced->ref_count; i++) {
        const struct document_ref *ref = &replaced->refs[i];
        if ((!expiry_keeps(&attempt->expiry, ref->snapshot_id) || is_dropped_ref(attempt, ref)) &&
            !strings_contain(&right.dropped.refs, ref->name))
            loss = xasprintf("the catalog dropped the %s \"%s\" of snapshot %" PRId64
                             ", which was set during the expiry",
                             ref->branch ? "branch" : "tag", ref->name, ref->snapshot_id);
    }
    for (size_t i = 0; !loss && i < replaced->snapshot_count; i++) {
        int64_t id = replaced->snapshots[i].id;
        if (!expiry_keeps(&attempt->expiry, id) && expiry_keeps(&right, id))
            loss = xasprintf("the catalog dropped snapshot %" PRId64
                             ", which a commit during the expiry meant to keep",
                             id);
    }
    if (!loss && (doubt || !text_equal(settings, attempt->basis->settings)))
        loss = xstrdup("the table's settings were changed during the expiry, and may forbid it");
    free(doubt);
    free(settings);
    expiry_free(&right);
    return loss;
}

static char *name_before(const struct document *document) {
    return document->log_count > 0 ? xstrdup(key_name(document->log[document->log_count - 1]))
                                   : NULL;
}

/* For a server that keeps no log. */
static bool has_next_number(const struct attempt *attempt, const char *name) {
    int64_t base, number;
    return iceberg_naming_of(attempt->base_name, &base) == iceberg_naming_of(name, &number) &&
           base >= 0 && number == base + 1;
}

/* Goes back from a version that has the expiry to the last that has not. */
static char *check_race(const struct format_scan *scan, const struct attempt *attempt,
                        const char *current, const struct document *document) {
    char *name = name_before(document), *loss = NULL;
    bool settled = !name && has_next_number(attempt, current);
    struct err err = {.msg = "its log does not lead there"};
    for (int steps = 0; name && !settled && steps < MAX_STEPS_BACK; steps++) {
        if ((settled = text_equal(name, attempt->base_name)))
            break;
        struct document earlier;
        bool read = attempt_read(scan, attempt, name, NULL, &earlier, &err) == 0;
        settled = read && has_what_goes(attempt, &earlier);
        char *found = settled ? find_loss(attempt, &earlier) : NULL;
        if (found)
            loss = xasprintf("%s; %s is the table as it was", found, name);
        free(found);
        free(name);
        name = read ? name_before(&earlier) : NULL;
        document_free(&earlier);
    }
    free(name);
    return settled ? loss
                   : xasprintf("a branch or tag that was set during the expiry may be lost, since "
                               "the commits after %s cannot be checked: %s",
                               attempt->base_name, err.msg);
}

/* 1 if the state has the expiry, which is then checked; 0 if it has not; -1 if it cannot be read.
 */
static int look_for_expiry(const struct format_scan *scan, const struct attempt *attempt,
                           const struct catalog_state *state, struct expiry_outcome *out) {
    struct document document;
    struct err ignored;
    int found = attempt_read_state(scan, attempt, state, &document, &ignored) < 0
                    ? -1
                    : !has_what_goes(attempt, &document);
    if (found > 0) {
        const char *name = key_name(state->metadata_location);
        out->loss = check_race(scan, attempt, name, &document);
        strings_adopt(&out->written, xasprintf("%s%s", attempt->basis->folder_key, name));
    }
    document_free(&document);
    return found;
}

static bool is_base(const struct attempt *attempt, const struct catalog_state *state) {
    return text_equal(state->metadata_location, attempt->state.metadata_location);
}

/* `now` is the table as it was loaded a moment ago, and is still the base. */
static enum expiry_end send(const struct format_scan *scan, const struct attempt *attempt,
                            const struct catalog_commit *commit, struct catalog_state *now,
                            struct expiry_outcome *out) {
    enum commit_outcome outcome = COMMIT_UNKNOWN;
    bool sends = true, under_way = false;
    for (int tries = 0; tries < SETTLE_TRIES; tries++) {
        if (sends)
            outcome = catalog_commit(attempt->entry, commit, now, &out->why);
        under_way |= outcome == COMMIT_UNKNOWN;
        struct err ignored;
        bool known =
            (sends && outcome == COMMIT_WON) || catalog_load(attempt->entry, now, &ignored) == 0;
        int found = known ? look_for_expiry(scan, attempt, now, out) : -1;
        if (found > 0)
            return EXPIRY_COMMITTED;
        if (found == 0 && outcome == COMMIT_WON) {
            err_set(&out->why, ERR_UNSUPPORTED, "the catalog took the updates, but ignored them");
            return EXPIRY_FAILED;
        }
        if (!under_way && outcome != COMMIT_WON)
            return outcome == COMMIT_LOST ? EXPIRY_OUTRUN : EXPIRY_FAILED;
        sends = found == 0 && is_base(attempt, now);
    }
    return outcome == COMMIT_WON ? EXPIRY_COMMITTED : EXPIRY_UNKNOWN;
}

void commit_by_updates(const struct format_scan *scan, const struct expiry_draft *draft,
                       struct expiry_outcome *out) {
    const struct attempt *attempt = draft->detail;
    struct catalog_commit commit = {.base = &attempt->state,
                                    .requirements = rewrite_requirements(&attempt->base),
                                    .updates = rewrite_updates(&attempt->base, &attempt->expiry)};
    struct catalog_state now = {0};
    if (catalog_load(attempt->entry, &now, &out->why) < 0)
        out->end = EXPIRY_FAILED;
    else
        out->end = is_base(attempt, &now) ? send(scan, attempt, &commit, &now, out) : EXPIRY_OUTRUN;
    if (out->end == EXPIRY_COMMITTED && out->written.count == 0)
        out->loss = xstrdup("the table could not be read after the expiry, so a branch or tag "
                            "that was set during it may be lost");
    catalog_state_free(&now);
    json_decref(commit.requirements);
    json_decref(commit.updates);
}
