/* layout.h: what each part of a process's address space is for. */
#pragma once
#include "remote/remote.h"

enum use {
    USE_OTHER, /* may yet hold blocks: a malloc may map large ones one by one */
    USE_ALLOCATOR,
    USE_DIRECT, /* the program mapped it for itself */
    USE_FILE,
    USE_STACK,
    USE_TRACER,
    USE_COUNT,
};

enum owner {
    OWNER_PROGRAM,
    OWNER_TRACER,
    OWNER_ALLOCATOR,        /* memory that an allocator other than libc's mapped */
    OWNER_ALLOCATOR_MODULE, /* that allocator's code and data */
    OWNER_LIBC_MODULE,      /* libc's code and data, if libc is the allocator */
};

struct known_range {
    uint64_t start, end;
    enum owner owner;
};
struct known_ranges {
    struct known_range *items;
    size_t count, capacity;
};

/* What the caller knows, and the maps file does not show. Both lists are in order of address. */
struct layout_knowledge {
    struct known_ranges owned, direct;
    uint64_t tracer_inode; /* of the tracer's shared memory */
    bool is_untraced;      /* so no range says which allocator it has */
};

/* A line of the maps file, or the part of one that has a single use and owner. */
struct area {
    uint64_t start, end;
    enum use use;
    enum owner owner;
    bool is_accessible, is_shared, is_writable;
    bool is_main_stack;
    bool is_shared_memory; /* writable, shared, and neither a device nor a file on disk */
};

struct layout {
    struct area *items; /* in order */
    size_t count, capacity;
    unsigned malloc_reader;   /* that knows its malloc, as heaps/heaps.h numbers them; 0 is none */
    bool has_glibc, has_musl; /* as a library */
    bool has_second_libc;     /* from dlmopen */
};

void layout_knowledge_release(struct layout_knowledge *knowledge);

/* Adds `heaps`, which are in order, to the allocator's memory, in the areas that may hold any. */
void layout_add_heaps(struct layout *layout, const struct known_ranges *heaps);
/* The same for an allocator other than libc's, whatever its memory was taken for. */
void layout_give_to_allocator(struct layout *layout, const struct known_ranges *heaps);
/* Makes `heaps`, which are in order, the allocator's memory, in place of what was taken for that.
 */
void layout_set_heaps(struct layout *layout, const struct known_ranges *heaps);
/* The first area that ends after `address`, or the end of the array, which must not be empty. */
const struct area *layout_area_after(const struct layout *layout, uint64_t address);

/* The range that holds the start of `area`, or NULL. Ends `area` where that range ends, or where
 * the next one starts. `*next` starts at 0, and moves through the list as the areas rise. */
const struct known_range *area_clip_to(struct area *area, const struct known_ranges *ranges,
                                       size_t *next);

static inline bool area_is_reserve(const struct area *area) {
    return area->use == USE_OTHER && !area->is_accessible;
}

static inline bool area_may_hold_heaps(const struct area *area) {
    return area->use == USE_OTHER && area->is_writable && !area->is_shared;
}

static inline bool area_holds(const struct area *area, uint64_t address) {
    return address - area->start < area->end - area->start;
}

/* The area that holds `address`, or NULL. */
static inline const struct area *layout_find(const struct layout *layout, uint64_t address) {
    if (!layout->count)
        return NULL;
    const struct area *area = layout_area_after(layout, address);
    if (area == layout->items + layout->count || !area_holds(area, address))
        return NULL;
    return area;
}

/* For sorting known ranges. */
int known_range_order(const void *left, const void *right);
/* For searching them by a uint64_t. */
int known_range_place(const void *address, const void *range);
/* False, with nothing changed, unless `range` starts in the last one or where that ends. */
bool known_ranges_extend_last(struct known_ranges *ranges, struct known_range range);
/* Sorts them, and joins those that touch. */
void known_ranges_merge(struct known_ranges *ranges);
