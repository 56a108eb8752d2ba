#include "tests/support/unit.h"

#include "base/check.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* SplitMix64. */
uint64_t rng_next(struct rng *rng) {
    uint64_t z = rng->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

uint64_t rng_below(struct rng *rng, uint64_t bound) {
    return rng_next(rng) % bound;
}

void rng_fill(struct rng *rng, void *bytes, size_t length) {
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = rng_next(rng);
        memcpy((char *)bytes + at, &word, length - at < 8 ? length - at : 8);
    }
}

char *temp_folder_new(void) {
    const char *parent = getenv("TMPDIR");
    char *path = xasprintf("%s/tarn-test-XXXXXX", parent ? parent : "/tmp");
    assert_non_null(mkdtemp(path));
    return path;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk) {
    (void)st, (void)type, (void)walk;
    return remove(path);
}

void temp_folder_remove(char *path) {
    assert_int_equal(nftw(path, remove_entry, 32, FTW_DEPTH | FTW_PHYS), 0);
    free(path);
}

void write_file(const char *folder, const char *name, const void *bytes, size_t length) {
    char *path = xasprintf("%s/%s", folder, name);
    char *parent = xstrndup(path, key_folder_length(path));
    struct err err;
    assert_ok(make_private_folder(parent, &err), err);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_true(fd >= 0);
    assert_int_equal(write_fully(fd, bytes, length), 0);
    close(fd);
    free(parent);
    free(path);
}

void assert_check_catches(void (*mistake)(void *context), void *context, const char *part) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        dup2(ends[1], STDERR_FILENO);
        mistake(context);
        _exit(0);
    }
    close(ends[1]);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    char message[1024] = "";
    assert_true(read(ends[0], message, sizeof message - 1) >= 0);
    close(ends[0]);
    assert_int_equal(status, CHECKS_ON ? SIGABRT : 0);
    assert_contains(message, CHECKS_ON ? part : "");
}
