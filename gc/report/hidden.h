/* gc/report/hidden.h: bytes that a store bills and a listing does not show. */
#pragma once

#include "gc/model/report.h"

struct hidden_usage {
    struct gc_tally old_versions, uploads;
    uint64_t delete_markers;
};

int hidden_measure(struct store *store, const char *prefix, struct hidden_usage *out,
                   struct err *err);
