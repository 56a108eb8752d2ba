#include "gc/report/hidden.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>

static void count(struct hidden_usage *usage, enum store_op op, const struct object_version *item) {
    struct gc_tally *tally = op == STORE_LIST_UPLOADS ? &usage->uploads : &usage->old_versions;
    if (item->delete_marker) {
        usage->delete_markers++;
    } else if (op == STORE_LIST_UPLOADS || !item->latest) {
        tally->files++;
        tally->bytes += item->object.size;
    }
}

static int measure(struct store *store, enum store_op op, const char *prefix,
                   struct hidden_usage *usage, struct err *err) {
    char *token = NULL;
    do {
        struct store_request request = {.op = op,
                                        .priority = STORE_BACKGROUND,
                                        .key = prefix,
                                        .versions = {.token = token, .with_sizes = true}};
        int rc = store_run(store, &request, err);
        free(token);
        if (rc < 0)
            return -1;
        struct version_page *page = &request.versions.page;
        for (size_t i = 0; i < page->count; i++)
            if (text_starts_with(page->items[i].object.key, prefix))
                count(usage, op, &page->items[i]);
        token = xstrdup(page->next);
        version_page_free(page);
    } while (token);
    return 0;
}

int hidden_measure(struct store *store, const char *prefix, struct hidden_usage *out,
                   struct err *err) {
    *out = (struct hidden_usage){0};
    /* Also where versioning is off: a bucket keeps the versions from the time when it was on. */
    if (measure(store, STORE_LIST_VERSIONS, prefix, out, err) < 0 && err->code != ERR_UNSUPPORTED)
        return err_prefix(err, "cannot list old versions");
    if (measure(store, STORE_LIST_UPLOADS, prefix, out, err) < 0)
        return err_prefix(err, "cannot list unfinished uploads");
    return 0;
}
