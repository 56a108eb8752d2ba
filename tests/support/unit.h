/* tests/support/unit.h: what a cmocka program includes, and the helpers that most need. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/err.h"

#include <stdlib.h>
#include <string.h>

/* cmocka 1.1 does not declare that a failed assertion never returns. */
#ifdef __clang_analyzer__
#undef fail
#undef assert_true
#undef assert_non_null
#undef assert_int_equal
#define fail() abort()
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_non_null(pointer) assert_true(pointer)
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#endif

/* `call` returns 0, or the test fails with the message in `err`. */
#define assert_ok(call, err)                                                                       \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            fail_msg("%s: %s", #call, (err).msg);                                                  \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                           \
    } while (0)

/* `call` fails with that code, and with a message that holds `part`. */
#define assert_fails(call, err, want_code, part)                                                   \
    do {                                                                                           \
        assert_int_equal(call, -1);                                                                \
        assert_contains((err).msg, part);                                                          \
        assert_int_equal((err).code, want_code);                                                   \
    } while (0)

/* Runs `mistake` in a child process. In a test build that must abort with a message that holds
 * `part`. The release build has no checks, so there it must run to its end. */
void assert_check_catches(void (*mistake)(void *context), void *context, const char *part);

/* The same numbers for the same seed: `struct rng rng = {seed}`. */
struct rng {
    uint64_t state;
};

uint64_t rng_next(struct rng *rng);
uint64_t rng_below(struct rng *rng, uint64_t bound);
void rng_fill(struct rng *rng, void *bytes, size_t length);

/* Makes a folder under $TMPDIR. temp_folder_remove() deletes it with all in it, and frees `path`.
 */
char *temp_folder_new(void);
void temp_folder_remove(char *path);
/* Writes `folder`/`name`, and makes the folders between. */
void write_file(const char *folder, const char *name, const void *bytes, size_t length);
