/* Each chunk's size leads to the next, whose flag says whether it is used:
 *
 *     main arena     brk heap:      | chunk | chunk | ... | top |
 *     other arenas   oldest heap:   | header | arena | chunk | ... | fence |
 *                    newest heap:   | header | chunk | ... | top |       each links to an older
 *
 * Invariant: a run is taken as whole only if its sizes lead exactly to the top or the fence, which
 * a size that was overwritten or is in mid-change almost never does. Otherwise it ends at the last
 * chunk that made sense, a flaw says so, and the rest is left to count as roots. */
#include "heaps/glibc/walk.h"

#include "base/text.h"
#include "heaps/glibc/chunks.h"

#include <inttypes.h>
#include <sys/param.h>

enum { SHOWN_FLAWS = 2, PAGE_BYTES = 4096, FAR_BYTES = 16 << 10, HEAP_LIMIT = 1 << 18 };

struct walker {
    const struct pointer_map *memory;
    struct pointer_cursor cursor;
    const uint64_t *cached, *cached_end;
    block_visitor *visit; /* or NULL */
    void *context;
    uint64_t block_count, free_bytes;
};

/* For addresses that mostly rise by little, this is far faster than pointer_map_read. */
static inline uint64_t read_word(struct walker *walker, uint64_t address) {
    struct pointer_cursor *cursor = &walker->cursor;
    if (address - cursor->address > FAR_BYTES) {
        *cursor = pointer_map_seek(walker->memory, address);
        cursor->address = 0;
    }
    while (cursor->address < address) {
        if (!pointer_cursor_next(cursor)) {
            cursor->address = 0;
            return 0;
        }
    }
    return cursor->address == address ? cursor->value : 0;
}

static void pass_chunk(struct walker *walker, uint64_t chunk, uint64_t bytes, bool looks_used) {
    while (walker->cached < walker->cached_end && *walker->cached < chunk)
        walker->cached++;
    if (!looks_used || (walker->cached < walker->cached_end && *walker->cached == chunk)) {
        walker->free_bytes += bytes;
        return;
    }
    walker->block_count++;
    if (walker->visit)
        walker->visit(walker->context,
                      (struct placed_block){.address = chunk + GLIBC_CHUNK_HEADER_BYTES,
                                            .size = bytes - 8,
                                            .origin = ORIGIN_NOT_RECORDED});
}

/* Returns how far it got. */
static uint64_t walk_run(struct walker *walker, const struct chunk_run *run) {
    uint64_t chunk = run->start;
    uint64_t word = read_word(walker, chunk + 8);
    if (run->is_mapped) { /* its end is as far as its size goes */
        uint64_t bytes = run->end - chunk;
        if (!(run->end % PAGE_BYTES)) /* the mapping ends here, so the block cannot run on */
            bytes -= 8;
        pass_chunk(walker, chunk, bytes, true);
        return run->end;
    }
    while (chunk < run->end) {
        uint64_t bytes = glibc_chunk_bytes(word);
        if (run->has_fence && bytes == run->end - chunk && bytes <= GLIBC_SMALLEST_CHUNK_BYTES)
            return run->end;
        if (!glibc_may_be_size(word) || bytes < GLIBC_SMALLEST_CHUNK_BYTES ||
            bytes > run->end - chunk)
            break;
        uint64_t next = read_word(walker, chunk + bytes + 8);
        bool looks_used = next & GLIBC_PREVIOUS_IS_USED;
        bool is_of_other = word & GLIBC_OF_OTHER_ARENA;
        /* A chunk before a broken header may be used or free; it is left with the unread part. */
        if (!glibc_may_be_size(next) || (looks_used && is_of_other == run->is_of_main_arena))
            break;
        pass_chunk(walker, chunk, bytes, looks_used);
        chunk += bytes;
        word = next;
    }
    return chunk;
}

static struct walker walker_of(const struct glibc_heap *heap, const struct pointer_map *memory) {
    const uint64_t *cached = heap->cached.items;
    return (struct walker){.memory = memory,
                           .cached = cached,
                           .cached_end = cached ? cached + heap->cached.count : NULL};
}

void glibc_heap_list(const struct glibc_heap *heap, const struct pointer_map *memory,
                     block_visitor *visit, void *context) {
    struct walker walker = walker_of(heap, memory);
    walker.visit = visit;
    walker.context = context;
    VEC_EACH (run, heap->runs)
        walk_run(&walker, run);
}

/* A run as the arenas describe it, before it is walked. */
struct claim {
    struct chunk_run run;
    struct known_range memory;
};

struct reader {
    struct stopped_process *process;
    struct glibc_heap heap;
    VEC(struct claim) claims;
    size_t flaw_count;
};

static void add_flaw(struct reader *reader, const char *what, uint64_t address, uint64_t bytes) {
    struct buffer *flaws = &reader->heap.flaws;
    if (++reader->flaw_count > SHOWN_FLAWS)
        return;
    buffer_printf(flaws, "%s%s", flaws->count ? ", and " : "", what);
    if (address)
        buffer_printf(flaws, " at 0x%" PRIx64, address);
    if (bytes)
        buffer_printf(flaws, " hides %s", text_bytes((int64_t)bytes, false).text);
}

/* A block with a guard page in it looks like a thread's stack. */
static bool may_be_of_malloc(const struct area *area) {
    return !area->is_shared && !area->is_main_stack &&
           (area->use == USE_OTHER || area->use == USE_ALLOCATOR || area->use == USE_STACK);
}

/* Where the private, anonymous memory that starts at `address` ends. The program may have split it
 * by mprotect or madvise. */
static uint64_t end_of_anonymous(const struct layout *layout, uint64_t address, uint64_t enough) {
    enum { SPLIT_LIMIT = 4096 };
    const struct area *area = layout_find(layout, address);
    const struct area *end = layout->items + layout->count;
    for (int left = SPLIT_LIMIT; left && area && area < end && area->start <= address &&
                                 address < enough && may_be_of_malloc(area);
         area++, left--)
        address = area->end;
    return address;
}

static void add_claim(struct reader *reader, struct claim claim) {
    const struct chunk_run *run = &claim.run;
    uint64_t end = end_of_anonymous(&reader->process->layout, claim.memory.start, claim.memory.end);
    /* A top that is being trimmed may reach past the memory for a moment. */
    claim.memory.end = MIN(end, claim.memory.end);
    if (run->start <= run->end && run->end < claim.memory.end && claim.memory.start <= run->start &&
        !((run->start | run->end) % GLIBC_CHUNK_HEADER_BYTES))
        VEC_PUSH(reader->claims, claim);
    else
        add_flaw(reader, "a heap that is not in one piece", claim.memory.start, 0);
}

static void claim_main_heap(struct reader *reader, const struct glibc_arena *arena) {
    const struct pointer_map *memory = &reader->process->pointers;
    uint64_t start = glibc_arena_first_main_chunk(memory, arena);
    if (!start)
        return;
    uint64_t top_word = pointer_map_read(memory, arena->top + 8);
    if (!glibc_may_be_size(top_word)) {
        add_flaw(reader, "a heap whose end cannot be read", arena->top, 0);
        return;
    }
    add_claim(reader,
              (struct claim){.run = {.start = start, .end = arena->top, .is_of_main_arena = true},
                             .memory = {start, arena->top + glibc_chunk_bytes(top_word)}});
}

static void claim_other_heaps(struct reader *reader, const struct glibc_arena *arena) {
    const struct pointer_map *memory = &reader->process->pointers;
    uint64_t header_bytes = arena->address % GLIBC_HEAP_BYTES;
    uint64_t oldest = arena->address - header_bytes;
    uint64_t newest = arena->top & -(uint64_t)GLIBC_HEAP_BYTES;
    for (uint64_t heap = newest;; heap = pointer_map_read(memory, heap + GLIBC_HEAP_PREVIOUS)) {
        uint64_t bytes = pointer_map_read(memory, heap + GLIBC_HEAP_SIZE);
        if (heap % GLIBC_HEAP_BYTES || bytes > GLIBC_HEAP_BYTES ||
            reader->claims.count > HEAP_LIMIT ||
            pointer_map_read(memory, heap + GLIBC_HEAP_ARENA) != arena->address ||
            reader->flaw_count > HEAP_LIMIT) {
            add_flaw(reader, "an arena with a broken list of heaps", arena->address, 0);
            return;
        }
        struct chunk_run run = {.start = heap + header_bytes,
                                .end = heap + bytes - GLIBC_CHUNK_HEADER_BYTES,
                                .has_fence = heap != newest};
        if (heap == oldest)
            run.start = glibc_arena_first_chunk(arena);
        if (heap == newest)
            run.end = arena->top;
        add_claim(reader, (struct claim){.run = run, .memory = {heap, heap + bytes}});
        if (heap == oldest)
            return;
    }
}

static int by_start(const void *left, const void *right) {
    return ORDER(((const struct chunk_run *)left)->start, ((const struct chunk_run *)right)->start);
}

static void walk_claims(struct reader *reader) {
    struct glibc_heap *heap = &reader->heap;
    struct walker walker = walker_of(heap, &reader->process->pointers);
    VEC_SORT(reader->claims, by_start);
    struct known_ranges heaps = {0};
    uint64_t claimed = 0;
    VEC_EACH (claim, reader->claims) {
        if (claim->memory.start < claimed) {
            add_flaw(reader, "a heap that overlaps another", claim->memory.start, 0);
            continue;
        }
        claimed = claim->memory.end;
        uint64_t end = walk_run(&walker, &claim->run);
        if (end < claim->run.end) {
            add_flaw(reader, "a chunk that makes no sense", end, claim->run.end - end);
            claim->run.end = claim->memory.end = end;
            claim->run.has_fence = false;
        }
        walker.free_bytes += claim->memory.end - end;
        VEC_PUSH(heap->runs, claim->run);
        /* A heap's first page may also have a module's variables. */
        struct known_range pages = {(claim->memory.start + PAGE_BYTES - 1) & -(uint64_t)PAGE_BYTES,
                                    claim->memory.end & -(uint64_t)PAGE_BYTES};
        if (pages.start < pages.end)
            VEC_PUSH(heaps, pages);
    }
    layout_set_heaps(&reader->process->layout, &heaps);
    VEC_FREE(heaps);
    heap->block_count = walker.block_count;
    heap->free_bytes = walker.free_bytes;
}

/* The chunks that have mappings of their own. */
struct mapped_chunks {
    uint64_t count, bytes; /* of those mappings */
    bool may_drift;        /* from 2.43 on, malloc's total loses 16 bytes at each mremap */
};

/* Such a chunk is known only by its header. memalign leaves the first header in place, and writes a
 * second one inside. */
static struct mapped_chunks find_mapped_chunks(struct reader *reader) {
    const struct stopped_process *process = reader->process;
    struct glibc_heap *heap = &reader->heap;
    uint64_t start = 0, end = 0; /* of the last mapping that was found */
    struct mapped_chunks found = {0};
    VEC_EACH (area, process->layout) {
        if (!may_be_of_malloc(area) || area->use == USE_ALLOCATOR || !area->is_writable)
            continue;
        uint64_t lead = 0, lead_at = 0;
        for (struct pointer_cursor at = pointer_map_seek(&process->pointers, area->start);
             pointer_cursor_next(&at) && at.address < area->end;
             lead = at.value, lead_at = at.address) {
            uint64_t chunk = at.address - 8;
            if (chunk % GLIBC_CHUNK_HEADER_BYTES)
                continue;
            lead = lead_at == chunk ? lead & -2ULL : 0;
            uint64_t its_start = chunk - lead;
            uint64_t its_end = glibc_mapped_chunk_end(chunk, lead, at.value);
            if (!its_end)
                continue;
            bool is_second = lead && its_start == start && its_end == end;
            if (is_second) {
                heap->runs.count--; /* it takes the place of the first */
            } else {
                if (its_start < end || its_start < area->start ||
                    end_of_anonymous(&process->layout, chunk, its_end) < its_end)
                    continue;
                heap->block_count++;
                found.count++;
                found.bytes += its_end - its_start;
                start = its_start;
                end = its_end;
            }
            struct chunk_run run = {
                .start = chunk, .end = chunk + glibc_chunk_bytes(at.value), .is_mapped = true};
            found.may_drift |= run.end != its_end;
            VEC_PUSH(heap->runs, run);
        }
    }
    return found;
}

/* malloc keeps their number and their total beside its main arena, at a place that moves between
 * versions. The number comes just before its limit, which hardly anyone changes:
 *
 *     int count, limit, highest_count, flag;  size_t total, highest_total; */
static bool malloc_agrees(const struct reader *reader, struct mapped_chunks found) {
    enum { USUAL_LIMIT = 65536 };
    const struct pointer_map *memory = &reader->process->pointers;
    const struct area *area =
        layout_find(&reader->process->layout, reader->heap.arenas.items[0].bins);
    if (!area)
        return !found.bytes;
    bool counts_some = false;
    for (struct pointer_cursor at = pointer_map_seek(memory, area->start);
         pointer_cursor_next(&at) && at.address < area->end;) {
        if (at.value == found.bytes)
            return true;
        uint64_t count;
        if (at.value >> 32 == USUAL_LIMIT)
            count = (uint32_t)at.value;
        else if ((uint32_t)at.value == USUAL_LIMIT && at.value >> 32)
            count = pointer_map_read(memory, at.address - 8) >> 32;
        else
            continue;
        uint64_t total = pointer_map_read(memory, at.address + 16);
        if (!count || !total || total % GLIBC_CHUNK_HEADER_BYTES)
            continue;
        if (found.may_drift && count == found.count)
            return true;
        counts_some |= total <= pointer_map_read(memory, at.address + 24);
    }
    return !found.bytes && !counts_some;
}

struct glibc_heap glibc_heap_read(struct stopped_process *process) {
    struct reader reader = {.process = process, .heap.arenas = glibc_arenas_find(process)};
    struct glibc_heap *heap = &reader.heap;
    if (!glibc_arenas_list_cached(process, &heap->arenas, &heap->cached))
        add_flaw(&reader,
                 "a broken or unknown list of freed chunks, some of which may count as blocks", 0,
                 0);
    VEC_EACH (arena, heap->arenas) {
        if (arena->is_main)
            claim_main_heap(&reader, arena);
        else
            claim_other_heaps(&reader, arena);
    }
    walk_claims(&reader);
    VEC_EACH (arena, heap->arenas) {
        struct area *area = (struct area *)layout_find(&process->layout, arena->bins);
        if (area && arena->is_main)
            area->owner = OWNER_LIBC_MODULE;
    }
    if (heap->arenas.count && !malloc_agrees(&reader, find_mapped_chunks(&reader)))
        add_flaw(&reader, "large blocks that do not add up to malloc's own total", 0, 0);
    if (!heap->runs.count && !reader.flaw_count) /* a new glibc sets its arena up before any call */
        heap->arenas.count = 0;
    if (reader.flaw_count > SHOWN_FLAWS)
        buffer_printf(&heap->flaws, ", and %zu more", reader.flaw_count - SHOWN_FLAWS);
    VEC_SORT(heap->runs, by_start);
    VEC_FREE(reader.claims);
    return reader.heap;
}

void glibc_heap_release(struct glibc_heap *heap) {
    VEC_FREE(heap->arenas);
    VEC_FREE(heap->runs);
    VEC_FREE(heap->cached);
    VEC_FREE(heap->flaws);
}
