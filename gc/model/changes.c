#include "gc/model/changes.h"

#include "base/lock.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { REMEMBERED = 1024 };

struct changes {
    struct lock lock;
    uint64_t count;
    struct change {
        const struct work *by;
        struct address_range range;
        bool loose;
    } latest[REMEMBERED];
};

void address_range_add(struct address_range *range, const char *address) {
    if (!range->low || strcmp(address, range->low) < 0) {
        text_assign(&range->low, address);
    }
    if (!range->high || strcmp(address, range->high) > 0) {
        text_assign(&range->high, address);
    }
}

bool address_range_meets(const struct address_range *range, const char *prefix) {
    size_t length = strlen(prefix);
    return range->low && strncmp(range->low, prefix, length) <= 0 &&
           strncmp(range->high, prefix, length) >= 0;
}

void address_range_free(struct address_range *range) {
    free(range->low);
    free(range->high);
    *range = (struct address_range){0};
}

struct changes *changes_new(void) {
    struct changes *changes = xcalloc(1, sizeof *changes);
    lock_init(&changes->lock, LOCK_CHANGES);
    return changes;
}

void changes_free(struct changes *changes) {
    for (size_t i = 0; i < REMEMBERED; i++)
        address_range_free(&changes->latest[i].range);
    lock_destroy(&changes->lock);
    free(changes);
}

void changes_post(struct changes *changes, const struct work *by, struct address_range range,
                  bool loose) {
    lock_take(&changes->lock);
    struct change *change = &changes->latest[changes->count++ % REMEMBERED];
    address_range_free(&change->range);
    *change = (struct change){by, range, loose};
    lock_release(&changes->lock);
}

uint64_t changes_count(struct changes *changes) {
    lock_take(&changes->lock);
    uint64_t count = changes->count;
    lock_release(&changes->lock);
    return count;
}

uint64_t changes_skip_own(struct changes *changes, uint64_t count, const struct work *by) {
    lock_take(&changes->lock);
    bool known = changes->count - count <= REMEMBERED;
    while (known && count < changes->count && changes->latest[count % REMEMBERED].by == by)
        count++;
    lock_release(&changes->lock);
    return count;
}

bool changes_reach(struct changes *changes, uint64_t *count, const char *address, bool loose) {
    lock_take(&changes->lock);
    bool reached = changes->count - *count > REMEMBERED;
    for (uint64_t i = *count; !reached && i < changes->count; i++)
        reached = address_range_meets(&changes->latest[i % REMEMBERED].range, address) ||
                  (loose && changes->latest[i % REMEMBERED].loose);
    if (!reached)
        *count = changes->count;
    lock_release(&changes->lock);
    return reached;
}
