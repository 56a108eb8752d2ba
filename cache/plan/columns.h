/* cache/plan/columns.h: works out from reads which columns a query uses, and how many row groups to
 * fetch ahead of it. No I/O and no lock.
 *
 * The reads are the kernel's, and not the engine's: they start on a page boundary (under mmap, a
 * few pages early), and run on by up to 256 KiB into chunks that nobody wants. So a chunk counts as
 * entered only when a read jumps into it, or gets deeper into it than the kernel would alone. */
#pragma once

#include "cache/plan/layout.h"

enum { RECENT_READS = 128, GUESSED_GROUPS = 4 };
#define NO_CHUNK UINT32_MAX

/* What the present query has read of one file. */
struct file_marks {
    uint8_t *chunks;
    bool *groups, *columns;
    uint32_t columns_read;
    uint64_t read_ends[RECENT_READS];
    unsigned reads;
    bool begun; /* something other than the footer was read */
};

void file_marks_init(struct file_marks *marks, const struct layout *layout);
void file_marks_free(struct file_marks *marks);

struct column_use {
    uint8_t chunks; /* read lately; halved from time to time */
    bool seen;      /* one was read at some time */
    bool certain;   /* one of them was entered, and read past its middle */
    bool steady;    /* it has been read in most row groups, and has not fallen far behind since */
    /* How far the reads that take a chunk's first and last byte reach outside it. */
    uint32_t before, after;
    uint32_t guess; /* where the run that starts here is taken to end; see columns_guess() */
};

/* What queries have lately read of the files of one table or folder. `{0}` is a new one. */
struct column_scan {
    uint64_t schema;
    struct column_use *columns;
    uint32_t count, certain_count;
    uint8_t most_chunks;
    bool second_round; /* a row group was begun since the last new column */
    bool paused;       /* the caller sets it when the reads have stopped for a while */
    bool interleaves;  /* the engine goes round a row group's long chunks, page by page */
    unsigned depth;    /* row groups to fetch ahead */
    uintptr_t guessed[GUESSED_GROUPS]; /* by columns_guess(), each as its chunks' address */
};

void column_scan_free(struct column_scan *scan);

struct column_news {
    uint32_t chunk;   /* the one that the read is for, or NO_CHUNK */
    uint32_t reached; /* the chunk in which `progress` was made */
    bool jumped;      /* into the chunk, from elsewhere */
    bool progress;    /* a chunk was entered or got through: time to look ahead */
};

/* `knows_footer`: the reader has read the footer, so a read at offset 0 is for the first column. */
struct column_news columns_observe(struct column_scan *scan, struct file_marks *marks,
                                   const struct layout *layout, struct span read,
                                   bool knows_footer);

uint32_t columns_in_use(const struct column_scan *scan);
/* Whether the query is expected to read this chunk, and has not begun to. */
bool columns_expect(const struct column_scan *scan, const struct file_marks *marks,
                    const struct layout *layout, uint32_t chunk);
/* What the kernel will ask for when the engine reads the chunk. It may pass the file's end. */
struct span columns_extent(const struct column_scan *scan, const struct layout *layout,
                           uint32_t chunk);

/* From `first` up to, and without, `end`. */
struct column_run {
    uint32_t first, end;
};

/* For a query that has read the first few columns and no other, or many neighbours of this chunk's:
 * which it should be assumed to read in the chunk's row group. Else none. Only the first few row
 * groups get more than it has read, and they settle it. */
struct column_run columns_guess(struct column_scan *scan, const struct layout *layout,
                                uint32_t chunk);
/* Whether such a query may still be opening one column after another. To fetch later row groups
 * meanwhile would take a request for each column. */
bool columns_unsettled(const struct column_scan *scan, const struct layout *layout);
