/* The scan is conservative: any aligned word whose value lies in a block may be a pointer. The
 * words inside blocks are the edges of a graph. The roots are the words in the threads' registers,
 * and in all other memory that is the program's:
 *
 *     a root                               no root
 *     globals, TLS, direct mappings        the allocator's free space, the tracer's memory
 *     a stack from its pointer up          a stack below its pointer, an ended thread's stack
 *
 * Invariant: memory is left out only where it is known to be dead. A stale word can then hide a
 * leak, but a block to which the program holds a plain, aligned pointer is never called lost. */
#include "scan/graph/roots.h"
#include "heaps/heaps.h"
#include "remote/glibc_threads.h"

#include <string.h>

/* How much of a thread's stack a hook and the allocator under it may take. */
enum { HOOK_STACK_BYTES = 4096 };
/* How far before a block its allocator may keep a header, and point to that in its place. */
enum { HEADER_REACH_BYTES = 16 };

struct finder {
    struct graph *graph;
    struct stopped_process *process;
    struct allocator_test test;
};

static bool is_stack_of(const struct area *area, const struct frozen_thread *thread, int pid) {
    if (area->is_main_stack)
        return thread->tid == pid;
    return area_holds(area, thread->registers.thread_pointer);
}

/* What is below the stack pointer is dead, but only in an area known to be that stack alone. */
static uint64_t start_of_roots(const struct stopped_process *process, const struct area *area) {
    if (area->use != USE_STACK)
        return area->start;
    bool has_owner = area->is_main_stack;
    VEC_EACH (thread, process->threads) {
        const struct registers *registers = &thread->registers;
        bool is_owner = is_stack_of(area, thread, process->pid);
        if (is_owner && area_holds(area, registers->live_stack) &&
            (area->is_main_stack || registers->live_stack < registers->thread_pointer))
            return registers->live_stack;
        has_owner |= is_owner || area_holds(area, registers->live_stack);
    }
    if (has_owner)
        return area->start;
    /* glibc keeps the stacks of ended threads for reuse. Only their control blocks are live. */
    uint64_t control_block = glibc_find_control_block(&process->pointers, area->end);
    return control_block ? control_block : area->start;
}

/* An allocator's data points into its free space, which is no reason to call a block reachable.
 * Where the allocator is in libc, its reader tells those pointers from libc's others. Of any other
 * allocator, only the pointers to blocks that it made for itself count. */
static bool counts_as_root(const struct finder *finder, const struct area *area, uint64_t word) {
    if (area->owner != OWNER_LIBC_MODULE && area->owner != OWNER_ALLOCATOR_MODULE)
        return true;
    const struct graph *graph = finder->graph;
    uint32_t number = graph_block_before(graph, word);
    if (number == NO_BLOCK)
        return false;
    struct graph_block block = graph->blocks.items[number];
    if (area->owner == OWNER_ALLOCATOR_MODULE)
        return finder->test.is_allocated_by(finder->test.context, block.stack, area->start);
    const struct heap_reader *reader = heaps_malloc_of(&finder->process->layout);
    return !reader || !reader->may_be_own_pointer ||
           !reader->may_be_own_pointer(word, graph->addresses.items[number], block.size);
}

/* The end of the last block that starts at or before `address`, or 0. */
static uint64_t end_of_block_before(const struct graph *graph, uint64_t address) {
    uint32_t block = graph_block_before(graph, address);
    if (block == NO_BLOCK)
        return 0;
    return graph->addresses.items[block] + graph->blocks.items[block].size;
}

/* Where an ended thread's argument is, or 0. A thread that is being created looks the same, as does
 * one that a fork left behind. So this is only for the exit of a last thread, with no fork before.
 */
static uint64_t dead_argument(const struct stopped_process *process, const struct area *area,
                              uint64_t start) {
    bool have_all_ended =
        process->exiting.count && process->threads.count == 1 && !process->is_forked;
    if (!have_all_ended || area->use != USE_STACK)
        return 0;
    if (start != glibc_find_control_block(&process->pointers, area->end))
        return 0;
    return glibc_find_thread_argument(&process->pointers, &process->layout, start);
}

static bool is_stale(const struct stopped_process *process, uint64_t address) {
    VEC_EACH (range, process->stale_words)
        if (!known_range_place(&address, range))
            return true;
    return false;
}

static void add_area_roots(struct finder *finder, const struct area *area) {
    uint64_t start = start_of_roots(finder->process, area);
    uint64_t dead = dead_argument(finder->process, area, start);
    uint64_t block_end = 0; /* a word before this is inside a block, and so is no root */
    struct pointer_cursor at = pointer_map_seek(&finder->process->pointers, start + 7);
    while (pointer_cursor_next(&at) && at.address < area->end) {
        if (at.address == dead || at.address < block_end || is_stale(finder->process, at.address))
            continue;
        block_end = end_of_block_before(finder->graph, at.address);
        if (at.address >= block_end && counts_as_root(finder, area, at.value))
            graph_add_root(finder->graph, at.address, at.value);
    }
}

/* In mid-realloc, a block's contents are at its old address, or at a new one that only its thread
 * knows. So wherever that thread's registers or innermost frames point into the allocator's free
 * space, a block's worth of words counts as roots of that thread. */
static void add_moving_block(struct finder *finder, const struct moving_block *moving,
                             size_t thread) {
    const struct stopped_process *process = finder->process;
    const struct registers *registers = &process->threads.items[thread].registers;
    struct address_list places = {0};
    for (size_t i = 0; i < registers->count; i++)
        VEC_PUSH(places, registers->words[i]);
    for (struct pointer_cursor at = pointer_map_seek(&process->pointers, registers->live_stack);
         pointer_cursor_next(&at) && at.address < registers->live_stack + HOOK_STACK_BYTES;)
        VEC_PUSH(places, at.value);
    VEC_PUSH(places, moving->address);
    VEC_EACH (place, places) {
        const struct area *area = layout_find(&process->layout, *place);
        if (!area || area->use != USE_ALLOCATOR ||
            *place + HEADER_REACH_BYTES < end_of_block_before(finder->graph, *place))
            continue;
        for (struct pointer_cursor at = pointer_map_seek(&process->pointers, *place);
             pointer_cursor_next(&at) && at.address < *place + moving->size + HEADER_REACH_BYTES;)
            graph_add_root(finder->graph, PLACE_IN_REGISTERS + thread, at.value);
    }
    VEC_FREE(places);
}

static void add_moving_blocks(struct finder *finder) {
    const struct frozen_threads *threads = &finder->process->threads;
    VEC_EACH (moving, finder->process->moving) {
        bool is_known = false; /* in another pid namespace, it goes by another number */
        VEC_EACH (thread, *threads)
            is_known |= thread->tid == moving->tid;
        for (size_t thread = 0; thread < threads->count; thread++)
            if (!is_known || threads->items[thread].tid == moving->tid)
                add_moving_block(finder, moving, thread);
    }
}

static void leave_out_exit_frames(struct stopped_process *process) {
    VEC_EACH (exiting, process->exiting) {
        VEC_EACH (thread, process->threads) {
            if (exiting->stack_pointer - thread->registers.live_stack < HOOK_STACK_BYTES) {
                thread->registers.live_stack = exiting->stack_pointer;
                thread->registers.count = EXIT_REGISTER_LIMIT;
                memcpy(thread->registers.words, exiting->registers, sizeof exiting->registers);
            }
        }
    }
}

static int by_place(const void *left, const void *right) {
    const struct root *a = left, *b = right;
    if (a->place != b->place)
        return ORDER(a->place, b->place);
    return ORDER(a->to, b->to);
}

void roots_find(struct graph *graph, struct stopped_process *process, struct allocator_test test) {
    struct finder finder = {.graph = graph, .process = process, .test = test};
    add_moving_blocks(&finder);
    leave_out_exit_frames(process);
    for (size_t thread = 0; thread < process->threads.count; thread++) {
        const struct registers *registers = &process->threads.items[thread].registers;
        for (size_t i = 0; i < registers->count; i++)
            graph_add_root(graph, PLACE_IN_REGISTERS + thread, registers->words[i]);
    }
    VEC_EACH (area, process->layout)
        if (area->use != USE_ALLOCATOR && area->use != USE_TRACER)
            add_area_roots(&finder, area);
    VEC_SORT(graph->roots, by_place);
}
