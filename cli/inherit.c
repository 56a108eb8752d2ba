#include "cli/inherit.h"

#include "base/mem.h"
#include "cli/output.h"

#include <string.h>

static bool is_lasting(const struct assignment *item) {
    return item->section ||
           ((option_find(item->name)->groups & GROUP_SETTINGS) && strcmp(item->name, "force") != 0);
}

void inherit_settings(struct assignments *out, const struct assignments *mount) {
    for (size_t i = 0; i < mount->count; i++) {
        const struct assignment *item = &mount->items[i];
        if (is_lasting(item))
            assignments_add(out, item->name, item->value, item->section,
                            item->layer == LAYER_FILE ? LAYER_MOUNT_FILE : LAYER_MOUNT_LINE);
    }
}

static bool command_sets(const struct assignments *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].layer >= LAYER_FILE && strcmp(list->items[i].name, name) == 0)
            return true;
    return false;
}

bool inherit_keeps_periods(const struct assignments *list) {
    return !command_sets(list, "retain") && !command_sets(list, "orphan-age");
}

void inherit_tell_risks(const struct gc_policy *policy, const struct assignments *list,
                        FILE *messages) {
    const struct {
        bool applies;
        const char *name, *value, *effect;
    } risks[] = {
        {policy->trash_ms == 0, "trash", " 0", "nothing can be brought back"},
        {policy->any_orphan, "orphans", " any", "files that no table wrote may go"},
        {policy->ignore_snapshots, "ignore-snapshots", "", "a cluster snapshot may lose files"},
    };
    for (size_t i = 0; i < COUNT_OF(risks); i++)
        if (risks[i].applies && !command_sets(list, risks[i].name))
            print_line(messages, "tarn: the mount's --%s%s applies, so %s", risks[i].name,
                       risks[i].value, risks[i].effect);
    for (size_t i = 0; i < list->count; i++) {
        const struct assignment *item = &list->items[i];
        int64_t trash_ms;
        struct err ignored; /* the mount has checked its values */
        if (item->section && item->layer < LAYER_FILE && strcmp(item->name, "trash") == 0 &&
            parse_duration(item->value, &trash_ms, &ignored) == 0 && trash_ms == 0)
            print_line(messages,
                       "tarn: the mount's section [%s] has trash = 0, so nothing can be brought "
                       "back there",
                       item->section);
    }
}
