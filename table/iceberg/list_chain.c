#include "table/iceberg/list_chain.h"

#include "base/hash.h"
#include "base/mem.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Edits are the hash of the list before, and then steps. A step is a count and a position, to copy
 * that many entries from there, or 0 and a new entry. */

static struct list_claim *find_claim(const struct list_chain *chain, const char *bytes,
                                     size_t length) {
    struct list_claim *claim;
    HASH_FIND(hh, chain->claims, bytes, length, claim);
    return claim;
}

static bool is_at(const struct list_chain *chain, size_t position, const char *bytes,
                  size_t length) {
    return position < chain->count && chain->current[position]->hh.keylen == length &&
           memcmp(chain->current[position]->bytes, bytes, length) == 0;
}

static void put_copy(struct buf *edits, size_t position, size_t count) {
    if (count == 0)
        return;
    digest_put_number(edits, (int64_t)count);
    digest_put_number(edits, (int64_t)position);
}

void list_chain_edit(struct list_chain *chain, struct digest list, struct buf *edits) {
    digest_put_number(edits, (int64_t)chain->hash);
    size_t first = 0, count = 0; /* of the copy that is growing */
    struct list_entry entry;
    for (const char *bytes = list.at; manifest_list_next(&list, &entry); bytes = list.at) {
        size_t length = (size_t)(list.at - bytes);
        if (is_at(chain, first + count, bytes, length)) {
            count++;
            continue;
        }
        put_copy(edits, first, count);
        const struct list_claim *claim = find_claim(chain, bytes, length);
        count = claim && is_at(chain, claim->position, bytes, length);
        if (count > 0) {
            first = claim->position;
        } else {
            digest_put_number(edits, 0);
            buf_add(edits, bytes, length);
        }
    }
    put_copy(edits, first, count);
}

bool list_chain_fits(const struct list_chain *chain, struct digest edits) {
    return (uint64_t)digest_number(&edits) == chain->hash;
}

static struct list_claim *take_claim(struct list_chain *chain, struct digest *edits) {
    const char *bytes = edits->at;
    manifest_list_next(edits, &(struct list_entry){0});
    size_t length = (size_t)(edits->at - bytes);
    struct list_claim *claim = find_claim(chain, bytes, length);
    if (claim)
        return claim;
    claim = xcalloc(1, sizeof *claim + length);
    memcpy(claim->bytes, bytes, length);
    manifest_list_next(&(struct digest){claim->bytes, claim->bytes + length}, &claim->entry);
    claim->hash = XXH3_64bits(bytes, length);
    HASH_ADD_KEYPTR(hh, chain->claims, claim->bytes, length, claim);
    return claim;
}

void list_chain_apply(struct list_chain *chain, struct digest edits) {
    struct list_claim **next = NULL;
    size_t next_count = 0;
    for (digest_number(&edits); digest_more(&edits);) {
        size_t count = (size_t)digest_number(&edits);
        if (count == 0 && digest_more(&edits))
            *ARRAY_ADD(next, next_count) = take_claim(chain, &edits);
        for (size_t at = count ? (size_t)digest_number(&edits) : 0; count > 0 && at < chain->count;
             count--)
            *ARRAY_ADD(next, next_count) = chain->current[at++];
    }
    list_chain_rewind(chain);
    chain->current = next;
    chain->count = next_count;
    for (size_t i = 0; i < next_count; i++) {
        next[i]->position = i;
        chain->hash = XXH3_64bits_withSeed(&next[i]->hash, sizeof next[i]->hash, chain->hash);
    }
}

void list_chain_rewind(struct list_chain *chain) {
    free((void *)chain->current);
    *chain = (struct list_chain){.claims = chain->claims};
}

static void free_claim(struct list_claim *claim) {
    spans_free(&claim->need.read_by);
    free(claim);
}

void list_chain_free(struct list_chain *chain) {
    list_chain_rewind(chain);
    HASH_FREE_ALL(chain->claims, free_claim);
}
