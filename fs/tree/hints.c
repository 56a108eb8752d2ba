#include "fs/tree/hints.h"

#include "base/mem.h"
#include "base/text.h"
#include "table/format.h"

#include <limits.h>

/* How many entries one question may look at, because the tree is locked meanwhile. */
enum { MAX_STEPS = 2048 };

static bool looks_like_table(struct folder *folder) {
    if (folder->table == TABLE_UNTESTED && folder->span_count > 0) {
        const struct page *page = folder->spans[0]->page;
        folder->table = TABLE_UNLIKELY;
        for (size_t i = 0; i < page->count && folder->table == TABLE_UNLIKELY; i++)
            if (entry_marks_table(page->entries[i].name))
                folder->table = TABLE_LIKELY;
    }
    /* A root that is large, or newer than its listing, may have shown its log only to a lookup. */
    bool likely = folder->table == TABLE_LIKELY;
    for (size_t i = 0; !likely && i < format_count; i++) {
        const char *log = formats[i]->markers[0];
        if (!formats[i]->read || !marker_is_hidden(log))
            continue;
        char *name = xstrndup(log, strlen(log) - 1);
        const struct fact *fact = folder_fact(folder, name);
        likely = fact && fact->known.kind == NAME_FOLDER;
        free(name);
    }
    return likely;
}

/* Estimates a table's partitions. It assumes that every folder on one level has as many partition
 * folders as the one on the way to `key`. */
static unsigned count_partitions(const struct folders *folders, const char *key, size_t root) {
    uint64_t total = 0;
    for (const char *name = key + root, *end; (end = strchr(name, '/')); name = end + 1) {
        const struct folder *folder = folders_find(folders, key, (size_t)(name - key));
        if (!folder || !memchr(name, '=', (size_t)(end - name)))
            continue;
        uint64_t width = 0;
        for (size_t i = 0; i < folder->span_count; i++)
            width += folder->spans[i]->page->partitions;
        if (width > 0)
            total = total ? total * width : width;
        if (total > UINT_MAX)
            return UINT_MAX;
    }
    return (unsigned)total;
}

void hints_describe(struct folders *folders, const char *key, struct cache_hint *hint) {
    for (size_t length = key_name_offset(key) + 1; !hint->in_table && length-- > 0;) {
        if (length > 0 && key[length - 1] != '/')
            continue;
        struct folder *folder = folders_find(folders, key, length);
        if (folder && looks_like_table(folder))
            *hint = (struct cache_hint){.in_table = true, .table_length = length};
    }
    hint->in_log = hint->in_table && key_in_log_folder(key);
    if (hint->in_table)
        hint->partition_count = count_partitions(folders, key, hint->table_length);
}

struct search {
    struct object *found;
    size_t count, max;
    unsigned steps;
};

static bool goes_on(struct search *search) {
    return search->count < search->max && search->steps++ < MAX_STEPS;
}

static void add_file(struct search *search, const struct span *span, const struct entry *entry) {
    const struct folder *folder = span->memory.folder;
    const struct fact *fact = folder_fact(folder, entry->name);
    if (text_equal(entry->etag, LINK_ETAG))
        return;
    if (fact && fact->known.at_us > span->at_us && !text_equal(fact->known.etag, entry->etag))
        return;
    search->found[search->count++] = (struct object){
        .key = xasprintf("%s%s", folder->prefix, entry->name),
        .etag = xstrdup(entry->etag),
        .size = entry->size,
        .mtime_ms = entry->mtime_ms,
    };
}

/* Adds the folder's files after `after`, up to its next subfolder, which it returns. */
static const char *add_until_folder(struct search *search, const struct folder *folder,
                                    const char *after) {
    const struct span *span;
    while (folder && after && (span = folder_span_after(folder, after))) {
        for (size_t i = page_index_after(span->page, after); i < span->page->count; i++) {
            const struct entry *entry = &span->page->entries[i];
            if (!goes_on(search))
                return NULL;
            if (!entry->etag)
                return entry->name;
            add_file(search, span, entry);
        }
        after = span->page->last;
    }
    return NULL;
}

size_t hints_following(const struct folders *folders, const char *prefix, const char *key,
                       struct object *out, size_t max) {
    struct search search = {.found = out, .max = max};
    size_t top = strlen(prefix);
    struct buf place = {0}; /* the search has passed this key, or is inside this folder */
    buf_add_text(&place, key);
    size_t length = key_name_offset(key); /* of the folder being searched */
    while (length >= top && goes_on(&search)) {
        const char *below = add_until_folder(&search, folders_find(folders, place.data, length),
                                             place.data + length);
        buf_truncate(&place, length);
        if (below) {
            buf_add_text(&place, below);
            length = place.length;
        } else if (length > 0) {
            length = key_folder_length(place.data);
        } else {
            break;
        }
    }
    buf_free(&place);
    return search.count;
}

size_t hints_preceding(const struct folders *folders, const char *key, struct object *out,
                       size_t max) {
    struct search search = {.found = out, .max = max};
    const struct folder *folder = folders_find(folders, key, key_folder_length(key));
    const char *name = key_name(key);
    const struct span *span;
    for (const char *upto = name; folder && (span = folder_span_of(folder, upto));
         upto = span->page->after) {
        for (size_t i = page_index_after(span->page, upto); i-- > 0;) {
            const struct entry *entry = &span->page->entries[i];
            if (!goes_on(&search))
                return search.count;
            if (entry->etag && strcmp(entry->name, name) != 0)
                add_file(&search, span, entry);
        }
    }
    return search.count;
}
