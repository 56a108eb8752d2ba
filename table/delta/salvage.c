#include "table/delta/salvage.h"

#include "base/mem.h"
#include "base/text.h"
#include "table/delta/changes.h"
#include "table/delta/legible.h"
#include "table/delta/read.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

struct salvage {
    struct format_scan *scan;
    struct faults *faults;
    struct prefetch *texts; /* the JSON files, in their order */
    struct hashes reported; /* each checkpoint repeats most of the one before */
    struct buf name;
};

static void report(void *context, const char *uri) {
    struct salvage *salvage = context;
    if (hashes_add(&salvage->reported, XXH3_64bits(uri, strlen(uri))) &&
        delta_resolve_loosely(salvage->scan, uri, &salvage->name))
        salvage->scan->sink->reference(salvage->scan,
                                       &(struct format_ref){.name = buf_text(&salvage->name),
                                                            .kind = REF_DATA,
                                                            .first = FORMAT_UNSET,
                                                            .last = FORMAT_UNSET,
                                                            .dropped_ms = FORMAT_OPEN});
}

static bool is_json(const struct delta_file *file) {
    return file->is.kind == FILE_DRAFT || text_ends_with(file->name, ".json");
}

static void search_json(struct salvage *salvage, const struct delta_file *file) {
    struct buf rest = {0};
    size_t length = 1;
    for (uint64_t left = file->object.size;
         left > 0 && length > 0 && faults_allow_more(salvage->faults); left -= length) {
        const char *bytes = NULL;
        struct err fault;
        if (prefetch_next(salvage->texts, &bytes, &length, &fault) < 0)
            faults_note(salvage->faults, &fault);
        else
            delta_legible_json(&rest, bytes, length, (struct delta_finds){report, salvage});
    }
    buf_free(&rest);
}

static void search_parquet(struct salvage *salvage, const struct delta_file *file) {
    struct delta_source source = {salvage->scan, file};
    struct parquet_input input = delta_parquet_input(&source);
    struct err fault;
    if (delta_legible_parquet(&input, (struct delta_finds){report, salvage}, &fault) < 0)
        faults_note(salvage->faults, &fault);
}

void delta_salvage(struct format_scan *scan, const struct delta_log *log,
                   const struct delta_state *state, bool replayed, struct faults *faults) {
    struct salvage salvage = {
        .scan = scan, .faults = faults, .texts = prefetch_new(scan->store, scan->priority)};
    size_t total = log->file_count + log->draft_count, count = 0;
    const struct delta_file **files = xcalloc(total + 1, sizeof(const struct delta_file *));
    for (size_t i = 0; i < total && faults_allow_more(faults); i++) {
        const struct delta_file *file =
            i < log->file_count ? &log->files[i] : &log->drafts[i - log->file_count];
        if (file->is.kind == FILE_CHECKSUM || delta_state_has_seen(state, file) ||
            (replayed && !is_json(file)))
            continue;
        files[count++] = file;
        if (is_json(file))
            prefetch_add(salvage.texts, &file->object, 0, file->object.size);
    }
    for (size_t i = 0; i < count && faults_allow_more(faults); i++) {
        struct err fault;
        if (scan->sink->step(scan, i, count, &fault) < 0) {
            faults_note(faults, &fault);
            break;
        }
        (is_json(files[i]) ? search_json : search_parquet)(&salvage, files[i]);
    }
    prefetch_free(salvage.texts);
    hashes_free(&salvage.reported);
    buf_free(&salvage.name);
    free(files);
}
