/* cli/progress.h: a line of progress on a terminal, and the way a command is stopped. */
#pragma once

#include "fs/control.h"
#include "gc/gc.h"

/* One thread at a time. It must not move after progress_start(). */
struct progress {
    struct gc_progress for_gc;
    FILE *terminal;                  /* or NULL */
    const struct control_call *call; /* or NULL */
    struct clock *clock;
    int64_t next_us;
    bool in_bytes, shown, abandoned;
};

void progress_start(struct progress *progress, FILE *terminal, const struct control_call *call,
                    struct clock *clock);
/* `total` is 0 if it is not known. False if the work should stop. */
bool progress_step(struct progress *progress, const char *stage, uint64_t done, uint64_t total);
/* Takes the line away. Call it before printing anything else. */
void progress_clear(struct progress *progress);

/* The first SIGTERM, SIGINT or SIGHUP then only makes progress_step() false, so that the command
 * still reports what it did. The process ends by that signal in progress_raise_deferred(). */
void progress_defer_signals(void);
void progress_raise_deferred(void);
