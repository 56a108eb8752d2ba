/* fs/write/journal.h: what a mount has begun in the store and would leave behind if it died.
 *
 * Each mount has a folder of its own in the staging folder and holds a lock on it, so a folder that
 * can be locked is a dead mount's. Any call may overlap any other, except journal_close(). */
#pragma once

#include "backend/store.h"
#include "fs/write/entry.h"

struct journal;

struct journal_entry {
    char name[32];
};

/* Borrows the store. Waits on it, to undo what dead mounts of the same store left. */
int journal_open(struct journal **out, const char *staging_dir, struct store *store,
                 struct err *err);
/* Entries that are left stay for the next mount. */
void journal_close(struct journal *journal);

int journal_add(struct journal *journal, const struct leftover *leftover, struct journal_entry *out,
                struct err *err);
/* An upload of the key is about to begin. If the mount dies before it knows the id, the next one
 * looks for an empty upload of that key and time. */
int journal_add_beginning(struct journal *journal, const char *key, struct journal_entry *out,
                          struct err *err);
/* Nothing is left to undo. */
void journal_remove(struct journal *journal, const struct journal_entry *entry);
/* Aborts or deletes the leftover, and removes `entry`, which may be NULL. If the store does not
 * answer soon, both stay, and the log says so. */
void journal_undo(struct journal *journal, const struct leftover *leftover,
                  const struct journal_entry *entry);

/* Gives the descriptor of a new file that has no name, and so cannot outlive the mount. */
int journal_make_file(struct journal *journal, int *fd, struct err *err);
