#include "gc/plan/claims.h"

#include "backend/scheme.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/plan/judge.h"
#include "gc/plan/referrers.h"
#include "gc/plan/search_cache.h"
#include "gc/plan/users.h"
#include "table/any_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

/* A table that references only its own files seldom starts to reference others. So during a sweep
 * such a table is checked only once a minute. */
#define TRUST_US (MINUTE_MS * 1000)
/* How old a look at a referrer's stored rules may be, where its references may be of any age. */
#define RULES_MAX_AGE_US (SECOND_MS * 1000)

static struct gc_policy policy_for(const struct survey *survey, const struct referrer *referrer) {
    const struct gc_policy *policy = survey->terms.policy;
    return referrer->own ? *policy : referrers_policy(survey->gc, policy, referrer->place.source);
}

/* An expired claim keeps no file, but a restore can renew it, so it still widens the referrer's
 * range. */
static void add_claim(struct survey *survey, struct referrer *referrer, struct claim *claim) {
    address_range_add(&referrer->range, claim->name);
    if (claim->until_ms <= survey->now_ms)
        return;
    claim->referrer = (size_t)(referrer - survey->claims->referrers);
    claim->own = referrer->own;
    inventory_add_claim(survey->inventory, claim);
    referrer->digest +=
        XXH3_64bits_withSeed(claim->name, strlen(claim->name), (uint64_t)claim->until_ms);
}

static bool leads_through_link(const struct survey *survey, const char *key) {
    for (size_t i = 0; i < survey->links.count; i++) {
        const char *rest = text_after(key, survey->links.items[i]);
        if (rest && (*rest == '/' || !*rest))
            return true;
    }
    return false;
}

/* The survey's listing shows only the links under its own prefix. Names come in order, so the
 * answer for the last folder is kept. */
static bool is_in_linked_folder(const struct survey *survey, struct referrer *referrer,
                                const char *key) {
    const struct source *source = survey->gc->source;
    if (!stores_is_local(source) || text_starts_with(key, survey->prefix))
        return false;
    char *path = xasprintf("%s/%.*s", source->store->caps.folder, (int)key_folder_length(key), key);
    if (!text_equal(path, referrer->last_folder)) {
        char *real = realpath(path, NULL);
        const char *rest = real ? text_after(path, real) : NULL;
        referrer->last_is_linked = real && !(rest && strlen(rest) <= 1);
        free(real);
    }
    free(referrer->last_folder);
    referrer->last_folder = path;
    return referrer->last_is_linked;
}

/* A folder has no name of a file to be matched by, so the links in a local one are followed. A
 * mount does not ask itself. Takes `address`, and gives it or another. */
static char *follow_links(const struct survey *survey, char *address) {
    const char *path = uri_local_path(address), *mountpoint = survey->terms.policy->mountpoint;
    const char *in_mount = path && mountpoint ? text_after(path, mountpoint) : NULL;
    if (!path || !stores_is_local(survey->gc->source) || (in_mount && *in_mount == '/'))
        return address;
    char *folder = xstrndup(path, key_folder_length(path));
    char *real = realpath(folder, NULL);
    if (real) {
        char *uri = uri_of_folder(real);
        free(address);
        address = xasprintf("%s" ANY_FILE, uri);
        free(uri);
    }
    free(real);
    free(folder);
    return address;
}

/* Adds a claim on a file outside the referrer's root, unless it can match no file of the survey. */
static void claim_outside(struct survey *survey, struct referrer *referrer, const char *name,
                          struct claim claim) {
    char *address = table_address_of(&referrer->place, name);
    if (is_any_file(name))
        address = follow_links(survey, address);
    struct buf placed = {0};
    address_place(&survey->claims->book, address, &placed);
    claim.name = buf_text(&placed);
    claim.address = address;
    claim.loose = format_address(claim.name) || leads_through_link(survey, claim.name) ||
                  is_in_linked_folder(survey, referrer, claim.name);
    bool inside = !claim.loose && text_starts_with(claim.name, survey->prefix);
    bool by_end = claim.loose || (!inside && strstr(address, survey->prefix));
    referrer->anywhere |= by_end;
    if (inside || by_end || referrer->own)
        add_claim(survey, referrer, &claim);
    buf_free(&placed);
    free(address);
}

static void claim_inner(struct survey *survey, struct referrer *referrer, const char *name,
                        struct claim claim) {
    char *address = stores_address(referrer->place.source, name);
    struct buf key = {0};
    address_place(&survey->claims->book, address, &key);
    claim.name = buf_text(&key);
    add_claim(survey, referrer, &claim);
    buf_free(&key);
    free(address);
}

/* Whether the referrer lacks a file of its own, which the table above it may have trashed as an
 * orphan before the referrer was made. */
static bool may_be_in_trash_above(const struct survey *survey, const struct referrer *referrer,
                                  const char *name, int64_t until_ms) {
    return referrer->above_trash && until_ms > survey->now_ms && !is_any_file(name) &&
           !inventory_find(survey->inventory, name, NULL);
}

static bool is_in_inner_table(const struct referrer *referrer, const char *name) {
    for (size_t i = 0; i < referrer->inner.count; i++)
        if (text_starts_with(name, referrer->inner.items[i]))
            return true;
    return false;
}

/* A format's usual folders lie in another table if the two have one root. */
static void claim_usual_folders(struct survey *survey, struct referrer *referrer) {
    for (const char *const *folders = referrer->place.format->data_folders; folders && *folders;
         folders++) {
        char *name = xasprintf("%s%s" ANY_FILE, referrer->root, *folders);
        if (!strchr(*folders, '*') && is_in_inner_table(referrer, name))
            claim_inner(survey, referrer, name, (struct claim){.until_ms = FORMAT_OPEN});
        free(name);
    }
}

/* The store may list a file under another name than the one that its writer recorded. */
static void claim_other_keys(struct survey *survey, struct referrer *referrer, const char *name,
                             struct claim claim) {
    const struct store_caps *caps = &survey->gc->source->store->caps;
    struct strings others = {0};
    if (caps->other_keys)
        caps->other_keys(name, &others);
    for (size_t i = 0; i < others.count; i++)
        if (format_is_under(others.items[i], referrer->root))
            claim_inner(survey, referrer, others.items[i], claim);
        else
            claim_outside(survey, referrer, others.items[i], claim);
    strings_free(&others);
}

static struct table_facts facts_of(const struct survey *survey, struct rules rules,
                                   struct record *record) {
    const struct record_numbers *numbers = &record->numbers;
    struct record_versions versions = {0};
    if (rules.keep_versions > 0)
        record_versions(record, numbers->first_version, numbers->version, &versions);
    struct table_facts facts = judge_table_facts(&rules, &versions, survey->now_ms);
    record_versions_free(&versions);
    return facts;
}

static bool needs_all_references(const struct referrer *referrer) {
    return referrer->inner.count > 0 || referrer->above_trash ||
           (referrer->own && referrer->place.source->store->caps.other_keys);
}

static int gather(struct survey *survey, struct referrer *referrer, struct record *record,
                  int64_t since_us, struct err *err) {
    referrer->whole = record->numbers.version != FORMAT_UNSET;
    referrer->away = table_needs_catalog(record);
    referrer->self_contained = record->numbers.outside_sum == 0;
    /* Looking for rules costs requests, and a table that claims nothing needs none. */
    struct rules rules = {0};
    if (record->numbers.outside_sum != 0 || needs_all_references(referrer))
        rules = referrers_rules(survey, referrer, record->numbers.retention_ms,
                                MAX(since_us, survey->listed_us - RULES_MAX_AGE_US));
    if (referrer->gathered && referrer->sum == record->numbers.ref_sum &&
        rules.retain_ms <= referrer->rules.retain_ms &&
        rules.keep_versions <= referrer->rules.keep_versions)
        return 0;
    referrer->rules = rules;
    if (referrer->gathered && !survey->claims->sweeping)
        inventory_drop_claims(survey->inventory, (size_t)(referrer - survey->claims->referrers));
    referrer->gathered = true;
    referrer->sum = record->numbers.ref_sum;
    referrer->digest = 0;
    struct table_facts facts = facts_of(survey, rules, record);
    struct ref_cursor cursor;
    ref_cursor_open(&cursor, record, needs_all_references(referrer) ? REFS_ALL : REFS_OUTSIDE,
                    NULL);
    while (ref_cursor_next(&cursor)) {
        const char *name = buf_text(&cursor.group.name);
        int64_t until_ms = classify_needed_until(&facts, cursor.group.refs, cursor.group.count);
        struct claim claim = {.until_ms = until_ms, .size = ref_group_data_size(&cursor.group)};
        if (!format_is_under(name, referrer->root))
            claim_outside(survey, referrer, name, claim);
        else if (is_in_inner_table(referrer, name) ||
                 may_be_in_trash_above(survey, referrer, name, until_ms))
            claim_inner(survey, referrer, name, claim);
        claim_other_keys(survey, referrer, name, claim);
    }
    ref_cursor_close(&cursor);
    claim_usual_folders(survey, referrer);
    return record_check(record, err);
}

/* One look at some of the referrers. */
struct round {
    struct survey *survey;
    struct work *work;
    struct visit {
        struct referrer *referrer;
        int64_t since_us; /* its record must have been current since then; INT64_MIN: any will do */
        bool must_answer; /* a failure of the store is not just its refusal */
    } * visits;
    size_t count;
    size_t start; /* passes begin at different places, so that they do not queue at every lock */
};

static int bring_up_to_date(const struct round *round, const struct visit *visit,
                            struct record *record, struct err *err) {
    struct survey *survey = round->survey;
    struct referrer *referrer = visit->referrer;
    bool any_age = visit->since_us == INT64_MIN;
    if (any_age &&
        (!referrer->own || (record->id != 0 && record->numbers.ref_sum == referrer->own_sum)))
        return 0;
    struct gc_policy policy = policy_for(survey, referrer);
    struct read_terms terms = {.policy = &policy, .now_ms = survey->now_ms, .work = round->work};
    struct err why;
    if (table_read_refresh(survey->gc, &referrer->place, record, &terms,
                           any_age ? INT64_MAX : visit->since_us, &referrer->status, &why, err) < 0)
        return -1;
    if (why.code != ERR_NONE) {
        text_assign(&referrer->trouble, why.msg);
    }
    if (referrer->status >= READ_WITHHELD && visit->must_answer &&
        !referrers_excluded(survey, referrer->address))
        return err_set(err, why.code == ERR_NONE || why.code == ERR_UNSUPPORTED ? ERR_IO : why.code,
                       "cannot read the references of the table %s: %s", referrer->address,
                       referrer->trouble ? referrer->trouble : "the store would not give it");
    referrer->idle = referrer->status == READ_GONE;
    if (referrer->idle && referrer->place.source == survey->gc->source)
        finder_doubt(survey->gc->finder, referrer->place.source, referrer->root);
    if (!referrer->idle && referrer->named && why.code != ERR_NONE)
        log_warn("--references-from: only the last known references of the table %s count: %s",
                 referrer->address, why.msg);
    return 0;
}

static int visit_referrer(void *context, size_t index, struct err *err) {
    const struct round *round = context;
    const struct visit *visit = &round->visits[(index + round->start) % round->count];
    struct referrer *referrer = visit->referrer;
    int64_t self_contained_us =
        table_state(round->survey->gc->states, &referrer->place, STATE_SELF_CONTAINED_US);
    if (!referrer->range.low && !referrer->awaited && !needs_all_references(referrer) &&
        visit->since_us != INT64_MIN && self_contained_us != FORMAT_UNSET &&
        self_contained_us > visit->since_us) {
        referrer->self_contained = true;
        return 0;
    }
    struct record record;
    int rc = gc_open_record(round->survey->gc, &visit->referrer->place, round->work, &record, err);
    if (rc == 0)
        rc = bring_up_to_date(round, visit, &record, err);
    if (rc == 0)
        rc = gather(round->survey, visit->referrer, &record, visit->since_us, err);
    record_close(&record);
    return rc;
}

static void plan_visit(struct round *round, struct referrer *referrer, int64_t since_us,
                       bool must_answer) {
    if (!referrer->idle)
        *ARRAY_ADD(round->visits, round->count) = (struct visit){referrer, since_us, must_answer};
}

/* Only the referrers that a round visits can change. */
static uint64_t digest_of_round(const struct round *round) {
    uint64_t digest = 0;
    for (size_t i = 0; i < round->count; i++)
        digest += round->visits[i].referrer->digest;
    return digest;
}

/* Sets *changed if any claim did. */
static int run_round(struct round *round, bool *changed, struct err *err) {
    const char *prefix = round->survey->prefix;
    round->start = (uint32_t)XXH3_64bits(prefix, strlen(prefix));
    uint64_t before = digest_of_round(round);
    int rc = work_each(round->count, visit_referrer, round, err);
    *changed |= digest_of_round(round) != before;
    free(round->visits);
    return rc < 0 ? -1 : inventory_check(round->survey->inventory, err);
}

static int recall_referrers(struct survey *survey, bool all, struct err *err) {
    struct neighbours known = {0};
    int rc = referrers_recall(survey->gc, survey->terms.policy, all, &known, err);
    referrers_add_neighbours(survey, &known);
    neighbours_free(&known);
    return rc;
}

int claims_gather(struct survey *survey, struct err *err) {
    const struct source *source = survey->gc->source;
    struct claims *claims = survey->claims = xcalloc(1, sizeof *claims);
    lock_init(&claims->lock, LOCK_CLAIMS);
    table_address_book(&claims->book, source, survey->prefix, survey->terms.policy);
    if (referrers_begin(survey, err) < 0 || recall_referrers(survey, false, err) < 0)
        return -1;
    struct round round = {.survey = survey, .work = survey->terms.work};
    for (size_t i = 0; i < claims->count; i++)
        plan_visit(&round, &claims->referrers[i], INT64_MIN, false);
    return run_round(&round, &(bool){false}, err);
}

static int find_referrers(struct survey *survey, bool unbounded, struct err *err) {
    const struct survey_terms *terms = &survey->terms;
    struct search_terms search = {
        .kind = terms->consult == CONSULT_AFRESH ? SEARCH_AFRESH : SEARCH_SHARED,
        .unbounded = unbounded,
        .rest_ms = terms->search_ms,
    };
    neighbours_free(&survey->search);
    bool cached = search_cache_get(survey);
    if (!cached && neighbours_search(survey->gc, terms->policy, survey->prefix, search, terms->work,
                                     &survey->search, err) < 0)
        return -1;
    if (catalog_tables_as_neighbours(survey->gc, terms->policy,
                                     MIN(survey->search.since_us, survey->read_us), terms->work,
                                     cached ? NULL : &survey->search, &survey->gaps, err) < 0)
        return -1;
    referrers_add_neighbours(survey, &survey->search);
    return recall_referrers(survey, !cached, err) < 0 ? -1 : users_add_referrers(survey, err);
}

static int consult_once(struct survey *survey, bool unbounded, bool *changed, struct err *err) {
    struct claims *claims = survey->claims;
    if (find_referrers(survey, unbounded, err) < 0)
        return -1;
    bool all_own = true;
    for (size_t i = 0; i < claims->count; i++)
        all_own &= claims->referrers[i].own || claims->referrers[i].idle;
    if (all_own)
        return 0;

    /* A table that references only its own files need be no fresher than the search that found it.
     */
    int64_t searched_us = MIN(survey->read_us, survey->search.since_us - 1);
    struct round round = {.survey = survey, .work = survey->terms.work};
    for (size_t i = 0; i < claims->count; i++) {
        struct referrer *referrer = &claims->referrers[i];
        int64_t since_us = referrer->range.low ? survey->read_us : searched_us;
        plan_visit(&round, referrer, referrer->own ? INT64_MIN : since_us, referrer->named);
    }
    return run_round(&round, changed, err);
}

/* A clone that has gone may only have moved, to a place that the search had passed or left out. */
int claims_consult(struct survey *survey, bool unbounded, bool *changed, struct err *err) {
    struct finder *finder = survey->gc->finder;
    uint64_t losses, epoch;
    do {
        losses = finder_losses(finder);
        epoch = search_cache_epoch(survey->gc);
        if (consult_once(survey, unbounded, changed, err) < 0)
            return -1;
    } while (finder_losses(finder) != losses);
    if (!survey->claims->abridged)
        search_cache_put(survey, epoch);
    return 0;
}

static void note_wanted(void *context, struct survey_table *table) {
    table->wanted_sum += *(const uint64_t *)context;
}

struct distribution {
    struct survey *survey;
    uint64_t anywhere_sum;
};

static void distribute_claim(void *context, const struct claim *claim, bool listed) {
    struct distribution *distribution = context;
    struct survey *survey = distribution->survey;
    uint64_t hash = XXH3_64bits(claim->name, strlen(claim->name));
    if (claim->loose || !text_starts_with(claim->name, survey->prefix)) {
        distribution->anywhere_sum +=
            survey->claims->referrers[claim->referrer].anywhere ? hash : 0;
        return;
    }
    struct survey_table *owner = survey_table_of(survey, claim->name);
    if (owner)
        survey_add_user(owner, claim->referrer);
    if (!listed)
        survey_each_trash_above(survey, claim->name, note_wanted, &hash);
}

void claims_distribute(struct survey *survey) {
    struct distribution distribution = {.survey = survey};
    inventory_all_claims(survey->inventory, distribute_claim, &distribution);
    for (size_t i = 0; i < survey->table_count; i++)
        survey->tables[i].wanted_sum += distribution.anywhere_sum;
}

/* A claim that is matched by the end of its path could mean a file of any table. So it reaches only
 * into the tables in which it has kept a file. */
static bool reaches_into(const struct claims *claims, size_t number,
                         const struct survey_table *table) {
    bool uses = false;
    for (size_t i = 0; claims->referrers[number].anywhere && i < table->user_count; i++)
        uses |= table->users[i] == number;
    return uses || address_range_meets(&claims->referrers[number].range, table->home);
}

int claims_refresh(struct survey *survey, size_t table, bool moved, struct work *work,
                   uint64_t *serial, struct err *err) {
    struct claims *claims = survey->claims;
    int64_t now_us = gc_steady_us(survey->gc);
    lock_take(&claims->lock);
    claims->sweeping = true;
    bool all = now_us - claims->visited_us > TRUST_US && now_us - survey->read_us > TRUST_US;
    if (all && claims->abridged && search_cache_add_rest(survey, err) < 0) {
        lock_release(&claims->lock);
        return -1;
    }
    if (all)
        claims->visited_us = now_us;
    struct round round = {.survey = survey, .work = work};
    for (size_t i = 0; i < claims->count; i++) {
        struct referrer *referrer = &claims->referrers[i];
        /* The plan has already allowed for a table that could not be read. */
        if (referrer->unread_at_first)
            continue;
        if (i != table && reaches_into(claims, i, &survey->tables[table]))
            plan_visit(&round, referrer, now_us, true);
        else if (all || (i == table && moved))
            plan_visit(&round, referrer, now_us - TRUST_US, false);
    }
    bool changed = false;
    int rc = run_round(&round, &changed, err);
    claims->serial += changed;
    *serial = claims->serial;
    lock_release(&claims->lock);
    return rc;
}

struct matcher {
    const struct claims *claims;
    const struct source *source;
    size_t table;
    const char *key, *path;
    struct claim_match match;
};

static bool ends_with_path(const char *address, const char *path) {
    return address && text_ends_with(address, path) && strlen(address) > strlen(path) &&
           address[strlen(address) - strlen(path) - 1] == '/';
}

/* An address that ends like the file may be the file under another name. If nothing else places it,
 * or the table itself gave it, the path below the table's root is enough. */
static void match_claim(void *context, const struct claim *claim) {
    struct matcher *matcher = context;
    struct claim_match *match = &matcher->match;
    bool self = claim->referrer == matcher->table;
    if (!text_equal(claim->name, matcher->key) &&
        !ends_with_path(claim->address, claim->loose || self ? matcher->path : matcher->key))
        return;
    if (!self)
        match->by_others_ms = MAX(match->by_others_ms, claim->until_ms);
    if (claim->until_ms > match->until_ms) {
        match->until_ms = claim->until_ms;
        const struct referrer *referrer = &matcher->claims->referrers[claim->referrer];
        match->referrer =
            referrer->place.source == matcher->source ? referrer->root : referrer->address;
        match->number = claim->referrer;
        match->size = claim->size;
    }
}

struct claim_match claims_match(const struct survey *survey, size_t table, const char *key) {
    struct matcher matcher = {.claims = survey->claims,
                              .source = survey->gc->source,
                              .table = table,
                              .key = key,
                              .path = key + strlen(survey->tables[table].home)};
    inventory_claims(survey->inventory, key, matcher.path, match_claim, &matcher);
    return matcher.match;
}

struct writer_search {
    size_t table;
    const char *name;
    bool by_end, found;
};

static void match_writer(void *context, const struct claim *claim) {
    struct writer_search *search = context;
    search->found |= claim->referrer != search->table &&
                     (claim->loose || text_equal(claim->name, search->name) ||
                      (search->by_end && ends_with_path(claim->address, search->name)));
}

bool claims_share_folder(const struct survey *survey, size_t table, const char *key) {
    const char *home = survey->tables[table].home;
    size_t root_length = strlen(home);
    /* An address that nothing places, such as the S3 endpoint's for a directory, need share only
     * the name of the table's folder, and what follows it. */
    char *address = stores_address(survey->gc->source, home);
    const char *folder = address + key_folder_length(address);
    /* Without a root to go by, the end of an address would fit any table's "data/". */
    struct writer_search search = {.table = table, .by_end = root_length > 0};
    for (size_t length = root_length; !search.found && key[length]; length++) {
        if (length > root_length && key[length - 1] != '/')
            continue;
        char *name = xasprintf("%.*s" ANY_FILE, (int)length, key);
        char *end = xasprintf("%s%s", folder, name + root_length);
        search.name = name;
        inventory_claims(survey->inventory, name, end, match_writer, &search);
        free(end);
        free(name);
    }
    free(address);
    return search.found;
}

bool claims_mix_formats(const struct claims *claims) {
    for (size_t i = 1; claims && i < claims->count; i++) {
        const struct referrer *referrer = &claims->referrers[i];
        const struct referrer *first = &claims->referrers[0];
        if (!referrer->idle && referrer->place.source == first->place.source &&
            referrer->place.format != first->place.format &&
            !text_equal(referrer->root, first->root) &&
            !text_equal(referrer->root, referrer[-1].root))
            return true;
    }
    return false;
}

void claims_free(struct claims *claims) {
    if (!claims)
        return;
    referrers_free(claims);
    address_book_free(&claims->book);
    lock_destroy(&claims->lock);
    free(claims);
}
