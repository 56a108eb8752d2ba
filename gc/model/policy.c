#include "gc/model/policy.h"

#include <string.h>
#include <strings.h>

const char *file_class_name(enum file_class class) {
    static const char *const names[CLASS_COUNT] = {
        [CLASS_LIVE] = "live",           [CLASS_RETAINED] = "retained",
        [CLASS_PENDING] = "pending",     [CLASS_RECLAIMABLE] = "reclaimable",
        [CLASS_METADATA] = "metadata",   [CLASS_TRASH] = "trash",
        [CLASS_UNMANAGED] = "unmanaged",
    };
    return names[class];
}

const char *reclaim_kind_name(enum reclaim_kind kind) {
    static const char *const names[RECLAIM_KINDS] = {
        [RECLAIM_DATA] = "data",
        [RECLAIM_SNAPSHOTS] = "snapshots",
        [RECLAIM_LOG] = "log",
        [RECLAIM_UPLOADS] = "uploads",
        [RECLAIM_TEMPORARY] = "temporary",
        [RECLAIM_ORPHANS] = "orphans",
    };
    return names[kind];
}

static unsigned kinds_named(const char *word, size_t length) {
    for (enum reclaim_kind kind = 0; kind < RECLAIM_ORPHANS; kind++)
        if (strlen(reclaim_kind_name(kind)) == length &&
            strncasecmp(word, reclaim_kind_name(kind), length) == 0)
            return RECLAIM_BIT(kind);
    return length == strlen("all") && strncasecmp(word, "all", length) == 0 ? RECLAIM_ALL : 0;
}

int reclaim_parse(const char *text, unsigned *out, struct err *err) {
    static const char separators[] = ", ;\t";
    const char *word = text + strspn(text, separators);
    *out = RECLAIM_BIT(RECLAIM_DATA);
    do {
        size_t length = strcspn(word, separators);
        unsigned kinds = kinds_named(word, length);
        if (!kinds)
            return err_set(err, ERR_USAGE,
                           "'%.*s' is not one of data, snapshots, log, uploads, temporary and all",
                           (int)length, word);
        *out |= kinds;
        word += length + strspn(word + length, separators);
    } while (*word);
    return 0;
}
