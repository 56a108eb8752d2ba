/* Any bytes as an INI file. No line end gets into a key or a value. */
#include "base/ini.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int check_entry(void *context, const struct ini_entry *entry, struct err *err) {
    (void)context, (void)err;
    if (!entry->section || entry->line == 0 ||
        (entry->key && (strpbrk(entry->key, "\r\n") || strpbrk(entry->value, "\r\n"))))
        abort();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct err err;
    ini_read_text("fuzz", (const char *)data, size, check_entry, NULL, &err);
    return 0;
}
