/* The digest of a draft is the paths in it, then an empty text, then what is wrong with it. */
#include "table/delta/drafts.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "table/delta/changes.h"
#include "table/delta/legible.h"
#include "table/delta/vector.h"
#include "table/digest.h"

#include <stdlib.h>
#include <string.h>

enum { DIGEST_VERSION = 1 };
#define MAX_DRAFT_BYTES (256 * MIB)

struct drafts {
    struct format_scan *scan;
    const struct delta_log *log;
    struct strings *drafted;
    struct format_table *table;
};

/* Only a reference of the current version can be ended later, so it has that shape. Its kind says
 * that it is no part of any version's data. */
static struct format_ref reference_to(const char *name) {
    return (struct format_ref){
        .name = name,
        .identity = "draft",
        .kind = REF_CHANGES,
        .first = FORMAT_UNSET,
        .last = FORMAT_OPEN,
        .dropped_ms = FORMAT_OPEN,
        .tentative = true,
        .reason = "a commit that may be under way, or acknowledged but not yet in the log, adds it",
    };
}

static void put_path(void *digest, const char *uri) {
    digest_put_text(digest, uri, strlen(uri));
}

static int give_paths(void *context, const struct delta_action *action, struct err *err) {
    const struct delta_finds *finds = context;
    if (action->kind != ACTION_ADD && action->kind != ACTION_CDC)
        return 0;
    finds->take(finds->context, action->path);
    struct buf path = {0};
    bool encoded = false;
    int rc = delta_vector_path(&action->vector, &path, &encoded, err);
    if (rc == 0 && path.length > 0)
        finds->take(finds->context, path.data);
    buf_free(&path);
    return rc;
}

/* Gives the path of each file that the commit in `text` adds. */
static int find_added(const struct buf *text, struct delta_finds finds, struct err *err) {
    struct delta_lines lines = {.sink = {give_paths, &finds}};
    int rc = delta_lines_feed(&lines, buf_text(text), text->length, err);
    if (rc == 0)
        rc = delta_lines_end(&lines, err);
    delta_lines_free(&lines);
    return rc;
}

static void note_needed(void *context, const char *uri) {
    struct format_commit *commit = context;
    char *decoded = xstrdup(uri);
    const char *path = percent_decode(decoded) ? decoded : uri;
    commit->needs(commit, path, *path != '/' && !strstr(path, ":/") && !strstr(path, "./"));
    free(decoded);
}

int delta_list_added(struct format_commit *commit, struct err *err) {
    if (commit->content.length == 0)
        return 0;
    return find_added(&commit->content, (struct delta_finds){note_needed, commit}, err);
}

static int make_digest(void *context, size_t index, const struct buf *content, struct buf *out,
                       struct err *err) {
    (void)context;
    (void)index;
    struct delta_finds finds = {put_path, out};
    struct err fault;
    bool sound = find_added(content, finds, &fault) == 0;
    if (!sound && fault.code != ERR_CORRUPT) {
        *err = fault;
        return -1;
    }
    if (!sound) {
        struct buf rest = {0};
        delta_legible_json(&rest, buf_text(content), content->length, finds);
        buf_free(&rest);
    }
    put_path(out, "");
    put_path(out, sound ? "" : fault.msg);
    return 0;
}

static int use_digest(void *context, size_t index, struct digest digest, const struct err *fault,
                      struct err *err) {
    struct drafts *drafts = context;
    if (fault && fault->code != ERR_NOT_FOUND) {
        *err = *fault;
        return -1;
    }
    /* It has become a commit since the listing, or was withdrawn, or has grown. */
    if (fault)
        return 0;
    struct buf name = {0};
    for (const char *uri; *(uri = digest_text(&digest));) {
        if (delta_resolve_loosely(drafts->scan, uri, &name)) {
            struct format_ref ref = reference_to(buf_text(&name));
            drafts->scan->sink->reference(drafts->scan, &ref);
            strings_add(drafts->drafted, ref.name);
        }
    }
    buf_free(&name);
    const char *damage = digest_text(&digest);
    if (*damage && !drafts->table->held)
        drafts->table->held =
            xasprintf(DELTA_LOG_FOLDER "%s may be a commit under way, and cannot be read (%s), so "
                                       "nothing goes until a later commit settles it",
                      drafts->log->drafts[index].name, damage);
    return 0;
}

int delta_report_drafts(struct format_scan *scan, const struct delta_log *log,
                        struct strings *drafted, struct format_table *out, struct err *err) {
    for (size_t i = 0; i < drafted->count; i++) {
        /* Dropping what is not open would leave a tombstone, which says that it was committed. */
        struct format_ref ref = reference_to(drafted->items[i]);
        scan->sink->reference(scan, &ref);
        scan->sink->drop(scan, &ref, 0, 0);
    }
    strings_free(drafted);
    const struct object **objects = xcalloc(log->draft_count + 1, sizeof(const struct object *));
    for (size_t i = 0; i < log->draft_count; i++)
        objects[i] = &log->drafts[i].object;
    struct digest_job job = {
        .objects = objects,
        .count = log->draft_count,
        .max_size = MAX_DRAFT_BYTES,
        .version = DIGEST_VERSION,
        .context = &(struct drafts){scan, log, drafted, out},
        .make = make_digest,
        .use = use_digest,
    };
    int rc = digest_run(scan, &job, err);
    free(objects);
    return rc;
}
