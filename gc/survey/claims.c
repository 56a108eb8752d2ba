#include "gc/survey/claims.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/address.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

/* A table that reaches into no other seldom starts to. So such a one is trusted for up to a minute
 * while a sweep lasts, and by the reaper of a source with more tables than this. */
enum { FEW_HOLDERS = 16 };
#define TRUST_US (MINUTE_MS * 1000)

struct holder {
    char *root;
    struct table_place place;
    bool idle;            /* it has no references, or is read under another number */
    bool own;             /* the survey has read it ... */
    int64_t own_sum;      /* ... and its references had this sum then */
    bool policy_applies;  /* else its own retention counts, if that is longer */
    struct strings inner; /* the roots of the survey's tables inside it, as keys of its own store */

    bool unreadable; /* the store failed it before the plan was made, and ever since */
    bool gathered;
    int64_t sum;      /* of its references when they were gathered */
    uint64_t digest;  /* of its claims */
    char *low, *high; /* its least and greatest claim, expired or not; or NULL */
    bool anywhere;    /* a claim of it is matched by its end */
};

struct claims {
    struct address_book book;
    struct holder *holders;
    size_t count;
    pthread_mutex_t lock; /* held through claims_refresh() */
    uint64_t serial;
    bool sweeping;      /* claims_refresh() has been called */
    int64_t visited_us; /* when it last looked at every holder */
};

static bool same_store(const struct source *a, const struct source *b) {
    return text_equal(a->store->identity, b->store->identity);
}

static char *address_of(const struct source *source, const char *key) {
    return xasprintf("%s/%s", source->store->url, key);
}

/* By address, since one local folder inside another is a store of its own. */
static void find_inner_tables(const struct survey *survey, struct holder *holder) {
    const struct table_place *place = &holder->place;
    char *top = address_of(survey->gc->source, "");
    char *own = address_of(place->source, place->root);
    const char *way_down = text_after(top, own); /* if the holder is at or above the whole store */
    const char *root = way_down ? "" : text_after(own, top);
    for (size_t i = 0; root && i < survey->table_count; i++) {
        const struct survey_table *table = &survey->tables[i];
        const char *below = text_after(table->place.root, root);
        if (!below || !survey_understands(table))
            continue;
        char *inner = xasprintf("%s%s%s", place->root, way_down ? way_down : "", below);
        if (!text_equal(inner, place->root) ||
            (table->place.format != place->format && !table->reading.table.mirrored))
            strings_add(&holder->inner, inner);
        free(inner);
    }
    free(own);
    free(top);
}

static struct holder *add_holder(struct survey *survey, const struct table_place *place) {
    struct claims *claims = survey->claims;
    struct holder *holder = ARRAY_ADD(claims->holders, claims->count);
    holder->root = xstrdup(place->root);
    holder->place = (struct table_place){place->source, holder->root, place->format};
    holder->idle = !place->format->read;
    holder->policy_applies = survey->terms.background && survey->terms.policy->force &&
                             place->source == survey->gc->source;
    find_inner_tables(survey, holder);
    return holder;
}

static void add_own_holders(struct survey *survey) {
    for (size_t i = 0; i < survey->table_count; i++) {
        const struct survey_table *table = &survey->tables[i];
        struct holder *holder = add_holder(survey, &table->place);
        holder->idle |= table->reading.table.not_a_table;
        holder->own = table->reading.format != NULL;
        holder->unreadable = table->reading.failure.code != ERR_NONE;
        holder->own_sum = table->reading.numbers.ref_sum;
        holder->policy_applies |= survey_understands(table);
    }
}

static void add_new_holders(struct survey *survey, const struct source *source,
                            const struct known_tables *tables, bool all) {
    size_t old_count = survey->claims->count;
    for (size_t t = 0; t < tables->count; t++) {
        const struct known_table *table = &tables->items[t];
        bool wanted = table->format->read && (all || table->outside_sum != 0);
        for (size_t i = 0; wanted && i < old_count; i++) {
            const struct table_place *place = &survey->claims->holders[i].place;
            wanted = place->format != table->format || !text_equal(place->root, table->root) ||
                     !same_store(place->source, source);
        }
        if (wanted)
            add_holder(survey, &(struct table_place){source, table->root, table->format});
    }
}

/* With CONSULT_CATALOG it makes no request, and adds only those that reach outside their roots. */
static int find_holders(struct survey *survey, const struct source *source, enum consult how,
                        struct err *err) {
    struct gc *gc = survey->gc;
    struct work *work = survey->terms.work;
    if (source == gc->source && text_equal(survey->prefix, source->prefix))
        return 0;
    struct known_tables tables = {0};
    int rc = record_list(gc->catalog, source->store->identity, source->prefix, &tables, err);
    if (rc == 0 && how == CONSULT_FOLDERS)
        rc = finder_search(gc->finder, source, SEARCH_COMPLETE, work, &tables, err);
    if (rc == 0 && how == CONSULT_ALL)
        rc = markers_walk(source->store, source->prefix, work, &tables, err);
    if (rc == 0 && how == CONSULT_ALL && tables.count == 0 && source != gc->source)
        log_warn("--references-from: %s/%s holds no table, so it keeps no file", source->store->url,
                 source->prefix);
    add_new_holders(survey, source, &tables, how != CONSULT_CATALOG);
    known_tables_free(&tables);
    return rc;
}

static int find_all_holders(struct survey *survey, enum consult how, struct err *err) {
    const struct gc_policy *policy = survey->terms.policy;
    for (size_t i = 0; i < policy->reference_count; i++)
        if (find_holders(survey, &policy->references[i], how, err) < 0)
            return err_prefix(err, "--references-from");
    return find_holders(survey, survey->gc->source, how, err);
}

/* What the operator said of the target is not true of other tables. */
static struct gc_policy policy_for(const struct survey *survey, const struct holder *holder) {
    struct gc_policy policy = *survey->terms.policy;
    if (!holder->own)
        policy.visible_version = policy.min_active_txn = GC_UNSET;
    if (holder->place.source != survey->gc->source) {
        policy.locations = (struct strings){0};
        policy.mountpoint = NULL;
    }
    if (!same_store(holder->place.source, survey->gc->source))
        policy.override_count = 0;
    return policy;
}

static void note_range(struct holder *holder, const char *name) {
    if (!holder->low || strcmp(name, holder->low) < 0) {
        free(holder->low);
        holder->low = xstrdup(name);
    }
    if (!holder->high || strcmp(name, holder->high) > 0) {
        free(holder->high);
        holder->high = xstrdup(name);
    }
}

/* One that has expired keeps nothing, but a restore can renew it, so the holder is watched. */
static void add_claim(struct survey *survey, struct holder *holder, struct claim *claim) {
    note_range(holder, claim->name);
    if (claim->until_ms <= survey->now_ms)
        return;
    claim->holder = (size_t)(holder - survey->claims->holders);
    inventory_add_claim(survey->inventory, claim);
    holder->digest +=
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

/* Leaves out what can match no file of the survey. */
static void claim_outside(struct survey *survey, struct holder *holder, const char *name,
                          int64_t until_ms) {
    char *address = format_address(name) ? xstrdup(format_address(name))
                                         : address_of(holder->place.source, name);
    struct buf placed = {0};
    address_place(&survey->claims->book, address, &placed);
    struct claim claim = {.name = buf_text(&placed), .address = address, .until_ms = until_ms};
    claim.loose = format_address(claim.name) || leads_through_link(survey, claim.name);
    bool inside = !claim.loose && text_starts_with(claim.name, survey->prefix);
    bool by_end = claim.loose || (!inside && strstr(address, survey->prefix));
    holder->anywhere |= by_end;
    if (inside || by_end || holder->own)
        add_claim(survey, holder, &claim);
    buf_free(&placed);
    free(address);
}

static void claim_inner(struct survey *survey, struct holder *holder, const char *name,
                        int64_t until_ms) {
    char *address = address_of(holder->place.source, name);
    struct buf key = {0};
    address_place(&survey->claims->book, address, &key);
    add_claim(survey, holder, &(struct claim){.name = buf_text(&key), .until_ms = until_ms});
    buf_free(&key);
    free(address);
}

static bool is_in_inner_table(const struct holder *holder, const char *name) {
    for (size_t i = 0; i < holder->inner.count; i++)
        if (text_starts_with(name, holder->inner.items[i]))
            return true;
    return false;
}

static struct table_facts facts_of(const struct survey *survey, const struct holder *holder,
                                   struct record *record) {
    const struct record_numbers *numbers = &record->numbers;
    struct gc_policy policy = policy_for(survey, holder);
    struct rules rules =
        rules_for(&policy, holder->root, holder->place.format->name, numbers->retention_ms);
    if (!holder->policy_applies || rules_exclude(&policy, holder->root))
        rules.retain_ms = MAX(rules.retain_ms, numbers->retention_ms);
    struct record_versions versions = {0};
    if (rules.keep_versions > 0)
        record_versions(record, numbers->first_version, numbers->version, &versions);
    struct table_facts facts = reading_facts(&rules, &versions, survey->now_ms);
    record_versions_free(&versions);
    return facts;
}

static int gather(struct survey *survey, struct holder *holder, struct record *record,
                  struct err *err) {
    if (holder->gathered && holder->sum == record->numbers.ref_sum)
        return 0;
    holder->gathered = true;
    holder->sum = record->numbers.ref_sum;
    holder->digest = 0;
    struct table_facts facts = facts_of(survey, holder, record);
    struct ref_cursor cursor;
    ref_cursor_open(&cursor, record, holder->inner.count > 0 ? REFS_ALL : REFS_OUTSIDE, NULL);
    while (ref_cursor_next(&cursor)) {
        const char *name = buf_text(&cursor.group.name);
        int64_t until_ms = classify_needed_until(&facts, cursor.group.refs, cursor.group.count);
        if (!format_is_under(name, holder->root))
            claim_outside(survey, holder, name, until_ms);
        else if (is_in_inner_table(holder, name))
            claim_inner(survey, holder, name, until_ms);
    }
    ref_cursor_close(&cursor);
    return record_check(record, err);
}

/* One look at some of the holders. */
struct round {
    struct survey *survey;
    struct work *work;
    struct visit {
        struct holder *holder;
        int64_t since_us; /* its record must have been current since then; INT64_MIN: any will do */
        bool must_answer; /* a failure of the store is not just its refusal */
    } * visits;
    size_t count;
    size_t start; /* passes begin at different places, so that they do not queue at every lock */
};

static bool is_current(const struct round *round, const struct visit *visit,
                       const struct record *record, const struct gc_policy *policy) {
    struct gc *gc = round->survey->gc;
    const struct holder *holder = visit->holder;
    const struct table_place *place = &holder->place;
    if (visit->since_us == INT64_MIN)
        return !holder->own || (record->id != 0 && record->numbers.ref_sum == holder->own_sum);
    if (!record->tip || !reading_fits_policy(record, place, policy))
        return false;
    int64_t checked_us = gc_note(gc, place, NOTE_CHECKED_US);
    if (checked_us != GC_UNSET && checked_us > visit->since_us)
        return true;
    int64_t start_us = gc_steady_us(gc);
    bool moved;
    struct err ignored; /* the read that follows will meet it again */
    if (place->format->tip_moved(place->source->store, round->work->priority, place->root,
                                 record->tip, &moved, &ignored) < 0 ||
        moved)
        return false;
    gc_note_checked(gc, place, record, start_us);
    return true;
}

static int bring_up_to_date(const struct round *round, const struct visit *visit,
                            struct record *record, struct err *err) {
    struct survey *survey = round->survey;
    struct holder *holder = visit->holder;
    struct gc_policy policy = policy_for(survey, holder);
    if (is_current(round, visit, record, &policy)) {
        holder->unreadable &= visit->since_us == INT64_MIN;
        return 0;
    }
    struct reading reading = {0};
    struct reading_terms terms = {.policy = &policy, .now_ms = survey->now_ms, .work = round->work};
    int rc = reading_run(survey->gc, &holder->place, record, &terms, &reading, err);
    const char *name = rules_table_name(holder->root);
    bool failed = reading.failure.code != ERR_NONE;
    holder->unreadable = failed && (holder->unreadable || !survey->claims->sweeping);
    if (rc == 0 && failed && visit->must_answer) {
        *err = reading.failure;
        rc = err_prefix(err, "cannot read the references of the table %s", name);
    } else if (rc == 0 && reading.table.not_a_table) {
        holder->idle = true;
        finder_doubt(survey->gc->finder, holder->place.source, holder->root);
    } else if (rc == 0 && !failed && reading.table.refused &&
               holder->place.source != survey->gc->source) {
        log_warn("--references-from: only the last known references of the table %s count: %s",
                 name, reading.table.refused);
    }
    reading_free(&reading);
    return rc;
}

static int visit_holder(void *context, size_t index, struct err *err) {
    const struct round *round = context;
    const struct visit *visit = &round->visits[(index + round->start) % round->count];
    const struct holder *holder = visit->holder;
    int64_t aloof_us = gc_note(round->survey->gc, &holder->place, NOTE_ALOOF_US);
    if (!holder->low && holder->inner.count == 0 && visit->since_us != INT64_MIN &&
        aloof_us != GC_UNSET && aloof_us > visit->since_us)
        return 0;
    struct record record;
    int rc = gc_open_record(round->survey->gc, &visit->holder->place, round->work, &record, err);
    if (rc == 0)
        rc = bring_up_to_date(round, visit, &record, err);
    if (rc == 0)
        rc = gather(round->survey, visit->holder, &record, err);
    record_close(&record);
    return rc;
}

static void plan_visit(struct round *round, struct holder *holder, int64_t since_us,
                       bool must_answer) {
    if (!holder->idle)
        *ARRAY_ADD(round->visits, round->count) = (struct visit){holder, since_us, must_answer};
}

static uint64_t digest_of(const struct claims *claims) {
    uint64_t digest = 0;
    for (size_t i = 0; i < claims->count; i++)
        digest += claims->holders[i].digest;
    return digest;
}

static int run_round(struct round *round, struct err *err) {
    const char *prefix = round->survey->prefix;
    round->start = (uint32_t)XXH3_64bits(prefix, strlen(prefix));
    int rc = work_each(round->count, visit_holder, round, err);
    free(round->visits);
    return rc < 0 ? -1 : inventory_check(round->survey->inventory, err);
}

int claims_gather(struct survey *survey, struct err *err) {
    const struct source *source = survey->gc->source;
    struct claims *claims = survey->claims = xcalloc(1, sizeof *claims);
    pthread_mutex_init(&claims->lock, NULL);
    address_book_init(&claims->book, source->store->url, source->prefix, survey->prefix,
                      survey->terms.policy);
    add_own_holders(survey);
    add_new_holders(survey, source, &survey->above.inside, true);
    if (find_all_holders(survey, CONSULT_CATALOG, err) < 0)
        return -1;
    struct round round = {.survey = survey, .work = survey->terms.work};
    for (size_t i = 0; i < claims->count; i++)
        plan_visit(&round, &claims->holders[i], INT64_MIN, false);
    return run_round(&round, err);
}

/* How much older than the listing a look at a table that reaches into no other may be. It must be
 * later than the moment at which the last file fell due, since until then a clone of it was still
 * legitimate. */
static int64_t allowed_age_us(const struct survey *survey) {
    if (!survey->terms.background || survey->claims->count <= FEW_HOLDERS)
        return 0;
    int64_t age_ms = TRUST_US / 1000;
    for (size_t i = 0; i < survey->table_count; i++)
        age_ms = MIN(age_ms, survey->now_ms - survey->tables[i].doomed_since_ms);
    return age_ms * 1000;
}

static int consult_once(struct survey *survey, bool *changed, struct err *err) {
    struct claims *claims = survey->claims;
    if (find_all_holders(survey, survey->terms.consult, err) < 0)
        return -1;
    bool all_own = true;
    for (size_t i = 0; i < claims->count; i++)
        all_own &= claims->holders[i].own || claims->holders[i].idle;
    if (all_own)
        return 0;

    uint64_t before = digest_of(claims);
    inventory_drop_claims(survey->inventory);
    int64_t age_us = allowed_age_us(survey);
    struct round round = {.survey = survey, .work = survey->terms.work};
    for (size_t i = 0; i < claims->count; i++) {
        struct holder *holder = &claims->holders[i];
        int64_t since_us = survey->read_us - (holder->low ? 0 : age_us);
        holder->gathered = false;
        plan_visit(&round, holder, holder->own ? INT64_MIN : since_us,
                   holder->place.source != survey->gc->source);
    }
    int rc = run_round(&round, err);
    *changed |= digest_of(claims) != before;
    return rc;
}

/* A clone that has gone may only have moved, to a place that the search had passed or left out. */
int claims_consult(struct survey *survey, bool *changed, struct err *err) {
    struct finder *finder = survey->gc->finder;
    uint64_t losses;
    do {
        losses = finder_losses(finder);
        if (consult_once(survey, changed, err) < 0)
            return -1;
    } while (finder_losses(finder) != losses);
    return 0;
}

static bool reaches_into(const struct holder *holder, const char *root) {
    size_t length = strlen(root);
    return holder->low && (holder->anywhere || (strncmp(holder->low, root, length) <= 0 &&
                                                strncmp(holder->high, root, length) >= 0));
}

int claims_refresh(struct survey *survey, size_t table, bool moved, struct work *work,
                   uint64_t *serial, struct err *err) {
    struct claims *claims = survey->claims;
    int64_t now_us = gc_steady_us(survey->gc);
    pthread_mutex_lock(&claims->lock);
    bool all = now_us - claims->visited_us > TRUST_US && now_us - survey->read_us > TRUST_US;
    if (all)
        claims->visited_us = now_us;
    bool first = !claims->sweeping;
    claims->sweeping = true;
    struct round round = {.survey = survey, .work = work};
    for (size_t i = 0; i < claims->count; i++) {
        struct holder *holder = &claims->holders[i];
        if (i != table && !holder->unreadable && reaches_into(holder, claims->holders[table].root))
            plan_visit(&round, holder, now_us, true);
        else if (holder->unreadable && first)
            plan_visit(&round, holder, now_us, false);
        else if (all || (i == table && moved))
            plan_visit(&round, holder, now_us - TRUST_US, false);
    }
    uint64_t before = digest_of(claims);
    int rc = run_round(&round, err);
    claims->serial += digest_of(claims) != before;
    *serial = claims->serial;
    pthread_mutex_unlock(&claims->lock);
    return rc;
}

struct matcher {
    const struct claims *claims;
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
    bool self = claim->holder == matcher->table;
    match->namesake |= self && claim->address;
    if (!text_equal(claim->name, matcher->key) &&
        !ends_with_path(claim->address, claim->loose || self ? matcher->path : matcher->key))
        return;
    if (!self)
        match->by_others_ms = MAX(match->by_others_ms, claim->until_ms);
    if (claim->until_ms > match->until_ms) {
        match->until_ms = claim->until_ms;
        match->holder = matcher->claims->holders[claim->holder].root;
    }
}

struct claim_match claims_match(const struct survey *survey, size_t table, const char *key) {
    struct matcher matcher = {.claims = survey->claims,
                              .table = table,
                              .key = key,
                              .path = key + strlen(survey->tables[table].place.root)};
    inventory_claims(survey->inventory, key_name(key), match_claim, &matcher);
    return matcher.match;
}

bool claims_mix_formats(const struct claims *claims) {
    for (size_t i = 1; claims && i < claims->count; i++) {
        const struct holder *holder = &claims->holders[i];
        const struct holder *first = &claims->holders[0];
        if (!holder->idle && holder->place.source == first->place.source &&
            holder->place.format != first->place.format && !text_equal(holder->root, first->root) &&
            !text_equal(holder->root, holder[-1].root))
            return true;
    }
    return false;
}

void claims_free(struct claims *claims) {
    if (!claims)
        return;
    for (size_t i = 0; i < claims->count; i++) {
        struct holder *holder = &claims->holders[i];
        strings_free(&holder->inner);
        free(holder->root);
        free(holder->low);
        free(holder->high);
    }
    free(claims->holders);
    address_book_free(&claims->book);
    pthread_mutex_destroy(&claims->lock);
    free(claims);
}
