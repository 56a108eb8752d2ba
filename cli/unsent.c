#include "cli/unsent.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "cli/target.h"
#include "fs/write/write.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *path_of(const struct job *job, const struct unsent *file) {
    return file->key + strlen(job->source->prefix);
}

/* NULL if its bytes could not be kept. */
static char *kept_at(const char *state_dir, const struct unsent *file) {
    char *path = unsent_data_path(state_dir, file);
    if (!path || access(path, F_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static json_t *file_json(const struct job *job, const char *state_dir, const struct unsent *file) {
    char *kept = kept_at(state_dir, file);
    json_t *object =
        json_pack("{s:o, s:o, s:o, s:o, s:b}", "path", json_text(path_of(job, file)), "bytes",
                  json_count(file->size), "error", json_text(file->reason), "kept_at",
                  json_text(kept), "conflict", file->kind == UNSENT_CONFLICT);
    free(kept);
    return object;
}

static void print_file(const struct job *job, const char *state_dir, const struct unsent *file,
                       FILE *out) {
    char *kept = kept_at(state_dir, file);
    print_line(out, "Not stored: %s (%s): %s", path_of(job, file), format_size(file->size).text,
               file->reason);
    print_line(out, "  %s%s", kept ? "kept at " : "its bytes could not be kept", kept ? kept : "");
    free(kept);
}

json_t *unsent_as_json(const struct job *job) {
    struct unsent_list list = {0};
    fs_list_unsent(job->daemon->fs, &list);
    json_t *array = json_array();
    for (size_t i = 0; i < list.count; i++)
        json_array_append_new(array,
                              file_json(job, job->daemon->options.state_dir, &list.items[i]));
    unsent_list_free(&list);
    return array;
}

size_t unsent_print(const struct job *job, FILE *out) {
    const struct daemon_options *options = &job->daemon->options;
    struct unsent_list list = {0};
    fs_list_unsent(job->daemon->fs, &list);
    size_t failed = 0;
    for (size_t i = 0; i < list.count; i++) {
        print_file(job, options->state_dir, &list.items[i], out);
        failed += list.items[i].kind != UNSENT_CONFLICT;
    }
    if (list.count > 0)
        print_line(out, "Run 'tarn unsent %s' with --send or --discard.", options->fs.source_name);
    unsent_list_free(&list);
    return failed;
}

struct settling {
    struct job *job;
    char *state_dir;
    struct writer *writer; /* for --send */
    struct strings left;   /* the keys of the failed files that have not been settled */
    json_t *settled, *unsent;
};

static int settle(struct settling *settling, const struct unsent *file, struct err *err) {
    const struct job *job = settling->job;
    if (settling->writer &&
        writer_send_unsent(settling->writer, settling->state_dir, file, &settling->left, err) < 0)
        return -1;
    if (unsent_remove(settling->state_dir, file, err) < 0)
        return -1;
    if (job->daemon)
        fs_forget_unsent(job->daemon->fs, file);
    return 0;
}

static bool is_chosen(const struct job *job, const struct unsent *file) {
    return text_starts_with(file->key, job->request.prefix) ||
           text_equal(file->key, job->keys->items[0]);
}

static void visit(struct settling *settling, const struct unsent *file) {
    const struct job *job = settling->job;
    const struct settings *settings = job->settings;
    struct unsent shown = *file;
    struct err err;
    if (settings->send || settings->discard) {
        if (settle(settling, file, &err) == 0) {
            json_array_append_new(settling->settled, json_text(path_of(job, file)));
            if (!settings->json)
                print_line(job->out, "%s %s", settings->send ? "Sent" : "Discarded",
                           path_of(job, file));
            return;
        }
        shown.reason = err.msg;
    }
    if (file->kind != UNSENT_CONFLICT)
        strings_add(&settling->left, file->key);
    json_array_append_new(settling->unsent, file_json(job, settling->state_dir, &shown));
    if (!settings->json)
        print_file(job, settling->state_dir, &shown, job->out);
}

/* Data goes before the commits and markers that speak of it. */
static int compare_files(const void *a, const void *b) {
    const char *one = ((const struct unsent *)a)->key, *other = ((const struct unsent *)b)->key;
    int order = key_info(one).publishes - key_info(other).publishes;
    return order ? order : strcmp(one, other);
}

static int visit_all(struct settling *settling, struct unsent_list *list) {
    const struct job *job = settling->job;
    const struct settings *settings = job->settings;
    if (list->count > 0)
        qsort(list->items, list->count, sizeof *list->items, compare_files);
    for (size_t i = 0; i < list->count; i++)
        if (is_chosen(job, &list->items[i]))
            visit(settling, &list->items[i]);
        else if (list->items[i].kind != UNSENT_CONFLICT)
            strings_add(&settling->left, list->items[i].key);
    size_t left = json_array_size(settling->unsent);
    if (settings->json)
        json_print(job->out, json_pack("{s:O, s:O}", "settled", settling->settled, "unsent",
                                       settling->unsent));
    else if (left + json_array_size(settling->settled) == 0)
        print_line(job->out, "No unsent files.");
    return left > 0 && (settings->send || settings->discard) ? EXIT_FAILED : EXIT_DONE;
}

static int work(struct job *job, struct err *err) {
    const struct settings *settings = job->settings;
    struct settling settling = {
        .job = job,
        .state_dir = job->daemon ? xstrdup(job->daemon->options.state_dir)
                                 : state_folder(settings, job->source->store),
        .settled = json_array(),
        .unsent = json_array(),
    };
    struct unsent_list list = {0};
    char *staging_dir = staging_folder(settings, settling.state_dir);
    int rc = 0;
    if (job->daemon)
        fs_list_unsent(job->daemon->fs, &list);
    else
        rc = unsent_load(settling.state_dir, job->source->store, "", &list, err);
    if (rc == 0 && settings->send && list.count > 0)
        rc = writer_open(&settling.writer, staging_dir, job->source, NULL, job->clock, err);
    if (rc == 0)
        rc = visit_all(&settling, &list);
    writer_close(settling.writer);
    unsent_list_free(&list);
    strings_free(&settling.left);
    json_decref(settling.settled);
    json_decref(settling.unsent);
    free(settling.state_dir);
    free(staging_dir);
    return rc;
}

static int start(const struct invocation *invocation, struct err *err) {
    if (invocation->settings.send && invocation->settings.discard)
        return err_set(err, ERR_USAGE, "--send rules out --discard; drop one of them");
    return target_run(invocation, err);
}

const struct command unsent_command = {
    .name = "unsent",
    .usage = "TARGET",
    .summary = "list, send or discard the files whose upload failed",
    .description =
        "Lists the files at or under TARGET that were closed on this host but never reached the "
        "store, and where their bytes are kept. --send uploads each, unless another client has "
        "written its key since; --discard drops it. Exits with 1 if a file is left after either.",
    .groups = GROUP_ALL | GROUP_STORE | GROUP_ANY_COMMAND | GROUP_REPORT | ONLY_UNSENT,
    .least_arguments = 1,
    .most_arguments = 1,
    .reads_no_table = true,
    .start = start,
    .work = work,
};
