/* fs/ops/uses.h: tells the reaper which files are opened. That makes it search for their table and
 * read all of its log, which would take the store and the processor from the query that is opening
 * them. So it hears of them when the opens pause. Threads: as in fs/ops/mount.h. */
#pragma once

#include "base/buf.h"

#include <stdint.h>

struct fs;

/* `{0}` has none. */
struct uses {
    struct strings keys; /* that the reaper has yet to hear of; one for each folder */
    int64_t last_us;
};

/* Unlocks. */
void uses_note(struct fs *fs, const char *key);
