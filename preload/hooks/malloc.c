/* The malloc family. */
#include "preload/hooks/track.h"

#include <malloc.h>
#include <stdlib.h>

/* The hooks jump to these, so their frame is still the first after the caller's. Where a build has
 * no tail calls, the collector drops the extra frame. */
static NOINLINE void *plain_malloc(size_t size) {
    return track_plain_alloc(real.malloc(size), size, ENTRY_MALLOC, HOOK_FRAME);
}

static NOINLINE void *sampled_malloc(size_t size) {
    return track_keep_frame(track_alloc_slowly(real.malloc(size), size, ENTRY_MALLOC, HOOK_FRAME));
}

static NOINLINE void *traced_calloc(size_t count, size_t size) {
    return track_alloc(real.calloc(count, size), count * size, ENTRY_CALLOC, HOOK_FRAME);
}

static NOINLINE void *traced_realloc(void *old, size_t size) {
    struct recorder *recorder = track_resize_begin(old);
    return track_resize_end(recorder, old, real.realloc(old, size), size, ENTRY_REALLOC,
                            HOOK_FRAME);
}

/* The old block's address matters only to a sampler. */
static COLD NOINLINE void *end_odd_realloc(struct recorder *recorder, void *block, size_t size,
                                           const uintptr_t *hook_frame) {
    return track_resize_end(recorder, NULL, block, size, ENTRY_REALLOC, hook_frame);
}

static NOINLINE void *plain_realloc(void *old, size_t size) {
    struct recorder *recorder = recorder_enter();
    if (UNLIKELY(!recorder))
        return track_keep_frame(
            track_alloc_slowly(real.realloc(old, size), size, ENTRY_REALLOC, HOOK_FRAME));
    recorder_send_word(recorder, RECORD_REALLOC_BEGIN, (uintptr_t)old);
    void *block = real.realloc(old, size);
    if (LIKELY(block && size <= INT32_MAX))
        return track_finish(recorder, RECORD_REALLOC_END, block, size, ENTRY_REALLOC, HOOK_FRAME);
    return track_keep_frame(end_odd_realloc(recorder, block, size, HOOK_FRAME));
}

/* Interpreters allocate all their blocks this way. */
static NOINLINE void *plain_first_realloc(size_t size) {
    return track_plain_alloc(real.realloc(NULL, size), size, ENTRY_FIRST_REALLOC, HOOK_FRAME);
}

static NOINLINE void *sampled_first_realloc(size_t size) {
    return track_keep_frame(
        track_alloc_slowly(real.realloc(NULL, size), size, ENTRY_FIRST_REALLOC, HOOK_FRAME));
}

static COLD NOINLINE void free_for_loader(void *block) {
    track_loader_free(block);
    track_and_free(block);
}

EXPORT void *malloc(size_t size) {
    if (sampler_filter)
        return LIKELY(sampler_skips(size)) ? real.malloc(size) : sampled_malloc(size);
    if (UNLIKELY(track_pause() != PAUSE_NONE))
        return real.malloc(size);
    return plain_malloc(size);
}

EXPORT void free(void *block) {
    if (UNLIKELY(code_range_holds(real_facts.loader, __builtin_return_address(0))))
        free_for_loader(block);
    else
        track_and_free_here(block);
}

EXPORT void *calloc(size_t count, size_t size) {
    if (track_skips_alloc(count * size))
        return real.calloc(count, size);
    return traced_calloc(count, size);
}

EXPORT void *realloc(void *old, size_t size) {
    if (sampler_filter) {
        if (LIKELY((!old || track_skips_free(old)) && sampler_skips(size)))
            return real.realloc(old, size);
        return old ? traced_realloc(old, size) : sampled_first_realloc(size);
    }
    enum pause pause = track_pause();
    if (UNLIKELY(pause != PAUSE_NONE))
        return pause == PAUSE_FROM_START || !old ? real.realloc(old, size)
                                                 : traced_realloc(old, size);
    return old ? plain_realloc(old, size) : plain_first_realloc(size);
}

EXPORT void *reallocarray(void *old, size_t count, size_t size) {
    if (__builtin_mul_overflow(count, size, &size)) {
        errno = ENOMEM;
        return NULL;
    }
    shim_start();
    /* As libc's does, this must reach a realloc that comes before ours. */
    if (real_facts.overriding_realloc)
        return real_facts.overriding_realloc(old, size);
    struct recorder *recorder = track_resize_begin(old);
    return track_resize_end(recorder, old, real.realloc(old, size), size, ENTRY_REALLOCARRAY,
                            HOOK_FRAME);
}

EXPORT int posix_memalign(void **out, size_t align, size_t size) {
    int failure = real.posix_memalign(out, align, size);
    if (!failure)
        track_alloc(*out, size, ENTRY_POSIX_MEMALIGN, HOOK_FRAME);
    return failure;
}

EXPORT void *aligned_alloc(size_t align, size_t size) {
    return track_alloc(real.aligned_alloc(align, size), size, ENTRY_ALIGNED_ALLOC, HOOK_FRAME);
}

EXPORT void *memalign(size_t align, size_t size) {
    return track_alloc(real.memalign(align, size), size, ENTRY_MEMALIGN, HOOK_FRAME);
}

EXPORT void *valloc(size_t size) {
    return track_alloc(real.valloc(size), size, ENTRY_VALLOC, HOOK_FRAME);
}

EXPORT void *pvalloc(size_t size) {
    return track_alloc(real.pvalloc(size), size, ENTRY_PVALLOC, HOOK_FRAME);
}
