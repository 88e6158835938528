#include "collector/control/residency_queue.h"
#include "collector/control/process_layout.h"
#include "collector/process/blind_spots.h"
#include "heaps/residency.h"

#include <string.h>

enum { FIRST_STEP_US = 2000, STEP_US = 500 };

static void list_blocks(const void *heap, uint64_t zone_start, struct block_list *blocks) {
    heap_list_blocks(heap, zone_start, blocks);
}

static void add_pinned(void *capture, uint32_t stack, int64_t bytes) {
    capture_add_pinned(capture, stack, bytes);
}

static enum coverage coverage_of(uint32_t blind_spots) {
    if (!blind_spots)
        return COVERS_ALL;
    if (blind_spots == BLIND_SPOT(WARNING_SAMPLED))
        return COVERS_SAMPLES;
    return COVERS_PART;
}

static void fill(const struct residency_queue *queue, struct capture *capture) {
    struct snapshot *snapshot = capture->now;
    const struct process *process = queue->merge->process;
    const struct model *model = queue->merge->model;
    /* Only the layout shows a second libc, and it was read after the capture. */
    blind_spots_add_warnings(process, model, BLIND_SPOT(WARNING_SECOND_LIBC), snapshot);
    enum coverage coverage = coverage_of(blind_spots_hiding_blocks(process, model));
    residency_fill(queue->residency, coverage, model->heap.live_bytes, snapshot);
    if (snapshot_has(snapshot, PINNED_BYTES))
        residency_list_pinned(queue->residency, add_pinned, capture);
}

static bool step(struct residency_queue *queue, int64_t budget_us) {
    if (!queue->jobs.count)
        return false;
    if (!queue->residency) {
        const struct heap *heap = &queue->merge->model->heap;
        queue->residency = residency_begin(
            &queue->merge->process->remote, process_layout_read(queue->merge),
            (struct block_source){.list = list_blocks,
                                  .context = heap,
                                  .has_only_samples = heap->sampling.interval_bytes});
        queue->served = queue->jobs.count;
    }
    if (!residency_step(queue->residency, budget_us))
        return true;
    for (size_t i = 0; i < queue->served; i++) {
        fill(queue, &queue->jobs.items[i].capture);
        writer_submit(queue->writer, queue->jobs.items[i]);
    }
    queue->jobs.count -= queue->served;
    memmove(queue->jobs.items, queue->jobs.items + queue->served,
            queue->jobs.count * sizeof(struct job));
    residency_free(queue->residency);
    queue->residency = NULL;
    return queue->jobs.count;
}

void residency_queue_add(struct residency_queue *queue, struct job job) {
    VEC_PUSH(queue->jobs, job);
    step(queue, FIRST_STEP_US);
}

bool residency_queue_step(struct residency_queue *queue) {
    return step(queue, STEP_US);
}

void residency_queue_release(struct residency_queue *queue) {
    if (queue->residency)
        residency_free(queue->residency);
    VEC_FREE(queue->jobs);
}
