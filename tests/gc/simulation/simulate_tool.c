/* simulate_tool [--story | --requests] [--keep-going] FIRST COUNT
 *
 * Runs that many seeds. It prints the story of the first that fails and exits with 1, or with
 * --keep-going prints the last line of each. --story prints every seed's story, and --requests adds
 * each request to it. State folders go under $TMPDIR. */
#include "base/log.h"
#include "base/text.h"
#include "tests/gc/simulation/steps.h"

#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { HANG_SECONDS = 200 };

static struct sim sim;
static char seed_line[64];

/* These take the place of libc's, so that a seed decides everything. No thread starts: the caller
 * of a parallel loop then takes every turn itself, and a lease is renewed between batches only. */

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument) {
    (void)attributes, (void)run, (void)argument;
    *thread = pthread_self();
    return 0;
}

int pthread_setname_np(pthread_t thread, const char *name) {
    (void)thread, (void)name;
    return 0;
}

int pthread_join(pthread_t thread, void **result) {
    (void)thread, (void)result;
    return 0;
}

static struct rng product_rng;

void arc4random_buf(void *bytes, size_t length) {
    rng_fill(&product_rng, bytes, length);
}

uint32_t arc4random_uniform(uint32_t bound) {
    return bound ? (uint32_t)rng_below(&product_rng, bound) : 0;
}

/* No simulated host loses power. */

int fsync(int fd) {
    (void)fd;
    return 0;
}

int fdatasync(int fd) {
    return fsync(fd);
}

/* This process is the only user of its indexes, so SQLite needs no locks. */
static void save_time(void) {
    sqlite3_config(SQLITE_CONFIG_SINGLETHREAD);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_vfs_register(sqlite3_vfs_find("unix-excl"), true);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
}

static void tell_crash(int signal_number) {
    if (write(STDOUT_FILENO, sim.story.data, sim.story.length) < 0 ||
        write(STDOUT_FILENO, seed_line, strlen(seed_line)) < 0)
        _exit(1);
    raise(signal_number);
}

static void catch_crashes(void) {
    static const int signals[] = {SIGABRT, SIGSEGV, SIGALRM};
    struct sigaction action = {.sa_handler = tell_crash, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], &action, NULL);
}

struct options {
    bool story, requests, keep_going;
    int64_t first, count;
};

static bool parse(int argc, char **argv, struct options *out) {
    int i = 1;
    for (; i < argc - 2; i++) {
        if (text_equal(argv[i], "--story"))
            out->story = true;
        else if (text_equal(argv[i], "--requests"))
            out->story = out->requests = true;
        else if (text_equal(argv[i], "--keep-going"))
            out->keep_going = true;
        else
            return false;
    }
    return i == argc - 2 && text_to_int64(argv[i], strlen(argv[i]), &out->first) &&
           text_to_int64(argv[i + 1], strlen(argv[i + 1]), &out->count) && out->count > 0;
}

/* False if it failed. */
static bool run_seed(const struct options *options, int64_t seed, const char *folder) {
    sim = (struct sim){.rng = {(uint64_t)seed}, .verbose = options->requests, .counts = sim.counts};
    sim.rng.state = rng_next(&sim.rng);
    product_rng.state = rng_next(&sim.rng);
    snprintf(seed_line, sizeof seed_line, "seed %" PRId64 " crashed or hung\n", seed);
    alarm(HANG_SECONDS);
    sim_run(&sim, folder);
    if (options->story || (sim.failed && !options->keep_going))
        fputs(sim.story.data, stdout);
    if (sim.failed)
        printf("seed %" PRId64 " %s", seed, strstr(sim.story.data, "FAILED"));
    fflush(stdout);
    buf_free(&sim.story);
    return !sim.failed;
}

int main(int argc, char **argv) {
    struct options options = {0};
    if (!parse(argc, argv, &options)) {
        fputs("usage: simulate_tool [--story | --requests] [--keep-going] FIRST COUNT\n", stderr);
        return 2;
    }
    log_set_level(LOG_LEVEL_ERROR + 1);
    catch_crashes();
    save_time();
    char *folder = temp_folder_new();
    int64_t done = 0, failures = 0;
    for (; done < options.count && (failures == 0 || options.keep_going); done++)
        failures += !run_seed(&options, options.first + done, folder);
    temp_folder_remove(folder);

    const struct sim_counts *counts = &sim.counts;
    printf("seeds=%" PRId64 " failed=%" PRId64 " passes=%" PRIu64 " requests=%" PRIu64
           " trashed=%" PRIu64 " put_back=%" PRIu64 " expired=%" PRIu64 " kills=%" PRIu64
           " expiries=%" PRIu64 " cleaned=%" PRIu64 " rules=%" PRIu64 " cpu_ms_per_seed=%.1f\n",
           done, failures, counts->passes, counts->requests, counts->trashed, counts->put_back,
           counts->expired, counts->kills, counts->expiries, counts->cleaned, counts->rules,
           1000.0 * (double)clock() / CLOCKS_PER_SEC / (double)done);
    return failures > 0;
}
