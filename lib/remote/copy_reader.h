/* copy_reader.h: reads a pointer map at any address in constant time, where it has kept all of a
 * group of words. */
#pragma once
#include "remote/pointer_map.h"

enum { COPY_GROUP_WORDS = 64, COPY_GROUP_BYTES = COPY_GROUP_WORDS * 8 };

struct copy_reader {
    const struct pointer_map *map;
    uint32_t **starts; /* by window and group: where its values are, from the window's bits */
    size_t latest;     /* window */
};

/* It borrows the map, whose windows must not be dropped meanwhile. */
struct copy_reader copy_reader_open(const struct pointer_map *map);
void copy_reader_close(struct copy_reader *reader);
/* The word at `address`, rounded down, with the rest of its group; NULL if not all of that was
 * kept. */
const uint64_t *copy_reader_find(struct copy_reader *reader, uint64_t address);

/* 0 where copy_reader_find gives NULL. */
static inline uint64_t copy_reader_word(struct copy_reader *reader, uint64_t address) {
    const uint64_t *word = copy_reader_find(reader, address);
    return word ? *word : 0;
}
