#include "table/expiry.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

bool expiry_list_is_empty(const struct expiry_list *list) {
    return list->snapshots.count == 0 && list->refs.count == 0;
}

struct expiry_list expiry_list_copy(const struct expiry_list *list) {
    struct expiry_list copy = {0};
    for (size_t i = 0; i < list->snapshots.count; i++)
        strings_add(&copy.snapshots, list->snapshots.items[i]);
    for (size_t i = 0; i < list->refs.count; i++)
        strings_add(&copy.refs, list->refs.items[i]);
    return copy;
}

void expiry_list_free(struct expiry_list *list) {
    strings_free(&list->snapshots);
    strings_free(&list->refs);
}

static int by_hash(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

void expiry_offer_add(struct expiry_offer *offer, const char *key) {
    *ARRAY_ADD(offer->freed, offer->freed_count) = XXH3_64bits(key, strlen(key));
}

void expiry_offer_sort(struct expiry_offer *offer) {
    if (offer->freed_count > 0)
        qsort(offer->freed, offer->freed_count, sizeof *offer->freed, by_hash);
}

bool expiry_offer_frees(const struct expiry_offer *offer, const char *key) {
    uint64_t hash = XXH3_64bits(key, strlen(key));
    return offer->freed_count > 0 &&
           bsearch(&hash, offer->freed, offer->freed_count, sizeof hash, by_hash);
}

void expiry_offer_free(const struct expirer *expirer, struct expiry_offer *offer) {
    if (offer->basis)
        expirer->free_basis(offer->basis);
    expiry_list_free(&offer->due);
    free(offer->freed);
    *offer = (struct expiry_offer){0};
}

void expiry_outcome_free(struct expiry_outcome *outcome) {
    free(outcome->loss);
    free(outcome->note);
    strings_free(&outcome->written);
    strings_free(&outcome->removed);
}
