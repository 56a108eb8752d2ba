#include "cli/policy.h"

#include "backend/ops.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/values.h"
#include "fs/mountpoint.h"

#include <stdlib.h>
#include <string.h>

static int open_references(struct settings *settings, struct clock *clock, struct err *err) {
    struct gc_policy *policy = &settings->policy;
    for (size_t i = 0; i < settings->references_from.count; i++)
        if (source_open(ARRAY_ADD(policy->references, policy->reference_count),
                        settings->references_from.items[i], &settings->source, clock, err) < 0)
            return err_prefix(err, "--references-from");
    return 0;
}

/* The policy has one prefix for all its locations. If the command gave any, the mount's, which name
 * the source, are extended to name the target. */
static void place_locations(struct gc_policy *policy, const struct assignments *list,
                            const struct source *source, const char *prefix) {
    size_t of_mount = 0;
    for (size_t i = 0; i < list->count; i++)
        of_mount +=
            list->items[i].layer < LAYER_FILE && strcmp(list->items[i].name, "location") == 0;
    policy->location_prefix = of_mount == policy->locations.count ? source->prefix : prefix;
    const char *below = policy->location_prefix + strlen(source->prefix);
    for (size_t i = 0; i < of_mount && *below; i++) {
        char *location = policy->locations.items[i];
        policy->locations.items[i] =
            xasprintf("%s%s%s", location, text_ends_with(location, "/") ? "" : "/", below);
        free(location);
    }
}

static bool is_address(const char *section) {
    return *section == '/' || strstr(section, "://");
}

/* A section's name as a prefix: relative, or a URL spelt as a store spells its own. */
static char *section_prefix(const char *section) {
    const char *local = text_after(section, "file://");
    const char *scheme_end = strstr(section, "://");
    struct buf name = {0};
    if (local || *section == '/') {
        struct place place;
        struct err ignored;
        const char *path = local ? local : section;
        buf_printf(&name, "file://%s", place_find(&place, path, &ignored) == 0 ? place.path : path);
        place_free(&place);
    } else if (scheme_end && text_starts_with(section, "s3")) {
        buf_printf(&name, "s3%s", scheme_end);
    } else {
        buf_add_text(&name, text_starts_with(section, "./") ? section + 2 : section);
    }
    if (!text_ends_with(buf_text(&name), "/"))
        buf_add_char(&name, '/');
    return buf_take(&name);
}

static struct gc_override *override_at(struct gc_policy *policy, const char *prefix) {
    for (size_t i = 0; i < policy->override_count; i++)
        if (strcmp(policy->overrides[i].prefix, prefix) == 0)
            return &policy->overrides[i];
    struct gc_override *override = ARRAY_ADD(policy->overrides, policy->override_count);
    *override = (struct gc_override){xstrdup(prefix), GC_UNSET, GC_UNSET, GC_UNSET, false};
    return override;
}

/* The key prefix that a section covers, or NULL if it lies in another store. `base` is the URL of
 * what a relative name starts from.
 *
 * One file often serves a mount of the whole lake and a vacuum of one table in it. So [db/events]
 * also holds when `base` is .../db, .../db/events or below: else that vacuum would ignore it. */
static char *covered_prefix(const char *name, const char *root, const char *base) {
    if (is_address(name)) {
        const char *key = text_starts_with(root, name) ? "" : text_after(name, root);
        return xstrdup(key);
    }
    for (const char *tail = strstr(base, "://") + 3; *tail; tail = strchr(tail, '/') + 1) {
        const char *rest = text_starts_with(tail, name) ? "" : text_after(name, tail);
        if (rest)
            return xasprintf("%s%s", base + strlen(root), rest);
    }
    return NULL;
}

static void warn_if_empty(const struct source *source, const char *prefix, const char *section) {
    struct store_request request = {.op = STORE_LIST, .key = prefix, .list.max_keys = 1};
    struct err ignored;
    if (store_run(source->store, &request, &ignored) < 0)
        return;
    if (request.list.page.count == 0 && !request.list.page.next)
        log_warn("the section [%s] matches nothing: there is no %s/%s", section, source->store->url,
                 prefix);
    listing_free(&request.list.page);
}

static int apply_section(struct gc_policy *policy, const struct assignment *item,
                         const struct source *source, const char *prefix, bool check,
                         struct err *err) {
    char *root = xasprintf("%s/", source->store->url);
    char *base = xasprintf("%s%s", root, prefix);
    char *name = section_prefix(item->section);
    char *covered = covered_prefix(name, root, base);
    int rc = covered ? override_set(override_at(policy, covered), item->name, item->value, err) : 0;
    if (rc == 0 && !is_address(name)) {
        char *below = xasprintf("%s%s", prefix, name);
        if (check && !covered)
            warn_if_empty(source, below, item->section);
        rc = override_set(override_at(policy, below), item->name, item->value, err);
        free(below);
    }
    free(covered);
    free(name);
    free(base);
    free(root);
    return rc;
}

int policy_complete(struct settings *settings, const struct assignments *list,
                    const struct source *source, const char *prefix, struct clock *clock,
                    struct err *err) {
    place_locations(&settings->policy, list, source, prefix);
    const char *last_section = NULL;
    for (size_t i = 0; i < list->count; i++) {
        const struct assignment *item = &list->items[i];
        if (!item->section)
            continue;
        bool own = item->layer >= LAYER_FILE;
        if (apply_section(&settings->policy, item, source, own ? prefix : source->prefix,
                          own && !text_equal(item->section, last_section), err) < 0)
            return -1;
        last_section = item->section;
    }
    return open_references(settings, clock, err);
}

void policy_release(struct gc_policy *policy) {
    for (size_t i = 0; i < policy->reference_count; i++)
        source_close(&policy->references[i]);
    for (size_t i = 0; i < policy->override_count; i++)
        free(policy->overrides[i].prefix);
    free(policy->references);
    free(policy->overrides);
}
