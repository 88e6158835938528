#include "preload/record/recorder.h"

#include "preload/hooks/reentry.h"
#include "preload/process/fork.h"
#include "preload/record/recorders.h"
#include <string.h>
#include <sys/param.h>
#include <time.h>

enum {
    SLICE_US = 100000,
    SILENT_SLICES = 30, /* without a heartbeat, before the collector counts as gone */
    /* The last of the silent slices, which a clock cannot replace: we may have been stopped too. */
    LAST_CHANCE_SLICES = 5,
    ANSWER_SLICES = 1200, /* even with a heartbeat: the collector may be stuck on a dead disk */
    NESTING_LIMIT = 64,
    FORK_BACKLOG = 128,
};

static void count_lost_event(struct process_block *block) {
    atomic_fetch_add_explicit(&block->lost_events, 1, memory_order_relaxed); /* a tally */
}

static struct recorder *find_idle_recorder(void) {
    if (shim.phase == SHIM_NEW)
        shim_start();
    else if (shim.phase == SHIM_TRACING && !*shim.generation)
        fork_noticed_late();
    if (shim.phase == SHIM_OFF)
        return NULL;
    /* Seq_cst, with shim_new_generation: the phase and the rule cache are at least as new. */
    uint64_t generation = *shim.generation;
    struct recorder **link = &this_thread.recorder;
    int depth = 0;
    for (; *link && (*link)->state == RECORDER_BUSY; depth++)
        link = &(*link)->nested;
    while (*link && (*link)->is_disconnected)
        recorders_discard(link);
    bool tracing = shim.phase == SHIM_TRACING;
    if (tracing && !*link && depth < NESTING_LIMIT)
        recorders_acquire(link);
    struct recorder *recorder = *link;
    if (!tracing || !recorder) {
        count_lost_event(shim.block);
        return NULL;
    }
    recorder->state = RECORDER_BUSY;
    atomic_signal_fence(memory_order_seq_cst);
    if (recorder->generation != generation) {
        recorder->generation = generation;
        stack_ids_forget(recorder);
    }
    return recorder;
}

struct recorder *recorder_enter_slowly(void) {
    if (shim.phase == SHIM_OFF || reentry_is_nested_call())
        return NULL;
    int saved = errno;
    struct recorder *recorder = find_idle_recorder();
    reentry_update_fast_path();
    errno = saved;
    return recorder;
}

NOINLINE uint32_t recorder_stack_slowly(struct recorder *recorder, const uintptr_t *hook_frame,
                                        uint32_t cached) {
    return recorder_stack_by(unwind_stack, recorder, hook_frame, cached);
}

static INLINE void stamp_unless_in_turn(struct recorder *recorder) {
    if (recorder_has_turn(recorder))
        return;
    uint64_t stamp;
    if (recorder->stamps++ % STAMPS_BEFORE_TURN)
        stamp = order_stamp(recorder->block, shim.cpu_clock);
    else
        stamp = order_take_turn(recorder->block, shim.cpu_clock, recorder->turn);
    uint64_t head = record_head(RECORD_STAMP, stamp);
    recorder_send_unordered(recorder, &head, 1);
}

void recorder_send(struct recorder *recorder, const uint64_t *words, unsigned count) {
    stamp_unless_in_turn(recorder);
    recorder_send_unordered(recorder, words, count);
}

NOINLINE void recorder_send_slowly(struct recorder *recorder, uint64_t head, uint64_t second_word,
                                   unsigned count) {
    stamp_unless_in_turn(recorder);
    if (count == 1)
        recorder_send_unordered(recorder, &head, 1);
    else
        recorder_send_unordered(recorder, (uint64_t[]){head, second_word}, 2);
}

void recorder_send_name(struct recorder *recorder, uint64_t tid_and_flags, const char *name) {
    uint64_t words[3] = {record_head(RECORD_THREAD_NAME, tid_and_flags)};
    memcpy(words + 1, name, strnlen(name, THREAD_NAME_BYTES - 1));
    recorder_send(recorder, words, 3);
}

void recorder_publish_memory(struct recorder *recorder) {
    const struct stack_ids *ids = &recorder->ids;
    recorder->ring->owned_ranges[0] = (struct owned_range){
        .start = (uintptr_t)recorder, .bytes = recorder->bytes, .owner = RANGE_OF_TRACER};
    recorder->ring->owned_ranges[1] = (struct owned_range){
        .start = (uintptr_t)ids->slots, .bytes = stack_ids_bytes(ids), .owner = RANGE_OF_TRACER};
    recorder->ring->owned_ranges[2] =
        (struct owned_range){.start = (uintptr_t)recorder->runtime_cache,
                             .bytes = recorder->runtime_cache_bytes,
                             .owner = recorder->runtime_cache ? RANGE_OF_TRACER : RANGE_OF_NOBODY};
}

/* The coarse clock needs no system call, which a seccomp filter might forbid. */
static int64_t coarse_ms(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A fork rings the doorbell, so time without a heartbeat since then is silence. */
static uint32_t silence_since_fork(const struct process_block *block) {
    enum { MOST = SILENT_SLICES - LAST_CHANCE_SLICES };
    if (!block->unchanged_since_ms || block->heartbeat != block->heartbeat_at_fork)
        return 0;
    uint64_t slices = (uint64_t)(coarse_ms() - block->unchanged_since_ms) / (SLICE_US / 1000);
    return (uint32_t)MIN(slices, MOST);
}

static bool collector_is_gone(const struct process_block *block) {
    return block->stop || block->collector_tid & FUTEX_OWNER_DIED;
}

static void give_up(struct process_block *block) {
    if (!block->stop)
        block->stop = STOP_COLLECTOR_SILENT;
    enum shim_phase tracing = SHIM_TRACING; /* a detach may be ending it just now */
    if (block == shim.block)
        atomic_compare_exchange_strong(&shim.phase, &tracing, SHIM_LOSING);
    shim_new_generation();
}

static bool wait_until(struct recorder *recorder, bool (*is_done)(struct recorder *, uint32_t),
                       uint32_t argument, uint32_t slices) {
    struct process_block *block = recorder->block;
    uint32_t heartbeat = block->heartbeat;
    uint32_t silent = silence_since_fork(block);
    process_block_ring_doorbell(block);
    while (shim.phase == SHIM_TRACING && !recorder->is_disconnected && slices) {
        atomic_store(&recorder->ring->waiting, 1); /* seq_cst, with ring_wake_writer */
        if (is_done(recorder, argument))
            return true;
        if (collector_is_gone(block) || silent == SILENT_SLICES) {
            give_up(block);
        } else if (!futex_wait(&recorder->ring->waiting, 1, SLICE_US)) {
            if (heartbeat == block->heartbeat)
                silent++;
            else
                silent = 0;
            heartbeat = block->heartbeat;
            slices--;
        }
    }
    return false;
}

static bool has_room(struct recorder *recorder, uint32_t words) {
    return recorder->position - ring_drained(recorder->ring) <= recorder->ring_mask + 1U - words;
}

/* Whether a stride of words is free. If not, it waits for two, so as not to wait again at once. */
static bool await_room(struct recorder *recorder, uint32_t stride) {
    if (recorder->is_disconnected)
        return false;
    if (has_room(recorder, stride))
        return true;
    return wait_until(recorder, has_room, 2 * stride, UINT32_MAX);
}

/* Moves `limit` on by a stride, so that the fast path need not read the collector's position. */
bool recorder_make_room(struct recorder *recorder) {
    enum { STRIDES_PER_RING = 8 };
    uint32_t stride = (recorder->ring_mask + 1U) / STRIDES_PER_RING;
    int saved = errno;
    bool ok = await_room(recorder, stride);
    if (ok) {
        if (!has_room(recorder, STRIDES_PER_RING / 2 * stride))
            process_block_ring_doorbell(recorder->block);
        uint64_t position = recorder->position, mask = recorder->ring_mask;
        recorder->lap = (uintptr_t)recorder->ring->words - (position & ~mask) * sizeof(uint64_t);
        recorder->limit = MIN(position + stride - RECORD_MAX_WORDS, position | mask);
    } else {
        if (!recorder->is_disconnected) /* else the fork that did that has counted this event */
            count_lost_event(recorder->block);
        recorder->limit = 0;
    }
    errno = saved;
    return ok;
}

static bool has_few_forks(struct recorder *recorder, uint32_t limit) {
    return recorder->block->unfollowed_forks < (int32_t)limit; /* seq_cst, with forks_await_child */
}

static bool has_beaten(struct recorder *recorder, uint32_t heartbeat_before) {
    return recorder->block->heartbeat != heartbeat_before;
}

void recorder_await_collector(struct recorder *recorder) {
    struct process_block *block = recorder->block;
    if (collector_is_gone(block))
        give_up(block);
    else if (silence_since_fork(block) == SILENT_SLICES - LAST_CHANCE_SLICES)
        wait_until(recorder, has_beaten, block->heartbeat, SILENT_SLICES);
    if (!has_few_forks(recorder, FORK_BACKLOG))
        wait_until(recorder, has_few_forks, FORK_BACKLOG, 2 * SILENT_SLICES);
    uint32_t heartbeat = block->heartbeat;
    if (atomic_exchange(&block->heartbeat_at_fork, heartbeat) != heartbeat ||
        !block->unchanged_since_ms)
        block->unchanged_since_ms = coarse_ms();
}

static bool is_answered(struct recorder *recorder, uint32_t answers_before) {
    return recorder->ring->answers != answers_before; /* seq_cst, with ring_answer */
}

int64_t recorder_ask(struct recorder *recorder, const uint64_t *words, unsigned count) {
    int saved = errno;
    uint32_t answers = recorder->ring->answers;
    recorder_send(recorder, words, count);
    bool ok = wait_until(recorder, is_answered, answers, ANSWER_SLICES);
    errno = saved;
    return ok ? recorder->ring->answer : -1;
}
