#include "cli/sections.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/values.h"
#include "fs/mountpoint.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* One key of a section, at one of the addresses that the section stands for. */
struct placed {
    char *address; /* a URL spelt as a store spells its own, with a '/' at the end */
    const struct assignment *item;
    bool doubtful; /* the section may mean another address */
};

struct placing {
    const struct source *source;
    char *root; /* the store's address */
    FILE *messages;
    struct placed *all;
    size_t count;
    char *listed; /* the last address that holds_keys() got an answer for */
    bool listed_has_keys;
};

int section_set(struct gc_override *override, const char *name, const char *value,
                struct err *err) {
    if (strcmp(name, "retain") == 0)
        return set_duration(&override->retain_ms, value, err);
    if (strcmp(name, "orphan-age") == 0)
        return set_duration(&override->orphan_age_ms, value, err);
    if (strcmp(name, "keep-versions") == 0)
        return set_number(&override->keep_versions, value, err);
    if (strcmp(name, "exclude") == 0)
        return set_switch(&override->exclude, value, err);
    return err_set(err, ERR_USAGE, "'%s' cannot be set for one table", name);
}

static char *as_folder(const char *head, const char *path) {
    return xasprintf("%s%s%s", head, path, text_ends_with(path, "/") ? "" : "/");
}

/* The key prefix that an address covers, or NULL if it lies in another store. */
static const char *covered_prefix(const struct placing *placing, const char *address) {
    return text_starts_with(placing->root, address) ? "" : text_after(address, placing->root);
}

/* Takes `address`. */
static void place_at(struct placing *placing, char *address, const struct assignment *item,
                     bool doubtful) {
    if (covered_prefix(placing, address))
        *ARRAY_ADD(placing->all, placing->count) = (struct placed){address, item, doubtful};
    else
        free(address);
}

/* 1 if the store has a key under the address, 0 if it has none, or -1. */
static int holds_keys(struct placing *placing, const char *address, struct err *err) {
    if (text_equal(placing->listed, address))
        return placing->listed_has_keys;
    struct store_request request = {
        .op = STORE_LIST, .key = covered_prefix(placing, address), .list.max_keys = 1};
    if (store_run(placing->source->store, &request, err) < 0)
        return -1;
    free(placing->listed);
    placing->listed = xstrdup(address);
    placing->listed_has_keys = request.list.page.count > 0 || request.list.page.next;
    listing_free(&request.list.page);
    return placing->listed_has_keys;
}

static void warn_unmatched(const struct placing *placing, const char *section, const char *why,
                           const char *what) {
    print_line(placing->messages, "tarn: warning: the section [%s] matches nothing: %s %s", section,
               why, what);
}

static void warn_if_empty(struct placing *placing, const char *section, const char *address) {
    const char *prefix = covered_prefix(placing, address);
    struct err ignored;
    if (prefix && *prefix && holds_keys(placing, address, &ignored) == 0)
        warn_unmatched(placing, section, "there is no", address);
}

static void place_local(struct placing *placing, const struct assignment *item, const char *path,
                        bool warn) {
    struct place place;
    struct err ignored;
    bool found = place_find(&place, path, &ignored) == 0;
    char *address = as_folder("file://", found ? place.path : path);
    if (warn && !place.exists)
        warn_unmatched(placing, item->section, "this host has no folder", path);
    else if (warn && place.is_tarn)
        warn_unmatched(placing, item->section, "name it by its SOURCE, and not under the mount",
                       place.mountpoint);
    place_at(placing, address, item, false);
    place_free(&place);
}

static void place_url(struct placing *placing, const struct assignment *item, bool warn) {
    const char *url = item->section;
    char *address =
        strncasecmp(url, "s3", 2) == 0 ? as_folder("s3", strstr(url, "://")) : as_folder("", url);
    if (warn)
        warn_if_empty(placing, url, address);
    place_at(placing, address, item, false);
}

/* One file often serves a mount of the whole lake and a vacuum of one table in it. So db/events/
 * also holds when `base` is .../db/, .../db/events/ or below: else that vacuum would ignore it.
 * Gives the address that the name then has, or NULL. */
static char *address_from_above(const char *name, const char *base) {
    for (const char *tail = strstr(base, "://") + 3; *tail; tail = strchr(tail, '/') + 1)
        if (text_starts_with(tail, name) || text_starts_with(name, tail))
            return xasprintf("%.*s%s", (int)(tail - base), base, name);
    return NULL;
}

/* [tmp] on /tmp/lake, which has a tmp/ of its own, must not shorten the whole lake's retention. A
 * store that does not say leaves the doubt. */
static bool has_two_meanings(struct placing *placing, const char *section, const char *above,
                             const char *below, bool warn) {
    struct err ignored;
    int found = holds_keys(placing, below, &ignored);
    if (found > 0 && warn)
        print_line(
            placing->messages,
            "tarn: warning: the section [%s] holds for %s, and for the rest of %s only where "
            "it keeps more; write its full address",
            section, below, above);
    return found != 0;
}

static void place_relative(struct placing *placing, const struct assignment *item,
                           const char *prefix, bool warn) {
    const char *path = text_starts_with(item->section, "./") ? item->section + 2 : item->section;
    char *name = as_folder("", path), *base = xasprintf("%s%s", placing->root, prefix);
    char *above = address_from_above(name, base), *below = xasprintf("%s%s", base, name);
    bool doubtful = above && strcmp(item->name, "exclude") != 0 &&
                    has_two_meanings(placing, item->section, above, below, warn);
    if (above)
        place_at(placing, above, item, doubtful);
    else if (warn)
        warn_if_empty(placing, item->section, below);
    place_at(placing, below, item, false);
    free(base);
    free(name);
}

static void place_key(struct placing *placing, const struct assignment *item, const char *prefix,
                      bool warn) {
    const char *section = item->section;
    if (*section == '/')
        place_local(placing, item, section, warn);
    else if (strncasecmp(section, "file://", 7) == 0)
        place_local(placing, item, section + 7, warn);
    else if (strstr(section, "://"))
        place_url(placing, item, warn);
    else
        place_relative(placing, item, prefix, warn);
}

/* A folder before those inside it, and the keys of one address as they were given. */
static int compare_placed(const void *left, const void *right) {
    const struct placed *a = left, *b = right;
    int order = strcmp(a->address, b->address);
    return order ? order : (a->item > b->item) - (a->item < b->item);
}

/* Every section at or above the store's root has the prefix "". Among overrides with one prefix the
 * last wins, so each address gets its own, the innermost last. */
static int add_overrides(struct placing *placing, struct gc_policy *policy, struct err *err) {
    if (placing->count > 1)
        qsort(placing->all, placing->count, sizeof *placing->all, compare_placed);
    for (size_t i = 0; i < placing->count; i++) {
        const struct placed *placed = &placing->all[i];
        if (i == 0 || strcmp(placed->address, placed[-1].address) != 0 ||
            placed->doubtful != placed[-1].doubtful)
            *ARRAY_ADD(policy->overrides, policy->override_count) =
                (struct gc_override){xstrdup(covered_prefix(placing, placed->address)),
                                     GC_UNSET,
                                     GC_UNSET,
                                     GC_UNSET,
                                     false,
                                     placed->doubtful};
        if (section_set(&policy->overrides[policy->override_count - 1], placed->item->name,
                        placed->item->value, err) < 0)
            return -1;
    }
    return 0;
}

int sections_apply(struct gc_policy *policy, const struct assignments *list,
                   const struct source *source, const char *prefix, FILE *messages,
                   struct err *err) {
    struct placing placing = {
        .source = source, .root = xasprintf("%s/", source->store->url), .messages = messages};
    const char *last_section = NULL;
    for (size_t i = 0; i < list->count; i++) {
        const struct assignment *item = &list->items[i];
        if (!item->section)
            continue;
        bool own = item->layer >= LAYER_FILE;
        place_key(&placing, item, own ? prefix : source->prefix,
                  own && !text_equal(item->section, last_section));
        last_section = item->section;
    }
    int rc = add_overrides(&placing, policy, err);
    for (size_t i = 0; i < placing.count; i++)
        free(placing.all[i].address);
    free(placing.all);
    free(placing.listed);
    free(placing.root);
    return rc;
}
