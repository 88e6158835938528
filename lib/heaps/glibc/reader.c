/* The heap reader for glibc's malloc, of any version from 2.17 on. */
#include "heaps/reader.h"

#include "base/libc_files.h"
#include "base/text.h"
#include "heaps/glibc/advice.h"
#include "heaps/glibc/areas.h"
#include "heaps/glibc/chunks.h"
#include "heaps/glibc/free_pages.h"
#include "heaps/glibc/walk.h"
#include "symbols/symbol_table.h"

#include <sys/param.h>

static bool detects(const struct remote *remote, const struct layout_knowledge *knowledge,
                    const struct layout *layout) {
    (void)remote, (void)layout;
    VEC_EACH (range, knowledge->owned)
        if (range->owner == OWNER_LIBC_MODULE)
            return true;
    return knowledge->is_untraced;
}

static struct code_range find_busy_code(const char *path, Elf *elf) {
    if (!glibc_file_is_libc(path))
        return (struct code_range){0};
    enum { HELPER_BYTES = 40 << 10 }; /* they come first, and have no symbols */
    static const char *const names[] = {"__libc_malloc",  "__libc_free", "__libc_calloc",
                                        "__libc_realloc", "malloc_trim", "posix_memalign",
                                        "malloc_info",    "mallopt",     "malloc_stats"};
    struct symbol_table exported = {0};
    struct code_range range = {UINT64_MAX, 0};
    symbol_table_add(&exported, elf, ".dynsym");
    VEC_EACH (symbol, exported.spans) {
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            if (!strcmp(symbol->item, names[i])) {
                range.start = MIN(symbol->start, range.start);
                range.end = MAX(symbol->end, range.end);
            }
        }
    }
    /* From 2.34 on the code of threads comes just before, and from 2.41 on every idle thread waits
     * in that. */
    static const char *const of_threads[] = {"pthread_*", "sem_*", "thrd_*", "tss_*", NULL};
    uint64_t start = 0;
    if (range.end && range.start > HELPER_BYTES)
        start = range.start - HELPER_BYTES;
    VEC_EACH (symbol, exported.spans)
        if (range.end && symbol->end > start && symbol->end <= range.start &&
            text_matches_any(symbol->item, of_threads))
            start = symbol->end;
    symbol_table_release(&exported);
    return (struct code_range){start, range.end};
}

/* The headers of heaps, and of chunks that have mappings of their own. */
static uint64_t keep_headers(const struct mapped_addresses *mapped, uint64_t address,
                             const uint64_t *words) {
    if (!(address % GLIBC_HEAP_BYTES))
        return pointer_map_keep_all(mapped, address, words);
    uint64_t bits = 0;
    for (size_t i = 0; i < 64; i += 2)
        if (__builtin_expect((words[i + 1] & 15) == GLIBC_IS_MMAPPED, 0) &&
            glibc_mapped_chunk_end(address + i * 8, words[i], words[i + 1]))
            bits |= 3ULL << i;
    return bits;
}

/* What keep_headers keeps, and every word that may be a chunk's size or a masked link. It has no
 * branch for each word. */
static uint64_t keep_chunks(const struct mapped_addresses *mapped, uint64_t address,
                            const uint64_t *words) {
    uint64_t bits = keep_headers(mapped, address, words);
    if (!(address % GLIBC_HEAP_BYTES))
        return bits;
    for (size_t i = 0; i < 64; i += 2) {
        uint64_t link = glibc_unmask(address, words[i]);
        bool is_link = (link == 0) |
                       ((link - mapped->lowest < mapped->range) & granule_is_mapped(mapped, link));
        bits |= (uint64_t)(is_link | glibc_may_be_size(words[i + 1]) << 1) << i;
    }
    return bits;
}

static word_filter *filter_for(const struct remote *remote, const struct area *area) {
    enum { LARGEST_DATA_BYTES = 16 << 20 }; /* of a module in which malloc's state is looked for */
    if (!area->is_writable || area->is_shared || area->is_main_stack)
        return NULL;
    if (area->use == USE_FILE)
        return area->end - area->start <= LARGEST_DATA_BYTES ? pointer_map_keep_all : NULL;
    if (area->use == USE_ALLOCATOR || remote->dump) /* a core does not say which is the brk heap */
        return keep_chunks;
    if (area->use == USE_OTHER || area->use == USE_STACK)
        return keep_headers;
    return NULL;
}

/* malloc points to the chunk after a block, whose header overlaps the block's last 8 bytes. */
static bool may_be_own_pointer(uint64_t word, uint64_t block_address, uint64_t block_size) {
    return word % GLIBC_CHUNK_HEADER_BYTES == 0 && word != block_address &&
           word + 8 >= block_address + block_size;
}

struct walked_heap {
    struct opened_heap heap;
    struct glibc_heap walk;
    const struct pointer_map *memory;
};

static bool is_needed(const struct heap_input *input) {
    return input->process->is_partly_recorded;
}

static struct opened_heap *open_heap(const struct heap_input *input) {
    struct walked_heap *own = must_calloc(1, sizeof *own);
    own->walk = glibc_heap_read(input->process);
    own->memory = &input->process->pointers;
    own->heap = (struct opened_heap){.block_count = own->walk.block_count,
                                     .is_found = own->walk.arenas.count};
    VEC_EACH (run, own->walk.runs)
        own->heap.bytes += run->end - run->start;
    if (own->walk.flaws.count)
        own->heap.flaws = buffer_text(&own->walk.flaws);
    return &own->heap;
}

static bool list(struct opened_heap *heap, block_visitor *visit, void *context, struct error *err) {
    const struct walked_heap *own = (const struct walked_heap *)heap;
    (void)err;
    glibc_heap_list(&own->walk, own->memory, visit, context);
    return true;
}

static void describe(const struct opened_heap *heap, const struct remote *remote,
                     struct snapshot *snapshot) {
    (void)remote;
    const struct walked_heap *own = (const struct walked_heap *)heap;
    snapshot_set(snapshot, FACT_ARENAS, (int64_t)own->walk.arenas.count);
    snapshot_set(snapshot, FACT_FREE_BYTES, (int64_t)own->walk.free_bytes);
}

static void close_heap(struct opened_heap *heap) {
    struct walked_heap *own = (struct walked_heap *)heap;
    glibc_heap_release(&own->walk);
    free(own);
}

const struct heap_reader glibc_reader = {
    .is_needed = is_needed,
    .open = open_heap,
    .list = list,
    .describe = describe,
    .close = close_heap,
    .name = "glibc",
    .detects = detects,
    .mark_areas = glibc_mark_areas,
    .find_busy_code = find_busy_code,
    .filter_for = filter_for,
    .may_be_own_pointer = may_be_own_pointer,
    .free_pages = &glibc_free_page_counter,
    .adviser = &glibc_adviser,
    .gives_back_only_the_top = true,
};
