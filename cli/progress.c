#include "cli/progress.h"

#include "base/text.h"
#include "cli/output.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { STEP_US = 100000, BAR_WIDTH = 24 };

static atomic_int deferred_signal;

static void defer_signal(int number) {
    deferred_signal = number;
}

void progress_defer_signals(void) {
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    struct sigaction old,
        action = {.sa_handler = defer_signal, .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

void progress_raise_deferred(void) {
    if (deferred_signal)
        raise(deferred_signal);
}

static bool step_for_gc(void *context, const char *stage, uint64_t done, uint64_t total) {
    return progress_step(context, stage, done, total);
}

void progress_start(struct progress *progress, FILE *terminal, const struct control_call *call,
                    struct clock *clock) {
    *progress = (struct progress){
        .for_gc = {progress, step_for_gc},
        .terminal = terminal,
        .call = call,
        .clock = clock,
        .next_us = clock->steady_us(clock) + STEP_US,
    };
}

static void draw(struct progress *progress, const char *stage, uint64_t done, uint64_t total) {
    struct short_text (*format)(uint64_t) = progress->in_bytes ? format_size : format_number;
    char *label = text_printable(stage);
    fprintf(progress->terminal, "\r%s ", label);
    free(label);
    if (total > 0) {
        double share = done < total ? (double)done / (double)total : 1;
        for (int i = 0; i < BAR_WIDTH; i++)
            fputs(i + 1 <= share * BAR_WIDTH ? "█" : "░", progress->terminal);
        fprintf(progress->terminal, " %3d%%  %s of ", (int)(100 * share), format(done).text);
    }
    fprintf(progress->terminal, "%s\033[K", format(total > 0 ? total : done).text);
    fflush(progress->terminal);
    progress->shown = true;
}

bool progress_step(struct progress *progress, const char *stage, uint64_t done, uint64_t total) {
    int64_t now = progress->clock->steady_us(progress->clock);
    if (now >= progress->next_us) {
        progress->next_us = now + STEP_US;
        progress->abandoned = progress->call && control_call_abandoned(progress->call);
        if (progress->terminal)
            draw(progress, stage, done, total);
    }
    return !progress->abandoned && !deferred_signal;
}

void progress_clear(struct progress *progress) {
    if (progress->shown) {
        fputs("\r\033[K", progress->terminal);
        fflush(progress->terminal);
    }
    progress->shown = false;
}
