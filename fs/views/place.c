#include "fs/views/place.h"

#include "base/hash.h"
#include "base/lock.h"
#include "base/text.h"
#include "fs/views/views.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

struct node {
    uint64_t id, lookups;
    struct place place;
    UT_hash_handle hh;
};

struct places {
    struct lock lock;
    struct node *nodes;
};

bool scope_equal(const struct scope *a, const struct scope *b) {
    return a->kind == b->kind && a->class == b->class && a->version == b->version &&
           a->table_length == b->table_length;
}

static bool place_equal(const struct place *a, const struct place *b) {
    return scope_equal(&a->scope, &b->scope) && text_equal(a->object.key, b->object.key) &&
           text_equal(a->object.etag, b->object.etag);
}

static uint64_t into_range(uint64_t number) {
    return VIEWS_FIRST_NODE + number % VIEWS_FIRST_NODE;
}

uint64_t place_id(const struct place *place) {
    const struct scope *scope = &place->scope;
    const struct object *object = &place->object;
    uint64_t numbers[] = {scope->kind, scope->class, (uint64_t)scope->version, scope->table_length};
    uint64_t hash = XXH3_64bits(numbers, sizeof numbers);
    hash = XXH3_64bits_withSeed(object->key, strlen(object->key), hash);
    if (object->etag)
        hash = XXH3_64bits_withSeed(object->etag, strlen(object->etag), hash);
    return into_range(hash);
}

struct places *places_new(void) {
    struct places *places = xcalloc(1, sizeof *places);
    lock_init(&places->lock, LOCK_VIEW_PLACES);
    return places;
}

static void node_free(struct node *node) {
    object_free(&node->place.object);
    free(node);
}

void places_free(struct places *places) {
    HASH_FREE_ALL(places->nodes, node_free);
    lock_destroy(&places->lock);
    free(places);
}

static struct node *find(const struct places *places, uint64_t id) {
    struct node *node;
    HASH_FIND(hh, places->nodes, &id, sizeof id, node);
    return node;
}

uint64_t places_remember(struct places *places, const struct place *place) {
    uint64_t id = place_id(place);
    struct node *node;
    lock_take(&places->lock);
    while ((node = find(places, id)) && !place_equal(&node->place, place))
        id = into_range(id + 1);
    if (!node) {
        node = xcalloc(1, sizeof *node);
        node->id = id;
        node->place = (struct place){place->scope, object_copy(&place->object)};
        HASH_ADD(hh, places->nodes, id, sizeof id, node);
    }
    node->lookups++;
    lock_release(&places->lock);
    return id;
}

void places_forget(struct places *places, uint64_t id, uint64_t count) {
    lock_take(&places->lock);
    struct node *node = find(places, id);
    if (node && node->lookups > count) {
        node->lookups -= count;
    } else if (node) {
        HASH_DEL(places->nodes, node);
        node_free(node);
    }
    lock_release(&places->lock);
}

bool places_find(struct places *places, uint64_t id, struct place *out) {
    lock_take(&places->lock);
    const struct node *node = find(places, id);
    if (node)
        *out = (struct place){node->place.scope, object_copy(&node->place.object)};
    lock_release(&places->lock);
    return node != NULL;
}
