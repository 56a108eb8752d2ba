#include "fs/tree/page.h"

#include "base/mem.h"
#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* The entries of a listing, whose text they still point into. */
struct draft {
    const struct page_range *range;
    struct strings *warnings;
    struct entry *entries;
    size_t count;
    const char *last;
    bool has_marker;
};

struct folder_name folder_name(const char *name) {
    struct folder_name folder;
    memcpy(stpcpy(folder.text, name), "/", 2);
    return folder;
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

static const struct entry *find_entry(const struct entry *entries, size_t count, const char *name) {
    struct entry wanted = {.name = name};
    return bsearch(&wanted, entries, count, sizeof wanted, compare_entries);
}

static bool name_is(const char *name, size_t length, const char *text) {
    return text && strlen(text) == length && memcmp(name, text, length) == 0;
}

/* Why a name cannot be part of a path, or NULL. */
static const char *flaw_of(const struct entry *entry, const char *reserved) {
    size_t length = strlen(entry->name) - (entry->etag ? 0 : 1);
    if (length == 0)
        return "a name in it is empty";
    if (length > NAME_MAX)
        return "a name in it is longer than 255 bytes";
    if (name_is(entry->name, length, ".") || name_is(entry->name, length, ".."))
        return "\".\" and \"..\" cannot be names";
    if (memchr(entry->name, '/', length))
        return "the store listed it in the wrong folder";
    if (name_is(entry->name, length, reserved))
        return "the mount uses that name itself";
    return NULL;
}

static void warn(struct draft *draft, const char *name, const char *reason) {
    strings_adopt(draft->warnings,
                  xasprintf("not showing \"%s%s\": %s", draft->range->prefix, name, reason));
}

/* `object` is NULL for a common prefix. */
static void add_key(struct draft *draft, const char *key, const struct object *object) {
    const char *name = text_after(key, draft->range->prefix);
    draft->has_marker |= name && !*name;
    /* A folder's own marker has no name, and a store may repeat the folder that `after` is. */
    if (!name || strcmp(name, draft->range->after) <= 0)
        return;
    if (!draft->last || strcmp(name, draft->last) > 0)
        draft->last = name;
    struct entry entry = {.name = name};
    if (object && !text_ends_with(name, "/"))
        entry =
            (struct entry){name, object->etag ? object->etag : "", object->size, object->mtime_ms};
    const char *flaw = flaw_of(&entry, draft->range->reserved);
    if (flaw)
        warn(draft, name, flaw);
    else
        draft->entries[draft->count++] = entry;
}

static bool is_shadowed(const struct draft *draft, size_t index) {
    const struct entry *entry = &draft->entries[index];
    if (!entry->etag || index + 1 == draft->count || !text_starts_with(entry[1].name, entry->name))
        return false;
    return find_entry(entry + 1, draft->count - index - 1, folder_name(entry->name).text) != NULL;
}

/* Of a file and a folder with one name the folder stays, because it may hold any number of keys. */
static void drop_doubles(struct draft *draft) {
    size_t kept = 0;
    for (size_t i = 0; i < draft->count; i++) {
        struct entry entry = draft->entries[i];
        if (is_shadowed(draft, i))
            warn(draft, entry.name, "a folder has the same name");
        else if (kept == 0 || strcmp(draft->entries[kept - 1].name, entry.name) != 0)
            draft->entries[kept++] = entry;
    }
    draft->count = kept;
}

static size_t text_size(const char *text) {
    return text ? strlen(text) + 1 : 0;
}

static const char *keep_text(char **space, const char *text) {
    if (!text)
        return NULL;
    char *copy = *space;
    *space = stpcpy(copy, text) + 1;
    return copy;
}

static struct page *pack(const struct draft *draft, const char *token) {
    const char *last = token ? draft->last : NULL;
    size_t bytes = sizeof(struct page) + draft->count * sizeof(struct entry) +
                   text_size(draft->range->after) + text_size(last) + text_size(token);
    for (size_t i = 0; i < draft->count; i++)
        bytes += text_size(draft->entries[i].name) + text_size(draft->entries[i].etag);

    struct page *page = xmalloc(bytes);
    *page = (struct page){.bytes = bytes, .has_marker = draft->has_marker, .count = draft->count};
    char *text = (char *)&page->entries[page->count];
    char *space = text;
    for (size_t i = 0; i < page->count; i++) {
        struct entry *entry = &page->entries[i];
        *entry = draft->entries[i];
        entry->name = keep_text(&space, entry->name);
        entry->etag = keep_text(&space, entry->etag);
        if (!entry->etag && strchr(entry->name, '='))
            page->partitions++;
    }
    page->digest = XXH3_64bits(text, (size_t)(space - text));
    page->after = keep_text(&space, draft->range->after);
    page->last = keep_text(&space, last);
    page->token = keep_text(&space, token);
    return page;
}

struct page *page_new_empty(void) {
    return pack(&(struct draft){.range = &(struct page_range){.after = ""}, .has_marker = true},
                NULL);
}

struct page *page_new(const struct listing *listing, const struct page_range *range,
                      struct strings *warnings) {
    struct draft draft = {
        .range = range,
        .warnings = warnings,
        .entries = xcalloc(listing->count + listing->folders.count + listing->links.count + 1,
                           sizeof *draft.entries),
    };
    for (size_t i = 0; i < listing->count; i++)
        add_key(&draft, listing->objects[i].key, &listing->objects[i]);
    for (size_t i = 0; i < listing->folders.count; i++)
        add_key(&draft, listing->folders.items[i], NULL);
    for (size_t i = 0; i < listing->links.count; i++)
        add_key(&draft, listing->links.items[i], &(struct object){.etag = LINK_ETAG});
    for (size_t i = 0; i < listing->skipped.count; i++)
        if (!strings_contain(&listing->links, listing->skipped.items[i]))
            warn(&draft, key_name(listing->skipped.items[i]), "it is neither a file nor a folder");
    qsort(draft.entries, draft.count, sizeof *draft.entries, compare_entries);
    drop_doubles(&draft);

    struct page *page = listing->next && !draft.last ? NULL : pack(&draft, listing->next);
    free(draft.entries);
    return page;
}

size_t page_index_after(const struct page *page, const char *name) {
    size_t low = 0;
    size_t high = page->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(page->entries[middle].name, name) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct entry *page_find(const struct page *page, const char *name) {
    return find_entry(page->entries, page->count, name);
}

bool page_covers(const struct page *page, const char *name) {
    return strcmp(name, page->after) > 0 && (!page->last || strcmp(name, page->last) <= 0);
}
