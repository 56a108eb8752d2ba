#include "cli/policy.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/sections.h"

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

int policy_complete(struct settings *settings, const struct assignments *list,
                    const struct source *source, const char *prefix, struct clock *clock,
                    FILE *messages, struct err *err) {
    place_locations(&settings->policy, list, source, prefix);
    if (sections_apply(&settings->policy, list, source, prefix, messages, err) < 0)
        return -1;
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
