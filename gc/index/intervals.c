#include "gc/index/intervals.h"

#include "base/mem.h"

#include <stdlib.h>
#include <sys/param.h>

static struct format_ref *latest(struct ref_group *group) {
    struct format_ref *found = NULL;
    for (size_t i = 0; i < group->count; i++)
        if (!found || group->refs[i].last > found->last)
            found = &group->refs[i];
    return found;
}

static void merge(struct ref_group *group, const struct format_ref *ref) {
    for (size_t i = 0; i < group->count; i++) {
        struct format_ref *old = &group->refs[i];
        if (old->first != ref->first)
            continue;
        if (ref->dropped_ms > old->dropped_ms || ref->last > old->last) {
            free((char *)old->reason);
            old->reason = xstrdup(ref->reason);
        }
        old->last = MAX(old->last, ref->last);
        old->dropped_ms = MAX(old->dropped_ms, ref->dropped_ms);
        old->size = MAX(old->size, ref->size);
        old->kind = MIN(old->kind, ref->kind);
        old->tentative &= ref->tentative;
        return;
    }
    ref_group_add(group, ref);
}

static void add(struct ref_group *group, const struct format_ref *ref) {
    const struct format_ref *old = latest(group);
    if (old && old->last == FORMAT_OPEN)
        return;
    struct format_ref interval = *ref;
    if (old && old->first >= 0 && old->last == ref->first - 1)
        interval.first = old->first;
    merge(group, &interval);
}

void intervals_close(struct ref_group *group, int64_t last, int64_t time_ms) {
    for (size_t i = 0; i < group->count; i++)
        if (group->refs[i].last == FORMAT_OPEN) {
            group->refs[i].last = last;
            group->refs[i].dropped_ms = time_ms;
        }
}

static void drop(struct ref_group *group, const struct format_ref *ref) {
    struct format_ref *old = latest(group);
    if (!old)
        ref_group_add(group, ref);
    else if (old->last == FORMAT_OPEN)
        intervals_close(group, ref->last, ref->dropped_ms);
    else
        old->dropped_ms = MAX(old->dropped_ms, ref->dropped_ms);
}

void intervals_report(struct ref_group *group, enum journal_op op, const struct format_ref *ref) {
    if (op == JOURNAL_REFERENCE)
        merge(group, ref);
    else if (op == JOURNAL_ADD)
        add(group, ref);
    else if (op == JOURNAL_DROP)
        drop(group, ref);
}

void intervals_add_provisional(struct ref_group *group, const struct format_ref *ref) {
    const struct format_ref *old = latest(group);
    if (!old || old->last != FORMAT_OPEN)
        ref_group_add(group, &(struct format_ref){.kind = ref->kind,
                                                  .first = REF_PROVISIONAL,
                                                  .last = FORMAT_OPEN,
                                                  .dropped_ms = FORMAT_OPEN});
}
