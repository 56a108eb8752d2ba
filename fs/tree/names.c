#include "fs/tree/names.h"

#include "base/mem.h"
#include "base/text.h"
#include "table/format.h"

#include <limits.h>
#include <sys/param.h>

/* A folder that this mount has emptied stays for as long as the mount remembers that. */
#define EMPTIED_LINGER_US (36500 * DAY_MS * 1000)

enum {
    /* Any folder outlives a removal in it by this much, in case others took the rest. */
    LINGER_US = 5 * 1000 * 1000,
    /* A page that came faster than this is renewed whole, rather than name by name. */
    QUICK_PAGE_US = 250 * 1000,
    /* A small folder that was slower gets another try after this long. Until it is listed again,
     * nothing clears the facts about its single names. */
    SLOW_PAGE_RETRY_US = 10 * 1000 * 1000,
    /* Once this many names in a large folder were found one by one, one more page is listed. */
    PROBES_PER_PAGE = 16,
    /* A page with more names than this costs more than one HEAD request. So a file in such a page
     * is checked by a HEAD, and the page is listed again only after several of those in a row. */
    CHEAP_PAGE_NAMES = 200,
    HEADS_BEFORE_PAGE = 2,
    /* A data file with a unique name never changes, but it can still be deleted. */
    UNIQUE_FILE_TRUST_US = 60 * 1000 * 1000,
    /* A folder whose flat listing was of no use gets another after this long. */
    FLAT_RETRY_US = 60 * 1000 * 1000,
};

static bool changes_often(const char *prefix) {
    return key_in_log_folder(prefix) || folder_is_job_scratch(prefix);
}

static int64_t brief_us(const struct names *names) {
    return names->ttl_us < BRIEF_TRUST_US ? names->ttl_us : BRIEF_TRUST_US;
}

/* For how long a folder is trusted to hold nothing else than was seen. */
static int64_t absence_trust_us(const struct names *names, const char *prefix) {
    return folder_is_job_scratch(prefix) ? 0 : brief_us(names);
}

int64_t names_trust_us(const struct names *names, const char *prefix) {
    return changes_often(prefix) ? brief_us(names) : names->ttl_us;
}

static struct folder *find(const struct names *names, const char *prefix) {
    return folders_find(&names->folders, prefix, strlen(prefix));
}

static bool holds_anything(const struct folder *folder) {
    return folder && folder->span_count > 0 && folder->spans[0]->page->count > 0;
}

/* `entry` ends in '/', and `parent` may be NULL. */
static bool shows_folder(struct names *names, const struct folder *parent, const char *entry) {
    char name[NAME_MAX + 1];
    *(char *)mempcpy(name, entry, strlen(entry) - 1) = '\0';
    struct known known;
    return parent && folder_know(&names->folders, parent, name, &known) &&
           known.kind == NAME_FOLDER;
}

/* Finds the log folder of the innermost table around a folder, from the listings at hand. */
static bool find_log(struct names *names, const char *prefix, struct buf *log) {
    size_t top = strlen(names->fetcher.source->prefix);
    for (size_t length = strlen(prefix) + 1; length-- > top;) {
        if (length > 0 && prefix[length - 1] != '/')
            continue;
        const struct folder *root = folders_find(&names->folders, prefix, length);
        for (size_t i = 0; i < format_count; i++) {
            if (!formats[i]->read)
                continue;
            buf_truncate(log, 0);
            buf_add(log, prefix, length);
            buf_add_text(log, formats[i]->markers[0]);
            if (shows_folder(names, root, formats[i]->markers[0]) ||
                holds_anything(find(names, log->data)))
                return true;
        }
    }
    return false;
}

bool names_never_changes(struct names *names, const char *prefix, const char *name) {
    if (names->fetcher.source->directory || !name_is_unique_data(name) || changes_often(prefix))
        return false;
    struct buf log = {0};
    bool in_table = find_log(names, prefix, &log);
    buf_free(&log);
    return in_table;
}

bool names_know(struct names *names, const char *prefix, const char *name, struct known *out,
                int64_t *expires_us) {
    const struct folder *folder = find(names, prefix);
    if (!folder || !folder_know(&names->folders, folder, name, out))
        return false;
    int64_t trust_us =
        out->kind == NAME_ABSENT ? absence_trust_us(names, prefix) : names_trust_us(names, prefix);
    if (out->kind == NAME_FILE && trust_us > 0 && names_never_changes(names, prefix, name))
        trust_us = MAX(trust_us, UNIQUE_FILE_TRUST_US);
    /* A folder that outlives its last file has a date in the future, which must not add trust. */
    int64_t now_us =
        out->at_us > names->folders.latest_us ? fetcher_date(&names->fetcher) : out->at_us;
    int64_t since_us = MIN(out->at_us, now_us);
    *expires_us = out->at_us < folder->doubted_us ? NEVER_US : since_us + trust_us;
    return true;
}

static void list_first_gap(struct names *names, const struct folder *folder) {
    int64_t oldest_us = fetcher_date(&names->fetcher) - MAX(names->ttl_us, UNIQUE_FILE_TRUST_US);
    const char *after = "";
    const struct span *span;
    while (after && (span = folder_span_after(folder, after)) && span->at_us >= oldest_us)
        after = span->page->last;
    if (after)
        fetch_page(&names->fetcher, folder->prefix, after, NULL, STORE_AHEAD);
}

static struct fetch *probe(struct names *names, struct folder *folder, const char *name,
                           bool was_file) {
    folder->recent_probes += !fetch_is_probing(folder, name);
    folder->probed_us = fetcher_date(&names->fetcher);
    return fetch_name(&names->fetcher, folder->prefix, name, was_file);
}

bool names_may_list_flat(struct names *names, const struct folder *folder) {
    return !names->fetcher.source->directory && names->ttl_us > 0 &&
           names->folders.latest_us - folder->flat.futile_us > FLAT_RETRY_US &&
           !changes_often(folder->prefix);
}

/* A tree that came in one page, and was then walked, is likely to be walked again. */
static bool renew_tree(struct names *names, const struct folder *folder) {
    return folder && folder->flat.whole && folder->flat.walked &&
           names_may_list_flat(names, folder) && fetch_flat(&names->fetcher, folder->prefix, "");
}

/* The request that will bring a folder's first page. */
static struct fetch *fetch_first_page(struct names *names, const char *prefix,
                                      const struct ask *ask) {
    const struct folder *folder = find(names, prefix);
    bool by_itself = ask->tried_flat || ask->strict || changes_often(prefix) ||
                     (folder && fetch_is_listing(folder));
    struct fetch *flat = by_itself ? NULL : fetch_find_flat(&names->fetcher, prefix);
    return flat ? flat : fetch_page(&names->fetcher, prefix, "", NULL, STORE_WAITED);
}

/* A lookup of a folder is nearly always followed by one in it, which then need not wait again. */
static void renew_subfolder(struct names *names, const char *prefix, const char *name) {
    struct buf inner = {0}, log = {0};
    buf_printf(&inner, "%s%s/", prefix, name);
    const struct folder *folder = find(names, inner.data);
    const struct span *span = folder && !folder->large ? folder_span_after(folder, "") : NULL;
    bool is_old = span && fetcher_date(&names->fetcher) - span->at_us > names->ttl_us;
    if (is_old && !fetch_find_flat(&names->fetcher, inner.data) && !renew_tree(names, folder) &&
        span->page->count <= CHEAP_PAGE_NAMES && !folder_is_job_scratch(inner.data) &&
        names->ttl_us > 0 && !find_log(names, prefix, &log))
        fetch_page(&names->fetcher, inner.data, "", NULL, STORE_AHEAD);
    buf_free(&inner);
    buf_free(&log);
}

/* One listing of a small folder answers for all its names; a large one is never listed for one. */
static struct fetch *fetch_for(struct names *names, const char *prefix, const char *name,
                               enum name_kind was, const struct ask *ask) {
    struct folder *folder = find(names, prefix);
    bool may_share = !ask->tried_flat && !ask->strict;
    if (may_share && was == NAME_FOLDER)
        renew_tree(names, folder);
    bool comes_flat = may_share && fetch_find_flat(&names->fetcher, prefix);
    if (!folder || (!folder->large && (comes_flat || !folder_span_of(folder, name))))
        return fetch_first_page(names, prefix, ask);

    /* To list one page, a directory has to read and sort all of the folder's names. */
    if (folder->large && names->fetcher.source->directory)
        return probe(names, folder, name, was == NAME_FILE);

    int64_t now_us = fetcher_date(&names->fetcher);
    if (now_us - folder->probed_us > brief_us(names))
        folder->recent_probes = 0;
    const struct span *span = folder_span_of(folder, name);
    if (span && span->page->count > CHEAP_PAGE_NAMES && was == NAME_FILE &&
        folder->recent_probes < HEADS_BEFORE_PAGE && !changes_often(prefix))
        return probe(names, folder, name, true);
    if (span && span->took_us < QUICK_PAGE_US) {
        bool inside = span->page->last && strncmp(name, span->page->last, strlen(name)) != 0;
        if (!folder->large || (page_find(span->page, name) && (inside || !span->page->last)))
            return fetch_page(&names->fetcher, prefix, span->page->after, NULL, STORE_WAITED);
    }
    bool page_pays = span && was == NAME_FILE && folder->recent_probes >= HEADS_BEFORE_PAGE &&
                     span->took_us < names_trust_us(names, prefix);
    if (page_pays ||
        (span && !folder->large && now_us - span->at_us > span->took_us + SLOW_PAGE_RETRY_US)) {
        fetch_page(&names->fetcher, prefix, span->page->after, NULL, STORE_AHEAD);
    } else if (folder->probe_hits >= PROBES_PER_PAGE && !changes_often(prefix)) {
        folder->probe_hits = 0;
        list_first_gap(names, folder);
    }
    return probe(names, folder, name, was == NAME_FILE);
}

/* Nothing is known of the folder, and a name with no extension is most likely a subfolder that the
 * next lookup is in. So a path takes one round trip for two of its names. */
static void guess_subfolder(struct names *names, const char *prefix, const char *name) {
    char *inner = xasprintf("%s%s/", prefix, name);
    if (!strchr(name, '.') && !names->fetcher.source->directory && names->ttl_us > 0 &&
        !changes_often(inner) && utf8_valid(name) && !find(names, inner) &&
        strlen(inner) <= names->fetcher.source->store->caps.longest_key &&
        !fetch_find_flat(&names->fetcher, inner))
        fetch_guessed_page(&names->fetcher, inner);
    free(inner);
}

void names_keep_fresh(struct names *names, const char *prefix) {
    const struct folder *folder = find(names, prefix);
    if (!folder || folder->large || folder->span_count != 1 || !LIST_EMPTY(&folder->fetches) ||
        names->fetcher.source->directory || folder_is_job_scratch(prefix))
        return;
    const struct span *span = folder->spans[0];
    int64_t now_us = fetcher_date(&names->fetcher);
    if (folder->written_us > span->at_us && now_us - folder->written_us < brief_us(names) &&
        now_us - span->at_us > brief_us(names) * 3 / 5 && span->took_us > 0 &&
        span->took_us < QUICK_PAGE_US)
        fetch_page(&names->fetcher, prefix, "", NULL, STORE_AHEAD);
}

int names_refresh(struct names *names, const char *prefix, const char *name, enum name_kind was,
                  struct ask *ask, bool has_old_answer) {
    bool is_unknown = !find(names, prefix);
    struct fetch *fetch = fetch_for(names, prefix, name, was, ask);
    if (is_unknown)
        guess_subfolder(names, prefix, name);
    if (was == NAME_FOLDER)
        renew_subfolder(names, prefix, name);
    return fetch_wait(fetch, ask, has_old_answer);
}

enum verdict { FRESH, FRESH_IF_LOG_IS_UNCHANGED, OUT_OF_DATE };

static bool is_recent(const struct names *names, const struct span *span, int64_t now_us) {
    return span->at_us >= span->memory.folder->doubted_us &&
           now_us - span->at_us <= absence_trust_us(names, span->memory.folder->prefix);
}

/* Data is written before the commit that names it. So a listing that was asked for after the log
 * was seen in its present state lacks nothing that the log names. */
static enum verdict judge_by_log(const struct names *names, const struct span *span,
                                 const struct folder *log, int64_t now_us) {
    if (!log || log->large || log->span_count == 0 || span->at_us < log->unchanged_since_us)
        return OUT_OF_DATE;
    return is_recent(names, log->spans[0], now_us) ? FRESH : FRESH_IF_LOG_IS_UNCHANGED;
}

static enum verdict judge(struct names *names, const struct span *span, int64_t now_us,
                          struct buf *log) {
    if (!span)
        return OUT_OF_DATE;
    if (is_recent(names, span, now_us))
        return FRESH;
    const struct folder *folder = span->memory.folder;
    if (span->at_us < folder->doubted_us || now_us - span->at_us > names->ttl_us ||
        now_us - folder->written_us < names->ttl_us || !folder->browsed ||
        changes_often(folder->prefix))
        return OUT_OF_DATE;
    if (!find_log(names, folder->prefix, log))
        return FRESH;
    return judge_by_log(names, span, find(names, log->data), now_us);
}

static struct span *span_after(const struct names *names, const char *prefix, const char *after) {
    const struct folder *folder = find(names, prefix);
    return folder ? folder_span_after(folder, after) : NULL;
}

bool names_need_listing(struct names *names, const char *prefix, const char *after) {
    struct buf log = {0};
    enum verdict verdict =
        judge(names, span_after(names, prefix, after), fetcher_date(&names->fetcher), &log);
    buf_free(&log);
    return verdict == OUT_OF_DATE;
}

int64_t names_plain_listing(struct names *names, const char *prefix, int64_t until_us) {
    const struct span *span = span_after(names, prefix, "");
    if (!span || span->page->last || span->memory.folder->facts || changes_often(prefix))
        return NEVER_US;
    struct buf log = {0};
    enum verdict verdict = judge(names, span, until_us, &log);
    buf_free(&log);
    return verdict == FRESH ? span->at_us : NEVER_US;
}

/* The sooner a table's log is seen, the sooner it can vouch for the table's other folders. */
static void watch_log(struct names *names, const char *prefix, struct buf *log) {
    if (names->ttl_us / 2 > BRIEF_TRUST_US && !changes_often(prefix) &&
        find_log(names, prefix, log) && !find(names, log->data))
        fetch_page(&names->fetcher, log->data, "", NULL, STORE_AHEAD);
}

int names_read(struct names *names, const char *prefix, const char *after,
               const struct bookmark *bookmark, int64_t opened_us, struct ask *ask,
               const struct span **out) {
    struct span *span = span_after(names, prefix, after);
    struct buf log = {0};
    enum verdict verdict = judge(names, span, opened_us, &log);
    int result = 0;
    *out = NULL;
    if (span && (verdict == FRESH || ask->store_is_silent)) {
        ask->store_is_silent = false;
        span->memory.folder->browsed = true;
        folders_touch(&names->folders, &span->memory);
        *out = span;
        names_keep_fresh(names, prefix);
    } else if (verdict == FRESH_IF_LOG_IS_UNCHANGED) {
        result =
            fetch_wait(fetch_page(&names->fetcher, log.data, "", NULL, STORE_WAITED), ask, true);
    } else {
        watch_log(names, prefix, &log);
        if (!*after && !ask->tried_flat)
            renew_tree(names, find(names, prefix));
        struct fetch *fetch =
            *after ? fetch_page(&names->fetcher, prefix, after, bookmark, STORE_WAITED)
                   : fetch_first_page(names, prefix, ask);
        result = fetch_wait(fetch, ask, span != NULL);
    }
    buf_free(&log);
    return result;
}

/* `length` leaves out a folder's '/'. */
static void note(struct names *names, const char *key, size_t length, const struct known *known,
                 bool written) {
    char *path = xstrndup(key, length);
    size_t prefix_length = key_folder_length(path);
    names->noted_us = fetcher_date(&names->fetcher);
    struct folder *folder = folders_get(&names->folders, path, prefix_length);
    if (written)
        folder->written_us = known->at_us;
    folder_add_fact(&names->folders, folder, path + prefix_length, known);
    folders_trim(&names->folders, folder);
    free(path);
}

/* Whether the folder that the key's first `length` bytes name is already known for longer. */
static bool lingers_past(const struct names *names, const char *key, size_t length,
                         int64_t until_us) {
    char *path = xstrndup(key, length);
    const struct folder *parent = folders_find(&names->folders, path, key_folder_length(path));
    const struct fact *fact = parent ? folder_fact(parent, key_name(path)) : NULL;
    free(path);
    return fact && fact->known.kind == NAME_FOLDER && fact->known.at_us > until_us;
}

/* The folders above a key exist, and no listing that is asked for before `until_us` says else. */
static void note_folders_above(struct names *names, const char *key, int64_t until_us) {
    struct known known = {.kind = NAME_FOLDER, .at_us = until_us};
    size_t length = key_folder_length(key);
    for (size_t end = strlen(names->fetcher.source->prefix); end < length; end++)
        if (key[end] == '/' && !lingers_past(names, key, end, until_us))
            note(names, key, end, &known, false);
}

static void note_change(struct names *names, const char *key, struct known known) {
    known.at_us = fetcher_date(&names->fetcher);
    note(names, key, strlen(key) - text_ends_with(key, "/"), &known, true);
    note_folders_above(names, key, known.at_us + (known.kind == NAME_ABSENT ? LINGER_US : 0));
}

void names_note_written(struct names *names, const struct object *object) {
    enum name_kind kind = text_ends_with(object->key, "/") ? NAME_FOLDER : NAME_FILE;
    note_change(names, object->key,
                (struct known){kind, object->etag, object->size, object->mtime_ms, 0});
}

static void set_marked(struct names *names, const char *key, int64_t at_us) {
    struct folder *folder = find(names, key);
    if (folder)
        folder->marked_us = at_us;
}

/* While its name was absent the folder had no keys, so that knowledge serves as its listing. */
void names_note_made(struct names *names, const char *key) {
    size_t length = key_folder_length(key);
    const struct folder *parent = folders_find(&names->folders, key, length);
    char *name = xstrndup(key + length, strlen(key + length) - 1);
    struct known known;
    if (parent && !find(names, key) && folder_know(&names->folders, parent, name, &known) &&
        known.kind == NAME_ABSENT && known.at_us >= parent->doubted_us) {
        struct folder *folder = folders_get(&names->folders, key, strlen(key));
        struct strings missing = {0};
        folder_add_page(&names->folders, folder, page_new_empty(), known.at_us, 0, &missing);
    }
    free(name);
    set_marked(names, key, fetcher_date(&names->fetcher));
    note_change(names, key, (struct known){.kind = NAME_FOLDER});
}

void names_note_unmarked(struct names *names, const char *key) {
    struct known known = {NAME_FOLDER, .at_us = fetcher_date(&names->fetcher) + EMPTIED_LINGER_US};
    note(names, key, strlen(key) - 1, &known, false);
    set_marked(names, key, NEVER_US);
    const struct span *span = span_after(names, key, "");
    if (span)
        span->page->has_marker = false;
}

static bool has_subfolder_past(const struct folder *folder, int64_t until_us) {
    const struct fact *fact = folder ? folder->facts : NULL;
    while (fact && fact->known.at_us <= until_us)
        fact = fact->hh.next;
    return fact != NULL;
}

/* The store has this folder, so those above it need stay only for others that it lacks. */
static void end_lingering_above(struct names *names, const char *key) {
    struct known known = {NAME_FOLDER, .at_us = fetcher_date(&names->fetcher) + LINGER_US};
    size_t top = strlen(names->fetcher.source->prefix);
    for (size_t length = key_folder_length(key);
         length > top && lingers_past(names, key, length - 1, known.at_us) &&
         !has_subfolder_past(folders_find(&names->folders, key, length), known.at_us);
         length = key_parent_length(key, length))
        note(names, key, length - 1, &known, false);
}

void names_note_marked(struct names *names, const char *key, enum folder_proof proof) {
    note_change(names, key, (struct known){.kind = NAME_FOLDER});
    if (proof == NOTHING_STORED) {
        names_doubt(names, key);
        return;
    }
    end_lingering_above(names, key);
    if (proof == MARKER_STORED)
        set_marked(names, key, fetcher_date(&names->fetcher));
}

bool names_was_last(struct names *names, const char *key) {
    const struct folder *folder = folders_find(&names->folders, key, key_folder_length(key));
    return !names->fetcher.source->directory && folder &&
           folder_is_emptied(&names->folders, folder);
}

void names_note_removed(struct names *names, const char *key) {
    note_change(names, key, (struct known){.kind = NAME_ABSENT});
    if (names_was_last(names, key))
        note_folders_above(names, key, fetcher_date(&names->fetcher) + EMPTIED_LINGER_US);
}

void names_note_reaped(struct names *names, const char *key) {
    fetcher_spoil_flat(&names->fetcher, key);
    const struct folder *folder = folders_find(&names->folders, key, key_folder_length(key));
    const char *name = key_name(key);
    struct known known;
    if (!folder || !*name || strlen(name) > NAME_MAX ||
        (folder_know(&names->folders, folder, name, &known) && known.kind == NAME_FOLDER))
        return;
    known = (struct known){.kind = NAME_ABSENT, .at_us = fetcher_date(&names->fetcher)};
    note(names, key, strlen(key), &known, false);
}

void names_doubt(struct names *names, const char *key) {
    fetcher_spoil_flat(&names->fetcher, key);
    struct folder *folder = folders_find(&names->folders, key, key_folder_length(key));
    if (folder)
        folder->doubted_us = fetcher_date(&names->fetcher);
}

void names_doubt_path(struct names *names, const char *key) {
    fetcher_spoil_flat(&names->fetcher, key);
    for (size_t length = key_folder_length(key) + 1; length-- > 0;) {
        struct folder *folder = folders_find(&names->folders, key, length);
        if (folder)
            folder->doubted_us = fetcher_date(&names->fetcher);
    }
}

void names_doubt_under(struct names *names, const char *prefix) {
    fetcher_spoil_flat(&names->fetcher, prefix);
    folders_doubt_all(&names->folders, prefix, fetcher_date(&names->fetcher));
}
