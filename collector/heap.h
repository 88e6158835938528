/* heap.h: the traced process's heap, as the events so far leave it. Draining thread only. */
#pragma once
#include "base/index.h"
#include "collector/ages.h"
#include "collector/live_table.h"
#include "protocol/compiler.h"
#include "protocol/records.h"
#include "snapshot/histogram.h"

#define SITE_RETIRED UINT32_MAX

struct tally {
    int64_t live_bytes, live_blocks, allocated_bytes, allocated_blocks, temporary_blocks;
    double variance;                   /* of live_bytes, when sampling */
    int64_t apart_bytes, apart_blocks; /* of direct mappings, or of the stack's named heap */
};

struct heap_stack {
    uint64_t peak_serial; /* `at_peak` is for this peak; at any later one, it was `now` */
    /* By class. NULL while all its blocks are of one size class and died young; the class of those
     * that died young is never counted here. */
    int64_t *histogram;
    uint8_t only_size_class;
    uint16_t named_heap; /* from 1; 0 is malloc's */
    uint32_t path;
    struct tally now;
    uint32_t first_parked; /* a site, from 1 */
    struct tally at_peak;
};

/* A stack, as used by one thread. When that thread ends, the site is parked for a later one, so
 * that a million short threads that each leave a block do not leave a million sites. */
struct site {
    struct ages ages;
    uint32_t stack, thread;
    int64_t adopted_after_ms; /* blocks born up to then are those of `earlier_threads` */
    uint32_t earlier_threads;
    uint32_t next_parked; /* from 1; or SITE_RETIRED, and it goes with its last block */
};

struct heap_thread {
    char name[THREAD_NAME_BYTES];
    uint32_t tid;   /* 0 for ended threads */
    bool was_named; /* by a call, rather than by inheritance */
    VEC(uint32_t) sites;
    struct index site_by_stack;
};

struct heap {
    int64_t live_bytes, allocated_bytes, allocated_blocks;
    int64_t now_ms, bin_start_ms;
    int64_t peak_bytes, peak_ms;
    uint64_t peak_serial;
    double sample_bytes; /* 0 unless sampling */
    bool logs_events;
    uint32_t current_thread; /* whose events are being applied */
    int64_t unknown_frees, unseen_frees;
    struct live_table live;
    VEC(struct heap_stack) stacks;
    VEC(struct site) sites;
    VEC(struct heap_thread) threads;
    struct cuts cuts;
    struct index stack_by_path, ended_thread_by_name;
    VEC(uint32_t) spare_sites;
    struct arena arena;
};
extern struct heap heap;

void heap_set_time(int64_t now_ms);
/* Returns the time of a snapshot taken now: every later block is born after it. */
int64_t heap_cut(bool is_kept);
void heap_forget_cut(int64_t time_ms);
void heap_restart_peak(void);

uint32_t heap_add_thread(void);
/* Hands the thread's blocks to the ended threads of its name, and leaves its number free. */
void heap_end_thread(uint32_t thread);
uint32_t heap_stack_at(uint32_t path, uint16_t named_heap);
/* Valid until that thread ends. */
uint32_t heap_site(uint32_t thread, uint32_t path);

void heap_alloc(uint64_t address, uint64_t size, uint32_t site);
/* An allocation whose free is the very next event: the table need not hear of it. */
void heap_alloc_and_free(uint64_t address, uint64_t size, uint32_t site);
/* A free in two steps, as realloc needs: the address goes first, and the figures later. */
bool heap_detach(uint64_t address, struct block *block);
void heap_reattach(uint64_t address, struct block block);
void heap_count_free(uint64_t address, struct block block, bool is_temporary);

/* For what is not malloc's: see `apart_bytes`. */
void heap_count_apart(uint32_t stack, int64_t bytes, int64_t blocks);
struct histogram heap_stack_histogram(struct arena *home, const struct heap_stack *stack);

static inline const struct tally *heap_stack_at_peak(const struct heap_stack *stack) {
    return stack->peak_serial == heap.peak_serial ? &stack->at_peak : &stack->now;
}
