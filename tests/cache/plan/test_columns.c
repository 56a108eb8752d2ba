/* Which columns a query uses, told from reads as the kernel passes them on. */
#include "base/mem.h"
#include "cache/plan/columns.h"
#include "tests/support/unit.h"

enum { GROUPS = 24, COLUMNS = 8 };
static const uint64_t LENGTHS[COLUMNS] = {900001, 700000, 1500000, 30000,
                                          600000, 3,      800000,  500000};
static char *const PATHS[COLUMNS] = {"id", "a", "b", "flag", "point.x", "point.y", "pointer", "z"};

struct query {
    struct parquet_chunk chunks[GROUPS * COLUMNS];
    struct layout *layout;
    struct file_marks marks;
    struct column_scan scan;
};

static struct layout *make_layout(struct parquet_chunk *chunks) {
    struct parquet_field fields[COLUMNS];
    const struct parquet_field *leaves[COLUMNS];
    for (int i = 0; i < COLUMNS; i++) {
        fields[i] = (struct parquet_field){.path = PATHS[i]};
        leaves[i] = &fields[i];
    }
    return layout_new(&(struct parquet_footer){
        .leaves = leaves, .leaf_count = COLUMNS, .row_group_count = GROUPS, .chunks = chunks});
}

static int setup(void **state) {
    struct query *query = *state = xcalloc(1, sizeof *query);
    uint64_t offset = 4;
    for (size_t i = 0; i < COUNT_OF(query->chunks); offset += LENGTHS[i++ % COLUMNS])
        query->chunks[i] = (struct parquet_chunk){.offset = offset, .length = LENGTHS[i % COLUMNS]};
    query->layout = make_layout(query->chunks);
    file_marks_init(&query->marks, query->layout);
    return 0;
}

static int teardown(void **state) {
    struct query *query = *state;
    column_scan_free(&query->scan);
    file_marks_free(&query->marks);
    layout_free(query->layout);
    free(query);
    return 0;
}

static struct column_news observe(struct query *query, uint64_t start, uint64_t length) {
    return columns_observe(&query->scan, &query->marks, query->layout,
                           (struct span){start, start + length}, true);
}

/* Reads from one column's start to another's end and `spill` past it, with each pair of requests
 * swapped. Returns the columns that were taken to be wanted. */
static unsigned read_columns(struct query *query, uint32_t group, uint32_t first, uint32_t last,
                             uint64_t spill) {
    const struct span *chunks = &query->layout->chunks[(size_t)group * COLUMNS];
    uint64_t start = chunks[first].start / PAGE_BYTES * PAGE_BYTES;
    uint64_t end = chunks[last].end + spill;
    unsigned wanted = 1U << observe(query, start, PAGE_BYTES).chunk % COLUMNS;
    start += PAGE_BYTES;
    for (uint64_t i = 0; i <= units_in(end - start, 2 * PIECE_BYTES); i++) {
        uint64_t offset = start + (i ^ 1) * 2 * PIECE_BYTES;
        uint32_t chunk = offset < end
                             ? observe(query, offset, least(2 * PIECE_BYTES, end - offset)).chunk
                             : NO_CHUNK;
        wanted |= chunk == NO_CHUNK ? 0 : 1U << chunk % COLUMNS;
    }
    return wanted;
}

static unsigned expected_columns(const struct query *query) {
    unsigned expected = 0;
    for (uint32_t column = 0; column < COLUMNS; column++)
        if (columns_expect(&query->scan, &query->marks, query->layout,
                           (GROUPS - 1) * COLUMNS + column))
            expected |= 1U << column;
    return expected;
}

static void the_kernels_spill_is_no_use_of_the_next_column(void **state) {
    struct query *query = *state;
    for (uint32_t group = 0; group < 10; group++) {
        assert_int_equal(read_columns(query, group, 1, 1, 250 * KIB), 1 << 1);
        assert_int_equal(expected_columns(query), 1 << 1);
    }
    struct span extent = columns_extent(&query->scan, query->layout, 1);
    assert_in_range(extent.end - query->layout->chunks[1].end, 1, 128 * KIB);
}

static void a_run_through_two_columns_uses_both(void **state) {
    struct query *query = *state;
    assert_int_equal(read_columns(query, 0, 0, 1, 100 * KIB), 0x3);
    assert_int_equal(expected_columns(query), 0x3);
    assert_int_equal(query->marks.columns_read, 2);
}

static void a_small_neighbour_that_is_always_read_is_expected(void **state) {
    struct query *query = *state;
    read_columns(query, 0, 2, 2, 100 * KIB);
    assert_int_equal(expected_columns(query), 1 << 2);
    read_columns(query, 1, 2, 2, 100 * KIB);
    assert_int_equal(expected_columns(query), 1 << 2 | 1 << 3);
}

static void a_look_at_one_chunk_or_the_footer_predicts_nothing(void **state) {
    struct query *query = *state;
    uint64_t end = query->layout->chunks[GROUPS * COLUMNS - 1].end;
    assert_int_equal(observe(query, end - 80 * KIB, 32 * KIB).chunk, NO_CHUNK);
    assert_int_equal(observe(query, end - 3000, 3 * PAGE_BYTES).chunk, NO_CHUNK);
    struct column_news news = observe(query, query->layout->chunks[10].start + 100 * KIB, 4096);
    assert_int_equal(news.chunk, 10);
    assert_true(news.jumped);
    assert_int_equal(expected_columns(query), 0);
}

static void a_fault_is_read_around(void **state) {
    struct query *query = *state;
    assert_int_equal(observe(query, query->layout->chunks[2].start - 16 * KIB, 32 * KIB).chunk, 2);
}

static void a_new_query_replaces_the_old_columns(void **state) {
    struct query *query = *state;
    for (uint32_t group = 0; group < 10; group++)
        read_columns(query, group, 1, 1, 0);
    for (uint32_t group = 0; group < 16; group++)
        read_columns(query, group, 7, 7, 0);
    assert_int_equal(expected_columns(query), 1 << 7);
}

static void skipping_row_groups_ends_the_prefetch(void **state) {
    struct query *query = *state;
    for (uint32_t group = 2; group < 10; group += 2)
        read_columns(query, group, 1, 1, 0);
    assert_int_equal(query->scan.depth, 0);
    for (uint32_t group = 12; group < 20; group++)
        read_columns(query, group, 1, 1, 0);
    assert_true(query->scan.depth >= 16);
}

static void the_first_columns_suggest_more_in_the_first_row_groups(void **state) {
    struct query *query = *state;
    read_columns(query, 0, 0, 1, 0);
    assert_int_equal(columns_guess(&query->scan, query->layout, 0).end, 0);
    read_columns(query, 0, 2, 2, 0);
    for (uint32_t group = 0; group < 6; group++)
        assert_int_equal(columns_guess(&query->scan, query->layout, group * COLUMNS).end,
                         group < 4 ? COLUMNS : 3);
    read_columns(query, 0, 6, 6, 0);
    assert_int_equal(columns_guess(&query->scan, query->layout, 0).end, 0);
}

static void five_wide_neighbours_suggest_more_anywhere(void **state) {
    struct query *query = *state;
    read_columns(query, 0, 1, 4, 0);
    assert_int_equal(columns_guess(&query->scan, query->layout, 4).end, 0);
    read_columns(query, 0, 4, 6, 0);
    struct column_run guess = columns_guess(&query->scan, query->layout, 6);
    assert_int_equal(guess.first, 1);
    assert_int_equal(guess.end, COLUMNS);
}

static void new_columns_after_a_pause_get_new_guesses(void **state) {
    struct query *query = *state;
    for (uint32_t group = 0; group < 5; group++) {
        query->scan.paused = true;
        read_columns(query, group, 0, 2, 0);
        assert_int_equal(columns_guess(&query->scan, query->layout, group * COLUMNS).end,
                         group < 4 ? COLUMNS : 0);
    }
    read_columns(query, 5, 0, 4, 0);
    assert_int_equal(columns_guess(&query->scan, query->layout, 5 * COLUMNS).end, COLUMNS);
}

static void a_short_column_may_go_unseen_among_the_first(void **state) {
    struct query *query = *state;
    read_columns(query, 0, 0, 2, 0);
    read_columns(query, 0, 4, 4, 0);
    assert_int_equal(query->scan.columns[3].chunks, 0);
    assert_int_equal(columns_guess(&query->scan, query->layout, 0).end, COLUMNS);
}

static void the_first_columns_are_settled_by_the_next_row_group(void **state) {
    struct query *query = *state;
    read_columns(query, 0, 0, 1, 0);
    assert_false(columns_unsettled(&query->scan, query->layout));
    read_columns(query, 0, 2, 2, 0);
    assert_true(columns_unsettled(&query->scan, query->layout));
    read_columns(query, 1, 0, 0, 0);
    assert_false(columns_unsettled(&query->scan, query->layout));
}

static void threads_in_step_do_not_put_the_later_columns_out_of_use(void **state) {
    struct query *query = *state;
    static const uint32_t used[] = {1, 4, 7};
    for (uint32_t first = 0; first < 20; first += 4) {
        for (size_t i = 0; i < COUNT_OF(used); i++) {
            for (uint32_t group = first; group < first + 4; group++) {
                read_columns(query, group, used[i], used[i], 0);
                if (first > 0)
                    assert_int_equal(expected_columns(query), 1 << 1 | 1 << 4 | 1 << 7);
            }
        }
    }
}

static void only_a_long_chunk_is_given_the_whole_spill_in_advance(void **state) {
    struct query *query = *state;
    read_columns(query, 0, 1, 2, 0);
    const struct span *chunks = query->layout->chunks;
    assert_int_equal(columns_extent(&query->scan, query->layout, 7).end, chunks[7].end);
    assert_int_equal(columns_extent(&query->scan, query->layout, 2).end, chunks[2].end + 128 * KIB);
}

static void a_layout_names_columns_and_refuses_overlaps(void **state) {
    struct query *query = *state;
    assert_true(layout_column_is(query->layout, 4, "Point"));
    assert_true(layout_column_is(query->layout, 4, "point.x"));
    assert_false(layout_column_is(query->layout, 6, "point"));
    query->chunks[3].length++;
    assert_null(make_layout(query->chunks));
}

#define query_test(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        query_test(the_kernels_spill_is_no_use_of_the_next_column),
        query_test(a_run_through_two_columns_uses_both),
        query_test(a_small_neighbour_that_is_always_read_is_expected),
        query_test(a_look_at_one_chunk_or_the_footer_predicts_nothing),
        query_test(a_fault_is_read_around),
        query_test(a_new_query_replaces_the_old_columns),
        query_test(skipping_row_groups_ends_the_prefetch),
        query_test(the_first_columns_suggest_more_in_the_first_row_groups),
        query_test(five_wide_neighbours_suggest_more_anywhere),
        query_test(new_columns_after_a_pause_get_new_guesses),
        query_test(a_short_column_may_go_unseen_among_the_first),
        query_test(the_first_columns_are_settled_by_the_next_row_group),
        query_test(threads_in_step_do_not_put_the_later_columns_out_of_use),
        query_test(only_a_long_chunk_is_given_the_whole_spill_in_advance),
        query_test(a_layout_names_columns_and_refuses_overlaps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
