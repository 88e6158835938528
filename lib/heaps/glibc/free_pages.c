/* A trim gives back every whole page inside a free chunk, and the top of the main heap; but not the
 * top of another arena. Neighbouring free chunks are merged, so the gaps between live blocks are
 * the free chunks, and nothing but the heaps' headers has to be read. The few chunks in threads'
 * caches are taken for free. */
#include "heaps/glibc/free_pages.h"

#include "heaps/glibc/chunks.h"
#include "remote/remote_memory.h"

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
    struct other_heap key = {address & -(uint64_t)GLIBC_HEAP_BYTES};
    return pages->heaps.count
               ? bsearch(&key, pages->heaps.items, pages->heaps.count, sizeof key, by_start)
               : NULL;
}

static void end(void *count) {
    struct free_pages *pages = count;
    VEC_FREE(pages->heaps);
    free(pages);
}

static void *begin(const struct remote *remote, const struct layout *layout) {
    struct free_pages *pages = must_calloc(1, sizeof *pages);
    struct remote_memory memory = remote_memory_open(remote, 0);
    bool ok = true;
    VEC_EACH (area, *layout) {
        uint64_t words[2],
            start = (area->start + GLIBC_HEAP_BYTES - 1) & -(uint64_t)GLIBC_HEAP_BYTES;
        /* The main heap, which may cross such a boundary too, hardly ever starts on one. */
        for (; area->use == USE_ALLOCATOR && !(area->start % GLIBC_HEAP_BYTES) &&
               start < area->end && (ok &= remote_memory_read(&memory, start, words, sizeof words));
             start += GLIBC_HEAP_BYTES)
            VEC_PUSH(pages->heaps, (struct other_heap){start, words[GLIBC_HEAP_ARENA / 8],
                                                       words[GLIBC_HEAP_PREVIOUS / 8], true});
    }
    remote_memory_close(&memory);
    VEC_EACH (heap, pages->heaps) {
        struct other_heap *older = find_heap(pages, heap->previous);
        if (older)
            older->is_newest = false;
    }
    pages->current = &pages->main;
    if (!ok)
        end(pages);
    return ok ? pages : NULL;
}

static int64_t trimmable_at_end(const struct free_pages *pages) {
    return pages->current->is_newest ? 0 : pages->gap_bytes;
}

static void add(void *count, struct heap_page page) {
    struct free_pages *pages = count;
    int64_t size = getpagesize();
    struct other_heap *heap = find_heap(pages, page.address);
    heap = heap ? heap : &pages->main;
    if (heap != pages->current || page.new_blocks) {
        pages->trimmable_bytes +=
            heap == pages->current ? pages->gap_bytes : trimmable_at_end(pages);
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
    int64_t *sums =
        must_calloc(pages->heaps.count + 1, sizeof *sums); /* by each arena's oldest heap */
    int64_t arenas = 1, total = pages->main.free_bytes, most = total;
    VEC_EACH (heap, pages->heaps) {
        const struct other_heap *oldest = find_heap(pages, heap->arena);
        int64_t *sum = &sums[(oldest ? oldest : heap) - pages->heaps.items];
        *sum += heap->free_bytes;
        total += heap->free_bytes;
        most = *sum > most ? *sum : most;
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
