#include "collector/control/residency_queue.h"
#include "base/thread.h"
#include "collector/control/process_layout.h"
#include "collector/process/blind_spots.h"
#include "heaps/residency.h"

#include <string.h>

enum { FIRST_STEP_US = 2000, STEP_US = 500 };

static void list_blocks(const void *model, uint64_t zone_start, struct block_list *blocks) {
    heap_list_blocks(&((const struct model *)model)->heap, zone_start, blocks);
}

static void list_ranges(const void *context, const struct thread_stacks *stacks,
                        struct block_list *ranges) {
    const struct model *model = context;
    struct mapping_list direct = mappings_list(&model->mappings);
    VEC_EACH (mapping, direct)
        VEC_PUSH(*ranges, (struct placed_block){.address = mapping->start,
                                                .size = mapping->end - mapping->start,
                                                .origin = mapping->stack,
                                                .is_inherited = mapping->birth_ms <
                                                                model->heap.live.first_own_ms});
    VEC_FREE(direct);
    libraries_list(&model->libraries, &model->heap, ranges);
    VEC_EACH (stack, *stacks) {
        struct thread_signs signs = {.descriptor = stack->end - 1,
                                     .routine = stack->thread.routine,
                                     .argument = stack->thread.argument};
        uint32_t starter = thread_starts_find(&model->thread_starts, signs);
        if (starter != NO_STARTER)
            VEC_PUSH(*ranges, (struct placed_block){.address = stack->start,
                                                    .size = stack->end - stack->start,
                                                    .origin = starter});
    }
}

static double weigh(const void *model, uint64_t size) {
    return sampling_factor(&((const struct model *)model)->heap.sampling, size);
}

static bool add_pages(void *capture, uint32_t stack, const int64_t figures[FIGURE_COUNT]) {
    return capture_add_pages(capture, stack, figures);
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
    residency_fill(queue->residency, coverage, snapshot, (struct stack_sink){add_pages, capture});
}

static void *read_view(void *context) {
    struct residency_queue *queue = context;
    queue->view = kernel_view_read(&queue->merge->process->remote, &queue->layout);
    return NULL;
}

static void begin(struct residency_queue *queue) {
    enum { VIEWER_STACK_BYTES = 256 << 10 };
    queue->served = queue->jobs.count;
    queue->layout = process_layout_read(queue->merge);
    queue->is_viewing = thread_start(&queue->viewer, VIEWER_STACK_BYTES, read_view, queue);
    if (!queue->is_viewing)
        read_view(queue);
}

/* False if it is not there after that long. */
static bool await_view(struct residency_queue *queue, int64_t budget_us) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += budget_us * 1000;
    end.tv_sec += end.tv_nsec / 1000000000;
    end.tv_nsec %= 1000000000;
    if (queue->is_viewing && !pthread_timedjoin_np(queue->viewer, NULL, &end))
        queue->is_viewing = false;
    return !queue->is_viewing;
}

static struct residency *begin_walk(struct residency_queue *queue) {
    const struct model *model = queue->merge->model;
    struct block_source source = {.list = list_blocks,
                                  .list_ranges = list_ranges,
                                  .weigh = model->heap.sampling.interval_bytes ? weigh : NULL,
                                  .context = model,
                                  .is_forked = model->heap.live.first_own_ms};
    return residency_begin(&queue->merge->process->remote, queue->layout, &queue->view, source);
}

static bool step(struct residency_queue *queue, int64_t budget_us) {
    if (!queue->jobs.count)
        return false;
    if (!queue->served)
        begin(queue);
    if (!await_view(queue, budget_us))
        return true;
    if (!queue->residency)
        queue->residency = begin_walk(queue);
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
    kernel_view_release(&queue->view);
    queue->served = 0;
    return queue->jobs.count;
}

void residency_queue_add(struct residency_queue *queue, struct job job) {
    VEC_PUSH(queue->jobs, job);
    step(queue, FIRST_STEP_US);
}

bool residency_queue_step(struct residency_queue *queue) {
    return step(queue, STEP_US);
}

void residency_queue_hold(struct residency_queue *queue) {
#ifdef __SANITIZE_ADDRESS__ /* as in writer_hold */
    while (!await_view(queue, STEP_US))
        continue;
#endif
    (void)queue;
}

void residency_queue_release(struct residency_queue *queue) {
    if (queue->residency)
        residency_free(queue->residency);
    if (!queue->is_viewing) /* else the fork caught it in mid-change */
        kernel_view_release(&queue->view);
    VEC_FREE(queue->jobs);
}
