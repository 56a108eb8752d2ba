#include "fs/tree/page.h"

#include "base/mem.h"
#include "base/text.h"
#include "tests/support/unit.h"

/* `keys` is separated by spaces; one that ends in '/' is a common prefix. */
static struct page *page_of(const char *keys, const char *after, bool truncated,
                            struct strings *warnings) {
    struct listing listing = {.next = truncated ? xstrdup("token") : NULL};
    char *copy = xstrdup(keys);
    char *rest = copy;
    for (const char *key; (key = strtok_r(rest, " ", &rest));) {
        if (text_ends_with(key, "/") && strcmp(key, "d/") != 0)
            strings_add(&listing.folders, key);
        else
            listing_add(&listing, (struct object){xstrdup(key), xstrdup("etag"), 1, 2});
    }
    struct page *page = page_new(&listing, &(struct page_range){"d/", after, ".tarn"}, warnings);
    listing_free(&listing);
    free(copy);
    return page;
}

static void keys_that_cannot_be_paths_are_left_out(void **state) {
    (void)state;
    static const struct {
        const char *name, *keys, *after, *shown;
        size_t warnings;
    } cases[] = {
        {"files and folders in key order", "d/b d/a/ d/a-1", "", "a-1 a/ b ", 0},
        {"the folder's own marker", "d/ d/a", "", "a ", 0},
        {"an empty name", "d// d/a", "", "a ", 1},
        {"dots", "d/. d/.. d/./ d/../ d/...", "", "... ", 4},
        {"a file beside a folder", "d/x d/x-1 d/x.b d/x/ d/y", "", "x-1 x.b x/ y ", 1},
        {"the reserved name", "d/.tarn/ d/.tarnish", "", ".tarnish ", 1},
        {"a key of another folder", "e/a d/a d/b/c", "", "a ", 1},
        {"the folder that the page starts after", "d/a/ d/b", "a/", "b ", 0},
        {"a folder listed twice", "d/a/ d/a/", "", "a/ ", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct strings warnings = {0};
        struct page *page = page_of(cases[i].keys, cases[i].after, false, &warnings);
        struct buf shown = {0};
        for (size_t j = 0; j < page->count; j++)
            buf_printf(&shown, "%s ", page->entries[j].name);
        if (strcmp(buf_text(&shown), cases[i].shown) != 0 || warnings.count != cases[i].warnings)
            fail_msg("%s: \"%s\", %zu warnings", cases[i].name, buf_text(&shown), warnings.count);
        buf_free(&shown);
        strings_free(&warnings);
        free(page);
    }
}

static void a_name_may_have_255_bytes(void **state) {
    (void)state;
    struct strings warnings = {0};
    char *keys = xasprintf("d/%0255d d/%0256d d/%0255d/ d/%0256d/", 1, 2, 3, 4);
    struct page *page = page_of(keys, "", false, &warnings);
    assert_int_equal(page->count, 2);
    assert_int_equal(warnings.count, 2);
    strings_free(&warnings);
    free(page);
    free(keys);
}

static void a_page_covers_what_it_leaves_out_too(void **state) {
    (void)state;
    struct strings warnings = {0};
    assert_null(page_of("", "", true, &warnings));
    assert_null(page_of("d/", "", true, &warnings));

    struct page *page = page_of("d/-b d/../", "-a", true, &warnings);
    assert_string_equal(page->last, "../");
    assert_false(page_covers(page, "-a"));
    assert_true(page_covers(page, "-c"));
    assert_false(page_covers(page, "a"));
    strings_free(&warnings);
    free(page);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_that_cannot_be_paths_are_left_out),
        cmocka_unit_test(a_name_may_have_255_bytes),
        cmocka_unit_test(a_page_covers_what_it_leaves_out_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
