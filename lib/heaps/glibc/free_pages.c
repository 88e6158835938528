/* A trim gives back every whole page inside a free chunk, and the top of the main heap; but not the
 * top of another arena. Neighbouring free chunks are merged, so the gaps between live blocks are
 * the free chunks, and nothing but the heaps' headers has to be read. The few chunks in threads'
 * caches are taken for free. */
#include "heaps/glibc/free_pages.h"

#include "heaps/glibc/chunks.h"
#include "remote/remote_memory.h"

#include <sys/param.h>
#include <unistd.h>

enum { FREE_CHUNK_HEAD_BYTES = 64 /* with what rounding adds to the block before it */ };

struct other_heap {
    uint64_t start, arena, previous;
    bool is_newest;
    int64_t free_bytes;
};

struct free_pages {
    VEC(struct other_heap) heaps; /* in order */
    struct other_heap main, *current;
    int64_t gap_bytes; /* since the last live block */
    int64_t trimmable_bytes;
};

static int by_start(const void *left, const void *right) {
    return ORDER(((const struct other_heap *)left)->start,
                 ((const struct other_heap *)right)->start);
}

static struct other_heap *find_heap(const struct free_pages *pages, uint64_t address) {
    if (!pages->heaps.count)
        return NULL;
    struct other_heap key = {.start = address & -(uint64_t)GLIBC_HEAP_BYTES};
    return bsearch(&key, pages->heaps.items, pages->heaps.count, sizeof key, by_start);
}

static void end(void *count) {
    struct free_pages *pages = count;
    VEC_FREE(pages->heaps);
    free(pages);
}

/* False if a header cannot be read. */
static bool read_headers(struct free_pages *pages, const struct remote_memory *memory,
                         const struct layout *layout) {
    VEC_EACH (area, *layout) {
        /* The main heap, which may cross such a boundary too, hardly ever starts on one. */
        if (area->use != USE_ALLOCATOR || area->start % GLIBC_HEAP_BYTES)
            continue;
        for (uint64_t start = area->start; start < area->end; start += GLIBC_HEAP_BYTES) {
            uint64_t words[2];
            if (!remote_memory_read(memory, start, words, sizeof words))
                return false;
            VEC_PUSH(pages->heaps, (struct other_heap){.start = start,
                                                       .arena = words[GLIBC_HEAP_ARENA / 8],
                                                       .previous = words[GLIBC_HEAP_PREVIOUS / 8],
                                                       .is_newest = true});
        }
    }
    return true;
}

static void *begin(const struct remote *remote, const struct layout *layout) {
    struct free_pages *pages = must_calloc(1, sizeof *pages);
    struct remote_memory memory = remote_memory_open(remote, 0);
    bool ok = read_headers(pages, &memory, layout);
    remote_memory_close(&memory);
    if (!ok) {
        end(pages);
        return NULL;
    }
    VEC_EACH (heap, pages->heaps) {
        struct other_heap *older = find_heap(pages, heap->previous);
        if (older)
            older->is_newest = false;
    }
    pages->current = &pages->main;
    return pages;
}

static int64_t trimmable_at_end(const struct free_pages *pages) {
    return pages->current->is_newest ? 0 : pages->gap_bytes;
}

static void add(void *count, struct heap_page page) {
    struct free_pages *pages = count;
    int64_t size = getpagesize();
    struct other_heap *heap = find_heap(pages, page.address);
    if (!heap)
        heap = &pages->main;
    if (heap != pages->current || page.new_blocks) {
        if (heap == pages->current)
            pages->trimmable_bytes += pages->gap_bytes;
        else
            pages->trimmable_bytes += trimmable_at_end(pages);
        pages->gap_bytes = 0;
        pages->current = heap;
    }
    int64_t free_bytes = size - page.live_bytes - page.new_blocks * GLIBC_CHUNK_HEADER_BYTES;
    if (page.is_resident && free_bytes > 0)
        heap->free_bytes += free_bytes;
    if (page.is_resident && !page.new_blocks && page.address != heap->start &&
        page.end_of_last_block + FREE_CHUNK_HEAD_BYTES <= page.address)
        pages->gap_bytes += size;
}

static void fill(const void *count, struct snapshot *snapshot) {
    const struct free_pages *pages = count;
    /* The free bytes of each arena, at the index of its oldest heap. */
    int64_t *sums = must_calloc(pages->heaps.count + 1, sizeof *sums);
    int64_t arenas = 1;
    int64_t total = pages->main.free_bytes;
    int64_t most = total;
    VEC_EACH (heap, pages->heaps) {
        const struct other_heap *oldest = find_heap(pages, heap->arena);
        int64_t *sum = &sums[(oldest ? oldest : heap) - pages->heaps.items];
        *sum += heap->free_bytes;
        total += heap->free_bytes;
        most = MAX(*sum, most);
        arenas += oldest == heap;
    }
    snapshot_set(snapshot, FACT_ARENAS, arenas);
    snapshot_set(snapshot, FACT_TRIMMABLE_BYTES, pages->trimmable_bytes + trimmable_at_end(pages));
    snapshot_set(snapshot, FACT_FREE_RESIDENT_BYTES, total);
    snapshot_set(snapshot, FACT_FREE_IN_ONE_ARENA_BYTES, most);
    free(sums);
}

const struct free_page_counter glibc_free_page_counter = {
    .begin = begin, .add = add, .fill = fill, .end = end};
