#include "collector/control/scan_queue.h"
#include "base/text.h"
#include "collector/control/process_layout.h"
#include "collector/process/blind_spots.h"
#include "scan/stop.h"

#include <stdio.h>
#include <string.h>

void scan_queue_add(struct scan_queue *queue, struct snapshot_order order, scan_handler *handler,
                    int scanner_pid) {
    struct queued_scan queued = {.order = order, .handler = handler, .scanner_pid = scanner_pid};
    snprintf(queued.label, sizeof queued.label, "%s", text_or(order.label, ""));
    VEC_PUSH(queue->orders, queued);
}

/* After these the allocators' heaps can supply the other blocks, and show which have gone. */
#define CURABLE_GAPS                                                                               \
    (BLIND_SPOT(WARNING_SAMPLED) | BLIND_SPOT(WARNING_LATE_START) | BLIND_SPOT(WARNING_PAUSED) |   \
     BLIND_SPOT(WARNING_OWN_ALLOCATOR) | BLIND_SPOT(WARNING_LINKED_ALLOCATOR) |                    \
     BLIND_SPOT(WARNING_DESTROYED_HEAP))

/* Sets whether the process is partly recorded. */
static bool is_sound(const struct merge *merge, struct stopped_process *process,
                     struct error *err) {
    uint32_t blind = blind_spots_hiding_blocks(merge->process, merge->model);
    process->is_partly_recorded = blind;
    process->has_recorded_objects = merge->process->block->interpreter.has_objects;
    blind &= ~CURABLE_GAPS;
    if (!blind)
        return true;
    return error_set(err,
                     "a block that was not recorded may hold the only pointer to one that was: %s",
                     blind_spots_advice(blind));
}

static bool begin(struct scan_queue *queue, struct error *err) {
    const struct queued_scan *first = queue->orders.items;
    const struct remote *remote = &queue->merge->process->remote;
    if (!is_sound(queue->merge, &(struct stopped_process){0}, err))
        return false;
    char notice[STOP_NOTICE_BYTES];
    if (stop_is_long(remote, notice, sizeof notice))
        log_line(queue->log, first->order.waiter.client_fd < 0 ? LOG_NEWS : LOG_ONLY, "%s", notice);
    uint64_t block_count = 0;
    VEC_EACH (stack, queue->merge->model->heap.stacks)
        block_count += (uint64_t)stack->now.live_blocks;
    queue->session = scan_session_begin(remote, first->order.waiter.client_fd, first->scanner_pid,
                                        block_count, &queue->is_busy, err);
    return queue->session;
}

static bool send_state(const struct scan_queue *queue, struct error *err) {
    _Static_assert((int)KEPT_REGISTER_LIMIT <= EXIT_REGISTER_LIMIT, "they must all fit");
    const struct merge *merge = queue->merge;
    struct stopped_process process = {.layout = process_layout_read(merge)};
    /* The layout is empty for a worker that changed its user, while we lack CAP_SYS_PTRACE. */
    if (!process.layout.count)
        process.knowledge = process_layout_knowledge(merge);
    VEC_EACH (each, merge->readers) {
        const struct ring_reader *reader = *each;
        if (reader->resizing.address)
            VEC_PUSH(process.moving, (struct moving_block){.tid = (int)ring_reader_tid(reader),
                                                           .address = reader->resizing.address,
                                                           .size = reader->resizing.block.size});
        struct exiting_thread exiting = {reader->exit_caller.stack_pointer};
        memcpy(exiting.registers, reader->exit_caller.kept_registers,
               sizeof reader->exit_caller.kept_registers);
        if (exiting.stack_pointer)
            VEC_PUSH(process.exiting, exiting);
    }
    /* The last events, or the layout, may show that it is not sound after all. */
    bool ok = is_sound(merge, &process, err);
    if (ok)
        ok = channel_send_state(&queue->session->channel, &process, err);
    stopped_process_release(&process);
    return ok;
}

static void hand_over(struct scan_queue *queue, struct collector *collector,
                      struct scan_result *result, bool ok) {
    struct queued_scan first = queue->orders.items[0];
    VEC_REMOVE(queue->orders, 0);
    if (!ok && queue->session)
        scan_session_end(queue->session, result->failure.text);
    result->session = ok ? queue->session : NULL;
    queue->session = NULL;
    queue->has_stopped_process = false;
    first.order.label = first.label;
    first.order.scan = result;
    first.handler(collector, first.order);
}

bool scan_queue_step(struct scan_queue *queue, struct collector *collector) {
    if (!queue->orders.count)
        return true;
    struct scan_result result = {.was_tried = true};
    if (queue->has_stopped_process) {
        hand_over(queue, collector, &result, send_state(queue, &result.failure));
    } else if (!queue->session) {
        if (!queue->is_busy && !begin(queue, &result.failure))
            hand_over(queue, collector, &result, false);
    } else if (channel_is_ready(&queue->session->channel)) {
        queue->has_stopped_process = scan_session_await_stop(queue->session, &result.failure);
        if (!queue->has_stopped_process)
            hand_over(queue, collector, &result, false);
    }
    return !queue->has_stopped_process;
}

int64_t scan_queue_wait_ms(const struct scan_queue *queue) {
    enum { STEP_MS = 1, AWAIT_WRITER_MS = 10 };
    if (!queue->orders.count)
        return INT64_MAX;
    if (!queue->session && queue->is_busy)
        return AWAIT_WRITER_MS;
    return STEP_MS;
}

void scan_queue_finish(struct scan_queue *queue, struct collector *collector) {
    while (queue->orders.count)
        hand_over(queue, collector,
                  &(struct scan_result){.was_tried = true, .failure.text = "it has just ended"},
                  false);
}

void scan_queue_release(struct scan_queue *queue) {
    VEC_FREE(queue->orders);
    free(queue->session);
}
