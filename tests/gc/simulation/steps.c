#include "tests/gc/simulation/steps.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "tests/gc/simulation/checks.h"
#include "tests/gc/simulation/format.h"
#include "tests/gc/simulation/hosts.h"
#include "tests/gc/simulation/model.h"
#include "tests/gc/simulation/rules.h"
#include "tests/gc/simulation/writers.h"

#define START_MS INT64_C(1893456000000) /* 2030 */
/* No pass lasts as long as any trash, or as a writer's margin in may_name(). */
#define LONGEST_PASS_MS (6 * HOUR_MS)

enum { REST_ROUNDS = 8 };

/* NULL if it chose one that is in a pass. */
static struct sim_host *idle_host(struct sim *sim) {
    struct sim_host *host = &sim->hosts[sim_below(sim, SIM_HOSTS)];
    return sim_host_is_busy(host) ? NULL : host;
}

static void pass_time(struct sim *sim, int64_t ms) {
    sim->now_ms += ms;
    sim_tell(sim, "%s have passed", format_duration(ms / SECOND_MS * SECOND_MS).text);
}

static void wait_a_while(struct sim *sim) {
    static const int64_t longest[] = {2 * MINUTE_MS, 2 * HOUR_MS, 2 * DAY_MS, 8 * DAY_MS,
                                      8 * DAY_MS,    16 * DAY_MS, 16 * DAY_MS};
    int64_t ms = sim_one_in(sim, 30) ? 120 * DAY_MS : SIM_CHOOSE(sim, longest);
    pass_time(sim, ms / 4 + (int64_t)rng_below(&sim->rng, ms * 3 / 4));
}

static void run_tarn(struct sim *sim) {
    struct sim_host *host = idle_host(sim);
    if (!host)
        return;
    struct sim_hazards hazards = {0};
    hazards.fault_odds = sim_one_in(sim, 5) ? 10 + sim_below(sim, 60) : 0;
    hazards.kill_odds = sim_one_in(sim, 6) ? 20 + sim_below(sim, 60) : 0;
    hazards.meddle_odds = sim_one_in(sim, 3) ? 5 + sim_below(sim, 30) : 0;
    if (sim_one_in(sim, 2)) {
        sim_reap(host, sim_one_in(sim, 2), hazards);
        return;
    }
    const struct sim_table *table = sim_any_table(sim);
    bool one_table = table && text_starts_with(table->root, host->prefix) && sim_one_in(sim, 2);
    sim_vacuum(host, one_table ? table->root : host->prefix, hazards);
}

static void pause_host(struct sim *sim) {
    const struct sim_pass *first = sim->pass;
    while (first->outer)
        first = first->outer;
    int64_t ms = sim_below(sim, sim_one_in(sim, 2) ? 3 * MINUTE_MS : 2 * HOUR_MS);
    if (sim->now_ms + ms < first->began_ms + LONGEST_PASS_MS)
        pass_time(sim, ms);
}

/* One of the two clocks may be ahead, and never both. */
static void set_clocks(struct sim *sim) {
    static const int64_t skews[] = {0, 2 * MINUTE_MS, 3 * HOUR_MS, 4 * DAY_MS, 30 * DAY_MS};
    struct sim_host *host = idle_host(sim);
    int64_t skew_ms = SIM_CHOOSE(sim, skews);
    bool ahead = !sim_one_in(sim, 3);
    host->skew_ms = ahead ? skew_ms : -skew_ms;
    host->reply_skew_ms = host->skew_ms <= 0 && sim_one_in(sim, 2) ? SIM_CHOOSE(sim, skews) : 0;
    sim_tell(sim, "host %d's clock is %s %s, and the store's replies to it are %s ahead", host->id,
             format_duration(skew_ms).text, ahead ? "ahead" : "behind",
             format_duration(host->reply_skew_ms).text);
}

static void restart_host(struct sim *sim) {
    struct sim_host *host = idle_host(sim);
    bool loses_index = !sim_one_in(sim, 3);
    sim_tell(sim, "host %d %s", host->id, loses_index ? "loses its index" : "restarts");
    if (loses_index)
        sim_host_lose_index(host);
    else
        sim_host_stop(host);
}

static void open_files(struct sim *sim) {
    struct sim_host *host = idle_host(sim);
    host->open = (struct sim_set){0};
    for (int id = 0; id < sim->file_count; id++)
        if (sim_one_in(sim, 6) && sim_in_place(sim, sim->files[id])) {
            sim_add(&host->open, id);
            sim->files[id]->opened = true;
        }
    sim_tell(sim, "host %d has %d file(s) open", host->id, sim_count(&host->open));
}

/* What a clone needs cannot be known once the clone's own record of it is lost. */
static void damage(struct sim *sim, struct sim_table *table) {
    struct sim_set live = sim_live(table);
    int id = sim_one_in(sim, 3) ? sim_pick(sim, &live) : -1;
    const struct sim_file *file = id < 0 ? NULL : sim->files[id];
    if (file && file->owner == table && sim_in_place(sim, file) && sim_copies(sim, file) == 0)
        sim_damage(sim, table, file->key, NULL);
    else
        table->format->damage(sim, table, sim_borrows(sim, table));
}

static void set_access(struct sim *sim, struct sim_table *table, enum sim_access access) {
    static const char *const words[] = {[SIM_READABLE] = "may be read again",
                                        [SIM_NO_READS] = "may not be read",
                                        [SIM_NO_LISTING] = "may not be read or listed"};
    table->access = access;
    sim_tell(sim, "%s %s", table->root, words[access]);
}

/* True if anything was wrong with it. */
static bool mend(struct sim *sim, struct sim_table *table) {
    bool wrong = table->damage.key || table->access != SIM_READABLE;
    if (table->damage.key)
        sim_repair(sim, table);
    if (table->access != SIM_READABLE)
        set_access(sim, table, SIM_READABLE);
    return wrong;
}

static bool is_sound(const struct sim_table *table) {
    return sim_stands(table) && !table->damage.key && table->access == SIM_READABLE &&
           sim_count(&table->to_copy) == 0;
}

/* A search skips a folder that it may not list. So a clone there is safe only if a vacuum of each
 * of its sources has run while the index knew it. */
static void hide_clone(struct sim *sim) {
    struct sim_table *clone = NULL;
    for (int i = 0; i < sim->table_count; i++)
        if (is_sound(sim->tables[i]) && sim_borrows(sim, sim->tables[i]))
            clone = sim->tables[i];
    if (!clone)
        return;
    struct sim_set needs = sim_needs(sim, clone, SIM_NEVER), sources = {0};
    SIM_EACH (id, &needs) {
        const struct sim_table *owner = sim->files[id]->owner;
        if (!is_sound(owner))
            return;
        if (owner != clone)
            sim_add(&sources, owner->id);
    }
    sim_vacuum(&sim->hosts[0], clone->root, (struct sim_hazards){0});
    set_access(sim, clone, SIM_NO_LISTING);
    SIM_EACH (id, &sources)
        sim_vacuum(&sim->hosts[0], sim->tables[id]->root, (struct sim_hazards){0});
}

static void break_or_mend(struct sim *sim) {
    struct sim_table *table = sim_any_table(sim);
    if (!table || mend(sim, table) || sim_count(&table->to_copy) > 0)
        return;
    if (sim_one_in(sim, 3))
        set_access(sim, table, SIM_NO_READS);
    else
        damage(sim, table);
}

static const struct step {
    void (*take)(struct sim *sim);
    unsigned weight;         /* between passes */
    unsigned weight_in_pass; /* between two requests of a pass */
    bool writes;
} steps[] = {
    {sim_create, 3, 1, true},      {sim_commit, 16, 6, true},     {sim_stall, 6, 2, true},
    {sim_resume, 6, 4, true},      {sim_restore, 5, 12, true},    {sim_clone, 6, 8, true},
    {sim_tidy, 9, 4, true},        {sim_copy_in, 3, 2, true},     {sim_drop, 2, 1, true},
    {sim_add_foreign, 4, 1, true}, {wait_a_while, 20, 0, false},  {pause_host, 0, 4, false},
    {run_tarn, 16, 3, false},      {set_clocks, 3, 0, false},     {restart_host, 3, 0, false},
    {open_files, 2, 0, false},     {sim_retry, 2, 8, true},       {break_or_mend, 4, 0, false},
    {hide_clone, 3, 0, false},     {sim_store_rule, 2, 0, false},
};

static unsigned weight_of(const struct sim *sim, size_t index) {
    const struct step *step = &steps[index];
    if ((step->writes && !sim_has_room(sim)) || sim_has(&sim->omitted, (int)index))
        return 0;
    return sim->pass ? step->weight_in_pass : step->weight;
}

static void take_step(struct sim *sim) {
    unsigned total = 0;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        total += weight_of(sim, i);
    size_t index = 0;
    for (unsigned left = sim_below(sim, total); left >= weight_of(sim, index); index++)
        left -= weight_of(sim, index);
    steps[index].take(sim);
    sim_check_world(sim);
}

/* A seed that lacks some kinds of step has more of the others. */
static void omit_steps(struct sim *sim) {
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].take != run_tarn && steps[i].take != wait_a_while &&
            (sim_one_in(sim, 4) || (steps[i].take == sim_copy_in && sim->may_shorten)))
            sim_add(&sim->omitted, (int)i);
}

/* Much falls due at once, and others are busy while it goes. */
static void rush(struct sim *sim) {
    pass_time(sim, 15 * DAY_MS);
    struct sim_host *host = idle_host(sim);
    sim_vacuum(host, host->prefix, (struct sim_hazards){.meddle_odds = 11});
    sim_check_world(sim);
}

/* Nobody mends a table for longer than any trash lasts, and a host with no index works on. */
static void neglect(struct sim *sim) {
    bool any = false;
    for (int i = 0; i < sim->table_count; i++)
        any |= sim_stands(sim->tables[i]) && !is_sound(sim->tables[i]);
    const struct sim_table *table = sim_any_table(sim);
    if (!any || !is_sound(table))
        return;
    for (int count = 0; count < 4 && sim_has_room(sim); count++)
        (count < 3 ? sim_commit : sim_tidy)(sim);
    sim_tell(sim, "host 0 loses its index");
    sim_host_lose_index(&sim->hosts[0]);
    for (int round = 0; round < 2; round++) {
        pass_time(sim, 15 * DAY_MS);
        sim_vacuum(&sim->hosts[0], table->root, (struct sim_hazards){0});
        sim_check_world(sim);
    }
}

/* Invariant 3. Host 0 has the whole bucket, and runs either commands or a reaper. */
static void rest(struct sim *sim) {
    sim_tell(sim, "the writers rest");
    for (int i = 0; i < sim->table_count; i++)
        if (sim_stands(sim->tables[i])) {
            mend(sim, sim->tables[i]);
            sim_wind_up(sim, sim->tables[i]);
        }
    struct sim_host *host = &sim->hosts[0];
    host->skew_ms = host->reply_skew_ms = 0;
    host->open = (struct sim_set){0};
    bool by_reaper = sim_one_in(sim, 4);
    pass_time(sim, 80 * DAY_MS);
    for (int round = 0; round < REST_ROUNDS && !sim->failed; round++) {
        pass_time(sim, 15 * DAY_MS);
        if (by_reaper && round == REST_ROUNDS / 2)
            sim_keep_searching(host);
        if (by_reaper)
            sim_reap(host, true, (struct sim_hazards){0});
        else
            sim_vacuum(host, host->prefix, (struct sim_hazards){0});
        sim_check_world(sim);
        if (!sim_find_garbage(sim) && !sim_find_late(sim))
            return;
    }
    if (sim_find_late(sim))
        sim_fail(sim, "invariant 1: %s is needed, and still in the trash", sim_find_late(sim));
    if (sim->failed)
        return;
    sim_ask_why(host, sim_find_garbage(sim));
    sim_fail(sim, "invariant 3: %s is still there", sim_find_garbage(sim));
}

void sim_run(struct sim *sim, const char *folder) {
    static const char *const sources[] = {"", SIM_LAKE, SIM_LAKE, SIM_FIRST_ROOT, SIM_FIRST_ROOT};
    sim->now_ms = START_MS;
    sim->meddle = take_step;
    sim->bucket.page_size = sim_one_in(sim, 6) ? 3 + sim_below(sim, 20) : 1000;
    sim->bucket.conditional_deletes = sim_one_in(sim, 2);
    sim->may_shorten = sim_one_in(sim, 2);
    for (int i = 0; i < SIM_HOSTS; i++)
        sim_host_init(sim, i, folder, i == 0 ? "" : SIM_CHOOSE(sim, sources));
    omit_steps(sim);

    sim_create(sim);
    unsigned count = sim_one_in(sim, 50) ? 100 + sim_below(sim, 100) : 12 + sim_below(sim, 28);
    for (; count > 0 && !sim->failed; count--)
        take_step(sim);
    if (sim_one_in(sim, 2))
        rush(sim);
    neglect(sim);
    rest(sim);

    for (int i = 0; i < SIM_HOSTS; i++)
        sim_host_free(&sim->hosts[i]);
    sim_free_world(sim);
}
