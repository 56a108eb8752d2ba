/* gc/core.h: what the parts of gc share. Not for other layers. */
#ifndef TARN_GC_CORE_H
#define TARN_GC_CORE_H

#include "base/lock.h"
#include "gc/catalog/record.h"
#include "gc/pass.h"

struct gc {
    const struct source *source;
    struct clock *clock;
    struct gc_hooks hooks;
    char *state_dir;
    struct catalog *catalog;
    struct deleter *deleter;
    struct stores *stores;
    struct finder *finder;
    struct changes *changes;
    struct recent *recent;
    struct latency walk_time;
    /* How many sweeps have ended, so that what was listed before is out of date. */
    _Atomic uint64_t sweeps;

    struct lock lock;
    struct table_note *notes; /* under `lock` */
};

int64_t gc_steady_us(struct gc *gc);

/* What this process remembers of a table. Each starts at GC_UNSET. */
enum note_kind {
    NOTE_CHECKED_US,  /* when its record was last known to be current */
    NOTE_ALOOF_US,    /* the same, if it then referenced only relative paths under its root */
    NOTE_SWEPT_US,    /* when a sweep of it last ended */
    NOTE_ANNOUNCED,   /* the version that the liveness hook has been told about */
    NOTE_OUTSIDE_SUM, /* of its references outside its root, at the last check */
    NOTE_UNREAD,      /* an enum standing, if its last read left out references ... */
    NOTE_UNREAD_US,   /* ... and when that read began */
    NOTE_REVIEWED,    /* what was wanted when its trash last turned out to hold none of it */
    NOTE_KINDS,
};

/* One table, anywhere. All of it is borrowed. */
struct table_place {
    const struct source *source;
    const char *root;
    const struct format *format;
};

int64_t gc_note(struct gc *gc, const struct table_place *place, enum note_kind kind);
void gc_set_note(struct gc *gc, const struct table_place *place, enum note_kind kind,
                 int64_t value);

/* The record was current at `since_us` or later. */
void gc_note_checked(struct gc *gc, const struct table_place *place, struct record *record,
                     const struct work *work, int64_t since_us);

int gc_open_record(struct gc *gc, const struct table_place *place, struct work *work,
                   struct record *record, struct err *err);
/* For a table that has gone. */
int gc_forget_record(struct gc *gc, struct record *record, const struct work *work,
                     struct err *err);

static inline void tally_add(struct gc_tally *sum, struct gc_tally more) {
    sum->files += more.files;
    sum->bytes += more.bytes;
}

void gc_table_report_free(struct gc_table_report *report);

#endif
