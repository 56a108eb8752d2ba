/* gc/gc.h: the tables of one source: what they use, and what may go.
 * Threads: any call may overlap any other, except gc_close(). Calls wait on the store.
 * A `prefix` is a key of the store that ends in '/', or "", at or under the source's own. Keys in
 * results are the store's too. A result is the caller's to free, even after a failure. */
#ifndef TARN_GC_GC_H
#define TARN_GC_GC_H

#include "gc/policy.h"

/* How a mount takes part. Each may be NULL, and is called with no lock of gc held. */
struct gc_hooks {
    void *context;
    /* Holds the mount's commits to this table until end_batch(). False, with no end_batch() to
     * follow, if a folder above or inside it is being renamed: nothing may go now. */
    bool (*begin_batch)(void *context, const char *table);
    void (*end_batch)(void *context, const char *table);
    /* Inside a batch. False if the key is open; else it cannot be opened until end_batch(). */
    bool (*claim)(void *context, const char *key);
    /* The key was deleted, or (`exists`) brought back. */
    void (*changed)(void *context, const char *key, bool exists);
    /* The current version of its table dropped the key, or references it again. */
    void (*liveness)(void *context, const char *key, bool live);
};

/* Optional. Called often, from any thread but one at a time; `total` is 0 if it is not known.
 * False stops the work with ERR_CANCELLED. */
struct gc_progress {
    void *context;
    bool (*step)(void *context, const char *stage, uint64_t done, uint64_t total);
};

/* One command's question. */
struct gc_request {
    const char *prefix;
    const struct gc_policy *policy;
    const struct gc_progress *progress;
};

struct gc;

/* Opens or makes `state_dir`/catalog.db, with no request to the store. Borrows the source and the
 * clock, and copies the hooks, which may be NULL. References come from every table of the source.
 */
int gc_open(struct gc **out, const char *state_dir, const struct source *source,
            const struct gc_hooks *hooks, struct clock *clock, struct err *err);
void gc_close(struct gc *gc);

/* Whether `name` is a format that `--retain FORMAT=` can name. */
bool gc_format_exists(const char *name);
/* Whether a folder with these entries (a folder's name ends in '/') is likely a table's root. A
 * guess without I/O, for the cache's hints. */
bool gc_looks_like_table(const char *const *names, size_t count);

struct gc_tally {
    uint64_t files, bytes;
};

struct gc_table_report {
    char *root; /* a prefix */
    char *format;
    int64_t version, oldest_kept_version; /* each may be GC_UNSET */
    char *refused;                        /* NULL, or why */
    bool recognised_only;                 /* named, never reaped, and no refusal */
    struct strings notes;                 /* warnings, and why a table is held */
    struct gc_tally classes[CLASS_COUNT];
    struct gc_tally waiting;   /* will become reclaimable with no new write ... */
    int64_t next_due_ms;       /* ... the first of it at this time, or GC_UNSET */
    int64_t last_due_ms;       /* ... and the last at this one */
    struct gc_tally expirable; /* what the owner's expiry of old snapshots would free */
    /* Versions that a retention below the table's own makes unreadable, or GC_UNSET. */
    int64_t first_lost_version, last_lost_version;
    /* What a vacuum did; in a dry run or a report, what it would do. */
    struct gc_tally deleted;
    struct gc_tally trashed;  /* the part of that which went to the trash ... */
    int64_t trashed_until_ms; /* ... where the last of it stays until then */
    struct gc_tally put_back; /* from the trash, since a table needs it */
};

/* How far Tarn looked for other tables that use the files. */
struct gc_search {
    bool made; /* none is if no file depends on it */
    bool complete;
    struct strings within; /* addresses */
    uint64_t folders, tables;
    uint64_t skipped_count; /* folders that are forbidden, links, or on another device ... */
    struct strings skipped; /* ... and the addresses of the first of them */
    struct strings unread;  /* the addresses of tables outside the target that are refused */
};

void gc_search_free(struct gc_search *search);

struct gc_report {
    struct gc_table_report *tables; /* in the order of their roots */
    size_t table_count;
    struct gc_tally classes[CLASS_COUNT]; /* all under the prefix, in a table or not */
    /* The sums for all tables, dropped ones too. */
    struct gc_tally deleted, trashed, put_back;
    int64_t trashed_until_ms;
    int64_t trash_until_ms; /* when the last of the class trash expires; or GC_UNSET */
    struct strings notes;   /* on the trash of dropped tables */
    struct gc_search search;
    struct strings failed; /* keys that could not be deleted */
    bool versioned;        /* the bucket keeps old versions, so deleting frees nothing yet */
};

void gc_report_free(struct gc_report *report);

typedef void (*gc_file_fn)(void *context, const struct object *object);

/* A policy that needs --force, or does not fit the tables found, is ERR_USAGE before any delete. */
int gc_usage(struct gc *gc, const struct gc_request *request, struct gc_report *out,
             struct err *err);
/* One pass. each() gets every file that went, or in a dry run would go, one call at a time. A
 * refused table is no failure; a key that could not be deleted is, and the report is still whole.
 */
int gc_vacuum(struct gc *gc, const struct gc_request *request, bool dry_run, gc_file_fn each,
              void *context, struct gc_report *out, struct err *err);

struct gc_version {
    int64_t version, time_ms;
    char *operation; /* or NULL */
    bool readable;
    struct gc_tally live;
};

struct gc_history {
    struct gc_version *versions; /* oldest first */
    size_t count;
};

/* The prefix must be a table's root. */
int gc_history(struct gc *gc, const struct gc_request *request, struct gc_history *out,
               struct err *err);
void gc_history_free(struct gc_history *history);

struct gc_span {
    int64_t first, last; /* versions, both included */
};

struct gc_explanation {
    struct object object;
    char *table; /* its root, or NULL */
    enum file_class class;
    char *reason;
    int64_t reclaimable_at_ms; /* or GC_UNSET */
    struct gc_span *spans;     /* the versions that reference it */
    size_t span_count;
};

int gc_why(struct gc *gc, const struct gc_policy *policy, const char *key,
           struct gc_explanation *out, struct err *err);
void gc_explanation_free(struct gc_explanation *explanation);

/* Which files a view shows: one class, or if `version` is not GC_UNSET, the data files of that
 * version of the table whose root is `table`. */
struct gc_view {
    enum file_class class;
    const char *table;
    int64_t version;
};

/* Brings the tables concerned up to date, and gives each file of the view under the prefix, in key
 * order. With `by_folder` it gives one level, where a folder that holds any such file is an object
 * whose key ends in '/'. Fails rather than look empty; ERR_NOT_FOUND if there is no such version.
 * A table that was brought up to date within the last second is not read again. */
int gc_view_list(struct gc *gc, const struct gc_request *request, const struct gc_view *view,
                 bool by_folder, gc_file_fn each, void *context, struct err *err);

#endif
