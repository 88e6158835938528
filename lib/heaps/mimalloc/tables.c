#include "heaps/mimalloc/tables.h"

void mimalloc_add_page(struct slab_heap *heap, struct peek *peek, uint64_t record,
                       const struct page_layout *layout, struct slab slab) {
    enum { FLAG_BITS = 3 }; /* beside the head of the other threads' list */
    slab.capacity = (uint32_t)peek_field(peek, record + layout->capacity, 2);
    slab.free_count = slab.capacity - (uint32_t)peek_field(peek, record + layout->used, 2);
    if (!slabs_add(heap, peek->layout, slab))
        return;
    slabs_add_list(heap, (struct free_list){.head = peek_word(peek, record + layout->free)});
    slabs_add_list(heap, (struct free_list){.head = peek_word(peek, record + layout->local_free)});
    uint64_t head = peek_word(peek, record + layout->thread_free) & ~(uint64_t)FLAG_BITS;
    slabs_add_list(heap, (struct free_list){.head = head, .is_cache = true});
}

/* Segments are found with no help from a module, so the first search finds those of all. */
void mimalloc_read_tables(struct slab_heap *heap, struct peek *peek, struct known_range module) {
    heap->threads_keep_empty_slabs = true;
    if (!heap->data.count)
        mimalloc_read_segments(heap, peek, module);
    mimalloc_read_page_map(heap, peek, module);
}
