/* gc/model/changes.h: the latest changes in what tables need outside their own roots. They tell the
 * reaper which other tables to pass over again. Any thread may call. */
#pragma once

#include "gc/model/work.h"

/* The least and the greatest of some texts. `{0}` is empty. */
struct address_range {
    char *low, *high;
};

void address_range_add(struct address_range *range, const char *address);
/* Whether a text that starts with the prefix may be among them. */
bool address_range_meets(const struct address_range *range, const char *prefix);
void address_range_free(struct address_range *range);

struct changes;

struct changes *changes_new(void);
void changes_free(struct changes *changes);

/* Notes that a table now needs the addresses in `range`, and takes that over. With `loose`, some of
 * them may be other names for any file. `by` only tells who posted it. */
void changes_post(struct changes *changes, const struct work *by, struct address_range range,
                  bool loose);
/* How many there have been. */
uint64_t changes_count(struct changes *changes);
/* Moves a count past the changes that follow it, as long as this work posted them. */
uint64_t changes_skip_own(struct changes *changes, uint64_t count, const struct work *by);
/* Whether any after the first *count may concern this address; if not, moves *count past them.
 * Only with `loose` do the loose ones count. */
bool changes_reach(struct changes *changes, uint64_t *count, const char *address, bool loose);
