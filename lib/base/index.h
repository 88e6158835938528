/* index.h: finds items in an array of the caller's by hash. Empty when zeroed.
 *
 *     INDEX_EACH (id, &index, hash)
 *         if (same(items[id], wanted))
 *             return id;
 *     index_add(&index, hash, new_id);
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct index {
    struct index_slot {
        uint32_t hash, id_plus_one;
    } * slots;
    uint32_t mask, count;
};

void index_add(struct index *index, uint64_t hash, uint32_t id);
void index_release(struct index *index);

static inline size_t index_bytes(const struct index *index) {
    return index->slots ? ((size_t)index->mask + 1) * sizeof *index->slots : 0;
}

static inline bool index_next(const struct index *index, uint32_t hash, uint32_t *step,
                              uint32_t *id) {
    while (index->slots) {
        struct index_slot slot = index->slots[(hash + (*step)++) & index->mask];
        if (!slot.id_plus_one)
            break;
        *id = slot.id_plus_one - 1;
        if (slot.hash == hash)
            return true;
    }
    return false;
}

#define INDEX_EACH(id, index, hash)                                                                \
    for (uint32_t id = 0, id##_step = 0; index_next(index, (uint32_t)(hash), &id##_step, &(id));)

static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
    hash = (hash * 0xff51afd7ed558ccdULL + value + 1) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

uint64_t hash_bytes(const void *data, size_t size);
/* NULL hashes as the empty text does. */
uint64_t hash_text(const char *text);
