/* The pure decisions: admission, accesses to a block, and the I/O adaptor; and the piece pool. */
#include "base/mem.h"
#include "cache/adaptor.h"
#include "cache/admission.h"
#include "cache/coverage.h"
#include "cache/piece.h"
#include "tests/support/unit.h"

#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

static void admission_gives_its_reason(void **state) {
    (void)state;
    static const struct {
        struct admission_facts facts;
        enum admission_right right;
        const char *reason;
    } cases[] = {
        {{.in_table = false}, ADMIT_FREE_SPACE, "outside any table"},
        {{.asked_again = true}, ADMIT_EVICTING, "again"},
        {{.in_table = true, .written = true}, ADMIT_FREE_SPACE, "written"},
        {{.in_table = true, .unread = true}, ADMIT_FREE_SPACE, "not read yet"},
        {{.in_table = true}, ADMIT_EVICTING, "selective"},
        {{.in_table = true, .columns = 1, .columns_read = 1}, ADMIT_EVICTING, "selective"},
        {{.in_table = true, .columns = 3, .columns_read = 3}, ADMIT_FREE_SPACE, "all columns"},
        {{.in_table = true, .columns = 3, .columns_read = 2}, ADMIT_UNDECIDED, "running"},
        {{.in_table = true, .columns = 3, .columns_read = 2, .over = true},
         ADMIT_EVICTING,
         "selective"},
        {{.in_table = true, .columns_unknown = true}, ADMIT_UNDECIDED, "running"},
        {{.in_table = true, .partitions = 1, .partitions_read = 1}, ADMIT_EVICTING, "selective"},
        {{.in_table = true, .partitions = 2, .partitions_read = 2}, ADMIT_FREE_SPACE, "partitions"},
        {{.in_table = true, .partitions = 4, .partitions_read = 3, .over = true},
         ADMIT_EVICTING,
         "selective"},
        {{.in_table = true, .partitions = 100, .partitions_read = 80},
         ADMIT_FREE_SPACE,
         "partitions"},
        {{.in_table = true, .partitions = 100, .partitions_read = 2, .hurried = true},
         ADMIT_FREE_SPACE,
         "partitions"},
        {{.in_table = true, .partitions = 100, .partitions_read = 1, .hurried = true},
         ADMIT_EVICTING,
         "selective"},
        {{.populate = POPULATE_ALWAYS, .written = true}, ADMIT_EVICTING, "always"},
        {{.populate = POPULATE_NEVER, .asked_again = true}, ADMIT_NOWHERE, "never"},
        {{.populate = POPULATE_NEVER, .warmed = true}, ADMIT_EVICTING, "warm"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct admission *got = admission_judge(&cases[i].facts);
        if (got->right != cases[i].right || !strstr(got->reason, cases[i].reason))
            fail_msg("case %zu: %s: %s", i, admission_decision(got), got->reason);
    }
}

static void a_pass_in_any_order_is_one_access(void **state) {
    (void)state;
    enum { PARTS = 1000 };
    struct coverage coverage = {0};
    for (uint64_t i = 0; i < PARTS; i++) {
        uint64_t part = i * 617 % PARTS;
        assert_false(coverage_record(
            &coverage, (struct span){part * BLOCK_BYTES / PARTS, (part + 1) * BLOCK_BYTES / PARTS},
            BLOCK_BYTES));
    }
    assert_int_equal(coverage_finished_pieces(&coverage, BLOCK_BYTES), 0xffff);
    assert_true(
        coverage_record(&coverage, (struct span){PIECE_BYTES, 2 * PIECE_BYTES}, BLOCK_BYTES));
    assert_false(coverage_record(&coverage, (struct span){0, 2 * PAGE_BYTES}, BLOCK_BYTES));
    assert_int_equal(coverage_finished_pieces(&coverage, BLOCK_BYTES), 0x2);
    assert_int_equal(coverage_finished_pieces(&coverage, 8192), 0x1);
}

static void a_piece_is_finished_by_its_last_byte(void **state) {
    (void)state;
    uint32_t length = PIECE_BYTES + 5000;
    struct coverage coverage = {0};
    assert_false(coverage_record(&coverage, (struct span){0, PIECE_BYTES - 1}, length));
    assert_int_equal(coverage_finished_pieces(&coverage, length), 0);
    assert_false(coverage_record(&coverage, (struct span){PIECE_BYTES - 1, length - 1}, length));
    assert_int_equal(coverage_finished_pieces(&coverage, length), 0x1);
    assert_false(coverage_record(&coverage, (struct span){length - 1, length}, length));
    assert_int_equal(coverage_finished_pieces(&coverage, length), 0x3);
}

static void recent_ghosts_are_kept_and_their_number_is_bounded(void **state) {
    (void)state;
    struct ghosts *ghosts = ghosts_new();
    struct coverage coverage = {0};
    coverage_fill(&coverage, 0x5);
    for (uint64_t block = 1; block <= 100000; block++)
        ghosts_put(ghosts, block, &coverage);
    struct coverage found = ghosts_take(ghosts, 90000);
    assert_memory_equal(&found, &coverage, sizeof coverage);
    found = ghosts_take(ghosts, 90000);
    assert_false(coverage_started(&found));
    found = ghosts_take(ghosts, 1);
    assert_false(coverage_started(&found));
    free(ghosts);
}

/* The reads follow each other, from `*now_us` on. */
static unsigned diverted_of_80(struct adaptor *adaptor, int64_t disk_us, int64_t *now_us) {
    unsigned diverted = 0;
    for (int i = 0; i < 80; i++) {
        if (adaptor_diverts(adaptor, *now_us))
            diverted++;
        else
            adaptor_disk_took(adaptor, disk_us, *now_us += disk_us);
    }
    return diverted;
}

static void the_adaptor_follows_the_faster_side(void **state) {
    (void)state;
    struct adaptor adaptor = {0};
    int64_t now_us = 0;
    adaptor_store_took(&adaptor, 30000);
    assert_int_equal(diverted_of_80(&adaptor, 25000, &now_us), 0);
    for (int i = 0; i < 5; i++)
        adaptor_disk_took(&adaptor, 2000000, now_us += 2000000);
    assert_int_equal(diverted_of_80(&adaptor, 100, &now_us), 0);

    diverted_of_80(&adaptor, 60000, &now_us);
    assert_int_equal(diverted_of_80(&adaptor, 60000, &now_us), 70);
    adaptor_store_failed(&adaptor, now_us);
    assert_int_equal(diverted_of_80(&adaptor, 60000, &now_us), 0);
    now_us += 60000000;
    assert_int_equal(diverted_of_80(&adaptor, 60000, &now_us), 70);

    diverted_of_80(&adaptor, 100, &now_us);
    assert_int_equal(diverted_of_80(&adaptor, 100, &now_us), 0);
}

static void a_stall_diverts_nothing_however_many_reads_it_holds_up(void **state) {
    (void)state;
    struct adaptor adaptor = {0};
    int64_t now_us = 0;
    for (int stall = 0; stall < 3; stall++) {
        now_us += 2000000;
        for (int i = 0; i < 16; i++)
            adaptor_disk_took(&adaptor, 2000000, now_us);
        now_us += 5000000;
        assert_int_equal(diverted_of_80(&adaptor, 100, &now_us), 0);
    }
}

static void churn_pieces(struct piece_pool *pool) {
    struct piece *pieces[200] = {0};
    struct rng rng = {7};
    for (int step = 0; step < 3000; step++) {
        size_t i = rng_below(&rng, COUNT_OF(pieces));
        if (pieces[i]) {
            assert_int_equal(pieces[i]->bytes[0], i);
            assert_int_equal(pieces[i]->bytes[pieces[i]->length - 1], i);
            piece_release(pieces[i]);
        }
        pieces[i] = piece_new(pool, 1 + (uint32_t)rng_below(&rng, PIECE_BYTES >> (step % 6)));
        memset(pieces[i]->bytes, (int)i, pieces[i]->length);
    }
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        piece_release(pieces[i]);
    assert_int_equal(piece_pool_slack(pool), 0);
    piece_pool_free(pool);
}

static void pieces_do_not_overlap_and_slabs_come_back(void **state) {
    (void)state;
    churn_pieces(piece_pool_new());
}

static void skewed_pieces_start_in_the_middle_of_a_page(void **state) {
    (void)state;
    struct piece_pool *pool = piece_pool_new();
    piece_pool_skew(pool);
    piece_pool_use_huge_pages(pool);
    struct piece *piece = piece_new(pool, PIECE_BYTES);
    assert_int_equal((uintptr_t)piece->bytes % PAGE_BYTES, PAGE_BYTES / 2);
    piece_release(piece);
    churn_pieces(pool);
}

static void pieces_are_resident_before_they_are_written(void **state) {
    (void)state;
    if (madvise(NULL, 0, MADV_POPULATE_WRITE) != 0)
        skip(); /* Linux before 5.14 */
    struct piece_pool *pool = piece_pool_new();
    struct piece *pieces[100];
    piece_pool_grow(pool, 2 * MIB);
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        unsigned char pages[PIECE_BYTES / PAGE_BYTES];
        pieces[i] = piece_new(pool, PIECE_BYTES);
        assert_int_equal(mincore(pieces[i]->bytes, PIECE_BYTES, pages), 0);
        for (size_t page = 0; page < PIECE_BYTES / (size_t)getpagesize(); page++)
            assert_true(pages[page] & 1);
    }
    assert_int_equal(piece_pool_size(pool), 8 * MIB);
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        piece_release(pieces[i]);
    piece_pool_free(pool);
}

/* Cache folders hold these hashes, and the release build has its own copy of the function. */
static void a_piece_has_the_hash_that_libxxhash_gives(void **state) {
    (void)state;
    struct piece_pool *pool = piece_pool_new();
    for (uint32_t length = PIECE_BYTES; length > 0; length = length * 2 / 3) {
        struct piece *piece = piece_new(pool, length);
        rng_fill(&(struct rng){length}, piece->bytes, length);
        piece_seal(piece);
        assert_int_equal(piece->hash, XXH3_64bits(piece->bytes, length));
        piece_release(piece);
    }
    piece_pool_free(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(admission_gives_its_reason),
        cmocka_unit_test(a_pass_in_any_order_is_one_access),
        cmocka_unit_test(a_piece_is_finished_by_its_last_byte),
        cmocka_unit_test(recent_ghosts_are_kept_and_their_number_is_bounded),
        cmocka_unit_test(the_adaptor_follows_the_faster_side),
        cmocka_unit_test(a_stall_diverts_nothing_however_many_reads_it_holds_up),
        cmocka_unit_test(pieces_do_not_overlap_and_slabs_come_back),
        cmocka_unit_test(skewed_pieces_start_in_the_middle_of_a_page),
        cmocka_unit_test(pieces_are_resident_before_they_are_written),
        cmocka_unit_test(a_piece_has_the_hash_that_libxxhash_gives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
