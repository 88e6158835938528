#include "inspect/glibc.h"

/* On x86-64 it is in the top page, aligned to 64 bytes, and two of its words point to itself. */
uint64_t glibc_find_control_block(struct remote_memory *memory, uint64_t end) {
    remote_memory_move(memory, end - 1, end, false);
    for (uint64_t at = memory->start; !memory->is_blank && at < end; at += 64) {
        const uint64_t *words = memory->words + (at - memory->start) / 8;
        if (words[0] == at && words[2] == at)
            return at;
    }
    return 0;
}

bool glibc_points_at_next_chunk(uint64_t word, uint64_t block_address, uint64_t block_size) {
    return word % GLIBC_CHUNK_HEADER_BYTES == 0 && word != block_address &&
           word + 8 >= block_address + block_size;
}
