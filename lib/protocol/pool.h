/* pool.h: the sparse shared memory that a process and its forked descendants take rings and
 * process blocks from, in units. Each maps only the units that it uses and holds no descriptor:
 * new mappings are cloned from a one-page anchor. Failures leave their cause in errno. */
#pragma once
#include "protocol/ring.h"

#include <stddef.h>

enum {
    POOL_ALIGNMENT = 1 << 16, /* the largest page size */
    POOL_UNIT_BYTES = (sizeof(struct ring) + POOL_ALIGNMENT - 1) / POOL_ALIGNMENT * POOL_ALIGNMENT,
    POOL_UNIT_LIMIT = 1 << 15,
    POOL_FIRST_PROCESS_UNIT = 1, /* unit 0 says which are taken */
};

/* How the collector gets at a new pool: by descriptor, or by System V id if `fd` is -1. */
struct pool_handle {
    int fd, shm_id;
    uint32_t unit_count;
};

struct pool {
    char *anchor;
    bool anchor_is_whole; /* for emulators, which cannot clone a mapping */
    uint32_t unit_count;
    _Atomic uint8_t *taken;
};

/* The caller closes `handle->fd` once the collector has it. */
bool pool_create(struct pool *pool, struct pool_handle *handle);
bool pool_open(struct pool *pool, const struct pool_handle *handle);
void pool_close(struct pool *pool);
/* Lets go of it while other threads may be using it; from then on pool_map fails. */
void pool_abandon(struct pool *pool);

/* 0 if all are taken. */
uint32_t pool_take(struct pool *pool);
/* The unit must be all zeros. */
void pool_give_back(struct pool *pool, uint32_t unit);

/* NULL on failure, or if there is no such unit. */
void *pool_map(struct pool *pool, uint32_t unit, size_t bytes);
/* Takes a unit and maps it; NULL if either fails. */
void *pool_take_mapped(struct pool *pool, size_t bytes, uint32_t *unit);
void pool_unmap(struct pool *pool, void *memory, size_t bytes);
/* Returns where `fresh` now is: if possible where `old` was, so that pointers to that stay good. */
void *pool_replace(struct pool *pool, void *old, void *fresh, size_t bytes);
/* Zeroes a mapped unit, frees its memory, unmaps it and gives it back. */
void pool_recycle(struct pool *pool, uint32_t unit, void *memory, size_t bytes);
