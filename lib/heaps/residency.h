/* residency.h: divides a process's resident memory by use, page by page. It goes in short steps
 * while the process runs on, so the division is of a span of time. */
#pragma once
#include "base/block_list.h"
#include "remote/kernel_view.h"
#include "remote/layout.h"
#include "snapshot/snapshot.h"

/* What is known of who made the memory. All origins are the numbers of stacks. */
struct block_source {
    /* Replaces `*blocks` with those that now start in that zone, in order. */
    void (*list)(const void *context, uint64_t zone_start, struct block_list *blocks);
    /* Appends the direct mappings, and those of the libraries and of these stacks of threads whose
     * makers are known, in any order. */
    void (*list_ranges)(const void *context, const struct thread_stacks *stacks,
                        struct block_list *ranges);
    /* NULL unless the blocks are only samples: how many blocks one of that size stands for. */
    double (*weigh)(const void *context, uint64_t size);
    const void *context;
    bool is_forked;
};

/* Where the figures of the stacks go, in rising order of their numbers. */
struct stack_sink {
    /* `figures` has only pinned bytes and PAGE_FIGURES. False if it has no such stack. */
    bool (*add)(void *context, uint32_t stack, const int64_t figures[FIGURE_COUNT]);
    void *context;
};

/* How much of the heap the blocks were. */
enum coverage { COVERS_ALL, COVERS_SAMPLES, COVERS_PART };

struct residency;

/* Takes over the layout, and borrows the view. */
struct residency *residency_begin(const struct remote *remote, struct layout layout,
                                  const struct kernel_view *view, struct block_source source);
/* Works for about that long. True once it is done. */
bool residency_step(struct residency *residency, int64_t budget_us);
/* Adds the parts of RSS, the kernel's figures and the groups to a snapshot, and gives the stacks'
 * figures to `sink`; unless the memory could not be read. */
void residency_fill(const struct residency *residency, enum coverage coverage,
                    struct snapshot *snapshot, struct stack_sink sink);
void residency_free(struct residency *residency);
