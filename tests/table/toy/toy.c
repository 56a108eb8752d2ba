/* A format that follows docs/adding-a-format.md, and is registered only in a binary for its test.
 * Version N of a table is the file ledger/NNNNNN.txt, which has a line for each of its data files.
 */
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "table/digest.h"
#include "table/folder.h"

#include <stdlib.h>
#include <string.h>

#define LEDGER "ledger/"
enum { DIGITS = 6, DIGEST_VERSION = 1 };

extern const struct format format_toy;

static bool version_of(const char *name, int64_t *version) {
    return strlen(name) > DIGITS && text_equal(name + DIGITS, ".txt") &&
           text_to_int64(name, DIGITS, version);
}

static enum key_role log_role(const char *path) {
    int64_t version;
    return version_of(key_name(path), &version) ? KEY_COMMIT : KEY_LOG;
}

static bool recognise(const char *key, size_t *root_length) {
    return key_directly_in(key, LEDGER, root_length) && log_role(key + *root_length) == KEY_COMMIT;
}

static int parse(void *context, size_t index, const struct buf *content, struct buf *out,
                 struct err *err) {
    (void)context;
    (void)index;
    for (const char *line = buf_text(content), *end; *line; line = end + 1) {
        if (!(end = strchr(line, '\n')))
            return err_set(err, ERR_CORRUPT, "its last line is cut");
        digest_put_text(out, line, (size_t)(end - line));
    }
    return 0;
}

static int list_added(struct format_commit *commit, struct err *err) {
    struct buf bytes = {0};
    int rc = parse(NULL, 0, &commit->content, &bytes, err);
    for (struct digest paths = digest_of(&bytes); digest_more(&paths);)
        commit->needs(commit, digest_text(&paths), true);
    buf_free(&bytes);
    return rc;
}

struct ledger {
    struct format_scan *scan;
    const struct object **commits;
    size_t count;
};

static int report(void *context, size_t index, struct digest paths, const struct err *fault,
                  struct err *err) {
    const struct ledger *ledger = context;
    struct format_scan *scan = ledger->scan;
    if (fault) {
        *err = *fault;
        return -1;
    }
    int64_t version = (int64_t)index, time_ms = ledger->commits[index]->mtime_ms;
    scan->sink->version(scan, &(struct format_version){.version = version, .time_ms = time_ms});
    scan->sink->drop_all(scan, version, time_ms);
    struct buf name = {0};
    int rc = 0;
    while (rc == 0 && digest_more(&paths)) {
        rc = address_resolve(scan->addresses, digest_text(&paths), RESOLVE_RELATIVE, &name, err);
        if (rc == 0)
            scan->sink->add(scan, &(struct format_ref){.name = name.data}, version);
    }
    buf_free(&name);
    return rc;
}

static int read_ledger(struct ledger *ledger, const struct folder *folder, struct format_table *out,
                       struct err *err) {
    for (size_t i = 0; i < folder->count; i++) {
        int64_t version;
        if (!version_of(key_name(folder->objects[i].key), &version))
            continue;
        if (version != (int64_t)ledger->count && !out->refused)
            out->refused = xasprintf("version %zu is missing", ledger->count);
        *ARRAY_ADD(ledger->commits, ledger->count) = &folder->objects[i];
    }
    out->not_a_table = ledger->count == 0 && !out->refused;
    if (ledger->count == 0)
        return 0;
    const struct object *newest = ledger->commits[ledger->count - 1];
    out->first_version = 0;
    out->version = (int64_t)ledger->count - 1;
    out->retention_ms = DAY_MS;
    out->written_ms = newest->mtime_ms;
    struct buf tip = {0};
    folder_watch(&tip, ledger->scan->root, folder,
                 (struct folder_watch){.prefix = LEDGER, .anchor = newest});
    out->tip = buf_take(&tip);
    ledger->scan->sink->restart(ledger->scan);
    struct digest_job job = {.objects = ledger->commits,
                             .count = ledger->count,
                             .max_size = MIB,
                             .version = DIGEST_VERSION,
                             .context = ledger,
                             .make = parse,
                             .use = report};
    return digest_run(ledger->scan, &job, err);
}

static int read_table(struct format_scan *scan, struct format_table *out, struct err *err) {
    struct ledger ledger = {.scan = scan};
    struct folder folder;
    int rc = folder_list(scan, LEDGER, out, &folder, err);
    if (rc == 0)
        rc = read_ledger(&ledger, &folder, out, err);
    free((void *)ledger.commits);
    folder_free(&folder);
    return rc;
}

static struct name_verdict judge_name(const struct format_table *table, const char *path,
                                      bool orphans_asked) {
    (void)table;
    (void)orphans_asked;
    enum key_role role = format_role(&format_toy, path);
    if (role >= KEY_LOG)
        return (struct name_verdict){.kind = NAME_METADATA};
    bool own = role == KEY_DATA && text_holds_uuid(path) && !strchr(path, '/');
    return (struct name_verdict){.kind = own ? NAME_ORDINARY : NAME_FOREIGN};
}

const struct format format_toy = {
    .name = "toy",
    .recognise = recognise,
    .markers = (const char *const[]){LEDGER, NULL},
    .data_names = (const char *const[]){"*.toy", NULL},
    .log_role = log_role,
    .list_added = list_added,
    .read = read_table,
    .tip_moved = folder_tip_moved,
    .judge_name = judge_name,
};
