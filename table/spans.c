#include "table/spans.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void spans_add(struct spans *spans, size_t first, size_t last) {
    size_t start = 0;
    while (start < spans->count && spans->items[start].last + 1 < first)
        start++;
    size_t end = start;
    for (; end < spans->count && spans->items[end].first <= last + 1; end++) {
        if (spans->items[end].first < first)
            first = spans->items[end].first;
        if (spans->items[end].last > last)
            last = spans->items[end].last;
    }
    /* Those from `start` up to `end` touch the new span, which takes their place. */
    if (end == start)
        spans->items = xrealloc(spans->items, (spans->count + 1) * sizeof *spans->items);
    memmove(spans->items + start + 1, spans->items + end,
            (spans->count - end) * sizeof *spans->items);
    spans->items[start] = (struct span){first, last};
    spans->count = spans->count + 1 - (end - start);
}

void spans_merge(struct spans *into, const struct spans *from) {
    for (size_t i = 0; i < from->count; i++)
        spans_add(into, from->items[i].first, from->items[i].last);
}

void spans_add_common(struct spans *into, const struct spans *a, const struct spans *b) {
    for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
        size_t first = MAX(a->items[i].first, b->items[j].first);
        size_t last = MIN(a->items[i].last, b->items[j].last);
        if (first <= last)
            spans_add(into, first, last);
        i += a->items[i].last == last;
        j += b->items[j].last == last;
    }
}

void spans_free(struct spans *spans) {
    free(spans->items);
    *spans = (struct spans){0};
}

void spans_report(struct format_scan *scan, const struct spans *spans, const int64_t *numbers,
                  bool current, struct format_ref ref) {
    for (size_t i = 0; i < spans->count; i++) {
        ref.first = numbers[spans->items[i].first];
        ref.last = current && i + 1 == spans->count ? FORMAT_OPEN : numbers[spans->items[i].last];
        scan->sink->reference(scan, &ref);
    }
}
