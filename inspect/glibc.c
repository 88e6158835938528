#include "inspect/glibc.h"

/* On x86-64 it is in the top page, aligned to 64 bytes, and two of its words point to itself. */
uint64_t glibc_find_control_block(struct remote_memory *memory, uint64_t end) {
    remote_memory_move(memory, end - 1, end, PAGES_WRITTEN);
    for (uint64_t at = memory->start; !memory->is_blank && at < end; at += 64) {
        const uint64_t *words = memory->words + (at - memory->start) / 8;
        if (words[0] == at && words[2] == at)
            return at;
    }
    return 0;
}

/* The thread's descriptor holds the start and the size of its stack in two successive words. */
uint64_t glibc_stack_start(const uint64_t *top_page, size_t page_bytes, uint64_t end) {
    enum { SMALLEST_STACK_BYTES = 16 << 10 };
    for (size_t i = 1; i < page_bytes / sizeof *top_page; i++) {
        uint64_t start = top_page[i - 1], bytes = top_page[i];
        if (start && start < end && bytes == end - start && !(start % page_bytes) &&
            bytes >= SMALLEST_STACK_BYTES)
            return start;
    }
    return 0;
}

bool glibc_points_at_next_chunk(uint64_t word, uint64_t block_address, uint64_t block_size) {
    return word % GLIBC_CHUNK_HEADER_BYTES == 0 && word != block_address &&
           word + 8 >= block_address + block_size;
}
