#include "gc/survey/users.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/catalog/elsewhere.h"
#include "gc/delete/shared.h"
#include "gc/survey/holders.h"
#include "gc/undo/user_note.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define NO_HOLDER SIZE_MAX

/* One table's word that another uses its files. */
struct lead {
    size_t table;
    struct user_note note;
    char *key;          /* of the note; NULL if a catalog gave the lead */
    size_t holder;      /* or NO_HOLDER, and then ... */
    struct err trouble; /* ... this says why */
};

struct leads {
    struct lead *items;
    size_t count;
    bool has_catalogs, has_notes;
};

static struct leads *leads_of(struct survey *survey) {
    if (!survey->leads)
        survey->leads = xcalloc(1, sizeof *survey->leads);
    return survey->leads;
}

void users_free(struct survey *survey) {
    struct leads *leads = survey->leads;
    for (size_t i = 0; leads && i < leads->count; i++) {
        user_note_free(&leads->items[i].note);
        free(leads->items[i].key);
    }
    if (leads)
        free(leads->items);
    free(leads);
}

static const char *endpoint_of(const struct store *store) {
    return store->identity + strlen(store->url);
}

/* A table that is not at its address has gone only if the address means what it did when the note
 * was written. Between paths, that is so where the used table has the same path. Between a path and
 * a bucket, it is so on the same host or at the same endpoint. Gives a name for that, or "". */
static char *namespace_of(const struct survey *survey, size_t table, const char *address,
                          const char *endpoint) {
    const struct source *own = survey->gc->source;
    bool local = text_starts_with(address, "file://");
    if (!local && !stores_is_local(own))
        return xstrdup("");
    char host[HOST_NAME_MAX + 1] = "";
    if (local && gethostname(host, sizeof host - 1) < 0)
        *host = '\0';
    char *name = local && stores_is_local(own) ? stores_address(own, survey->tables[table].home)
                                               : xstrdup(local ? host : endpoint);
    char *space = xasprintf("%016" PRIx64, (uint64_t)XXH64(name, strlen(name), 0));
    free(name);
    return space;
}

static bool is_used_by(const struct survey *survey, const struct survey_table *table,
                       const struct distant_table *user) {
    struct address_range range = {(char *)user->low, (char *)user->high};
    return table->home && address_range_meets(&range, table->home + strlen(survey->prefix));
}

static void add_distant_table(void *context, const struct distant_table *user) {
    struct survey *survey = context;
    const struct source *own = survey->gc->source;
    bool local = text_starts_with(user->store, "file://");
    /* A bucket of that name at another endpoint is another bucket, and a path in a bucket's table
     * need not be one of this host. */
    if (!local && (stores_is_local(own) ||
                   !text_equal(user->store + strcspn(user->store, " "), endpoint_of(own->store))))
        return;
    for (size_t i = 0; i < survey->table_count; i++)
        if (is_used_by(survey, &survey->tables[i], user))
            *ARRAY_ADD(survey->leads->items, survey->leads->count) = (struct lead){
                .table = i,
                .note = {xstrdup(user->address), xstrdup(user->format->name),
                         namespace_of(survey, i, user->address, endpoint_of(own->store)),
                         user->whole},
            };
}

bool users_known_elsewhere(struct survey *survey) {
    struct leads *leads = leads_of(survey);
    struct gc *gc = survey->gc;
    const struct strings *others = &survey->terms.policy->state_dirs;
    if (!leads->has_catalogs && others->count > 0) {
        char *address = stores_address(gc->source, survey->prefix);
        for (size_t i = 0; i < others->count; i++)
            elsewhere_find(others->items[i], gc->source->store->identity, address,
                           add_distant_table, survey);
        free(address);
    }
    leads->has_catalogs = true;
    return leads->count > 0;
}

/* A note that cannot be read stays as a lead to nowhere, which holds its table. */
static int read_note(struct survey *survey, size_t table, const struct object *object,
                     struct err *err) {
    struct lead lead = {.table = table};
    struct buf text = {0};
    int rc = store_read(survey->gc->source->store, survey->terms.work->priority, object->key, NULL,
                        USER_NOTE_MAX_BYTES, &text, NULL, &lead.trouble);
    if (rc == 0)
        rc = user_note_decode(&lead.note, buf_text(&text), text.length, &lead.trouble);
    buf_free(&text);
    if (rc < 0 && lead.trouble.code == ERR_CANCELLED) {
        *err = lead.trouble;
        return -1;
    }
    if (rc == 0 || lead.trouble.code != ERR_NOT_FOUND) {
        lead.key = xstrdup(object->key);
        *ARRAY_ADD(survey->leads->items, survey->leads->count) = lead;
    }
    return 0;
}

static int read_notes(struct survey *survey, size_t table, struct err *err) {
    char *prefix = xasprintf("%s" OWN_USERS, survey->tables[table].home);
    struct shelf_cursor cursor;
    shelf_open(&cursor, survey->inventory, SHELF_LISTED, 0, prefix);
    int rc = 0;
    for (const struct shelf_item *item; rc == 0 && (item = shelf_next(&cursor));)
        rc = read_note(survey, table, &item->object, err);
    shelf_close(&cursor);
    free(prefix);
    return rc;
}

static void follow_lead(struct survey *survey, struct lead *lead) {
    lead->holder = NO_HOLDER;
    if (!lead->note.address)
        return;
    struct table_place place = {.format = format_named(lead->note.format)};
    if (!place.format || !place.format->read) {
        err_set(&lead->trouble, ERR_UNSUPPORTED, "this release does not read its format");
    } else if (stores_find(survey->gc->stores, survey->terms.policy->source_options,
                           lead->note.address, &place.source, &place.root, &lead->trouble) == 0) {
        struct holder *holder = holders_add(survey, &place);
        holder->awaited = true;
        lead->holder = (size_t)(holder - survey->claims->holders);
    }
}

int users_add_holders(struct survey *survey, struct err *err) {
    struct leads *leads = leads_of(survey);
    if (leads->has_notes)
        return 0;
    leads->has_notes = true;
    users_known_elsewhere(survey);
    for (size_t i = 0; i < survey->table_count; i++)
        if (survey->tables[i].home && read_notes(survey, i, err) < 0)
            return -1;
    for (size_t i = 0; i < leads->count; i++) {
        struct lead *lead = &leads->items[i];
        const struct lead *before = i > 0 ? lead - 1 : NULL;
        /* A bucket that does not answer is not waited for once for each table. */
        if (before && before->holder == NO_HOLDER && lead->note.address &&
            text_equal(before->note.address, lead->note.address)) {
            lead->holder = NO_HOLDER;
            lead->trouble = before->trouble;
        } else {
            follow_lead(survey, lead);
        }
    }
    return 0;
}

static const struct holder *holder_of(const struct survey *survey, const struct lead *lead) {
    return lead->holder == NO_HOLDER ? NULL : &survey->claims->holders[lead->holder];
}

static bool is_gone(const struct survey *survey, const struct lead *lead) {
    const struct source *own = survey->gc->source;
    const struct holder *holder = holder_of(survey, lead);
    if (!holder)
        return lead->note.address && lead->trouble.code == ERR_NOT_FOUND && !stores_is_local(own);
    char *space = namespace_of(survey, lead->table, holder->address,
                               endpoint_of(holder->place.source->store));
    bool gone = holder->standing == STANDING_GONE && text_equal(space, lead->note.space);
    free(space);
    return gone;
}

/* Why it is not known what the lead's table needs, or NULL. */
static const char *doubt_about(const struct survey *survey, const struct lead *lead) {
    const struct holder *holder = holder_of(survey, lead);
    if (is_gone(survey, lead) ||
        (lead->note.address && holders_excluded(survey, lead->note.address)))
        return NULL;
    if (!holder)
        return lead->trouble.msg;
    if (holder->standing == STANDING_GONE)
        return "it was seen from another host, path or endpoint, and is not there from this one";
    if (holder->whole || holder->standing == STANDING_READ ||
        (!lead->note.whole && holder->standing < STANDING_WITHHELD))
        return NULL;
    return holder->trouble ? holder->trouble : "it is refused";
}

void users_hold_tables(struct survey *survey) {
    for (size_t i = 0; survey->leads && i < survey->leads->count; i++) {
        const struct lead *lead = &survey->leads->items[i];
        struct survey_table *table = &survey->tables[lead->table];
        const char *doubt = doubt_about(survey, lead);
        if (!doubt || table->held)
            continue;
        struct buf text = {0};
        buf_printf(&text,
                   "%s is known to use its files, and cannot be read (%s); mend or exclude it",
                   lead->note.address ? lead->note.address : "another table", doubt);
        if (lead->key)
            buf_printf(&text, ", or if it has gone remove %s", lead->key + strlen(table->home));
        table->held = buf_take(&text);
    }
}

/* Any table may be out of the next search's reach: its folder may be forbidden by then, or that
 * search narrower. Only one above or inside is sure to be found, and needs a note once it is
 * damaged. */
static bool needs_note(const struct survey *survey, const struct survey_table *table,
                       const struct holder *holder) {
    char *address = stores_address(survey->gc->source, table->home);
    bool kin =
        text_starts_with(address, holder->address) || text_starts_with(holder->address, address);
    free(address);
    return !holder->idle && (!kin || (holder->whole && holder->standing != STANDING_READ));
}

static int write_note(struct survey *survey, const struct survey_table *table,
                      const struct holder *holder, struct err *err) {
    struct gc *gc = survey->gc;
    char *space = namespace_of(survey, (size_t)(table - survey->tables), holder->address,
                               endpoint_of(holder->place.source->store));
    struct user_note note = {holder->address, (char *)holder->place.format->name, space,
                             holder->whole};
    char *key = user_note_key(table->home, &note);
    int rc = 0;
    if (!inventory_find(survey->inventory, key, NULL)) {
        char *text = user_note_encode(&note);
        rc = store_put(gc->source->store, STORE_BACKGROUND, key, text, strlen(text),
                       (struct store_condition){0}, NULL, err);
        free(text);
        if (rc < 0)
            err_prefix(err, "cannot note that %s uses the files of %s", holder->address,
                       rules_table_name(table->home));
        else
            deleter_announce(gc->deleter, key, true);
    }
    free(key);
    free(space);
    return rc;
}

static bool is_spent(const struct survey *survey, const struct survey_table *table,
                     const struct lead *lead) {
    const struct holder *holder = holder_of(survey, lead);
    /* A claim that has expired can be renewed by a restore, so it keeps the note too. */
    return is_gone(survey, lead) ||
           (holder && holder->standing == STANDING_READ && !holder->anywhere &&
            !address_range_meets(&holder->range, table->home));
}

static int write_notes(struct survey *survey, const struct survey_table *table, struct err *err) {
    size_t number = (size_t)(table - survey->tables);
    for (size_t i = 0; i < table->user_count; i++) {
        const struct holder *holder = &survey->claims->holders[table->users[i]];
        if (table->users[i] != number && needs_note(survey, table, holder) &&
            write_note(survey, table, holder, err) < 0)
            return -1;
    }
    struct strings spent = {0};
    for (size_t i = 0; survey->leads && i < survey->leads->count; i++) {
        const struct lead *lead = &survey->leads->items[i];
        if (lead->table == number && lead->key && is_spent(survey, table, lead))
            strings_add(&spent, lead->key);
    }
    deleter_discard(survey->gc->deleter, table->home, &spent);
    strings_free(&spent);
    return 0;
}

/* The sweeps of other tables refresh the holders meanwhile. */
int users_write_notes(struct survey *survey, const struct survey_table *table, struct err *err) {
    lock_take(&survey->claims->lock);
    int rc = write_notes(survey, table, err);
    lock_release(&survey->claims->lock);
    return rc;
}
