#include "backend/source.h"

#include "backend/local/local.h"
#include "base/mem.h"

#include <stdlib.h>

int source_open(struct source *out, const char *text, const struct source_options *options,
                struct clock *clock, struct err *err) {
    (void)options;
    if (local_store_open(&out->store, text, clock, err) < 0)
        return -1;
    out->prefix = xstrdup("");
    return 0;
}

void source_close(struct source *source) {
    if (source->store)
        source->store->close(source->store);
    free(source->prefix);
    *source = (struct source){0};
}
