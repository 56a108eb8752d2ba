#include "gc/model/rulebook.h"

#include "base/hash.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* All that is stored for one folder. */
struct rulebook_page {
    int64_t values[RULE_KINDS];
    char *where[RULE_KINDS]; /* NULL if there is no such rule */
    char *trouble;
    int64_t held_until_ms;
    UT_hash_handle hh;
    char name[]; /* the folder's address */
};

struct rulebook *rulebook_new(const struct store *store) {
    struct rulebook *book = xcalloc(1, sizeof *book);
    book->top = store ? xasprintf("%s/", store->url) : xstrdup("");
    return book;
}

static void free_page(struct rulebook_page *page) {
    for (enum rule_kind rule = 0; rule < RULE_KINDS; rule++)
        free(page->where[rule]);
    free(page->trouble);
    free(page);
}

void rulebook_free(struct rulebook *book) {
    if (!book)
        return;
    HASH_FREE_ALL(book->pages, free_page);
    strings_free(&book->unseen);
    strings_free(&book->holds);
    free(book->top);
    free(book);
}

static struct rulebook_page *page_for(struct rulebook *book, const char *scope) {
    struct rulebook_page *page;
    HASH_FIND_OR_ADD(book->pages, scope, page);
    return page;
}

void rulebook_add(struct rulebook *book, enum rule_kind rule, struct stored_value stored) {
    if (stored.value == GC_UNSET)
        return;
    struct rulebook_page *page = page_for(book, stored.scope);
    int64_t before = page->where[rule] ? page->values[rule] : GC_UNSET;
    page->values[rule] = rule_keeping_more(rule, before, stored.value);
    if (page->values[rule] != before) {
        free(page->where[rule]);
        page->where[rule] = xstrdup(stored.where);
    }
}

void rulebook_add_trouble(struct rulebook *book, const char *scope, char *why) {
    struct rulebook_page *page = page_for(book, scope);
    free(page->trouble);
    page->trouble = why;
}

void rulebook_add_hold(struct rulebook *book, const char *scope, int64_t until_ms,
                       const char *where) {
    struct rulebook_page *page = page_for(book, scope);
    page->held_until_ms = MAX(page->held_until_ms, until_ms);
    strings_add(&book->holds, where);
}

static const struct rulebook_page *page_at(const struct rulebook *book, const char *address,
                                           size_t length) {
    struct rulebook_page *page;
    HASH_FIND(hh, book->pages, address, length, page);
    return page;
}

/* The page of the innermost folder that has the rule, or for RULE_KINDS that has trouble. */
static const struct rulebook_page *innermost(const struct rulebook *book, const char *name,
                                             enum rule_kind rule) {
    if (!book || !book->pages)
        return NULL;
    char *address = xasprintf("%s%s", book->top, name);
    const struct rulebook_page *found = NULL;
    for (size_t length = strlen(address); !found && length > 0; length--) {
        const struct rulebook_page *page =
            address[length - 1] == '/' ? page_at(book, address, length) : NULL;
        if (page && (rule == RULE_KINDS ? page->trouble : page->where[rule]))
            found = page;
    }
    free(address);
    return found;
}

struct stored_value rulebook_find(const struct rulebook *book, const char *name,
                                  enum rule_kind rule) {
    const struct rulebook_page *page = innermost(book, name, rule);
    return page ? (struct stored_value){page->values[rule], page->name, page->where[rule]}
                : (struct stored_value){.value = GC_UNSET};
}

const char *rulebook_trouble(const struct rulebook *book, const char *name) {
    const struct rulebook_page *page = innermost(book, name, RULE_KINDS);
    return page ? page->trouble : NULL;
}

int64_t rulebook_held_until(const struct rulebook *book, const char *root) {
    if (!book)
        return 0;
    char *address = xasprintf("%s%s", book->top, root);
    const struct rulebook_page *page = page_at(book, address, strlen(address));
    free(address);
    return page ? page->held_until_ms : 0;
}

void rulebook_folders_under(const struct rulebook *book, const char *prefix, struct strings *out) {
    for (const struct rulebook_page *page = book ? book->pages : NULL; page; page = page->hh.next) {
        const char *key = text_after(page->name, book->top);
        if (key && text_starts_with(key, prefix) && !text_equal(key, prefix))
            strings_add(out, key);
    }
}
