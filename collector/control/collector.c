#include "collector/control/collector.h"
#include "collector/control/pauses.h"

/* Frees what the main thread had for the parent. What its other threads had, in whatever state the
 * fork caught it, is left alone. */
static struct model *take_model_from(struct collector *parent) {
    merge_release(&parent->merge);
    events_release(&parent->events);
    residency_queue_release(&parent->residency);
    VEC_FREE(parent->retention.kept);
    scan_queue_release(&parent->scans);
    VEC_FREE(parent->requests.awaiting_end);
    model_enter_child(parent->model);
    return parent->model;
}

struct collector *collector_new(const struct program *program, struct remote remote,
                                struct process_block *block, uint32_t unit,
                                struct collector *parent) {
    struct collector *collector = must_calloc(1, sizeof *collector);
    struct process *process = &collector->process;
    process_init(process, program, remote, block, unit);
    if (parent)
        collector->model = take_model_from(parent);
    else
        collector->model = model_new(program->settings.sample_bytes);
    struct model *model = collector->model;
    if (parent) {
        process_add_parent(process, parent->process.run_id, model->heap.clock.now_ms);
        /* So that no bin has both its own blocks and its parent's. */
        age_clock_pass_snapshot(&model->heap.clock, true);
    }
    process->inherited_bytes = model->heap.live_bytes;
    collector->merge = merge_of(process, model);
    collector->log = log_new(process);
    collector->dir = output_dir_new(process, collector->log);
    collector->writer = writer_new(process, &model->paths, collector->dir, collector->log,
                                   parent ? parent->writer : NULL);
    collector->triggers = triggers_of(&process->program.settings, &model->heap);
    collector->residency =
        (struct residency_queue){.merge = &collector->merge, .writer = collector->writer};
    collector->scans = (struct scan_queue){.merge = &collector->merge, .log = collector->log};
    free(parent);
    return collector;
}

void collector_start(struct collector *collector) {
    struct process *process = &collector->process;
    struct model *model = collector->model;
    pauses_start(process, model);
    events_start(&collector->events, process, model, collector->writer);
    timeline_restart(&model->timeline, &model->heap, process_rss_bytes(process));
    if (retention_wants_files_from_start(process))
        collector_give_directory(collector);
    collector->server = server_start(process, collector->log);
}

void collector_give_directory(struct collector *collector) {
    if (collector->has_directory)
        return;
    collector->has_directory = true;
    struct process *process = &collector->process;
    struct error err;
    if (!output_dir_open(collector->dir, &err))
        log_line(collector->log, LOG_ERROR, "%s", err.text);
    log_line(collector->log, LOG_ONLY, "tracing pid %d: %s", process->remote.pid,
             process->program.command);
    if (!process->program.ancestor_count) /* a forked child has its parent's */
        module_files_hold_all(process->program.files, &process->remote);
}

void collector_close(struct collector *collector) {
    writer_close(collector->writer);
    log_close();
    if (collector->process.corruption) /* the units that it names may be someone else's */
        return;
    merge_recycle_rings(&collector->merge);
    process_recycle_block(&collector->process);
}
