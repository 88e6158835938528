#include "collector/control/snapshots.h"
#include "collector/output/file_names.h"

#include <assert.h>

#define STORM_ADVICE                                                                               \
    "the program seems to use the snapshot signal itself, so its own signals give automatic "      \
    "snapshots; set MTRACE_SIGNAL=none and use `mtracer snap`"

/* No hook sees a thread end, nor every way of naming one. */
static void refresh_threads(struct collector *collector) {
    const struct process *process = &collector->process;
    struct sites *sites = &collector->model->heap.sites;
    if (!ending_keeps_memory(process->ending))
        return;
    VEC(uint32_t) tids = {0};
    VEC_EACH (thread, sites->threads)
        VEC_PUSH(tids, thread->tid);
    process_translate_tids(process, tids.items, tids.count);
    for (size_t i = 0; i < tids.count; i++) {
        struct model_thread *thread = &sites->threads.items[i];
        if (thread->tid && !remote_read_thread_name(&process->remote, tids.items[i], thread->name,
                                                    sizeof thread->name))
            thread->tid = 0;
    }
    VEC_FREE(tids);
}

/* The peak's files are written again only if they would differ, or may not have been written. */
static void add_peak_if_changed(struct collector *collector, struct capture *capture) {
    struct snapshots_taken *taken = &collector->snapshots;
    uint64_t serial = collector->model->heap.peak_serial;
    bool may_be_missing = writer_take_failure(collector->writer) || !taken->peak_is_written;
    if (!may_be_missing && taken->peak_serial == serial &&
        taken->warning_count == capture->now->warnings.count)
        return;
    *taken = (struct snapshots_taken){.last_number = taken->last_number,
                                      .peak_is_written = true,
                                      .peak_serial = serial,
                                      .warning_count = capture->now->warnings.count};
    capture_add_peak(capture, &collector->process, collector->model);
}

static struct capture capture_for(struct collector *collector, const struct snapshot_order *order,
                                  const char *name) {
    assert(heap_is_valid(&collector->model->heap));
    refresh_threads(collector);
    struct scan_session *session = order->scan ? order->scan->session : NULL;
    struct capture capture = capture_present(&collector->process, collector->model, name,
                                             CAPTURE_AGES | (session ? CAPTURE_FOR_SCAN : 0));
    struct snapshot *now = capture.now;
    snapshot_set_text(now, TEXT_TRIGGER, trigger_names[order->trigger]);
    bool has_label = order->label && *order->label;
    snapshot_set_text(now, TEXT_LABEL, has_label ? order->label : NULL);

    if (now->kind == SNAPSHOT_EXIT)
        capture_add_ending(&capture, &collector->process);
    add_peak_if_changed(collector, &capture);
    if (session)
        scan_session_send_blocks(session, collector->model, &capture);
    else if (order->scan)
        capture_add_no_scan(&capture, order->scan->was_tried ? NOTE_SCAN_FAILED : NOTE_NO_SCAN,
                            order->scan->failure.text);
    if (collector->triggers.saw_storm)
        snapshot_add_message(now, NOTE_OTHER, STORM_ADVICE);
    return capture;
}

/* Returns the number of the automatic snapshot that makes way for this one, or 0. */
static uint32_t make_way(struct collector *collector, uint32_t number) {
    struct age_clock *clock = &collector->model->heap.clock;
    struct automatic_snapshot dropped =
        retention_add(&collector->retention, (struct automatic_snapshot){number, clock->now_ms},
                      collector->process.program.settings.keep);
    if (dropped.number)
        age_clock_forget_snapshot(clock, dropped.time_ms);
    return dropped.number;
}

static enum snapshot_kind kind_for(enum trigger trigger) {
    if (trigger == TRIGGER_EXIT)
        return SNAPSHOT_EXIT;
    if (trigger == TRIGGER_CHECKPOINT)
        return SNAPSHOT_CHECKPOINT;
    return SNAPSHOT_NUMBERED;
}

void snapshots_take(struct collector *collector, struct snapshot_order order) {
    collector_give_directory(collector);
    enum snapshot_kind kind = kind_for(order.trigger);
    if (kind == SNAPSHOT_NUMBERED && !order.scan && collector->process.program.settings.scan) {
        scan_queue_add(&collector->scans, order, snapshots_take, 0);
        return;
    }
    struct job job = {.kind = JOB_SNAPSHOT,
                      .waiter = order.waiter,
                      .scan = order.scan ? order.scan->session : NULL};
    char number[SNAPSHOT_NAME_BYTES];
    if (kind == SNAPSHOT_NUMBERED) {
        job.number = ++collector->snapshots.last_number;
        file_names_of_number(job.number, number);
    }
    job.is_requested = job.number && !order.is_automatic;
    if (order.is_automatic)
        job.obsolete = make_way(collector, job.number);
    job.capture = capture_for(collector, &order, job.number ? number : snapshot_kind_names[kind]);
    age_clock_pass_snapshot(&collector->model->heap.clock, kind == SNAPSHOT_NUMBERED);
    process_beat(&collector->process);
    residency_queue_add(&collector->residency, job);
}

static size_t backlog(struct collector *collector) {
    return collector->scans.orders.count + collector->residency.jobs.count +
           writer_backlog(collector->writer);
}

void snapshots_take_for_signal(struct collector *collector, int sender) {
    bool knew_of_storm = collector->triggers.saw_storm;
    if (triggers_signal(&collector->triggers, &collector->process, sender, backlog(collector)))
        snapshots_take(collector,
                       (struct snapshot_order){.trigger = TRIGGER_SIGNAL, .waiter = NO_WAITER});
    if (collector->triggers.saw_storm && !knew_of_storm)
        log_line(collector->log, LOG_ERROR, STORM_ADVICE);
}

int64_t snapshots_take_due(struct collector *collector) {
    enum { WAIT_PER_WRITING_MS = 20, PATHS_PER_MS = 20 };
    int64_t cost_ms = WAIT_PER_WRITING_MS * writer_last_job_ms(collector->writer) +
                      collector->model->paths.list.count / PATHS_PER_MS;
    struct due_snapshot due =
        triggers_next(&collector->triggers, (struct writer_load){backlog(collector), cost_ms});
    if (due.trigger == TRIGGER_NONE && collector->has_directory && backlog(collector) <= 1) {
        struct due_snapshot near =
            memory_limit_next(&collector->memory_limit, &collector->process, collector->model);
        if (near.wait_ms < due.wait_ms)
            due = near;
    }
    if (due.trigger != TRIGGER_NONE)
        snapshots_take(collector, (struct snapshot_order){.trigger = due.trigger,
                                                          .waiter = NO_WAITER,
                                                          .is_automatic = due.is_automatic});
    return due.wait_ms;
}

void snapshots_send_live_view(struct collector *collector, int client_fd) {
    struct capture capture = capture_present(&collector->process, collector->model,
                                             snapshot_kind_names[SNAPSHOT_LIVE], 0);
    writer_submit(collector->writer,
                  (struct job){.kind = JOB_LIVE_VIEW, .capture = capture, .waiter = {client_fd}});
}

void snapshots_send_present(struct collector *collector, int client_fd) {
    struct capture capture = capture_present(&collector->process, collector->model,
                                             snapshot_kind_names[SNAPSHOT_LIVE], CAPTURE_AGES);
    residency_queue_add(
        &collector->residency,
        (struct job){.kind = JOB_LIVE_VIEW, .capture = capture, .waiter = {client_fd}});
}
