/* gc/model/rules.h: what a policy comes to for one table, and whether it needs --force. Pure. */
#pragma once

#include "gc/model/policy.h"

struct rules {
    int64_t own_retention_ms, retain_ms, orphan_age_ms, keep_versions;
    unsigned reclaim;       /* as rules_reclaim() */
    bool retain_is_general; /* it comes from a --retain that names no format */
    bool orphans_asked;     /* the operator gave the orphan age */
};

struct rules rules_for(const struct gc_policy *policy, const char *root, const char *format,
                       int64_t own_retention_ms);

/* How long a table of this format keeps what is deleted; 0: not at all. */
int64_t rules_trash_ms(const struct gc_policy *policy, const char *format);

/* The kinds that may be reclaimed at this key or prefix, as a set of RECLAIM_BIT(). */
unsigned rules_reclaim(const struct gc_policy *policy, const char *key);
/* Those that may be reclaimed anywhere under the prefix. */
unsigned rules_reclaim_under(const struct gc_policy *policy, const char *prefix);
/* Whether the configuration excludes this key or prefix from reaping. */
bool rules_exclude(const struct gc_policy *policy, const char *key);

/* ERR_USAGE if the rules are shorter than is safe and the policy does not force them. `mixed` says
 * that the target holds tables of several formats. */
int rules_check(const struct rules *rules, const struct gc_policy *policy, const char *root,
                const char *format, bool mixed, struct err *err);
/* The part of that which needs no table. */
int rules_check_orphan_age(const struct gc_policy *policy, int64_t orphan_age_ms, struct err *err);

/* A root as messages name it. */
const char *rules_table_name(const char *root);
