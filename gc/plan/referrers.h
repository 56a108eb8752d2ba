/* gc/plan/referrers.h: a referrer is a table whose references may keep a survey's files (safety
 * rule 5). The survey's own tables come first, with the numbers that they have there. */
#pragma once

#include "base/lock.h"
#include "gc/model/changes.h"
#include "gc/plan/survey.h"
#include "table/address.h"

struct referrer {
    char *root, *address;
    struct table_place place;
    bool idle;            /* it has no references, or is read under another number */
    bool own;             /* the survey has read it ... */
    int64_t own_sum;      /* ... and its references had this sum then */
    bool named;           /* it lies in a source of --references-from */
    bool awaited;         /* a note or another index says that it uses files here */
    bool policy_applies;  /* else its own retention counts, if that is longer */
    bool above_trash;     /* a trash of the survey above its root may hold its own files */
    struct strings inner; /* the roots of the survey's tables inside it, as keys of its own store */

    enum read_status status;
    char *trouble;        /* why it is refused, if this survey read it; or NULL */
    bool unread_at_first; /* the store would not give it when the plan was made */
    bool whole;           /* the index has what a successful read found */
    bool away;            /* only a catalog can find its metadata */

    bool self_contained; /* it references nothing outside its root */
    bool gathered;
    int64_t sum;                /* of its references when they were gathered */
    struct rules rules;         /* likewise */
    uint64_t digest;            /* of its claims */
    struct address_range range; /* of its claims, expired or not */
    bool anywhere;              /* a claim of it is matched by its end */
    char *last_folder;          /* of a local claim, and whether its path has a link */
    bool last_is_linked;
};

struct claims {
    struct address_book book;
    struct referrer *referrers;
    size_t count;
    struct referrer_number *numbers; /* by format and address */
    struct lock lock;                /* guards the referrers while tables are swept */
    bool sweeping;                   /* claims are then only added */
    bool abridged;                   /* the search cache has left out tables */
    uint64_t serial;
    int64_t visited_us; /* when it last looked at every referrer */
};

/* Gives the referrer at that place, which is added if it is new. Other referrers may move. */
struct referrer *referrers_add(struct survey *survey, const struct table_place *place);
/* Adds the survey's own tables, and those above it. */
int referrers_begin(struct survey *survey, struct err *err);
void referrers_add_neighbours(struct survey *survey, const struct neighbours *neighbours);
void referrers_free(struct claims *claims);

/* The policy for reading a table that the operator did not name. */
struct gc_policy referrers_policy(const struct gc *gc, const struct gc_policy *policy,
                                  const struct source *source);
/* How long the referrer keeps what it has let go, by its stored rules as they were at some time
 * after `since_us`. If those cannot be read, it keeps everything. */
struct rules referrers_rules(const struct survey *survey, const struct referrer *referrer,
                             int64_t own_retention_ms, int64_t since_us);
/* Whether the configuration says that nothing need wait for the table at this address. */
bool referrers_excluded(const struct survey *survey, const char *address);

/* Adds the tables that the index knows in those places and in the rest of the store, with no
 * request. Without `all`, or where no search goes, only those that reach outside their roots. */
int referrers_recall(struct gc *gc, const struct gc_policy *policy, bool all,
                     struct neighbours *out, struct err *err);
