/* pages.h: mapping calls that go straight to the kernel, past any hook. NULL on failure. */
#pragma once
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline void *pages_result(long result) {
    return result == -1 ? NULL : (void *)result;
}

static inline void *pages_map(void *at, size_t bytes, long protection, long flags, long fd) {
    return pages_result(syscall(SYS_mmap, at, bytes, protection, flags, fd, 0L));
}

static inline void *pages_new(size_t bytes) {
    return pages_map(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static inline void pages_free(void *memory, size_t bytes) {
    if (memory && bytes)
        syscall(SYS_munmap, memory, bytes);
}

/* Puts private zeros in place of memory that another thread may still be about to use. */
static inline void pages_blank(void *memory, size_t bytes) {
    pages_map(memory, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
}

/* Puts `memory` in the place of what is at `to`. */
static inline void *pages_move(void *memory, size_t bytes, void *to) {
    return pages_result(
        syscall(SYS_mremap, memory, bytes, bytes, (long)(MREMAP_MAYMOVE | MREMAP_FIXED), to));
}

/* A second mapping of the shared memory that starts at `memory`. */
static inline void *pages_clone(void *memory, size_t bytes) {
    return pages_result(syscall(SYS_mremap, memory, 0L, bytes, (long)MREMAP_MAYMOVE));
}
