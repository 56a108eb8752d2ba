#include "gc/model/rules.h"

#include "base/text.h"
#include "base/units.h"
#include "table/format.h"

#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#define DEFAULT_ORPHAN_AGE_MS (3 * DAY_MS)
#define SAFE_ORPHAN_AGE_MS DAY_MS
#define DEFAULT_TRASH_MS (7 * DAY_MS)

/* The value at offset `field` in the override with the longest prefix that sets it. */
static int64_t overridden(const struct gc_policy *policy, const char *root, size_t field,
                          bool with_doubtful, int64_t otherwise) {
    size_t longest = 0;
    for (size_t i = 0; i < policy->override_count; i++) {
        const struct gc_override *override = &policy->overrides[i];
        int64_t value;
        memcpy(&value, (const char *) override + field, sizeof value);
        size_t length = strlen(override->prefix);
        if (value != GC_UNSET && (with_doubtful || !override->only_lengthens) &&
            length >= longest && text_starts_with(root, override->prefix)) {
            longest = length;
            otherwise = value;
        }
    }
    return otherwise;
}

/* The last --retain for exactly this format, which may be NULL. */
static int64_t retain_of(const struct gc_policy *policy, const char *format) {
    for (size_t i = policy->retain_count; i-- > 0;)
        if (text_equal(policy->retains[i].format, format))
            return policy->retains[i].ms;
    return GC_UNSET;
}

static struct rules work_out(const struct gc_policy *policy, const char *root, const char *format,
                             int64_t own_retention_ms, bool with_doubtful) {
    struct rules rules = {
        .own_retention_ms = own_retention_ms,
        .retain_ms = overridden(policy, root, offsetof(struct gc_override, retain_ms),
                                with_doubtful, retain_of(policy, format)),
        .orphan_age_ms = overridden(policy, root, offsetof(struct gc_override, orphan_age_ms),
                                    with_doubtful, policy->orphan_age_ms),
        .keep_versions = overridden(policy, root, offsetof(struct gc_override, keep_versions),
                                    with_doubtful, policy->keep_versions),
    };
    if (rules.retain_ms == GC_UNSET) {
        rules.retain_ms = retain_of(policy, NULL);
        rules.retain_is_general = rules.retain_ms != GC_UNSET;
    }
    if (rules.retain_ms == GC_UNSET)
        rules.retain_ms = own_retention_ms;
    rules.orphans_asked = rules.orphan_age_ms != GC_UNSET;
    if (!rules.orphans_asked)
        rules.orphan_age_ms = MAX(DEFAULT_ORPHAN_AGE_MS, MAX(own_retention_ms, rules.retain_ms));
    return rules;
}

unsigned rules_reclaim(const struct gc_policy *policy, const char *key) {
    (void)key;
    return policy->reclaim | RECLAIM_BIT(RECLAIM_DATA);
}

unsigned rules_reclaim_under(const struct gc_policy *policy, const char *prefix) {
    return rules_reclaim(policy, prefix);
}

struct rules rules_for(const struct gc_policy *policy, const char *root, const char *format,
                       int64_t own_retention_ms) {
    struct rules rules = work_out(policy, root, format, own_retention_ms, false);
    struct rules other = work_out(policy, root, format, own_retention_ms, true);
    rules.retain_ms = MAX(rules.retain_ms, other.retain_ms);
    rules.orphan_age_ms = MAX(rules.orphan_age_ms, other.orphan_age_ms);
    rules.keep_versions = MAX(rules.keep_versions, other.keep_versions);
    rules.reclaim = rules_reclaim(policy, root);
    return rules;
}

int64_t rules_trash_ms(const struct gc_policy *policy, const char *format) {
    if (policy->trash_ms != GC_UNSET)
        return policy->trash_ms;
    const struct format *known = format_named(format);
    return known && known->trash_ms > 0 ? known->trash_ms : DEFAULT_TRASH_MS;
}

bool rules_exclude(const struct gc_policy *policy, const char *key) {
    for (size_t i = 0; i < policy->override_count; i++)
        if (policy->overrides[i].exclude && text_starts_with(key, policy->overrides[i].prefix))
            return true;
    return false;
}

const char *rules_table_name(const char *root) {
    return *root ? root : "./";
}

static const char *trash_advice(const struct gc_policy *policy) {
    return policy->trash_ms != 0 ? "" : ", and leave out --trash 0 to be able to undo it";
}

int rules_check_orphan_age(const struct gc_policy *policy, int64_t orphan_age_ms, struct err *err) {
    if (policy->force || orphan_age_ms == GC_UNSET || orphan_age_ms >= SAFE_ORPHAN_AGE_MS)
        return 0;
    return err_set(err, ERR_USAGE,
                   "--orphan-age %s is below %s, and could delete the files of a write in "
                   "progress; add --force if you mean it%s",
                   format_duration(orphan_age_ms).text, format_duration(SAFE_ORPHAN_AGE_MS).text,
                   trash_advice(policy));
}

int rules_check(const struct rules *rules, const struct gc_policy *policy, const char *root,
                const char *format, bool mixed, struct err *err) {
    if (rules_check_orphan_age(policy, rules->orphan_age_ms, err) < 0)
        return -1;
    if (rules->retain_ms >= rules->own_retention_ms)
        return 0;
    struct short_text asked = format_duration(rules->retain_ms);
    struct short_text own = format_duration(rules->own_retention_ms);
    if (mixed && rules->retain_is_general)
        return err_set(err, ERR_USAGE,
                       "--retain %s is below the %s of the %s table %s, and the target mixes "
                       "formats; name the one you mean, as in --retain %s=%s --force%s",
                       asked.text, own.text, format, rules_table_name(root), format, asked.text,
                       trash_advice(policy));
    if (policy->force)
        return 0;
    return err_set(err, ERR_USAGE,
                   "--retain %s is below the %s of the %s table %s, and could break running "
                   "queries and time travel; add --force if you mean it%s",
                   asked.text, own.text, format, rules_table_name(root), trash_advice(policy));
}
