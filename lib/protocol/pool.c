#include "protocol/pool.h"

#include "protocol/pages.h"
#include "protocol/process_block.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/shm.h>

_Static_assert(sizeof(struct process_block) <= POOL_UNIT_BYTES, "a process block is one unit");

enum {
    FEWEST_UNITS = 4,
    ADDRESS_SPACE_SHARE = 4, /* the pool takes one part in this many of RLIMIT_AS */
};

static size_t bytes_of(uint32_t units) {
    return (size_t)units * POOL_UNIT_BYTES;
}

static rlim_t limit_on(int resource) {
    struct rlimit limit;
    if (getrlimit(resource, &limit))
        return RLIM_INFINITY;
    return limit.rlim_cur;
}

static int new_memfd(size_t bytes) {
    /* Growing a file past this limit would kill the program with SIGXFSZ. */
    if (limit_on(RLIMIT_FSIZE) < bytes)
        return -1;
    int fd = (int)syscall(SYS_memfd_create, "mtrace", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -1;
    /* Sealed, or whoever shrank it could fault the collector. */
    if (!ftruncate(fd, (off_t)bytes) &&
        !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
        return fd;
    close(fd);
    return -1;
}

bool pool_create(struct pool *pool, struct pool_handle *handle) {
    rlim_t units = limit_on(RLIMIT_AS) / ADDRESS_SPACE_SHARE / POOL_UNIT_BYTES;
    units = MAX(units, FEWEST_UNITS);
    handle->unit_count = (uint32_t)MIN(units, POOL_UNIT_LIMIT);
    handle->fd = new_memfd(bytes_of(handle->unit_count));
    handle->shm_id = -1;
    /* System V memory knows no file size limit, and can be attached after its removal. */
    if (handle->fd < 0)
        handle->shm_id = shmget(IPC_PRIVATE, bytes_of(handle->unit_count), 0600 | SHM_NORESERVE);
    if (handle->fd < 0 && handle->shm_id < 0)
        return false;
    bool ok = pool_open(pool, handle);
    int cause = errno;
    if (handle->shm_id >= 0)
        shmctl(handle->shm_id, IPC_RMID, NULL);
    else if (!ok)
        close(handle->fd);
    if (ok)
        pool->taken[0] = pool->taken[POOL_FIRST_PROCESS_UNIT] = 1;
    errno = cause;
    return ok;
}

static size_t anchor_bytes(const struct pool *pool) {
    if (pool->anchor_is_whole)
        return bytes_of(pool->unit_count);
    return (size_t)getpagesize();
}

bool pool_open(struct pool *pool, const struct pool_handle *handle) {
    size_t whole = bytes_of(handle->unit_count);
    size_t page = (size_t)getpagesize();
    *pool = (struct pool){.unit_count = handle->unit_count};
    if (handle->fd >= 0)
        pool->anchor = pages_map(NULL, whole, PROT_NONE, MAP_SHARED, handle->fd);
    else
        pool->anchor = pages_result((long)shmat(handle->shm_id, NULL, 0));
    if (!pool->anchor)
        return false;
    mprotect(pool->anchor, whole, PROT_NONE);
    madvise(pool->anchor, whole, MADV_DONTDUMP);
    void *trial = pages_clone(pool->anchor, page);
    pages_free(trial, page);
    pool->anchor_is_whole = !trial;
    pages_free(pool->anchor + page, whole - anchor_bytes(pool));
    pool->taken = pool_map(pool, 0, POOL_UNIT_LIMIT);
    if (!pool->taken)
        pages_free(pool->anchor, anchor_bytes(pool));
    return pool->taken;
}

void pool_close(struct pool *pool) {
    pool_unmap(pool, (void *)pool->taken, POOL_UNIT_LIMIT);
    pages_free(pool->anchor, anchor_bytes(pool));
    *pool = (struct pool){0};
}

void pool_abandon(struct pool *pool) {
    pages_blank(pool->anchor, anchor_bytes(pool));
    pages_blank((void *)pool->taken, POOL_UNIT_LIMIT);
}

uint32_t pool_take(struct pool *pool) {
    /* Never the first process's unit, even after it has ended: collectors reject that one. */
    for (uint32_t unit = POOL_FIRST_PROCESS_UNIT + 1; unit < pool->unit_count; unit++)
        if (!atomic_load(&pool->taken[unit]) && !atomic_exchange(&pool->taken[unit], 1))
            return unit;
    return 0;
}

void pool_give_back(struct pool *pool, uint32_t unit) {
    atomic_store(&pool->taken[unit], 0);
}

void *pool_map(struct pool *pool, uint32_t unit, size_t bytes) {
    if (unit >= pool->unit_count)
        return NULL;
    size_t offset = bytes_of(unit);
    char *start = pool->anchor;
    if (!pool->anchor_is_whole) {
        start = pages_clone(pool->anchor, offset + bytes);
        /* After mlockall, the clone would count against the limit on locked memory. */
        if (!start && errno == EAGAIN && !munlock(pool->anchor, 1))
            start = pages_clone(pool->anchor, offset + bytes);
        if (!start)
            return NULL;
        pages_free(start, offset);
    }
    if (!mprotect(start + offset, bytes, PROT_READ | PROT_WRITE))
        return start + offset;
    pool_unmap(pool, start + offset, bytes);
    return NULL;
}

void *pool_take_mapped(struct pool *pool, size_t bytes, uint32_t *unit) {
    *unit = pool_take(pool);
    if (!*unit)
        return NULL;
    void *memory = pool_map(pool, *unit, bytes);
    if (!memory)
        pool_give_back(pool, *unit);
    return memory;
}

void pool_unmap(struct pool *pool, void *memory, size_t bytes) {
    if (pool->anchor_is_whole)
        mprotect(memory, bytes, PROT_NONE);
    else
        pages_free(memory, bytes);
}

void *pool_replace(struct pool *pool, void *old, void *fresh, size_t bytes) {
    if (!pool->anchor_is_whole && pages_move(fresh, bytes, old))
        return old;
    pool_unmap(pool, old, bytes);
    return fresh;
}

void pool_recycle(struct pool *pool, uint32_t unit, void *memory, size_t bytes) {
    bool zeroed = !madvise(memory, bytes, MADV_REMOVE);
    pool_unmap(pool, memory, bytes);
    if (zeroed)
        pool_give_back(pool, unit);
}
