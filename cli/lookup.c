#include "cli/lookup.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"

#include <string.h>
#include <strings.h>

char *lookup_address(const char *text) {
    static const char *const schemes[][2] = {{"s3://", "s3://"},
                                             {"s3a://", "s3://"},
                                             {"s3n://", "s3://"},
                                             {"file:///", "file:///"},
                                             {"/", "file:///"}};
    const char *end = text_ends_with(text, "/") ? "" : "/";
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        size_t length = strlen(schemes[i][0]);
        if (strncasecmp(text, schemes[i][0], length) == 0)
            return xasprintf("%s%s%s", schemes[i][1], text + length, end);
    }
    return xasprintf("%s%s", text, end);
}

const char *lookup_path(const char *address) {
    return text_starts_with(address, "file:///") ? address + strlen("file://") : NULL;
}

int lookup_has_keys(struct store *store, const char *prefix, struct err *err) {
    struct store_request request = {
        .op = STORE_LIST, .key = prefix, .list = {.by_folder = true, .max_keys = 1}};
    if (store_run(store, &request, err) < 0)
        return -1;
    const struct listing *page = &request.list.page;
    bool found = page->count > 0 || page->folders.count > 0 || page->next;
    store_request_discard(&request);
    return found;
}
