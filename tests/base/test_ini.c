#include "base/buf.h"
#include "base/ini.h"
#include "base/mem.h"
#include "tests/support/unit.h"

static int describe(void *out, const struct ini_entry *entry, struct err *err) {
    if (entry->key && strcmp(entry->key, "refused") == 0)
        return err_set(err, ERR_USAGE, "no such key");
    if (entry->key)
        buf_printf(out, "%u:%u [%s] %s=<%s>\n", entry->line, entry->indent, entry->section,
                   entry->key, entry->value);
    return 0;
}

static void assert_reads(const char *text, size_t length, const char *want) {
    struct buf got = {0};
    struct err err;
    assert_ok(ini_read_text("file", text, length, describe, &got, &err), err);
    assert_string_equal(buf_text(&got), want);
    buf_free(&got);
}

static void every_way_to_save_a_file_reads_the_same(void **state) {
    (void)state;
    static const char *const texts[] = {
        "[Table a]\nretain = 7 days\n",
        "[Table a]\r\nretain = 7 days\r\n",
        "[Table a]\rretain=7 days",
        "\xef\xbb\xbf[Table a]\nRETAIN : 7 days",
        " [ Table a ] \t\nRetain\t=\t\"7 days\"  \n",
        "[\"Table a\"] ; note]\nretain = '7 days' # \"note\n; retain = 1\n#\n\n",
        "[Table a]\nretain\u00a0=\u00a07 days\u00a0\n",
    };
    const char *want = "2:0 [Table a] retain=<7 days>\n";
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_reads(texts[i], strlen(texts[i]), want);
}

static void another_encoding_is_named(void **state) {
    (void)state;
    struct err err;
    assert_fails(ini_read_text("file", "\xff\xfek\0=\0v\0", 8, describe, NULL, &err), err,
                 ERR_USAGE, "file is UTF-16");
    const char *latin1[] = {"\nk = caf\xe9", "\n[caf\xe9]"};
    for (size_t i = 0; i < COUNT_OF(latin1); i++)
        assert_fails(ini_read_text("file", latin1[i], strlen(latin1[i]), describe, NULL, &err), err,
                     ERR_USAGE, "line 2: this is not UTF-8");
    const char *in_comments = "# caf\xe9\nk = v ; caf\xe9";
    assert_reads(in_comments, strlen(in_comments), "2:0 [] k=<v>\n");
}

static void values_and_headings_keep_their_own_punctuation(void **state) {
    (void)state;
    const char *text =
        "a = x=y#z;w:v\nb = \"x ; y\"\nc = \"p q\" \"r\"\n[t[1]/a #2/]\nd =\n  e = it's\n";
    assert_reads(text, strlen(text),
                 "1:0 [] a=<x=y#z;w:v>\n2:0 [] b=<x ; y>\n3:0 [] c=<\"p q\" \"r\">\n"
                 "5:0 [t[1]/a #2/] d=<>\n6:2 [t[1]/a #2/] e=<it's>\n");
}

static void nothing_long_is_cut(void **state) {
    (void)state;
    char *text = xasprintf("[%0900d]\ntoken = %060000d\n", 1, 2);
    char *want = xasprintf("2:0 [%0900d] token=<%060000d>\n", 1, 2);
    assert_reads(text, strlen(text), want);
    free(text);
    free(want);
}

static void an_error_names_the_line_and_does_not_quote_it(void **state) {
    (void)state;
    char *too_long = xasprintf("\nsecret = %070000d", 1);
    const char *texts[] = {"[a]\r\nsecret\r\n", "\n[secret",          "\n[a] secret",
                           "\n= secret",        "\nrefused = secret", too_long};
    struct err err;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_fails(ini_read_text("file", texts[i], strlen(texts[i]), describe, NULL, &err), err,
                     ERR_USAGE, "file, line 2: ");
        assert_null(strstr(err.msg, "secret"));
    }
    free(too_long);
    assert_fails(ini_read_text("file", "a=\0b", 4, describe, NULL, &err), err, ERR_USAGE, "UTF-8");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_to_save_a_file_reads_the_same),
        cmocka_unit_test(another_encoding_is_named),
        cmocka_unit_test(values_and_headings_keep_their_own_punctuation),
        cmocka_unit_test(nothing_long_is_cut),
        cmocka_unit_test(an_error_names_the_line_and_does_not_quote_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
