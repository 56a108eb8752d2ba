/* staged_may_name(): whether a commit needs one of the files that could not be stored. */
#include "fs/write/write.h"

#include "base/mem.h"
#include "base/text.h"
#include "fs/write/writer.h"
#include "table/format.h"

#include <stdlib.h>

#define LARGEST_COMMIT (256 * MIB)

struct search {
    struct format_commit commit;
    const struct strings *wanted;
    _Atomic(const char *) found;
};

/* A file whose key is not known may be any file of its name. */
static void check_path(struct format_commit *commit, const char *path, bool below_root) {
    struct search *search = CONTAINER_OF(commit, struct search, commit);
    for (size_t i = 0; i < search->wanted->count; i++) {
        const char *wanted = search->wanted->items[i];
        if (below_root ? text_equal(path, text_after(wanted, commit->root))
                       : text_equal(key_name(path), key_name(wanted)))
            search->found = wanted;
    }
}

static bool read_whole(struct staged *file, struct buf *out) {
    struct err ignored;
    size_t got;
    do {
        size_t at = out->length;
        if (at > LARGEST_COMMIT ||
            staged_read(file, at, buf_extend(out, MIB), MIB, &got, &ignored) < 0)
            return false;
        buf_truncate(out, at + got);
    } while (got > 0);
    return true;
}

const char *staged_may_name(struct writer *writer, struct staged *file, const char *key,
                            const struct strings *wanted) {
    struct key_info info = key_info(key);
    if (!info.publishes)
        return NULL;
    char *root = xstrndup(key, info.root_length);
    struct search search = {.commit = {.store = writer->store, .root = root, .needs = check_path},
                            .wanted = wanted};
    struct err ignored;
    bool read = file && info.readable && read_whole(file, &search.commit.content) &&
                info.format->list_added(&search.commit, &ignored) == 0;
    for (size_t i = 0; !read && !search.found && i < wanted->count; i++)
        if (text_starts_with(wanted->items[i], root))
            search.found = wanted->items[i];
    buf_free(&search.commit.content);
    free(root);
    return search.found;
}
