#include "collector/layout.h"

#include "base/maps.h"
#include "base/text.h"
#include "collector/drain.h"
#include "collector/mappings.h"
#include "collector/process.h"

enum { GLIBC_HEAP_BYTES = 64 << 20, LARGEST_GUARD_BYTES = 128 << 10 };

struct claims {
    struct owned_range *items;
    size_t count, capacity;
};

static int by_start(const void *left, const void *right) {
    return ORDER(((const struct owned_range *)left)->start,
                 ((const struct owned_range *)right)->start);
}

static void add_claim(struct claims *claims, const volatile struct owned_range *shared) {
    struct owned_range claim = {shared->start, shared->bytes, shared->owner};
    if (claim.owner != RANGE_OF_NOBODY && claim.owner <= RANGE_OF_LIBC_MODULE &&
        !(claim.start >> 56)) {
        uint64_t page = (uint64_t)getpagesize(),
                 end = (claim.start + claim.bytes + page - 1) & -page;
        claim.start &= -page;
        claim.bytes = (end - claim.start) & RECORD_VALUE_MASK;
        VEC_PUSH(*claims, claim);
    }
}

static struct claims read_claims(void) {
    struct claims claims = {0};
    for (uint32_t i = 0; i < process.block->owned_range_count && i < OWNED_RANGE_LIMIT; i++)
        add_claim(&claims, &process.block->owned_ranges[i]);
    VEC_EACH (feed, *drain_feeds())
        for (size_t i = 0; i < COUNT_OF((*feed)->ring->owned_ranges); i++)
            add_claim(&claims, &(*feed)->ring->owned_ranges[i]);
    VEC_SORT(claims, by_start);
    return claims;
}

static struct span span_of(const struct mapping *mapping) {
    struct span span = {mapping->start,
                        mapping->end,
                        .is_accessible =
                            mapping->is_readable || mapping->is_writable || mapping->is_executable,
                        .is_shared = mapping->is_shared,
                        .is_writable = mapping->is_writable,
                        .is_main_stack = !strcmp(mapping->path, "[stack]")};
    span.use = mapping->is_shared && mapping->inode == process.pool_inode ? USE_TRACER
               : !strcmp(mapping->path, "[heap]")                         ? USE_ALLOCATOR
               : span.is_main_stack                                       ? USE_STACK
               : *mapping->path == '/'                                    ? USE_FILE
                                                                          : USE_OTHER;
    return span;
}

static bool is_reserve(const struct span *span) {
    return span->use == USE_OTHER && !span->is_accessible;
}

/* glibc maps these without a hook seeing it. A thread's stack stands on a small guard; each heap of
 * a further arena is aligned to its size, and the part not yet in use is reserved. */
static void recognise_glibcs(struct layout *whole, bool allocator_is_libc) {
    VEC_EACH (span, *whole) {
        if (span->use != USE_OTHER || !span->is_writable)
            continue;
        const struct span *below = span > whole->items ? span - 1 : NULL,
                          *above = span + 1 < whole->items + whole->count ? span + 1 : NULL;
        bool reaches_boundary = !(span->end % GLIBC_HEAP_BYTES) ||
                                (above && is_reserve(above) && above->start == span->end &&
                                 above->end / GLIBC_HEAP_BYTES > span->end / GLIBC_HEAP_BYTES);
        if (allocator_is_libc && !(span->start % GLIBC_HEAP_BYTES) && reaches_boundary)
            span->use = USE_ALLOCATOR;
        else if (below && is_reserve(below) && below->end == span->start &&
                 below->end - below->start <= LARGEST_GUARD_BYTES)
            span->use = USE_STACK;
    }
}

/* Ends `span` where the range starts or ends. True if it is then inside the range. */
static bool stop_at(struct span *span, uint64_t start, uint64_t end) {
    uint64_t edge = start > span->start ? start : end;
    span->end = edge < span->end ? edge : span->end;
    return start <= span->start;
}

struct layout layout_read(void) {
    struct layout whole = {0}, layout = {0};
    struct maps maps = maps_open(process.maps_fd);
    uint64_t libc_code_offset = 0;
    for (struct mapping mapping; maps_next(&maps, &mapping);) {
        if (!(mapping.start >> 56) &&
            (!whole.count || mapping.start >= whole.items[whole.count - 1].end))
            VEC_PUSH(whole, span_of(&mapping));
        if (mapping.is_executable && mapping.offset && text_ends(mapping.path, "/libc.so.6")) {
            process.had_second_libc |= mapping.offset == libc_code_offset;
            libc_code_offset = libc_code_offset ? libc_code_offset : mapping.offset;
        }
    }
    maps_close(&maps);
    struct claims claims = read_claims();
    struct piece_list direct = mappings_list();
    VEC_EACH (claim, claims)
        layout.allocator_is_libc |= claim->owner == RANGE_OF_LIBC_MODULE;
    recognise_glibcs(&whole, layout.allocator_is_libc);
    size_t claim = 0, piece = 0;
    VEC_EACH (rest, whole) {
        while (rest->start < rest->end) {
            struct span span = *rest;
            while (claim < claims.count &&
                   claims.items[claim].start + claims.items[claim].bytes <= span.start)
                claim++;
            while (piece < direct.count && direct.items[piece].end <= span.start)
                piece++;
            if (claim < claims.count &&
                stop_at(&span, claims.items[claim].start,
                        claims.items[claim].start + claims.items[claim].bytes))
                span.owner = claims.items[claim].owner;
            span.use = span.owner == RANGE_OF_TRACER      ? USE_TRACER
                       : span.owner == RANGE_OF_ALLOCATOR ? USE_ALLOCATOR
                                                          : span.use;
            if (piece < direct.count &&
                stop_at(&span, direct.items[piece].start, direct.items[piece].end))
                span.use = USE_DIRECT;
            VEC_PUSH(layout, span);
            rest->start = span.end;
        }
    }
    VEC_FREE(whole);
    VEC_FREE(claims);
    VEC_FREE(direct);
    return layout;
}
