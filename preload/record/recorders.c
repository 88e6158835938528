#include "preload/record/recorders.h"

#include "preload/libc/libc.h"
#include "protocol/pages.h"
#include <sys/prctl.h>

static struct recorder *all[RING_LIMIT];
static uint32_t count;
static struct recorder *retired;
/* Where the forking thread's recorder was. A handler that forked may return into a call that has
 * just picked it up, so the child's first one is made at the same address. */
static struct recorder *inherited;
static _Atomic uint32_t lock;

static struct recorder *take_from_dead_thread(void) {
    for (uint32_t i = 0; i < count; i++) {
        if (pthread_mutex_trylock(&all[i]->owner) == EOWNERDEAD) {
            pthread_mutex_consistent(&all[i]->owner);
            return all[i];
        }
    }
    return NULL;
}

static void release_parts(struct recorder *recorder) {
    if (recorder->ring)
        pool_unmap(&recorder->pool, recorder->ring, sizeof *recorder->ring);
    stack_ids_release(&recorder->ids);
    pages_free(recorder->runtime_cache, recorder->runtime_cache_bytes);
}

static void release(struct recorder *recorder) {
    release_parts(recorder);
    pages_free(recorder, recorder->bytes);
}

static struct recorder *create(void) {
    size_t bytes = sizeof(struct recorder) + unwind_state_bytes();
    struct recorder *recorder = inherited;
    if (!recorder && count < RING_LIMIT)
        recorder = pages_new(bytes);
    inherited = NULL;
    if (!recorder)
        return NULL;
    recorder->bytes = bytes;
    recorder->block = shim.block;
    recorder->pool = shim.pool;
    recorder->ring_mask = (uint16_t)(ring_words(count) - 1);
    if (count >= LARGE_RINGS)
        stack_cache_shrink(&recorder->stack_cache);
    unwind_state_init(&recorder->unwind, recorder + 1);
    uint32_t unit = 0;
    if (stack_ids_init(&recorder->ids))
        recorder->ring = pool_take_mapped(&shim.pool, sizeof *recorder->ring, &unit);
    if (!recorder->ring) {
        release(recorder);
        return NULL;
    }
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&recorder->owner, &robust);
    (void)pthread_mutex_trylock(&recorder->owner); /* held for life, and never waited for */
    recorder_publish_memory(recorder);
    recorder->turn = TURN_FIRST_RING + count;
    shim.block->ring_units[count] = (uint16_t)unit;
    all[count] = recorder;
    atomic_signal_fence(memory_order_seq_cst); /* a fork may copy these at any point */
    shim.block->ring_count = ++count;
    return recorder;
}

static void introduce_thread(struct recorder *recorder) {
    uint64_t tid = (uint64_t)syscall(SYS_gettid);
    recorder_send_word(recorder, RECORD_THREAD, tid);
    char name[THREAD_NAME_BYTES];
    if (!shim.may_be_sandboxed && !syscall(SYS_prctl, PR_GET_NAME, name))
        recorder_send_name(recorder, tid | NAME_IS_INHERITED, name);
}

/* Under the lock, where a detach is either over or will retire this recorder too. */
static struct recorder *reuse_or_create(void) {
    if (shim.phase != SHIM_TRACING)
        return NULL;
    struct recorder *recorder = take_from_dead_thread();
    if (recorder)
        return recorder;
    return create();
}

void recorders_acquire(struct recorder **link) {
    uint64_t mask = shim_block_signals();
    if (!*link) { /* else a handler got here first */
        shim_lock(&lock);
        struct recorder *recorder = reuse_or_create();
        shim_unlock(&lock);
        if (recorder) {
            recorder->nested = NULL;
            recorder->stamps = 0;
            recorder->state = recorder->generation;
            introduce_thread(recorder);
            *link = recorder;
        }
    }
    shim_restore_signals(mask);
}

/* Frees the retired recorders of dead threads, and `mine`. Under the lock. */
static void release_retired(struct recorder *mine) {
    for (struct recorder **link = &retired; *link;) {
        struct recorder *recorder = *link;
        if (recorder == mine || pthread_mutex_trylock(&recorder->owner) == EOWNERDEAD) {
            *link = recorder->next_retired;
            pthread_mutex_unlock(&recorder->owner);
            release(recorder);
        } else {
            link = &recorder->next_retired;
        }
    }
}

void recorders_retire(void) {
    shim_lock(&lock);
    for (; count; count--) {
        struct recorder *recorder = all[count - 1];
        recorder->is_disconnected = true;
        pages_blank(recorder->ring, sizeof *recorder->ring);
        recorder->next_retired = retired;
        retired = recorder;
    }
    pool_abandon(&shim.pool);
    release_retired(NULL);
    shim_unlock(&lock);
}

void recorders_discard(struct recorder **link) {
    uint64_t mask = shim_block_signals();
    struct recorder *recorder = *link;
    if (recorder && recorder->is_disconnected) { /* else a handler got here first */
        this_thread.ready = NULL;
        *link = recorder->nested;
        shim_lock(&lock);
        release_retired(recorder);
        shim_unlock(&lock);
    }
    shim_restore_signals(mask);
}

void recorders_drop_inherited(struct process_block *block) {
    /* Some of this thread's recorders must stay mapped. If a signal handler forked, it will return
     * into the hook that it interrupted, which is still using one. And after a raw clone, which has
     * no block, libc's list of robust mutexes still leads through their `owner` fields. */
    for (struct recorder *mine = this_thread.recorder; mine; mine = mine->nested) {
        mine->is_disconnected = !block || mine->state == RECORDER_BUSY;
        if (block && mine->is_disconnected)
            process_block_lose_to_handler(block);
        if (!mine->is_disconnected)
            libc_forget_inherited_mutex(&mine->owner);
    }
    shim.forked_from_threads |= retired || count > (this_thread.recorder != NULL);
    for (uint32_t i = 0; i < count; i++) {
        struct recorder *recorder = all[i];
        if (block)
            block->fork_positions[i] = recorder->position;
        recorder->limit = 0;
        if (recorder->is_disconnected) {
            recorder->block = &shim_no_block;
            pages_blank(recorder->ring, sizeof *recorder->ring);
        } else if (recorder == this_thread.recorder) {
            release_parts(recorder);
            pages_blank(recorder, recorder->bytes);
            inherited = recorder;
        } else {
            release(recorder);
        }
    }
    if (block)
        block->fork_position_count = count;
    this_thread.ready = this_thread.recorder = NULL;
    retired = NULL;
    count = 0;
    lock = 0;
}
