#include "base/mem.h"
#include "table/starrocks/floor.h"
#include "table/starrocks/framing.h"
#include "table/starrocks/names.h"
#include "tests/support/unit.h"

#define UUID "6b86b273-ff34-4ce1-9d6b-804eff5a3f57"
#define ZERO "0000000000000000"
#define ONE "0000000000000001"
#define TEN "000000000000000A"
#define NONE LAKE_NO_ID
#define NEVER FORMAT_OPEN

static void names_give_their_kind_and_ids(void **state) {
    (void)state;
    static const struct {
        const char *path;
        struct lake_name want;
    } cases[] = {
        {"meta/" TEN "_" ONE ".meta", {LAKE_TABLET, 10, 1, NONE, 0}},
        {"meta/" ZERO "_" ONE ".meta", {LAKE_FIRST_VERSION, NONE, 1, NONE, 0}},
        {"meta/" ZERO "_" TEN ".meta", {LAKE_BUNDLE, NONE, 10, NONE, 0}},
        {"meta/" TEN "_" ONE "_" TEN ".lock", {LAKE_LOCK, NONE, NONE, NONE, 0}},
        {"log/" ONE "_" TEN ".log", {LAKE_LOG, 1, NONE, 10, 0}},
        {"log/" ONE "_" TEN "_FFFFFFFFFFFFFFFF_" ONE ".log", {LAKE_LOG, 1, NONE, 10, 0}},
        {"log/" TEN ".logs", {LAKE_COMBINED_LOG, NONE, NONE, 10, 0}},
        {"log/" ONE "_" TEN ".slog", {LAKE_REPLICATION_LOG, 1, NONE, 10, 0}},
        {"log/" ONE "_" TEN ".vlog", {LAKE_VERSION_LOG, 1, 10, NONE, 0}},
        {"data/000000000000000a_" UUID ".dat", {LAKE_DATA, NONE, NONE, 10, 0}},
        {"data/000000000000000a_" UUID "_1_7.vi", {LAKE_DATA, NONE, NONE, 10, 58}},
        {"data/" UUID ".sst", {LAKE_DATA, NONE, NONE, NONE, 0}},
        {"meta/" TEN "_FFFFFFFFFFFFFFFF.meta", {LAKE_NEW_FORM, NONE, NONE, NONE, 0}},
        {"log/" ONE "_" TEN "_" ONE ".log", {LAKE_NEW_FORM, NONE, NONE, NONE, 0}},
        {"SCHEMA_" TEN, {LAKE_SCHEMA, NONE, NONE, NONE, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct lake_name got = lake_name_of(cases[i].path), want = cases[i].want;
        if (got.kind != want.kind || got.tablet != want.tablet || got.version != want.version ||
            got.txn != want.txn || got.stem_length != want.stem_length)
            fail_msg("%s is misread", cases[i].path);
    }
    static const char *const unknown[] = {
        "meta/000000000000000a_" ONE ".meta",
        "meta/" TEN "_" ONE ".meta.tmp",
        "meta/image/" TEN "_" ONE ".meta",
        "log/" ONE "_",
        "data/" TEN "_" UUID ".dat",
        "data/" UUID ".txt",
        "load_spill/" UUID ".dat",
        "",
    };
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        if (lake_name_of(unknown[i]).kind != LAKE_UNKNOWN)
            fail_msg("%s is taken for a known name", unknown[i]);
}

/* Versions 2, 3, 7 and 8. */
static void the_floor_needs_a_complete_version_that_was_visible(void **state) {
    (void)state;
    static const struct {
        const char *name, *complete;
        int64_t visible, commit_ms[4], written_ms[4], want[4];
    } cases[] = {
        {"not the newest", "yyyy", FORMAT_UNSET, {1, 2, 3, 4}, {0}, {1, 2, 3, NEVER}},
        {"a stalled publish", "yyyn", FORMAT_UNSET, {1, 2, 3, 4}, {0}, {1, 2, NEVER, NEVER}},
        {"a tablet lacks one", "ynyy", FORMAT_UNSET, {1, 2, 3, 4}, {0}, {1, 3, 3, NEVER}},
        {"published late", "yyyy", FORMAT_UNSET, {1, 2, 3, 4}, {1, 8, 9, 9}, {1, 8, 9, NEVER}},
        {"times out of order", "yyyy", FORMAT_UNSET, {5, 6, 3, 4}, {0}, {3, 3, 3, NEVER}},
        {"the newest is visible", "yyyy", 8, {1, 2, 3, 4}, {0}, {1, 2, 3, 4}},
        {"an old one is visible", "yyyy", 3, {1, 2, 3, 4}, {0}, {1, 2, NEVER, NEVER}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct lake_version versions[] = {
            {.number = 2}, {.number = 3}, {.number = 7}, {.number = 8}};
        for (size_t v = 0; v < COUNT_OF(versions); v++) {
            versions[v].complete = cases[i].complete[v] == 'y';
            versions[v].commit_ms = cases[i].commit_ms[v];
            versions[v].written_ms = cases[i].written_ms[v];
        }
        lake_plan_floors(versions, COUNT_OF(versions), cases[i].visible);
        for (size_t v = 0; v < COUNT_OF(versions); v++)
            if (versions[v].reached_ms != cases[i].want[v])
                fail_msg("%s: wrong time for place %zu", cases[i].name, v);
    }
}

static int frame(bool bundle, const uint8_t *bytes, size_t length, struct lake_bytes *message) {
    struct lake_bytes file = {bytes, length}, pages;
    struct err err;
    bool combined;
    return bundle ? lake_frame_bundle(file, message, &pages, &err)
                  : lake_frame_single(file, message, &combined, &err);
}

/* The checksum of "abc" is 0x024d0127. */
static void any_cut_or_flipped_bit_in_a_checksummed_frame_is_noticed(void **state) {
    (void)state;
    uint8_t single[] = "\xfeLAKEMTA\1\0\0\0\x2b\0\0\0\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"
                       "\x27\x01\x4d\x02\0\0\0\0abc";
    uint8_t bundle[] = "abc\x27\x01\x4d\x02\3\0\0\0\0\0\0\x80";
    for (int is_bundle = 0; is_bundle < 2; is_bundle++) {
        uint8_t *bytes = is_bundle ? bundle : single;
        size_t length = (is_bundle ? sizeof bundle : sizeof single) - 1;
        struct lake_bytes message;
        assert_int_equal(frame(is_bundle, bytes, length, &message), 0);
        assert_int_equal(message.length, 3);
        assert_memory_equal(message.data, "abc", 3);
        for (size_t cut = 0; cut < length; cut++)
            assert_int_equal(frame(is_bundle, bytes, cut, &message), -1);
        /* A header's first byte and a bundle's last say whether there is a checksum at all. */
        for (size_t bit = is_bundle ? 0 : 8; bit < 8 * length - is_bundle; bit++) {
            bytes[bit / 8] ^= 1U << bit % 8;
            assert_int_equal(frame(is_bundle, bytes, length, &message), -1);
            bytes[bit / 8] ^= 1U << bit % 8;
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_give_their_kind_and_ids),
        cmocka_unit_test(the_floor_needs_a_complete_version_that_was_visible),
        cmocka_unit_test(any_cut_or_flipped_bit_in_a_checksummed_frame_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
