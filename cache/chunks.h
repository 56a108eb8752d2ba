/* cache/chunks.h: fetching by column: the chunk that is being read, and the same columns of the
 * next row groups and of the next files of the table or folder. */
#pragma once

#include "cache/index.h"
#include "cache/plan/columns.h"

/* How many row groups, and how many bytes of them, may still be fetched ahead. */
struct reach {
    uint32_t groups;
    uint64_t bytes;
};

/* What is being fetched ahead of one file's readers. */
struct chunks_ahead {
    struct span *early_reads; /* those that came while the footer was loading */
    size_t early_read_count;
    bool predicted, scanned;   /* it was fetched ahead of any reader; its data was read */
    struct reach first_groups; /* to fetch once its footer is loaded */
    struct reach next_files;   /* what a queued job is to fetch of the files after it */
    bool next_files_queued;
};

/* Learns from a read of a file whose footer is loaded, or saves it until it is. */
struct column_news chunks_observe(struct activity *activity, struct span read);
/* The footer's loading has ended, well or not. */
void chunks_note_footer(struct activity *activity);

/* What the reader will read of the chunk that the news names. It must name one. */
struct span chunks_current(const struct activity *activity, const struct column_news *news);
/* Fetches that chunk. */
void chunks_fetch_current(struct activity *activity, struct span read,
                          const struct column_news *news);
/* Fetches the columns in use from that chunk's row group on. */
void chunks_fetch_ahead(struct activity *activity, uint32_t reached);
