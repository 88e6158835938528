/* jemalloc's mallocx and its kin. Some programs use these whenever the name exists, so without
 * jemalloc they work on top of malloc. */
#include "preload/hooks/track.h"

#include <malloc.h>
#include <string.h>
#include <sys/param.h>

enum { FLAG_ALIGNMENT_BITS = 0x3f, FLAG_ZERO = 0x40 };

EXPORT void *mallocx(size_t size, int flags);
EXPORT void *rallocx(void *old, size_t size, int flags);
EXPORT size_t xallocx(void *block, size_t size, size_t extra, int flags);
EXPORT void dallocx(void *block, int flags);
EXPORT void sdallocx(void *block, size_t size, int flags);
EXPORT size_t sallocx(const void *block, int flags);
EXPORT size_t nallocx(size_t size, int flags);

static struct {
    __typeof__(mallocx) *mallocx;
    __typeof__(rallocx) *rallocx;
    __typeof__(xallocx) *xallocx;
    __typeof__(dallocx) *dallocx;
    __typeof__(sdallocx) *sdallocx;
    __typeof__(sallocx) *sallocx;
    __typeof__(nallocx) *nallocx;
} next;

void hooks_jemalloc_resolve(void) {
    next.nallocx = real_lookup("nallocx"); /* tcmalloc has this one too */
    next.mallocx = real_lookup("mallocx");
    if (!next.mallocx)
        return;
    next.rallocx = real_lookup("rallocx");
    next.xallocx = real_lookup("xallocx");
    next.dallocx = real_lookup("dallocx");
    next.sdallocx = real_lookup("sdallocx");
    next.sallocx = real_lookup("sallocx");
}

void *mallocx(size_t size, int flags) {
    shim_start();
    if (next.mallocx)
        return track_alloc(next.mallocx(size, flags), size, ENTRY_MALLOCX, HOOK_FRAME);
    void *block = memalign((size_t)1 << (flags & FLAG_ALIGNMENT_BITS), size);
    if (block && flags & FLAG_ZERO)
        return memset(block, 0, malloc_usable_size(block));
    return block;
}

void *rallocx(void *old, size_t size, int flags) {
    if (next.rallocx) {
        struct recorder *recorder = track_resize_begin(old);
        return track_resize_end(recorder, old, next.rallocx(old, size, flags), size, ENTRY_RALLOCX,
                                HOOK_FRAME);
    }
    void *block = mallocx(size, flags);
    if (block) {
        size_t old_size = malloc_usable_size(old);
        memcpy(block, old, MIN(old_size, size));
        free(old);
    }
    return block;
}

size_t xallocx(void *block, size_t size, size_t extra, int flags) {
    if (!next.xallocx)
        return malloc_usable_size(block);
    struct recorder *recorder = track_resize_begin(block);
    size_t usable = next.xallocx(block, size, extra, flags);
    track_xallocx_end(recorder, block, size, extra, usable, HOOK_FRAME);
    return usable;
}

void dallocx(void *block, int flags) {
    if (!next.dallocx) {
        free(block);
        return;
    }
    track_free(block);
    next.dallocx(block, flags);
}

void sdallocx(void *block, size_t size, int flags) {
    if (!next.sdallocx) {
        free(block);
        return;
    }
    track_free(block);
    next.sdallocx(block, size, flags);
}

/* sallocx and nallocx record nothing. They are here so that a plugin that brings its own jemalloc
 * never asks that jemalloc about a block which we took from malloc. */
size_t sallocx(const void *block, int flags) {
    if (!next.sallocx)
        return malloc_usable_size((void *)block);
    return next.sallocx(block, flags);
}

size_t nallocx(size_t size, int flags) {
    shim_start();
    if (!next.nallocx)
        return size;
    return next.nallocx(size, flags);
}
