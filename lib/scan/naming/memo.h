/* memo.h: remembers a function of three numbers. Empty when zeroed. */
#pragma once
#include "base/alloc.h"
#include "base/index.h"

#include <string.h>

struct memo {
    VEC(struct memo_entry { uint32_t key[3], value; }) entries;
    struct index index;
    uint32_t last; /* blocks of one kind come in runs */
};

/* The value is 0 at first. It may move with the next call. */
static inline uint32_t *memo_at(struct memo *memo, uint32_t a, uint32_t b, uint32_t c) {
    const uint32_t key[] = {a, b, c};
    if (memo->entries.count && !memcmp(memo->entries.items[memo->last].key, key, sizeof key))
        return &memo->entries.items[memo->last].value;
    uint64_t hash = hash_mix(hash_mix(a, b), c);
    INDEX_EACH (id, &memo->index, hash) {
        if (memo->entries.count && !memcmp(memo->entries.items[id].key, key, sizeof key)) {
            memo->last = id;
            return &memo->entries.items[id].value;
        }
    }
    memo->last = (uint32_t)memo->entries.count;
    index_add(&memo->index, hash, memo->last);
    VEC_PUSH(memo->entries, (struct memo_entry){{a, b, c}});
    return &memo->entries.items[memo->last].value;
}

static inline void memo_release(struct memo *memo) {
    VEC_FREE(memo->entries);
    index_release(&memo->index);
}
