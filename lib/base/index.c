#include "base/index.h"

#include "base/alloc.h"

#include <string.h>

static void place(struct index *index, struct index_slot slot) {
    uint32_t at = slot.hash & index->mask;
    while (index->slots[at].id_plus_one)
        at = (at + 1) & index->mask;
    index->slots[at] = slot;
}

static void grow(struct index *index) {
    enum { FIRST_SLOTS = 64 };
    struct index old = *index;
    index->mask = old.slots ? old.mask * 2 + 1 : FIRST_SLOTS - 1;
    index->slots = must_calloc((size_t)index->mask + 1, sizeof *index->slots);
    for (size_t i = 0; old.slots && i <= old.mask; i++)
        if (old.slots[i].id_plus_one)
            place(index, old.slots[i]);
    free(old.slots);
}

void index_add(struct index *index, uint64_t hash, uint32_t id) {
    if (!index->slots || index->count >= index->mask / 2)
        grow(index);
    place(index, (struct index_slot){(uint32_t)hash, id + 1});
    index->count++;
}

void index_release(struct index *index) {
    free(index->slots);
    *index = (struct index){0};
}

uint64_t hash_bytes(const void *data, size_t size) {
    const char *bytes = data;
    uint64_t hash = size, word;
    for (; size >= 8; bytes += 8, size -= 8) {
        memcpy(&word, bytes, 8);
        hash = (hash ^ word ^ hash >> 29) * 0x9e3779b97f4a7c15ULL;
    }
    for (word = 0; size; size--)
        word = word << 8 | (unsigned char)*bytes++;
    return hash_mix(hash ^ hash >> 32, word);
}

uint64_t hash_text(const char *text) {
    return hash_bytes(text, text ? strlen(text) : 0);
}
