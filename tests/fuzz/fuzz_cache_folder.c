/* All that is parsed from the cache folder: a file's name, a block's header and pieces, and the
 * saved order. Only bytes that carry the right checksum may be accepted. */
#include "base/file.h"
#include "base/mem.h"
#include "cache/disk/folder.h"
#include "tests/support/unit.h"

#include <fcntl.h>
#include <unistd.h>

static const struct block_id ID = {1, 2, 3};
static char *folder_path;

static void remove_folder(void) {
    temp_folder_remove(folder_path);
}

static int open_folder(void) {
    if (!folder_path) {
        folder_path = temp_folder_new();
        atexit(remove_folder);
    }
    return open(folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void try_as_name(const uint8_t *data, size_t size) {
    char *name = xstrndup((const char *)data, size);
    struct block_id id;
    if (block_file_parse_name(name, &id) && strchr(name, '/'))
        abort();
    free(name);
}

/* The seeds' pieces hold nothing but 'x'. */
static void read_block(int folder, const struct block_map *map) {
    struct piece_pool *pool = piece_pool_new();
    struct piece *pieces[BLOCK_PIECES] = {0};
    for (unsigned i = 0; i < BLOCK_PIECES; i++)
        if (map->pieces & piece_bit(i))
            pieces[i] = piece_new(pool, piece_length(map->length, i));
    bool accepted = block_file_read(folder, &ID, map, pieces) == 0;
    for (unsigned i = 0; i < BLOCK_PIECES; i++) {
        for (uint32_t at = 0; accepted && pieces[i] && at < pieces[i]->length; at++)
            if (pieces[i]->bytes[at] != 'x')
                abort();
        piece_release(pieces[i]);
    }
    piece_pool_free(pool);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_as_name(data, size);
    int folder = open_folder();
    struct block_map map;
    write_file(folder_path, block_file_name(&ID).text, data, size);
    if (block_file_inspect(folder, &ID, &map) == 0)
        read_block(folder, &map);

    size_t count;
    write_file(folder_path, "order", data, size);
    free(cache_order_load(folder, 100, &count));
    if (count * sizeof(struct block_rank) > size)
        abort();
    close(folder);
    return 0;
}
