/* gc/survey/holders.h: the tables whose references may keep a survey's files (safety rule 5). The
 * survey's own come first, under their own numbers. For gc/survey/ only. */
#ifndef TARN_GC_SURVEY_HOLDERS_H
#define TARN_GC_SURVEY_HOLDERS_H

#include "base/lock.h"
#include "gc/address.h"
#include "gc/changes.h"
#include "gc/survey/survey.h"

struct holder {
    char *root, *address;
    struct table_place place;
    bool idle;            /* it has no references, or is read under another number */
    bool own;             /* the survey has read it ... */
    int64_t own_sum;      /* ... and its references had this sum then */
    bool named;           /* it lies in a source of --references-from */
    bool awaited;         /* a note or another catalog says that it uses files here */
    bool policy_applies;  /* else its own retention counts, if that is longer */
    bool above_trash;     /* a trash of the survey above its root may hold its own files */
    struct strings inner; /* the roots of the survey's tables inside it, as keys of its own store */

    enum standing standing;
    char *trouble;        /* why it is refused, if this survey read it; or NULL */
    bool unread_at_first; /* the store would not give it when the plan was made */
    bool whole;           /* the catalog has what a successful read found */

    bool gathered;
    int64_t sum;                /* of its references when they were gathered */
    uint64_t digest;            /* of its claims */
    struct address_range range; /* of its claims, expired or not */
    bool anywhere;              /* a claim of it is matched by its end */
    char *last_folder;          /* of a local claim, and whether its path has a link */
    bool last_is_linked;
};

struct claims {
    struct address_book book;
    struct holder *holders;
    size_t count;
    struct holder_number *numbers; /* by format and address */
    struct lock lock;              /* guards the holders while tables are swept */
    bool sweeping;                 /* claims are then only added */
    uint64_t serial;
    int64_t visited_us; /* when it last looked at every holder */
};

/* Gives the holder at that place, which is added if it is new. Other holders may move. */
struct holder *holders_add(struct survey *survey, const struct table_place *place);
/* Adds the survey's own tables, and those above it. */
int holders_begin(struct survey *survey, struct err *err);
void holders_add_neighbours(struct survey *survey, const struct neighbours *neighbours);
void holders_free(struct claims *claims);

/* The policy for reading a table that the operator did not name. */
struct gc_policy holders_policy(const struct gc *gc, const struct gc_policy *policy,
                                const struct source *source);
/* How long the holder keeps what it has let go. */
struct rules holders_rules(const struct survey *survey, const struct holder *holder,
                           int64_t own_retention_ms);
/* Whether the configuration says that nothing need wait for the table at this address. */
bool holders_excluded(const struct survey *survey, const char *address);

#endif
