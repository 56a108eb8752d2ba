/* cache/read.h: gathers the pieces of one range from memory, the disk and the store.
 *
 * read_gather() and read_request() start a read, and read_run() then does its disk I/O. Whichever
 * thread supplies the last piece completes it. A piece that the disk or a speculative request fails
 * to supply is looked for again. */
#pragma once

#include "cache/index.h"
#include "cache/plan/columns.h"

enum slot_state { SLOT_EMPTY, SLOT_ON_DISK, SLOT_AWAITED, SLOT_FILLED };
enum slot_source { FROM_MEMORY, FROM_DISK, FROM_STORE };

struct slot {
    struct piece *piece;
    enum slot_state state;
    enum slot_source source;
};

struct read {
    struct activity *activity;
    struct span span;
    /* Called unlocked and once, with `err` set or every slot filled. It must not block, and must
     * see to read_free(). */
    void (*complete)(struct read *read);
    void *context;
    cache_read_fn reply;
    struct err *err;

    bool missed; /* some piece was neither cached nor on its way */
    bool cold;   /* some piece is the store's: missed, or fetched for this access */
    bool on_disk, preloaded, diverted;
    struct column_news news;
    struct span along; /* what to load too, of the blocks that it needs from the disk */

    LIST_ENTRY(read) link;
    unsigned awaited, attempts;
    bool running;
    uint64_t first, count;
    struct slot slots[];
};

LIST_HEAD(read_list, read);

/* Holds the activity. `span` is not empty, and lies inside the object. */
struct read *read_new(struct activity *activity, struct span span,
                      void (*complete)(struct read *read));
void read_free(struct read *read);

/* Takes what memory has, and notes where the rest is. */
void read_gather(struct read *read);
/* Asks the store for whatever is still not on its way. */
void read_request(struct read *read);
/* Unlocked. Takes a `struct read`, which may be gone when it returns. */
void read_run(void *argument);

/* Copies a part of a completed read's pieces. */
void read_copy(const struct read *read, struct span span, void *out);

/* For fetching. These add to `ready` the reads that wait no longer, for reads_finish(). */
bool reads_await(const struct activity *activity, uint64_t piece);
void reads_deliver(struct activity *activity, uint64_t number, struct piece *piece,
                   struct read_list *ready);
void reads_fail(struct activity *activity, uint64_t number, const struct err *err, bool try_again,
                struct read_list *ready);
/* Unlocked. */
void reads_finish(struct read_list *ready);
