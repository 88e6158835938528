/* residency.h: divides a process's resident memory by use, page by page. It goes in short steps
 * while the process runs on, so the division is of a span of time. */
#pragma once
#include "base/block_list.h"
#include "remote/layout.h"
#include "snapshot/snapshot.h"

struct block_source {
    /* Replaces `*blocks` with those that now start in that zone, in order. Their origins are the
     * numbers of their stacks. */
    void (*list)(const void *context, uint64_t zone_start, struct block_list *blocks);
    const void *context;
    bool has_only_samples;
};

/* How much of the heap the blocks were. */
enum coverage { COVERS_ALL, COVERS_SAMPLES, COVERS_PART };

struct residency;

/* Takes over the layout. */
struct residency *residency_begin(const struct remote *remote, struct layout layout,
                                  struct block_source source);
/* Works for about that long. True once it is done. */
bool residency_step(struct residency *residency, int64_t budget_us);
/* Adds the parts to a snapshot, and says whether it has pinned bytes, unless the memory could not
 * be read. With only samples, `estimated_bytes` stands for the live heap. */
void residency_fill(const struct residency *residency, enum coverage coverage,
                    int64_t estimated_bytes, struct snapshot *snapshot);
/* Tells of each stack that pins enough to be worth naming, in rising order. */
void residency_list_pinned(const struct residency *residency,
                           void (*add)(void *context, uint32_t stack, int64_t bytes),
                           void *context);
void residency_free(struct residency *residency);
