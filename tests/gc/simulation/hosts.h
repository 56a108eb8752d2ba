/* tests/gc/simulation/hosts.h: the machines that run Tarn, with default options. */
#pragma once

#include "tests/gc/simulation/world.h"

/* What a pass may meet: one request in so many, or none for 0. */
struct sim_hazards {
    unsigned fault_odds, kill_odds, meddle_odds;
};

/* Its state folder is in `folder`. Tarn starts there when it is first needed. */
void sim_host_init(struct sim *sim, int id, const char *folder, const char *prefix);
/* Ends Tarn, and removes the state folder. */
void sim_host_free(struct sim_host *host);

void sim_host_stop(struct sim_host *host);
void sim_host_lose_index(struct sim_host *host);
bool sim_host_is_busy(const struct sim_host *host);

/* `tarn vacuum` of a prefix within the host's source. */
void sim_vacuum(struct sim_host *host, const char *prefix, struct sim_hazards hazards);
/* A reaper's turn: it searches, and passes over one of the roots that it finds, or over `all`. */
void sim_reap(struct sim_host *host, bool all, struct sim_hazards hazards);
/* Searches until even a folder that has long held no table has been listed again. */
void sim_keep_searching(struct sim_host *host);

/* Adds to the story what `tarn why` says of the key. */
void sim_ask_why(struct sim_host *host, const char *key);
