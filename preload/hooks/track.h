/* track.h: what the allocation hooks share. A free is recorded before the real call and an
 * allocation after it, so that an address never seems to have two owners. */
#pragma once
#include "preload/hooks/real.h"
#include "preload/hooks/reentry.h"
#include "preload/record/modules.h"
#include "preload/record/recorder.h"
#include "preload/record/sampler.h"

static INLINE enum pause track_pause(void) {
    /* Relaxed: a block recorded after a resume reaches us through the program's own locks. */
    return atomic_load_explicit(&shim.block->pause, memory_order_relaxed);
}

/* Whether every call is recorded. */
static INLINE bool track_is_plain(void) {
    return LIKELY(!sampler_filter && track_pause() == PAUSE_NONE);
}

/* The track_skips_ tests let the commonest hooks go straight to the allocator, before they set up a
 * frame. */
static INLINE bool track_skips_alloc(size_t size) {
    return sampler_skips(size) || UNLIKELY(track_pause() != PAUSE_NONE);
}

static INLINE bool track_skips_free(const void *block) {
    _Atomic uint8_t *filter = sampler_filter;
    if (filter)
        return LIKELY(sampler_rules_out(filter, block));
    return UNLIKELY(track_pause() == PAUSE_FROM_START);
}

static INLINE bool track_wants(void *block, size_t size) {
    if (UNLIKELY(!block || track_pause() != PAUSE_NONE))
        return false;
    if (LIKELY(!sampler_filter))
        return true;
    if (!sampler_picks(size) || reentry_is_nested_call())
        return false;
    sampler_remember(block);
    return true;
}

static INLINE bool track_may_know(void *block) {
    return LIKELY(block && !track_skips_free(block)) &&
           (LIKELY(!sampler_filter) || sampler_forget(block));
}

/* The usual case calls nothing, so that a hook need save no registers. All others go on in one of
 * these, which do the rest of what their namesakes began. */
void *track_finish_slowly(struct recorder *recorder, void *block, size_t size,
                          const uintptr_t *hook_frame, uint32_t kind_and_entry, uint32_t cached);
void *track_send_slowly(struct recorder *recorder, void *block, enum record_kind kind,
                        uint64_t second_word);
COLD void *track_alloc_slowly(void *block, size_t size, enum entry_point entry,
                              const uintptr_t *hook_frame);

/* Forbids a tail call, which would take the hook's frame away before it is read. */
static INLINE void *track_keep_frame(void *block) {
    __asm__ volatile("" : "+r"(block));
    return block;
}

static INLINE uint64_t track_second_word(size_t size, enum entry_point entry, uint32_t stack) {
    return (size << RECORD_SIZE_SHIFT) + stack + ((uint32_t)entry << STACK_ID_BITS);
}

/* Records the new block, leaves the recorder, and gives `block` back. */
static INLINE void *track_finish(struct recorder *recorder, enum record_kind kind, void *block,
                                 size_t size, enum entry_point entry, const uintptr_t *hook_frame) {
    uint32_t id = CACHE_MISS;
    if (UNLIKELY(!stack_cache_look_up(&recorder->stack_cache, hook_frame, &id) ||
                 shim.skips_stack_cache || size > INT32_MAX))
        return track_keep_frame(track_finish_slowly(recorder, block, size, hook_frame,
                                                    kind << ENTRY_POINT_BITS | entry, id));
    uint64_t second_word = track_second_word(size, entry, id);
    if (UNLIKELY(!recorder_try_send(recorder, kind, (uintptr_t)block, second_word, 2)))
        return track_send_slowly(recorder, block, kind, second_word);
    recorder_leave(recorder);
    return block;
}

/* Gives `block` back, after recording it if it is not NULL. */
static INLINE void *track_alloc(void *block, size_t size, enum entry_point entry,
                                const uintptr_t *hook_frame) {
    struct recorder *recorder = NULL;
    if (track_wants(block, size))
        recorder = recorder_enter();
    if (UNLIKELY(!recorder))
        return block;
    return track_finish(recorder, RECORD_ALLOC, block, size, entry, hook_frame);
}

/* As track_alloc, where track_is_plain held before the allocator was called. */
static INLINE void *track_plain_alloc(void *block, size_t size, enum entry_point entry,
                                      const uintptr_t *hook_frame) {
    struct recorder *recorder = LIKELY(block) ? recorder_try_enter() : NULL;
    if (UNLIKELY(!recorder))
        return track_keep_frame(track_alloc_slowly(block, size, entry, hook_frame));
    return track_finish(recorder, RECORD_ALLOC, block, size, entry, hook_frame);
}

static INLINE void track_free(void *block) {
    if (!track_may_know(block))
        return;
    struct recorder *recorder = recorder_enter();
    if (LIKELY(recorder)) {
        recorder_send_word(recorder, RECORD_FREE, (uintptr_t)block);
        recorder_leave(recorder);
    }
}

/* Before a free whose caller is the loader. */
COLD void track_loader_free(void *block);

/* Records the free, and makes it. */
void track_and_free(void *block);
void track_and_free_slowly(void *block, struct recorder *recorder);

/* As track_and_free, with the usual cases in line. */
static INLINE void track_and_free_here(void *block) {
    _Atomic uint8_t *filter = sampler_filter;
    if (filter ? LIKELY(sampler_rules_out(filter, block)) : track_pause() == PAUSE_FROM_START) {
        real.free(block);
        return;
    }
    struct recorder *recorder = LIKELY(block && !filter) ? recorder_try_enter() : NULL;
    if (UNLIKELY(!recorder)) {
        track_and_free(block);
    } else if (UNLIKELY(!recorder_try_send(recorder, RECORD_FREE, (uintptr_t)block, 0, 1))) {
        track_and_free_slowly(block, recorder);
    } else {
        recorder_leave(recorder);
        real.free(block);
    }
}

/* Comes before a call that may move `old`. Give its result to track_resize_end after that call. */
static INLINE struct recorder *track_resize_begin(void *old) {
    if (!track_may_know(old))
        return NULL;
    struct recorder *recorder = recorder_enter();
    if (recorder)
        recorder_send_word(recorder, RECORD_REALLOC_BEGIN, (uintptr_t)old);
    return recorder;
}

/* Ends a resize that leaves no new block to record: `old` was freed, or else lives on. */
void track_resize_end_bare(struct recorder *recorder, void *old, bool was_freed);

static INLINE void *track_resize_end(struct recorder *recorder, void *old, void *block, size_t size,
                                     enum entry_point entry, const uintptr_t *hook_frame) {
    if (!recorder)
        return track_alloc(block, size, entry, hook_frame);
    bool wanted = track_wants(block, size);
    if (UNLIKELY(!wanted || size >= RECORD_SIZE_LIMIT))
        track_resize_end_bare(recorder, old, block || !size);
    if (LIKELY(wanted))
        return track_finish(recorder, RECORD_REALLOC_END, block, size, entry, hook_frame);
    recorder_leave(recorder);
    return block;
}

/* jemalloc's xallocx resizes in place, to `size` and as much of `extra` as it can. */
static INLINE void track_xallocx_end(struct recorder *recorder, void *block, size_t size,
                                     size_t extra, size_t usable, const uintptr_t *hook_frame) {
    size_t granted = usable >= size && usable - size > extra ? size + extra : usable;
    track_resize_end(recorder, block, usable >= size ? block : NULL, granted, ENTRY_XALLOCX,
                     hook_frame);
}
