/* pymalloc cuts its arenas into pools of one size, 4 or 16 KiB, and each pool into blocks of one
 * size. A pool is aligned to its size, and starts with a header whose numbers must agree with one
 * another. That proves it, so the table of arenas, which has no symbol, is not needed. */
#include "heaps/python/pools.h"

#include "remote/copy_reader.h"

enum { SMALLEST_POOL_BYTES = 4 << 10, LARGEST_POOL_BYTES = 64 << 10, SIZE_STEP = 16, SIZES = 32 };

struct pool_header {
    uint32_t live_count, unused;
    uint64_t first_free, next, previous;
    uint32_t arena, size_number;
    uint32_t next_offset; /* of the first block that was never handed out */
    uint32_t last_offset; /* at which a block still fits */
};

/* False if no pool starts there. */
static bool read_pool(const struct pool_header *header, uint64_t address, struct slab *slab) {
    uint64_t size = ((uint64_t)header->size_number + 1) * SIZE_STEP;
    uint64_t bytes = header->last_offset + size;
    if (header->size_number >= SIZES || bytes < SMALLEST_POOL_BYTES || bytes > LARGEST_POOL_BYTES ||
        bytes & (bytes - 1) || address % bytes)
        return false;
    uint64_t cut_bytes = header->next_offset - sizeof *header;
    if (cut_bytes > bytes - sizeof *header || cut_bytes % size ||
        header->live_count > cut_bytes / size)
        return false;
    *slab = (struct slab){.pages = {address, address + bytes},
                          .start = address + sizeof *header,
                          .block_bytes = size,
                          .capacity = (uint32_t)(cut_bytes / size),
                          .free_count = (uint32_t)(cut_bytes / size) - header->live_count};
    return true;
}

void pymalloc_find_pools(struct slab_heap *heap, const struct stopped_process *process) {
    struct copy_reader copy = copy_reader_open(&process->pointers);
    VEC_EACH (window, process->pointers.windows) {
        for (uint64_t at = window->start; at < window->end; at += SMALLEST_POOL_BYTES) {
            const uint64_t *words = copy_reader_find(&copy, at);
            const struct area *area = layout_find(&process->layout, at);
            if (!words || !area || area->is_shared || area->use == USE_FILE)
                continue;
            struct pool_header header;
            memcpy(&header, words, sizeof header);
            struct slab slab;
            if (!read_pool(&header, at, &slab))
                continue;
            slabs_add_pages(&heap->data, at, slab.pages.end - at);
            if (header.live_count && slabs_add(heap, &process->layout, slab))
                slabs_add_list(heap, (struct free_list){.head = header.first_free});
        }
    }
    copy_reader_close(&copy);
}
