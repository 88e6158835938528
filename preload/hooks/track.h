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

/* `origin` is the entry point and the stack id, as a record holds them. */
COLD void track_huge_alloc(struct recorder *recorder, void *block, size_t size, uint32_t origin);

static INLINE void track_send(struct recorder *recorder, enum record_kind kind, void *block,
                              size_t size, enum entry_point entry, const uintptr_t *hook_frame) {
    uint32_t origin = entry << STACK_ID_BITS | recorder_stack(recorder, hook_frame);
    uint64_t words[] = {record_head(kind, (uintptr_t)block), size << RECORD_SIZE_SHIFT | origin};
    if (LIKELY(size < RECORD_SIZE_LIMIT))
        recorder_send(recorder, words, 2);
    else
        track_huge_alloc(recorder, block, size, origin);
}

/* Gives `block` back, after recording it if it is not NULL. */
static INLINE void *track_alloc(void *block, size_t size, enum entry_point entry,
                                const uintptr_t *hook_frame) {
    struct recorder *recorder = NULL;
    if (track_wants(block, size))
        recorder = recorder_enter();
    if (LIKELY(recorder)) {
        track_send(recorder, RECORD_ALLOC, block, size, entry, hook_frame);
        recorder_leave(recorder);
    }
    return block;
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
        track_send(recorder, RECORD_REALLOC_END, block, size, entry, hook_frame);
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
