/* A file of a Delta log, as JSON and as Parquet, and all that is made of its actions. */
#include "table/delta/legible.h"
#include "table/delta/log.h"
#include "table/delta/names.h"
#include "table/delta/vector.h"
#include "tests/support/memory_parquet.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int take(void *context, const struct delta_action *action, struct err *err) {
    struct delta_settings *settings = context;
    struct buf text = {0};
    bool encoded = false;
    int64_t retention_ms = 0;
    delta_settings_apply(settings, action);
    delta_settings_check(settings, err);
    delta_settings_retention(settings, &retention_ms, err);
    if (action->path) {
        delta_note_layout(settings, action->path);
        delta_why_hidden(settings, action->path);
        delta_why_foreign(settings, action->path);
        delta_parse_name(action->path);
    }
    delta_vector_id(&action->vector, &text);
    int rc = delta_vector_path(&action->vector, &text, &encoded, err);
    buf_free(&text);
    return rc;
}

static void check_find(void *context, const char *uri) {
    (void)context;
    if (!*uri)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct delta_settings settings = {0};
    struct delta_lines lines = {.sink = {take, &settings}};
    struct err err;
    const char *text = (const char *)data;
    if (delta_lines_feed(&lines, text, size / 2, &err) == 0 &&
        delta_lines_feed(&lines, text + size / 2, size - size / 2, &err) == 0)
        delta_lines_end(&lines, &err);
    delta_lines_free(&lines);

    struct parquet_input input = memory_parquet(data, size);
    delta_read_parquet(&input, lines.sink, &err);
    delta_settings_free(&settings);

    struct delta_finds finds = {check_find, NULL};
    struct buf rest = {0};
    delta_legible_json(&rest, text, size / 2, finds);
    delta_legible_json(&rest, text + size / 2, size - size / 2, finds);
    buf_free(&rest);
    delta_legible_parquet(&input, finds, &err);
    return 0;
}
