#include "heaps/slabs/slabs.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum { SHOWN_FLAWS = 3, BIT_WORD_LIMIT = 1 << 26, SMALLEST_BLOCK_BYTES = 8 };

void slabs_add_flaw(struct slab_heap *heap, const char *what, uint64_t address) {
    if (heap->flaw_count++ >= SHOWN_FLAWS)
        return;
    buffer_printf(&heap->flaws, "%s%s", heap->flaws.count ? ", " : "", what);
    if (address)
        buffer_printf(&heap->flaws, " at 0x%" PRIx64, address);
}

static uint32_t words_of(const struct slab *slab) {
    return (uint32_t)howmany((uint64_t)slab->capacity, 64);
}

static bool is_sound(const struct layout *layout, const struct slab *slab) {
    return slab->pages.start <= slab->start && slab->start < slab->pages.end &&
           layout_find(layout, slab->start) && layout_find(layout, slab->pages.end - 1) &&
           slab->pages.end - slab->pages.start <= LARGEST_AREA_BYTES &&
           slab->block_bytes >= SMALLEST_BLOCK_BYTES &&
           slab->capacity <= (slab->pages.end - slab->start) / slab->block_bytes &&
           slab->free_count <= slab->capacity;
}

uint64_t *slabs_add(struct slab_heap *heap, const struct layout *layout, struct slab slab) {
    if (!is_sound(layout, &slab) || heap->free_bits.count + words_of(&slab) >= BIT_WORD_LIMIT) {
        slabs_add_flaw(heap, "a slab that makes no sense", slab.pages.start);
        return NULL;
    }
    slab.first_word = (uint32_t)heap->free_bits.count;
    for (uint32_t i = 0; i < MAX(words_of(&slab), 1); i++)
        VEC_PUSH(heap->free_bits, 0);
    VEC_PUSH(heap->slabs, slab);
    return &heap->free_bits.items[slab.first_word];
}

void slabs_add_list(struct slab_heap *heap, struct free_list list) {
    if (list.head)
        VEC_PUSH(heap->lists, list);
}

/* Returns whether the range has become part of the last one. */
void slabs_add_pages(struct known_ranges *ranges, uint64_t start, uint64_t bytes) {
    uint64_t page = (uint64_t)getpagesize();
    struct known_range range = {start & -page, (start + bytes + page - 1) & -page};
    if (range.start < range.end && bytes <= LARGEST_AREA_BYTES &&
        !known_ranges_extend_last(ranges, range))
        VEC_PUSH(*ranges, range);
}

void slabs_sort(struct slab_heap *heap) {
    known_ranges_merge(&heap->data);
    known_ranges_merge(&heap->tables);
    VEC_SORT(heap->slabs, known_range_order); /* a slab starts with its range */
    size_t kept = 0;
    VEC_EACH (slab, heap->slabs) {
        if (kept && slab->pages.start < heap->slabs.items[kept - 1].pages.end)
            slabs_add_flaw(heap, "slabs that overlap", slab->pages.start);
        else
            heap->slabs.items[kept++] = *slab;
    }
    heap->slabs.count = kept;
}

struct slab *slabs_find(const struct slab_heap *heap, uint64_t address) {
    if (!heap->slabs.count)
        return NULL;
    return bsearch(&address, heap->slabs.items, heap->slabs.count, sizeof *heap->slabs.items,
                   known_range_place);
}

enum marking { MARKED, WAS_FREE, NO_SUCH_BLOCK };

static enum marking mark_free(struct slab_heap *heap, struct slab *slab, uint64_t address,
                              bool is_cached) {
    if (!slab)
        return NO_SUCH_BLOCK;
    uint64_t offset = address - slab->start;
    uint64_t number = offset / slab->block_bytes;
    if (number >= slab->capacity || offset % slab->block_bytes)
        return NO_SUCH_BLOCK;
    uint64_t *word = &heap->free_bits.items[slab->first_word + number / 64];
    if (*word >> number % 64 & 1)
        return WAS_FREE;
    *word |= 1ULL << number % 64;
    slab->cached_count += is_cached;
    return MARKED;
}

/* A cache that is being emptied still lists the blocks that it has given back. */
bool slabs_mark_cached(struct slab_heap *heap, uint64_t address) {
    return mark_free(heap, slabs_find(heap, address), address, true) != NO_SUCH_BLOCK;
}

uint32_t slabs_count_live(const struct slab_heap *heap, const struct slab *slab) {
    uint32_t count = slab->capacity;
    for (uint32_t i = 0; i < words_of(slab); i++)
        count -= (uint32_t)__builtin_popcountll(heap->free_bits.items[slab->first_word + i]);
    return count;
}

struct opened_heap *slabs_capture(const struct heap_input *input, table_reader *read_tables) {
    struct slab_heap *heap = must_calloc(1, sizeof *heap);
    struct peek peek = peek_open(input->remote, input->process);
    size_t most_slabs = 0;
    VEC_EACH (module, *input->modules) {
        size_t before = heap->slabs.count;
        read_tables(heap, &peek, *module);
        if (heap->slabs.count > before + most_slabs) {
            most_slabs = heap->slabs.count - before;
            heap->heap.module = module->start;
        }
    }
    if (peek_is_spent(&peek))
        slabs_add_flaw(heap, "tables that are too large for a process of this size", 0);
    peek_close(&peek);
    return &heap->heap;
}

/* A thread that is in mid-call has one block in its hands, which the counts may lack. */
static bool counts_agree(int64_t found, int64_t expected) {
    return llabs(found - expected) <= 1;
}

/* Each step marks a block, so a loop ends the walk. */
static void follow_list(struct slab_heap *heap, const struct pointer_map *memory,
                        const struct free_list *list) {
    struct slab *slab = NULL;
    int64_t length = 0;
    uint64_t block = list->head;
    for (; block; block = pointer_map_read(memory, block), length++) {
        if (!slab || known_range_place(&block, slab))
            slab = slabs_find(heap, block);
        if (mark_free(heap, slab, block, list->is_cache) != MARKED)
            break;
    }
    if (block || (list->length && !counts_agree(length, list->length)))
        slabs_add_flaw(heap, "a broken list of free blocks", list->head);
}

static void count_blocks(struct slab_heap *heap) {
    VEC_EACH (slab, heap->slabs) {
        uint32_t live = slabs_count_live(heap, slab);
        if (!counts_agree(slab->capacity - live - slab->cached_count, slab->free_count))
            slabs_add_flaw(heap, "a slab whose free blocks do not add up", slab->start);
        heap->heap.block_count += live;
        heap->heap.bytes += slab->pages.end - slab->pages.start;
    }
}

struct opened_heap *slabs_open(const struct heap_input *input) {
    struct slab_heap *heap = (struct slab_heap *)input->captured;
    struct stopped_process *process = input->process;
    slabs_sort(heap);
    VEC_EACH (list, heap->lists)
        follow_list(heap, &process->pointers, list);
    count_blocks(heap);
    layout_give_to_allocator(&process->layout, &heap->data);
    layout_give_to_allocator(&process->layout, &heap->tables);
    VEC_EACH (range, heap->stale_words)
        VEC_PUSH(process->stale_words, *range);
    if (heap->flaw_count > SHOWN_FLAWS)
        buffer_printf(&heap->flaws, ", and %zu more", heap->flaw_count - SHOWN_FLAWS);
    if (heap->flaw_count)
        heap->heap.flaws = buffer_text(&heap->flaws);
    heap->heap.is_found = heap->data.count;
    return &heap->heap;
}

bool slabs_list(struct opened_heap *opened, block_visitor *visit, void *context,
                struct error *err) {
    const struct slab_heap *heap = (const struct slab_heap *)opened;
    (void)err;
    VEC_EACH (slab, heap->slabs) {
        const uint64_t *bits = &heap->free_bits.items[slab->first_word];
        for (uint64_t i = 0; i < slab->capacity; i++)
            if (!(bits[i / 64] >> i % 64 & 1))
                visit(context, (struct placed_block){.address = slab->start + i * slab->block_bytes,
                                                     .size = slab->block_bytes,
                                                     .origin = ORIGIN_NOT_RECORDED});
    }
    return true;
}

void slabs_close(struct opened_heap *opened) {
    struct slab_heap *heap = (struct slab_heap *)opened;
    VEC_FREE(heap->slabs);
    VEC_FREE(heap->free_bits);
    VEC_FREE(heap->lists);
    VEC_FREE(heap->data);
    VEC_FREE(heap->tables);
    VEC_FREE(heap->stale_words);
    VEC_FREE(heap->flaws);
    free(heap);
}
