#include "cache/admission.h"

static const struct admission WARMED = {ADMIT_EVICTING, "loaded by tarn warm"},
                              NEVER = {ADMIT_NOWHERE, "--populate never"},
                              ALWAYS = {ADMIT_EVICTING, "--populate always"},
                              AGAIN = {ADMIT_EVICTING, "the same data was asked for again"},
                              WRITTEN = {ADMIT_FREE_SPACE, "written through the mount"},
                              UNREAD = {ADMIT_FREE_SPACE, "fetched ahead, and not read yet"},
                              OUTSIDE = {ADMIT_FREE_SPACE, "the file is outside any table"},
                              ALL_COLUMNS = {ADMIT_FREE_SPACE,
                                             "a sweep over all columns of the file"},
                              ALL_PARTITIONS = {ADMIT_FREE_SPACE,
                                                "a sweep over all partitions of the table"},
                              RUNNING = {ADMIT_UNDECIDED,
                                         "the query that reads it is still running"},
                              SELECTIVE = {ADMIT_EVICTING, "a selective read of a table"};

/* A sweep is certain only at its end. If the answer cannot wait for that, a second partition is
 * taken for one: a wrong guess costs one more download, where the other error costs the cache. The
 * count of partitions may include some that hold no live file, so most of many will do too. */
static bool sweeps_partitions(const struct admission_facts *facts) {
    if (facts->partitions < 2 || facts->partitions_read < 2)
        return false;
    return facts->hurried || facts->partitions_read >= facts->partitions ||
           (facts->partitions > 8 && facts->partitions_read > facts->partitions / 4 * 3);
}

const struct admission *admission_judge(const struct admission_facts *facts) {
    if (facts->warmed)
        return &WARMED;
    if (facts->populate == POPULATE_NEVER)
        return &NEVER;
    if (facts->unread)
        return &UNREAD;
    if (facts->populate == POPULATE_ALWAYS)
        return &ALWAYS;
    if (facts->written)
        return &WRITTEN;
    if (facts->asked_again)
        return &AGAIN;
    if (!facts->in_table)
        return &OUTSIDE;
    if (facts->columns > 1 && facts->columns_read >= facts->columns)
        return &ALL_COLUMNS;
    if (sweeps_partitions(facts))
        return &ALL_PARTITIONS;
    bool may_become_sweep = facts->columns_unknown || facts->columns > 1 || facts->partitions > 1;
    return may_become_sweep && !facts->over && !facts->hurried ? &RUNNING : &SELECTIVE;
}

const char *admission_decision(const struct admission *admission) {
    static const char *const words[] = {
        [ADMIT_NOWHERE] = "not admitted",
        [ADMIT_FREE_SPACE] = "free space only",
        [ADMIT_UNDECIDED] = "undecided",
        [ADMIT_EVICTING] = "admitted",
    };
    return words[admission->right];
}
