/* fs/tree/names.h: which names the store holds, as fresh as the mount promises.
 *
 * A name or a listing is trusted for the TTL, except that these are trusted only briefly:
 *  - that a name is absent;
 *  - anything in a table's log folder;
 *  - the listing of a folder that this mount is writing to, where other hosts may write too;
 *  - the listing of a folder in a table, unless the table's log is unchanged since it was made.
 * So a commit and all that it names show within a second, while a quiet table costs one request a
 * second however many partitions it has. In the scratch folders of a Spark job, no listing and no
 * absence is trusted at all. A table's data file whose name is unique is trusted for a minute.
 *
 * Threads: the caller holds the tree's lock. A prefix is a folder's key, with its '/'. */
#pragma once

#include "fs/tree/fetch.h"
#include "table/role.h"

/* Below one second, with room for the kernel's rounding and for the reader to ask again. */
enum { BRIEF_TRUST_US = 700 * 1000 };

struct names {
    struct folders folders;
    struct fetcher fetcher;
    int64_t ttl_us;
    int64_t noted_us; /* when this mount last changed any name */
};

/* Gives what was last learnt about a name, however long ago, and the time until which that is
 * trusted: NEVER_US if it is in doubt. Returns false if nothing is known. */
bool names_know(struct names *names, const char *prefix, const char *name, struct known *out,
                int64_t *expires_us);
/* Whether it is a table's data file with a UUID in its name. In a directory even such a file can
 * get another mode, and a check costs next to nothing. */
bool names_never_changes(struct names *names, const char *prefix, const char *name);
/* Asks the store about a name, which last `was` that. Returns as fetch_wait() does. */
int names_refresh(struct names *names, const char *prefix, const char *name, enum name_kind was,
                  struct ask *ask, bool has_old_answer);
/* A fresh answer from this folder has just been used. If this mount is writing there, it is listed
 * again before its time is up, so that a writer that goes on does not wait for that. */
void names_keep_fresh(struct names *names, const char *prefix);
/* For how long a name that exists in this folder is trusted. */
int64_t names_trust_us(const struct names *names, const char *prefix);

/* The span with the names after `after`, fresh at `opened_us`. If *out is NULL on success, the
 * lock was let go: ask again. `bookmark` is as for fetch_page(). */
int names_read(struct names *names, const char *prefix, const char *after,
               const struct bookmark *bookmark, int64_t opened_us, struct ask *ask,
               const struct span **out);
/* Whether names_read() would now have to list that part of the folder. */
bool names_need_listing(struct names *names, const char *prefix, const char *after);
/* The date of the folder's listing, if that is one page, nothing has been learnt since, and it will
 * still be fresh at `until_us`. Else NEVER_US. */
int64_t names_plain_listing(struct names *names, const char *prefix, int64_t until_us);
/* Whether a flat listing of the folder is worth a try. */
bool names_may_list_flat(struct names *names, const struct folder *folder);

/* This mount has made a folder, whose key ends in '/'. */
void names_note_made(struct names *names, const char *key);
/* Its marker is not in the store. The folder is shown until names_note_marked() says what got
 * there: nothing, the marker or a file under it. */
void names_note_unmarked(struct names *names, const char *key);
enum folder_proof { NOTHING_STORED, MARKER_STORED, FILE_STORED };
void names_note_marked(struct names *names, const char *key, enum folder_proof proof);
/* This mount has written an object, or moved a folder (its key ends in '/') there. */
void names_note_written(struct names *names, const struct object *object);
/* This mount has removed a file or folder. Its folder stays even if nothing is left in it, so that
 * it can still be written to or removed. */
void names_note_removed(struct names *names, const char *key);
/* Whether the folder of a key that was just removed has neither a marker nor a name left. */
bool names_was_last(struct names *names, const char *key);
/* The reaper has deleted a file. */
void names_note_reaped(struct names *names, const char *key);
/* What is known about the folder that holds this key has proved wrong. */
void names_doubt(struct names *names, const char *key);
/* The same for every folder above the key. */
void names_doubt_path(struct names *names, const char *key);
/* The same for a folder and all under it. */
void names_doubt_under(struct names *names, const char *prefix);
