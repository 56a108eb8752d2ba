/* table/delta/changes.h: turns the file actions of one commit or checkpoint into references.
 * The actions come as a stream, though their order means nothing. */
#pragma once

#include "table/delta/action.h"
#include "table/delta/hashes.h"
#include "table/format.h"

/* Starts zeroed but for the first members. */
struct delta_changes {
    struct format_scan *scan;
    int64_t version;
    /* A removal counts from its own timestamp, but from no earlier than this. */
    int64_t earliest_ms;
    /* Removals only keep files for their grace period, and end no reference. */
    bool keep_only;

    /* The time of actions that have none of their own. Until it is known, they wait. */
    bool timed;
    int64_t time_ms;
    struct waiting_ref *waiting;
    size_t waiting_count;

    struct hashes added; /* of the identities that were added */
    struct buf name, identity, vector_path, vector_name, vector_identity;
};

/* Takes an add, a remove or a cdc. */
int delta_changes_take(struct delta_changes *changes, const struct delta_action *action,
                       struct err *err);
/* Only the first call counts, and there must be one. */
void delta_changes_set_time(struct delta_changes *changes, int64_t time_ms);
void delta_changes_free(struct delta_changes *changes);

/* The name for a path that may be damaged: one with a bad escape is taken as it stands. */
bool delta_resolve_loosely(struct format_scan *scan, const char *uri, struct buf *out);
