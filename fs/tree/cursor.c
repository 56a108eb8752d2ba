#include "fs/tree/cursor.h"

#include "base/mem.h"
#include "base/text.h"

#include <limits.h>

/* Names that were read stay at hand for seekdir() up to this size. */
enum { KEPT_TEXT = 1024 * 1024 };

/* One page being added. */
struct step {
    struct cursor *cursor;
    const struct node *folder;
    const struct span *span;
    const char *after;
};

static void drop_names(struct cursor *cursor) {
    cursor->first += cursor->count;
    cursor->count = 0;
    free(cursor->items);
    cursor->items = NULL;
    buf_free(&cursor->text);
}

void cursor_reset(struct cursor *cursor) {
    drop_names(cursor);
    free(cursor->after);
    free(cursor->bookmark.token);
    strings_free(&cursor->undecided);
    *cursor = (struct cursor){0};
}

static void add_name(struct cursor *cursor, const char *name, enum listed_kind kind) {
    *ARRAY_ADD(cursor->items, cursor->count) = (struct listed){(uint32_t)cursor->text.length, kind};
    buf_add(&cursor->text, name, strlen(name) + 1);
}

/* Every name belongs to the page on which it would lie as a file, or if it is a folder and was not
 * given there, to the page that lists the folder. */
static bool is_due(const struct step *step, const char *name) {
    return strcmp(name, step->after) > 0 && page_covers(step->span->page, name);
}

static void add_due_name(struct step *step, const char *name, enum listed_kind kind) {
    if (!page_covers(step->span->page, folder_name(name).text)) {
        strings_add(&step->cursor->undecided, name);
        if (kind == LISTED_FILE)
            kind = LISTED_EITHER;
    }
    add_name(step->cursor, name, kind);
}

static bool is_staged(const struct step *step, const char *name) {
    const struct node *node = node_child(step->folder, name);
    return node && (node_has_changes(node) || node->standing > 0);
}

static bool has_later_fact(const struct step *step, const char *name) {
    const struct fact *fact = folder_fact(step->span->memory.folder, name);
    return fact && fact->known.at_us > step->span->at_us;
}

static enum listed_kind kind_of_file(const char *etag) {
    return text_equal(etag, LINK_ETAG) ? LISTED_LINK : LISTED_FILE;
}

static void add_listed(struct step *step, const struct entry *entry) {
    char name[NAME_MAX + 2];
    char *end = stpcpy(name, entry->name);
    if (!entry->etag)
        end[-1] = '\0';
    if (has_later_fact(step, name))
        return;
    if (is_due(step, name)) {
        if (!is_staged(step, name))
            add_due_name(step, name, entry->etag ? kind_of_file(entry->etag) : LISTED_FOLDER);
    } else if (!strings_contain(&step->cursor->undecided, name)) {
        add_name(step->cursor, name, LISTED_FOLDER);
    }
}

static void add_fact(struct step *step, const struct fact *fact) {
    bool is_folder = fact->known.kind == NAME_FOLDER;
    if (is_due(step, fact->name)) {
        if (!is_staged(step, fact->name))
            add_due_name(step, fact->name,
                         is_folder ? LISTED_FOLDER : kind_of_file(fact->known.etag));
    } else if (is_folder && is_due(step, folder_name(fact->name).text) &&
               !strings_contain(&step->cursor->undecided, fact->name)) {
        add_name(step->cursor, fact->name, LISTED_FOLDER);
    }
}

static void add_unlisted(struct step *step, const struct nodes *nodes) {
    for (const struct fact *fact = step->span->memory.folder->facts; fact; fact = fact->hh.next)
        if (fact->known.at_us > step->span->at_us && fact->known.kind != NAME_ABSENT)
            add_fact(step, fact);
    const struct node *node;
    LIST_FOREACH (node, &nodes->edited, in_edited) {
        if (node->parent == step->folder && node->attached && node_has_changes(node) &&
            is_due(step, node->name))
            add_due_name(step, node->name, LISTED_FILE);
    }
    LIST_FOREACH (node, &nodes->standing, in_standing) {
        if (node->parent == step->folder && node->attached && !node->edit &&
            is_due(step, node->name))
            add_due_name(step, node->name, node->is_folder ? LISTED_FOLDER : LISTED_FILE);
    }
}

/* Only a name that the next page's start begins with can still turn out to be a folder. */
static void settle_names(struct cursor *cursor) {
    struct strings left = {0};
    for (size_t i = 0; cursor->after && i < cursor->undecided.count; i++)
        if (text_starts_with(cursor->after, cursor->undecided.items[i]))
            strings_add(&left, cursor->undecided.items[i]);
    strings_free(&cursor->undecided);
    cursor->undecided = left;
}

static int compare_names(const void *a, const void *b, void *text) {
    return strcmp((const char *)text + ((const struct listed *)a)->name_offset,
                  (const char *)text + ((const struct listed *)b)->name_offset);
}

static void add_page(struct step *step, const struct nodes *nodes) {
    struct cursor *cursor = step->cursor;
    const struct page *page = step->span->page;
    if (cursor->text.length > KEPT_TEXT)
        drop_names(cursor);
    size_t start = cursor->count;
    for (size_t i = page_index_after(page, step->after); i < page->count; i++)
        add_listed(step, &page->entries[i]);
    size_t listed = cursor->count;
    add_unlisted(step, nodes);
    if (cursor->count > listed)
        qsort_r(cursor->items + start, cursor->count - start, sizeof *cursor->items, compare_names,
                cursor->text.data);

    free(cursor->after);
    free(cursor->bookmark.token);
    cursor->after = xstrdup(page->last);
    /* An older listing's next page could be too old for this reader. */
    bool is_own = step->span->at_us >= cursor->opened_us;
    cursor->bookmark = (struct bookmark){is_own ? xstrdup(page->token) : NULL, step->span->at_us};
    cursor->ended = !page->last;
    settle_names(cursor);
}

static int read_page(struct tree *tree, const struct node *folder, const char *prefix,
                     struct cursor *cursor, struct ask *ask) {
    struct names *names = &tree->names;
    if (!cursor->started) {
        cursor->started = true;
        cursor->opened_us = ask->at_us;
        ahead_enter(&tree->ahead, names, prefix);
    }
    struct step step = {cursor, folder, NULL, cursor->after ? cursor->after : ""};
    int result = names_read(names, prefix, step.after, &cursor->bookmark, cursor->opened_us, ask,
                            &step.span);
    if (!step.span)
        return result;
    if (!cursor->after)
        ahead_descend(&tree->ahead, names, step.span);
    add_page(&step, &tree->nodes);
    if (cursor->after && names_need_listing(names, prefix, cursor->after))
        fetch_page(&names->fetcher, prefix, cursor->after, &cursor->bookmark, STORE_AHEAD);
    return 0;
}

int cursor_seek(struct tree *tree, struct node *folder, struct cursor *cursor, uint64_t position,
                struct ask *ask) {
    if (position < cursor->first)
        cursor_reset(cursor);
    int result = 0;
    while (result == 0 && !cursor->ended && position >= cursor->first + cursor->count) {
        char *prefix = node_key(&tree->nodes, folder);
        result = read_page(tree, folder, prefix, cursor, ask);
        free(prefix);
    }
    return result;
}

const char *cursor_name(const struct cursor *cursor, uint64_t position, enum listed_kind *kind) {
    if (position < cursor->first || position - cursor->first >= cursor->count)
        return NULL;
    const struct listed *item = &cursor->items[position - cursor->first];
    *kind = item->kind;
    return cursor->text.data + item->name_offset;
}
