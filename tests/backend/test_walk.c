/* store_walk() over sorted keys in memory, in the shapes that lakes have. */
#include "backend/ops.h"
#include "base/mem.h"
#include "base/pool.h"
#include "base/text.h"
#include "tests/support/unit.h"

#include <inttypes.h>

enum { PAGE = 1000 };

/* Answers in the order asked, and so can count round trips: a request belongs to the round after
 * that of the page which was taken last. */
struct bucket {
    struct store base;
    struct pool *thread;
    struct strings keys, seen;
    bool ordered;
    unsigned requests, fail_at, pages_taken, rounds[1000];
};

static size_t first_after(const struct strings *keys, const char *key) {
    size_t low = 0, high = keys->count;
    while (key && low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(keys->items[middle], key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void answer(void *argument) {
    struct store_request *request = argument;
    request->done(request);
}

static void submit(struct store *self, struct store_request *request) {
    struct bucket *bucket = (struct bucket *)self;
    const char *after = request->list.token ? request->list.token : request->list.start_after;
    assert_true(!after || (utf8_valid(after) && text_starts_with(after, request->key)));
    assert_true(bucket->requests < COUNT_OF(bucket->rounds));
    bucket->rounds[bucket->requests] = after ? bucket->rounds[bucket->pages_taken] + 1 : 1;
    struct listing *page = &request->list.page;
    size_t at = first_after(&bucket->keys, after);
    for (; at < bucket->keys.count && page->count < PAGE; at++)
        listing_add(page, (struct object){.key = xstrdup(bucket->keys.items[at])});
    page->next = at < bucket->keys.count ? xstrdup(bucket->keys.items[at - 1]) : NULL;
    page->seekable = bucket->ordered;
    if (++bucket->requests == bucket->fail_at) {
        listing_free(page);
        err_set(&request->err, ERR_DENIED, "refused");
    }
    pool_submit(bucket->thread, answer, request);
}

static int note_keys(void *context, struct listing *page, struct err *err) {
    (void)err;
    struct bucket *bucket = context;
    bucket->pages_taken++;
    for (size_t i = 0; i < page->count; i++)
        strings_add(&bucket->seen, page->objects[i].key);
    return 0;
}

enum shape { PARTITIONS, DATES, UUIDS, COUNTED, TABLES, FOREIGN, SHAPES };

static char *make_key(enum shape shape, unsigned n, uint64_t random) {
    switch (shape) {
    case PARTITIONS:
        return n < 30 ? xasprintf("t/_delta_log/%020u.json", n)
                      : xasprintf("t/p=%u/part-%016" PRIx64, n / 10, random);
    case DATES:
        return xasprintf("t/day=%u-%02u-%02u/%016" PRIx64, 2020 + n / 30 / 336,
                         1 + n / 30 / 28 % 12, 1 + n / 30 % 28, random);
    case UUIDS:
        return xasprintf("t/part-00000-%016" PRIx64 ".parquet", random);
    case COUNTED:
        return xasprintf("t/d%04u/f%07u", n / 100, n);
    case TABLES:
        return xasprintf("t/%c%ctable/%016" PRIx64, (char)('a' + n / 300 % 26),
                         (char)('a' + n / 7800), random);
    default:
        return xasprintf("t/\xc3%c\xe6\x97%c %u", (char)(0x80 + n % 7), (char)(0x80 + n % 11), n);
    }
}

static int walk(struct bucket *bucket, enum shape shape, unsigned count, struct err *err) {
    struct rng rng = {count};
    for (unsigned n = 0; n < count; n++)
        strings_adopt(&bucket->keys, make_key(shape, n, rng_next(&rng)));
    strings_sort(&bucket->keys);
    bucket->base.submit = submit;
    bucket->thread = pool_new("bucket", 1);
    int rc = store_walk(&bucket->base, STORE_BACKGROUND, "t/", note_keys, bucket, err);
    pool_free(bucket->thread);
    strings_sort(&bucket->seen);
    if (rc == 0) {
        assert_int_equal(bucket->seen.count, count);
        for (size_t i = 0; i < count; i++)
            assert_string_equal(bucket->seen.items[i], bucket->keys.items[i]);
    }
    strings_free(&bucket->keys);
    strings_free(&bucket->seen);
    return rc;
}

static void every_key_comes_once_in_few_requests_and_rounds(void **state) {
    (void)state;
    static const unsigned counts[] = {0, PAGE, PAGE + 1, 10 * PAGE, 60 * PAGE};
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            struct bucket bucket = {.ordered = true};
            struct err err;
            assert_ok(walk(&bucket, shape, counts[i], &err), err);
            unsigned pages = counts[i] / PAGE, rounds = bucket.rounds[bucket.requests - 1];
            if (bucket.requests > (counts[i] <= PAGE ? 1
                                   : pages < 2       ? 6
                                                     : pages + pages / 4 + 14) ||
                (shape != FOREIGN && pages >= 10 && rounds > pages * 3 / 4))
                fail_msg("shape %d, %u keys: %u requests in %u rounds", shape, counts[i],
                         bucket.requests, rounds);
        }
    }
}

static void a_store_that_cannot_seek_is_paged_in_order(void **state) {
    (void)state;
    struct bucket bucket = {0};
    struct err err;
    assert_ok(walk(&bucket, UUIDS, 5 * PAGE, &err), err);
    assert_int_equal(bucket.requests, 5);
}

static void one_failed_page_fails_the_walk(void **state) {
    (void)state;
    for (unsigned fail_at = 1; fail_at <= 5; fail_at++) {
        struct bucket bucket = {.ordered = true, .fail_at = fail_at};
        struct err err;
        assert_fails(walk(&bucket, UUIDS, 5 * PAGE, &err), err, ERR_DENIED, "refused");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_comes_once_in_few_requests_and_rounds),
        cmocka_unit_test(a_store_that_cannot_seek_is_paged_in_order),
        cmocka_unit_test(one_failed_page_fails_the_walk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
