/* The input is a list of changes to a sound heap, since no fuzzer would find an arena by chance. */
#include "heaps/glibc/chunks.h"
#include "heaps/glibc/walk.h"

#include <assert.h>
#include <string.h>

enum {
    DATA_WORDS = 1024,
    HEAP_WORDS = 2048,
    ALL_WORDS = DATA_WORDS + 3 * HEAP_WORDS,
    BINS_AT = 112
};
static const uint64_t starts[] = {0x110000, 0x200000, GLIBC_HEAP_BYTES, 2ULL * GLIBC_HEAP_BYTES};
static uint64_t words[ALL_WORDS];

static size_t first_word(size_t part) {
    return part ? DATA_WORDS + (part - 1) * HEAP_WORDS : 0;
}

static uint64_t *word_at(size_t part, uint64_t offset) {
    return &words[first_word(part) + offset / 8];
}

/* An arena at that offset of one part, with its chunks from `first` on in another. */
static void lay_out_arena(size_t part, uint64_t at, size_t heap, uint64_t first, uint64_t next) {
    uint64_t flags = GLIBC_PREVIOUS_IS_USED | (part ? GLIBC_OF_OTHER_ARENA : 0),
             bins = at + BINS_AT;
    for (int i = 0; i < 40; i++, first += i == 1 ? 0x290 : 48)
        *word_at(heap, first + 8) = (i ? 48 : 0x290) | flags;
    *word_at(heap, first + 8) = (HEAP_WORDS * 8 - first) | GLIBC_PREVIOUS_IS_USED;
    *word_at(part, bins - 16) = starts[heap] + first;
    *word_at(part, bins + 2016) = *word_at(part, bins + 2024) = starts[part] + bins + 2000;
    *word_at(part, bins + 2048) = next;
    *word_at(part, bins + 2072) = (uint64_t)HEAP_WORDS * 8;
}

static void lay_out(void) {
    memset(words, 0, sizeof words);
    lay_out_arena(0, 0x100, 1, 0, starts[2] + 48);
    lay_out_arena(2, 48, 2, 2256, starts[0] + 0x100);
    *word_at(2, GLIBC_HEAP_ARENA) = starts[2] + 48;
    *word_at(2, GLIBC_HEAP_SIZE) = *word_at(0, 0) = (uint64_t)HEAP_WORDS * 8;
    *word_at(3, 8) = (uint64_t)HEAP_WORDS * 8 | GLIBC_IS_MMAPPED;
    *word_at(0, 0x1f00) = starts[0] + 0x100; /* a thread's arena, and its cache */
    *word_at(0, 0x1f08) = starts[1] + 16;
}

static bool check_order(void *last_end, struct placed_block block) {
    assert(block.address >= *(uint64_t *)last_end && block.address + block.size > block.address);
    *(uint64_t *)last_end = block.address + block.size;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool is_sound = size < 8;
    lay_out();
    for (uint16_t change[4]; size >= sizeof change; data += sizeof change, size -= sizeof change) {
        memcpy(change, data, sizeof change);
        uint64_t *word = &words[change[0] % ALL_WORDS],
                 pointer = starts[change[1] / 4 % 4] + change[2];
        *word = change[1] % 4 == 0   ? pointer
                : change[1] % 4 == 1 ? pointer ^ starts[change[3] % 4] >> 12
                : change[1] % 4 == 2 ? *word ^ change[2]
                                     : (uint64_t)change[2] << change[3] % 64;
    }
    struct stopped_process process = {0};
    for (size_t part = 0; part < COUNT_OF(starts); part++) {
        size_t count = part ? HEAP_WORDS : DATA_WORDS;
        VEC_PUSH(process.layout,
                 (struct area){starts[part], starts[part] + count * 8, part ? USE_OTHER : USE_FILE,
                               .is_accessible = true, .is_writable = true});
        pointer_map_add(&process.pointers, starts[part], word_at(part, 0), count);
    }
    VEC_PUSH(process.threads,
             (struct frozen_thread){.registers.thread_pointer = starts[0] + 0x1f80});
    struct glibc_heap heap = glibc_heap_read(&process);
    assert(!is_sound || (heap.arenas.count == 2 && heap.block_count == 80 && !heap.flaws.count));
    glibc_heap_list(&heap, &process.pointers, check_order, &(uint64_t){0});
    glibc_heap_release(&heap);
    stopped_process_release(&process);
    return 0;
}
