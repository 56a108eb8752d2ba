#include "tests/gc/simulation/world.h"

#include "base/mem.h"
#include "base/units.h"

#include <assert.h>
#include <stdio.h>

unsigned sim_below(struct sim *sim, unsigned bound) {
    return (unsigned)rng_below(&sim->rng, bound);
}

bool sim_one_in(struct sim *sim, unsigned odds) {
    return odds > 0 && sim_below(sim, odds) == 0;
}

int sim_pick(struct sim *sim, const struct sim_set *set) {
    int count = sim_count(set);
    int member = sim_next(set, 0);
    for (unsigned skip = count ? sim_below(sim, count) : 0; skip > 0; skip--)
        member = sim_next(set, member + 1);
    return member;
}

struct sim_uuid sim_uuid(struct sim *sim) {
    struct sim_uuid uuid = {"xxxxxxxx-xxxx-4xxx-axxx-xxxxxxxxxxxx"};
    for (char *c = uuid.text; *c; c++)
        if (*c == 'x')
            *c = "0123456789abcdef"[sim_below(sim, 16)];
    return uuid;
}

__attribute__((format(printf, 3, 0))) static void add_line(struct sim *sim, const char *label,
                                                           const char *fmt, va_list arguments) {
    if (sim->failed)
        return;
    char line[1024];
    vsnprintf(line, sizeof line, fmt, arguments);
    int depth = 0;
    for (const struct sim_pass *pass = sim->pass; pass; pass = pass->outer)
        depth++;
    buf_printf(&sim->story, "%s %*s%s%s\n", format_time(sim->now_ms).text, 2 * depth, "", label,
               line);
}

void sim_tell(struct sim *sim, const char *fmt, ...) {
    va_list arguments;
    va_start(arguments, fmt);
    add_line(sim, "", fmt, arguments);
    va_end(arguments);
}

void sim_fail(struct sim *sim, const char *fmt, ...) {
    va_list arguments;
    va_start(arguments, fmt);
    add_line(sim, "FAILED: ", fmt, arguments);
    va_end(arguments);
    sim->failed = true;
}

struct sim_file *sim_write(struct sim *sim, struct sim_table *owner, enum sim_kind kind,
                           struct buf *content, const char *fmt, ...) {
    char key[512];
    va_list arguments;
    va_start(arguments, fmt);
    vsnprintf(key, sizeof key, fmt, arguments);
    va_end(arguments);

    assert(sim->file_count < SIM_SET_SIZE);
    sim->now_ms += 1 + sim_below(sim, 400);
    struct sim_file *file = xmalloc(sizeof *file);
    *file = (struct sim_file){.id = sim->file_count,
                              .key = xstrdup(key),
                              .kind = kind,
                              .owner = owner,
                              .mtime_ms = sim->now_ms};
    sim->files[sim->file_count++] = file;
    if (content) {
        file->content = *content;
        *content = (struct buf){0};
    } else {
        buf_printf(&file->content, "the rows of file %d", file->id);
    }
    if (owner && owner->staging)
        sim_add(&owner->to_copy, file->id);
    else
        sim_place(sim, file);
    return file;
}

void sim_place(struct sim *sim, struct sim_file *file) {
    struct sim_object *replaced = sim_bucket_find(&sim->bucket, file->key);
    if (replaced && replaced->file && replaced->file != file)
        replaced->file->withdrawn = true;
    sim_bucket_put(&sim->bucket, file->key, file->content.data, file->content.length,
                   file->mtime_ms)
        ->file = file;
    file->withdrawn = false;
    if (sim->verbose)
        sim_tell(sim, "  writes %s", file->key);
}

void sim_withdraw(struct sim *sim, struct sim_file *file) {
    if (sim_in_place(sim, file))
        sim_bucket_remove(&sim->bucket, file->key);
    file->withdrawn = true;
    if (sim->verbose)
        sim_tell(sim, "  removes %s", file->key);
}

bool sim_in_place(const struct sim *sim, const struct sim_file *file) {
    const struct sim_object *object = sim_bucket_find(&sim->bucket, file->key);
    return object && object->file == file;
}

size_t sim_copies(const struct sim *sim, const struct sim_file *file) {
    size_t count = 0;
    for (size_t i = 0; i < sim->bucket.count; i++)
        count += sim->bucket.objects[i]->file == file;
    return count - sim_in_place(sim, file);
}

void sim_free_world(struct sim *sim) {
    sim_bucket_free(&sim->bucket);
    for (int i = 0; i < sim->file_count; i++) {
        free(sim->files[i]->key);
        buf_free(&sim->files[i]->content);
        free(sim->files[i]);
    }
    for (int i = 0; i < sim->table_count; i++) {
        free(sim->tables[i]->state);
        free(sim->tables[i]->versions);
        free(sim->tables[i]->damage.key);
        free(sim->tables[i]);
    }
}
