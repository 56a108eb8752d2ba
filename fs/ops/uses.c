#include "fs/ops/uses.h"

#include "base/pool.h"
#include "base/text.h"
#include "fs/ops/mount.h"

#include <string.h>

enum { PAUSE_MS = 400, LONGEST_DELAY_MS = 10000, MOST_FOLDERS = 64 };

static void report_after_pause(void *argument) {
    struct fs *fs = argument;
    tree_lock(&fs->tree);
    for (int waited_ms = 0; waited_ms < LONGEST_DELAY_MS && !fs->ending; waited_ms += PAUSE_MS) {
        int64_t last_us = fs->uses.last_us;
        tree_unlock(&fs->tree);
        fs->clock->sleep_ms(fs->clock, PAUSE_MS);
        tree_lock(&fs->tree);
        if (fs->uses.last_us == last_us)
            break;
    }
    struct strings keys = fs->uses.keys;
    fs->uses.keys = (struct strings){0};
    tree_unlock(&fs->tree);
    for (size_t i = 0; i < keys.count; i++)
        reaper_note_use(fs->parts.reaper, keys.items[i]);
    strings_free(&keys);
}

static bool has_folder_of(const struct strings *keys, const char *key) {
    size_t length = key_folder_length(key);
    for (size_t i = keys->count; i-- > 0;)
        if (strncmp(keys->items[i], key, length) == 0 &&
            key_folder_length(keys->items[i]) == length)
            return true;
    return false;
}

void uses_note(struct fs *fs, const char *key) {
    struct uses *uses = &fs->uses;
    bool may_wait = key_suggests_table(key) && !fs->ending;
    uses->last_us = fs->clock->steady_us(fs->clock);
    if (may_wait && has_folder_of(&uses->keys, key))
        return;
    if (may_wait && uses->keys.count < MOST_FOLDERS) {
        if (uses->keys.count == 0)
            pool_submit(fs->workers, report_after_pause, fs);
        strings_add(&uses->keys, key);
        return;
    }
    tree_unlock(&fs->tree);
    reaper_note_use(fs->parts.reaper, key);
    tree_lock(&fs->tree);
}
