#include "table/starrocks/floor.h"

#include <sys/param.h>

void lake_plan_floors(struct lake_version *versions, size_t count, int64_t visible) {
    int64_t reached_ms = FORMAT_OPEN;
    bool superseded = false;
    for (size_t i = count; i-- > 0;) {
        struct lake_version *version = &versions[i];
        bool was_visible = visible == FORMAT_UNSET ? superseded : version->number <= visible;
        if (version->complete && was_visible)
            reached_ms = MIN(reached_ms, MAX(version->commit_ms, version->written_ms));
        version->reached_ms = reached_ms;
        superseded |= version->complete;
    }
}
