/* The input changes words of a sound heap: a page of records, and one mapping with a group inside
 * a group. */
#include "heaps/musl/groups.h"
#include "heaps/reader.h"

#include <assert.h>
#include <string.h>

extern const struct heap_reader musl_reader;

enum { START = 0x10000, GROUP = START + MUSL_PAGE_BYTES, INNER_GROUP = GROUP + MUSL_UNIT };
enum { WORDS = 2 * MUSL_PAGE_WORDS };
static uint64_t words[WORDS];

static void add_group(size_t number, uint64_t address, uint64_t sizes) {
    uint64_t *record = words + MUSL_PAGE_HEAD_WORDS + number * MUSL_RECORD_WORDS;
    record[2] = address;
    record[4] = sizes;
    words[(address - START) / 8] = START + (uint64_t)(record - words) * 8;
}

static bool count_block(void *count, struct placed_block block) {
    assert(block.size && block.address + block.size > block.address);
    return ++*(uint64_t *)count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool is_sound = size < 8;
    memset(words, 0, sizeof words);
    words[0] = 1;
    words[2] = MUSL_RECORDS;
    add_group(0, GROUP, 7 | 15 << 6 | 1 << 12); /* 8 slots of 496 bytes, in a page of its own */
    add_group(1, INNER_GROUP, 29);              /* 30 of 16 */
    for (uint16_t change[4]; size >= sizeof change; data += sizeof change, size -= sizeof change) {
        memcpy(change, data, sizeof change);
        uint64_t *word = &words[change[0] % WORDS];
        *word = change[1] % 2 ? (uint64_t)START + change[2]
                              : *word ^ (uint64_t)change[2] << change[3] % 64;
    }
    struct stopped_process process = {0};
    VEC_PUSH(process.layout, (struct area){START, START + sizeof words, USE_ALLOCATOR});
    pointer_map_add(&process.pointers, START, words, WORDS);
    struct opened_heap *heap = musl_reader.open(&(struct heap_input){.process = &process});
    uint64_t count = 0;
    musl_reader.list(heap, count_block, &count, NULL);
    assert(count <= heap->block_count && (!is_sound || (count == 37 && !heap->flaws)));
    musl_reader.close(heap);
    stopped_process_release(&process);
    return 0;
}
