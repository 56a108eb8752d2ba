#include "gc/model/policy.h"

const char *file_class_name(enum file_class class) {
    static const char *const names[CLASS_COUNT] = {
        [CLASS_LIVE] = "live",           [CLASS_RETAINED] = "retained",
        [CLASS_PENDING] = "pending",     [CLASS_RECLAIMABLE] = "reclaimable",
        [CLASS_METADATA] = "metadata",   [CLASS_TRASH] = "trash",
        [CLASS_UNMANAGED] = "unmanaged",
    };
    return names[class];
}
