/* slabs.h: the heap of an allocator that cuts runs of pages into blocks of one size, and keeps its
 * tables apart from them. A large block is a slab of one. An allocator's folder fills this in
 * during the stop; its lists of free blocks run through the heap, and are followed afterwards. */
#pragma once
#include "base/buffer.h"
#include "heaps/reader.h"
#include "heaps/slabs/peek.h"

struct slab {
    struct known_range pages;
    uint64_t start, block_bytes;
    uint32_t capacity;
    uint32_t free_count;   /* by the allocator's own count, in which cached blocks are in use */
    uint32_t cached_count; /* so far */
    uint32_t first_word;   /* of its bits in `free_bits` */
};

/* Each block's first word points to the next. */
struct free_list {
    uint64_t head;
    uint32_t length; /* 0 if it is not known */
    bool is_cache;
};

struct slab_heap {
    struct opened_heap heap;
    VEC(struct slab) slabs;
    VEC(uint64_t) free_bits;
    VEC(struct free_list) lists;
    struct known_ranges data;        /* all the pages that are for blocks, in slabs or not */
    struct known_ranges tables;      /* pages that the allocator keeps for itself */
    struct known_ranges stale_words; /* in a module's data; they hold nothing */
    bool threads_keep_empty_slabs;   /* so those are caches too */
    struct buffer flaws;
    size_t flaw_count;
};

void slabs_add_flaw(struct slab_heap *heap, const char *what, uint64_t address);
/* Returns its bits, all clear, which last until the next call; or NULL, with a flaw. */
uint64_t *slabs_add(struct slab_heap *heap, const struct layout *layout, struct slab slab);
void slabs_add_list(struct slab_heap *heap, struct free_list list);
/* Adds the pages that the range touches. */
void slabs_add_pages(struct known_ranges *ranges, uint64_t start, uint64_t bytes);
/* Puts the slabs and ranges so far in order, which the calls below need. */
void slabs_sort(struct slab_heap *heap);
struct slab *slabs_find(const struct slab_heap *heap, uint64_t address);
/* False if no block starts there. */
bool slabs_mark_cached(struct slab_heap *heap, uint64_t address);
uint32_t slabs_count_live(const struct slab_heap *heap, const struct slab *slab);

/* Adds the heap of the copy of an allocator in that module, if it has one. */
typedef void table_reader(struct slab_heap *heap, struct peek *peek, struct known_range module);

/* The steps of a heap reader. */
struct opened_heap *slabs_capture(const struct heap_input *input, table_reader *read_tables);
struct opened_heap *slabs_open(const struct heap_input *input);
bool slabs_list(struct opened_heap *opened, block_visitor *visit, void *context, struct error *err);
void slabs_close(struct opened_heap *opened);
