/* chunks.h: the words by which glibc's malloc keeps its chunks, from version 2.17 on.
 *
 *     chunk:  | size of the chunk before, if that is free | size and flags | the block ...
 *
 * A block runs on over the first word of the next chunk. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum {
    GLIBC_CHUNK_HEADER_BYTES = 16,
    GLIBC_SMALLEST_CHUNK_BYTES = 32,
    /* Each heap of an arena other than the main one is aligned to this size. The part that is not
     * yet in use is mapped with no access. */
    GLIBC_HEAP_BYTES = 64 << 20,
    GLIBC_LARGEST_HEAP_HEADER_BYTES = 64,
};

enum glibc_flag { GLIBC_PREVIOUS_IS_USED = 1, GLIBC_IS_MMAPPED = 2, GLIBC_OF_OTHER_ARENA = 4 };

/* The words at the start of a heap of an arena other than the main one, as offsets. */
enum {
    GLIBC_HEAP_ARENA = 0,
    GLIBC_HEAP_PREVIOUS = 8,
    GLIBC_HEAP_SIZE = 16,
    GLIBC_HEAP_WRITABLE = 24
};

/* Whether that address is where an arena other than the main one may be: just past the header of
 * its first heap. */
static inline bool glibc_may_be_other_arena(uint64_t address) {
    uint64_t into = address % GLIBC_HEAP_BYTES;
    return into && into <= GLIBC_LARGEST_HEAP_HEADER_BYTES;
}

static inline uint64_t glibc_chunk_bytes(uint64_t size_word) {
    return size_word & -8ULL;
}

/* Whether that may be the size word of a chunk in a heap. */
static inline bool glibc_may_be_size(uint64_t word) {
    return !(word & (~((1ULL << 40) - 1) | 8 | GLIBC_IS_MMAPPED)) &
           (word >= GLIBC_CHUNK_HEADER_BYTES);
}

/* From 2.32 on, the links of thread caches and fast bins are masked by their own addresses. */
static inline uint64_t glibc_unmask(uint64_t address, uint64_t word) {
    return word ^ address >> 12;
}

/* If those two words at `chunk` are the header of a chunk with a mapping of its own: where that
 * ends. Else 0. The first is how far the chunk is into the mapping, which memalign makes more than
 * 0. From 2.43 on, the size leaves out the mapping's last 16 bytes. */
static inline uint64_t glibc_mapped_chunk_end(uint64_t chunk, uint64_t lead, uint64_t size_word) {
    enum { SMALLEST_PAGE_BYTES = 4096 };
    uint64_t end = chunk + glibc_chunk_bytes(size_word);
    end += end % SMALLEST_PAGE_BYTES ? GLIBC_CHUNK_HEADER_BYTES : 0;
    bool fits = (size_word & 15) == GLIBC_IS_MMAPPED && size_word >> 47 == 0 &&
                size_word >= GLIBC_SMALLEST_CHUNK_BYTES && lead < 1U << 31 &&
                !(end % SMALLEST_PAGE_BYTES) && !((chunk - (lead & -2ULL)) % SMALLEST_PAGE_BYTES);
    return fits ? end : 0;
}
