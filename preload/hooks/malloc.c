/* The malloc family. */
#include "preload/hooks/allocators.h"
#include "preload/hooks/track.h"
#include "preload/libc/libc.h"
#include "preload/runtimes/runtimes.h"

#include <malloc.h>
#include <stdlib.h>

void track_huge_alloc(struct recorder *recorder, void *block, size_t size, uint32_t origin) {
    uint64_t words[RECORD_MAX_WORDS] = {record_head(RECORD_HEAP_ALLOC, (uintptr_t)block), size,
                                        origin};
    recorder_send(recorder, words, record_words(RECORD_HEAP_ALLOC));
}

void track_resize_end_bare(struct recorder *recorder, void *old, bool was_freed) {
    if (was_freed) {
        uint64_t words[] = {record_head(RECORD_REALLOC_END, 0), 0};
        recorder_send(recorder, words, 2);
        return;
    }
    recorder_send_word(recorder, RECORD_REALLOC_FAILED, 0);
    if (sampler_filter)
        sampler_remember(old);
}

/* The hooks jump to these, so their frame is still the first after the caller's. Where a build has
 * no tail calls, the collector drops the extra frame. */
static NOINLINE void *traced_malloc(size_t size) {
    return track_alloc(real.malloc(size), size, ENTRY_MALLOC, HOOK_FRAME);
}

static NOINLINE void *traced_calloc(size_t count, size_t size) {
    return track_alloc(real.calloc(count, size), count * size, ENTRY_CALLOC, HOOK_FRAME);
}

static NOINLINE void *traced_realloc(void *old, size_t size) {
    struct recorder *recorder = track_resize_begin(old);
    return track_resize_end(recorder, old, real.realloc(old, size), size, ENTRY_REALLOC,
                            HOOK_FRAME);
}

/* Interpreters allocate all their blocks this way. */
static NOINLINE void *traced_first_realloc(size_t size) {
    return track_alloc(real.realloc(NULL, size), size, ENTRY_FIRST_REALLOC, HOOK_FRAME);
}

static COLD bool put_off_free(void *block) {
    struct put_off_frees *frees = this_thread.put_off;
    if (!frees || !block || block == frees->passed || frees->count == PUT_OFF_LIMIT ||
        !reentry_is_nested_call())
        return false;
    frees->blocks[frees->count++] = block;
    return true;
}

NOINLINE void track_and_free(void *block) {
    if (UNLIKELY(!this_thread.ready) && put_off_free(block))
        return;
    track_free(block);
    real.free(block);
}

void track_loader_free(void *block) {
    libc_note_loader_free();
    if (block)
        modules_note_loader_free(block);
    if (libc_has_second_namespace() && shim.phase == SHIM_TRACING && *shim.generation)
        shim.block->has_second_namespace = true;
    allocators_note_loader_free(block);
    runtimes_note_loader_free(block);
}

static COLD NOINLINE void free_for_loader(void *block) {
    track_loader_free(block);
    track_and_free(block);
}

EXPORT void *malloc(size_t size) {
    if (track_skips_alloc(size))
        return real.malloc(size);
    return traced_malloc(size);
}

EXPORT void free(void *block) {
    if (UNLIKELY(code_range_holds(real_facts.loader, __builtin_return_address(0))))
        free_for_loader(block);
    else if (track_skips_free(block))
        real.free(block);
    else
        track_and_free(block);
}

EXPORT void *calloc(size_t count, size_t size) {
    if (track_skips_alloc(count * size))
        return real.calloc(count, size);
    return traced_calloc(count, size);
}

EXPORT void *realloc(void *old, size_t size) {
    if ((!old || track_skips_free(old)) && track_skips_alloc(size))
        return real.realloc(old, size);
    if (old)
        return traced_realloc(old, size);
    return traced_first_realloc(size);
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
