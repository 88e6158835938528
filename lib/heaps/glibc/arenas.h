/* arenas.h: finds malloc's arenas and caches in a copy of a process, with no symbols. */
#pragma once
#include "base/block_list.h"
#include "remote/stopped_process.h"

struct glibc_arena {
    uint64_t address;
    uint64_t bins; /* the one part that is known by its contents; the others are found from it */
    uint64_t top;  /* the free chunk at the end of its newest heap */
    bool is_main;
};
struct glibc_arenas {
    struct glibc_arena *items; /* each main one is followed by the others of its libc */
    size_t count, capacity;
};

/* The caller frees them. */
struct glibc_arenas glibc_arenas_find(const struct stopped_process *process);
/* The address of the first chunk of a main arena's heap; 0 if it has none. */
uint64_t glibc_arena_first_main_chunk(const struct pointer_map *memory,
                                      const struct glibc_arena *arena);
/* The address of the first chunk of any other arena's oldest heap, which the arena itself is in. */
uint64_t glibc_arena_first_chunk(const struct glibc_arena *arena);

/* The chunks that look used and are not: those in fast bins and threads' caches, and the caches
 * themselves. They are in order, and the caller frees them. False if a list is broken, or a
 * cache has a layout that is not known. */
bool glibc_arenas_list_cached(const struct stopped_process *process,
                              const struct glibc_arenas *arenas, struct address_list *chunks);
