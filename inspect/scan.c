/* The scan is conservative: any aligned word whose value lies among the blocks may be a pointer.
 * The words inside blocks are the edges of a graph. The roots are the words in the threads'
 * registers, and in all other memory that is the program's:
 *
 *     a root                               no root
 *     globals, TLS, direct mappings        the allocator's free space, the tracer's memory
 *     a stack from its pointer up          a stack below its pointer, an ended thread's stack
 *
 * Invariant: memory is left out only where it is known to be dead. A stale word can then hide a
 * leak, but a block to which the program holds a plain, aligned pointer is never called lost.
 *
 * The process is stopped meanwhile, so this only copies; reach.c does the rest afterwards. */
#include "inspect/scan.h"
#include "inspect/glibc.h"

#include <string.h>

#define INLINE inline __attribute__((always_inline))

/* How much of a thread's stack a hook and the allocator under it may take. */
enum { HOOK_STACK_BYTES = 4096 };
/* Shared memory keeps its contents where it is not resident. Reading it makes it resident, holes
 * and all, so only this much of it is read that way. */
enum { SHARED_MEMORY_BUDGET = 16 << 20 };

struct scan {
    const struct scan_input *input;
    const struct layout *layout;
    struct reach *reach;
    struct remote_memory memory;
    uint64_t lowest, range;        /* of the addresses that blocks have */
    uint64_t shared_bytes;         /* read whole so far */
    const struct area *whole_area; /* the one that is being read whole, if any */
};

/* Appends the words that lie among the blocks. It has no branch, as half of them may. */
static INLINE void sift(const struct scan *scan, const uint64_t *words, size_t count,
                        struct address_list *out) {
    VEC_RESERVE(*out, out->count + count);
    uint64_t *to = out->items + out->count, lowest = scan->lowest, range = scan->range;
    for (size_t i = 0; i < count; i++) {
        *to = words[i];
        to += words[i] - lowest < range;
    }
    out->count = (size_t)(to - out->items);
}

/* Collects the aligned words of a range within `area`. */
static INLINE void gather(struct scan *scan, const struct area *area, uint64_t start, uint64_t end,
                          struct address_list *out) {
    struct remote_memory *memory = &scan->memory;
    end = (end < area->end ? end : area->end) & -8ULL;
    for (start = (start + 7) & -8ULL; start < end; start = memory->end) {
        if (start - memory->start >= memory->end - memory->start)
            remote_memory_move(memory, start, area->end,
                               area == scan->whole_area               ? PAGES_ALL
                               : area->is_shared && area->is_writable ? PAGES_RESIDENT
                                                                      : PAGES_WRITTEN);
        if (!memory->is_blank)
            sift(scan, memory->words + (start - memory->start) / 8,
                 ((end < memory->end ? end : memory->end) - start) / 8, out);
    }
}

static INLINE void gather_across(struct scan *scan, const struct area *area, uint64_t start,
                                 uint64_t end, struct address_list *out) {
    for (; area < scan->layout->items + scan->layout->count && area->start < end; area++)
        gather(scan, area, start > area->start ? start : area->start, end, out);
}

static void gather_range(struct scan *scan, uint64_t start, uint64_t bytes,
                         struct address_list *out) {
    gather_across(scan, layout_area_after(scan->layout, start), start, start + bytes, out);
}

static void gather_blocks(struct scan *scan) {
    const struct area *area = scan->layout->items, *end = area + scan->layout->count;
    VEC_EACH (block, scan->reach->blocks) {
        while (area < end && area->end <= block->address)
            area++;
        block->first_word = scan->reach->words.count;
        gather_across(scan, area, block->address, block->address + block->size,
                      &scan->reach->words);
    }
}

/* What is below the stack pointer is dead, but only in an area known to be that stack alone. */
static uint64_t start_of_roots(struct scan *scan, const struct area *area) {
    if (area->use != USE_STACK)
        return area->start;
    bool has_owner = area->is_main_stack;
    VEC_EACH (thread, scan->input->freeze->threads) {
        const struct registers *registers = &thread->registers;
        bool is_owner = area->is_main_stack ? thread->tid == scan->input->remote->pid
                                            : area_holds(area, registers->thread_pointer);
        if (is_owner && area_holds(area, registers->live_stack) &&
            (area->is_main_stack || registers->live_stack < registers->thread_pointer))
            return registers->live_stack;
        has_owner |= is_owner || area_holds(area, registers->live_stack);
    }
    /* glibc keeps the stacks of ended threads for reuse. Only their control blocks are live. */
    uint64_t control_block = has_owner ? 0 : glibc_find_control_block(&scan->memory, area->end);
    return control_block ? control_block : area->start;
}

/* An allocator's data points into its free space, which is no reason to call a block reachable. In
 * another allocator than glibc's, only pointers to the blocks that it made for itself count. */
static bool counts_as_root(const struct scan *scan, const struct area *area,
                           const struct reach_block *block, uint64_t word) {
    return area->owner == OWNER_LIBC_MODULE
               ? !glibc_points_at_next_chunk(word, block->address, block->size)
               : scan->input->is_allocated_by(scan->input->context, block->stack, area->start);
}

static void drop_free_list_roots(struct scan *scan, const struct area *area, size_t first) {
    struct reach *reach = scan->reach;
    size_t kept = first;
    for (size_t i = first; i < reach->roots.count; i++) {
        const struct reach_block *block = reach_block_before(reach, reach->roots.items[i]);
        if (block && counts_as_root(scan, area, block, reach->roots.items[i]))
            reach->roots.items[kept++] = reach->roots.items[i];
    }
    reach->roots.count = kept;
}

static void gather_area_roots(struct scan *scan, const struct area *area) {
    struct reach *reach = scan->reach;
    size_t first_root = reach->roots.count;
    uint64_t start = start_of_roots(scan, area), bytes = area->end - area->start;
    if (area->is_shared_memory && scan->shared_bytes + bytes <= SHARED_MEMORY_BUDGET) {
        scan->shared_bytes += bytes;
        scan->whole_area = area;
    } else if (area->is_shared_memory) {
        reach->partly_read_bytes += bytes;
    }
    const struct reach_block *block = reach_block_before(reach, start);
    for (size_t i = block ? (size_t)(block - reach->blocks.items) : 0;
         i < reach->blocks.count && (block = &reach->blocks.items[i])->address < area->end; i++) {
        gather(scan, area, start, block->address, &reach->roots);
        start = block->address + block->size > start ? block->address + block->size : start;
    }
    gather(scan, area, start, area->end, &reach->roots);
    if (area->owner == OWNER_LIBC_MODULE || area->owner == OWNER_ALLOCATOR_MODULE)
        drop_free_list_roots(scan, area, first_root);
}

/* In mid-realloc, a block's contents are at its old address, or at a new one that only its thread
 * knows. So wherever that thread's registers or innermost frames point into the allocator's free
 * space, a block's worth of words counts as roots. */
static void gather_moving_block(struct scan *scan, const struct moving_block *moving,
                                const struct registers *registers) {
    uint64_t bytes = moving->size + GLIBC_CHUNK_HEADER_BYTES;
    struct scan unfiltered = *scan;
    unfiltered.lowest = 0;
    unfiltered.range = UINT64_MAX;
    struct address_list places = {0};
    sift(&unfiltered, registers->words, registers->count, &places);
    gather_range(&unfiltered, registers->live_stack, HOOK_STACK_BYTES, &places);
    scan->memory = unfiltered.memory;
    VEC_PUSH(places, moving->address);
    VEC_EACH (place, places) {
        const struct area *area = layout_area_after(scan->layout, *place);
        const struct reach_block *block = reach_block_before(scan->reach, *place);
        if (area < scan->layout->items + scan->layout->count && area_holds(area, *place) &&
            area->use == USE_ALLOCATOR &&
            !(block && *place + GLIBC_CHUNK_HEADER_BYTES < block->address + block->size))
            gather_range(scan, *place, bytes, &scan->reach->roots);
    }
    VEC_FREE(places);
}

static void gather_moving_blocks(struct scan *scan) {
    VEC_EACH (moving, scan->input->moving) {
        bool is_known = false; /* in another pid namespace, it goes by another number */
        VEC_EACH (thread, scan->input->freeze->threads)
            is_known |= thread->tid == moving->tid;
        VEC_EACH (thread, scan->input->freeze->threads)
            if (!is_known || thread->tid == moving->tid)
                gather_moving_block(scan, moving, &thread->registers);
    }
}

static void leave_out_exit_frames(struct scan *scan) {
    VEC_EACH (exiting, scan->input->exiting) {
        VEC_EACH (thread, scan->input->freeze->threads) {
            if (exiting->stack_pointer - thread->registers.live_stack < HOOK_STACK_BYTES) {
                thread->registers.live_stack = exiting->stack_pointer;
                thread->registers.count = exiting->register_count;
                memcpy(thread->registers.words, exiting->registers,
                       exiting->register_count * sizeof *exiting->registers);
            }
        }
    }
}

static void gather_roots(struct scan *scan) {
    gather_moving_blocks(scan);
    leave_out_exit_frames(scan);
    VEC_EACH (thread, scan->input->freeze->threads)
        sift(scan, thread->registers.words, thread->registers.count, &scan->reach->roots);
    VEC_EACH (area, *scan->layout) {
        bool is_vast_reserve = !area->is_accessible && area->end - area->start > 1U << 30;
        if (area->use != USE_ALLOCATOR && area->use != USE_TRACER && !is_vast_reserve)
            gather_area_roots(scan, area);
    }
}

bool scan_copy_pointers(const struct scan_input *input, struct reach *reach, struct error *err) {
    struct scan scan = {input, input->layout, reach,
                        remote_memory_open(input->remote, input->freeze->threads.items[0].tid)};
    if (reach->blocks.count) {
        const struct reach_block *last = &reach->blocks.items[reach->blocks.count - 1];
        scan.lowest = reach->blocks.items[0].address;
        scan.range = last->address + last->size + 1 - scan.lowest;
    }
    if (input->layout->count) {
        VEC_RESERVE(reach->words, reach->blocks.count);
        gather_blocks(&scan);
        gather_roots(&scan);
    }
    remote_memory_close(&scan.memory);
    return (input->layout->count && !scan.memory.has_failed) ||
           error_set(err, "its memory cannot be read: it has ended, or a sandbox forbids it");
}
