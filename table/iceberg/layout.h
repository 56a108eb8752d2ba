/* table/iceberg/layout.h: where one table's writers put their files, and what they call them.
 * Pure. */
#pragma once

#include "table/format.h"

/* `{0}` is an unpartitioned table with only data/ and metadata/. */
struct iceberg_layout {
    struct strings fields; /* "FIELD=" for each field of each partition spec */
    /* Further folders that its properties name. Each is relative to the root, and "" or ends in
     * '/'.
     */
    struct strings data_folders, metadata_folders;
    struct strings shared_folders; /* likewise, where other tables put files too */
    bool hashed;                   /* it has used the object-storage layout */
};

/* `path` is relative to the root. */
struct name_verdict iceberg_layout_judge(const struct iceberg_layout *layout, const char *path);
void iceberg_layout_free(struct iceberg_layout *layout);
