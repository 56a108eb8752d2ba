#include "base/parallel.h"

#include "base/mem.h"
#include "base/pool.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>

struct loop {
    size_t count;
    void (*run)(void *context, size_t index);
    void *context;
    atomic_size_t next;
};

static void *take_turns(void *argument) {
    struct loop *loop = argument;
    for (size_t index = loop->next++; index < loop->count; index = loop->next++)
        loop->run(loop->context, index);
    return NULL;
}

void parallel_each(const char *name, unsigned width, size_t count,
                   void (*run)(void *context, size_t index), void *context) {
    struct loop loop = {.count = count, .run = run, .context = context};
    size_t threads = MIN(count, width);
    pthread_t *helpers = xcalloc(threads + 1, sizeof *helpers);
    size_t started = 0;
    while (started + 1 < threads && thread_try_start(&helpers[started], name, take_turns, &loop))
        started++;
    take_turns(&loop);
    for (size_t i = 0; i < started; i++)
        pthread_join(helpers[i], NULL);
    free(helpers);
}

struct fallible {
    turn_fn run;
    void *context;
    atomic_bool failed;
    struct err *err; /* belongs to the thread that set `failed` */
};

static void run_unless_failed(void *context, size_t index) {
    struct fallible *turns = context;
    struct err err = {0};
    if (!turns->failed && turns->run(turns->context, index, &err) < 0 &&
        !atomic_exchange(&turns->failed, true))
        *turns->err = err;
}

int parallel_try(const char *name, unsigned width, size_t count, turn_fn run, void *context,
                 struct err *err) {
    struct fallible turns = {.run = run, .context = context, .err = err};
    parallel_each(name, width, count, run_unless_failed, &turns);
    return turns.failed ? -1 : 0;
}
