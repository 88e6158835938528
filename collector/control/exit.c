#include "collector/control/exit.h"
#include "collector/control/snapshots.h"
#include "collector/process/ending.h"

#include <sys/socket.h>

/* Tells the first traced process's collector that this descendant leaves no files. */
static void report_as_helper(const struct process *process) {
    if (process->ending == ENDING_EXEC) /* it lives on as the new program, and is counted then */
        return;
    const struct program *program = &process->program;
    int fd = control_connect(program->first_pid, program->first_collector_pid);
    if (fd < 0)
        return;
    bool is_adopted = getppid() == program->first_pid;
    struct control_request request = {.version = CONTROL_VERSION,
                                      .op = is_adopted ? CONTROL_COUNT_ADOPTED
                                                       : CONTROL_COUNT_HELPER};
    send(fd, &request, sizeof request, MSG_NOSIGNAL);
    close(fd);
}

void exit_log_helpers(struct collector *collector) {
    int64_t helpers = server_helper_count(collector->server);
    if (helpers != collector->exit.helpers_logged)
        log_line(collector->log, LOG_ONLY,
                 "%lld short-lived descendants left no files (MTRACE_CHILDREN=all keeps them)",
                 (long long)helpers);
    collector->exit.helpers_logged = helpers;
}

static bool has_files(const struct collector *collector) {
    return collector->has_directory ||
           retention_wants_files_by_now(&collector->process, &collector->model->heap);
}

static void settle_signals(struct collector *collector) {
    if (triggers_settle(&collector->triggers))
        snapshots_take(collector,
                       (struct snapshot_order){.trigger = TRIGGER_SIGNAL, .waiter = NO_WAITER});
}

static void write_exit(struct collector *collector, struct ring *asker,
                       const struct scan_result *scan) {
    collector->exit.is_written = true;
    exit_log_helpers(collector);
    if (!has_files(collector)) {
        report_as_helper(&collector->process);
        if (asker)
            ring_answer(asker, 0);
        return;
    }
    struct scan_result missing = {.failure = collector->exit.no_scan,
                                  .was_tried = *collector->exit.no_scan.text};
    if (!*missing.failure.text)
        error_format(&missing.failure, "the process did not end by exit or by returning from main; "
                                       "use `mtracer leaks` while it runs");
    if (!scan && collector->process.program.settings.leaks)
        scan = &missing;
    collector_give_directory(collector);
    events_mark_end(&collector->events);
    snapshots_take(collector, (struct snapshot_order){
                                  .trigger = TRIGGER_EXIT, .waiter = {-1, asker}, .scan = scan});
}

/* Numbered snapshots that wait for their scans go first. */
static void write_exit_after_scans(struct collector *collector, struct ring *asker) {
    settle_signals(collector);
    if (collector->scans.orders.count)
        collector->exit.behind_scans = asker;
    else
        write_exit(collector, asker, NULL);
}

static void note_caller(struct collector *collector, struct ring_reader *caller,
                        enum ending ending) {
    collector->process.ending = ending;
    collector->exit.caller = caller;
    collector->exit.position = caller->position;
}

static void write_exit_with_scan(struct collector *collector, struct snapshot_order order) {
    struct exit_progress *exit = &collector->exit;
    exit->awaits_scan = false;
    exit->has_scan = order.scan->session;
    exit->blocks_at_scan = collector->model->heap.allocated_blocks;
    if (!exit->has_scan)
        exit->no_scan = order.scan->failure;
    write_exit(collector, order.waiter.ring, order.scan);
}

void exit_on_call(struct collector *collector, struct ring_reader *caller, int status) {
    if (ending_is_of_vfork_child(&collector->process, ring_reader_tid(caller))) {
        error_format(&collector->exit.no_scan,
                     "a vfork child called exit, which used up the tracer's exit "
                     "handler; use `mtracer leaks` while it runs");
        log_line(
            collector->log, LOG_ONLY,
            "a vfork child called exit, so the program's own exit will not wait for its files");
        caller->exit_caller = (struct caller_state){0};
        ring_answer(caller->ring, 0);
        return;
    }
    note_caller(collector, caller, ENDING_EXIT);
    collector->process.ending_code = status;
    settle_signals(collector);
    collector->exit.awaits_scan = collector->process.program.settings.leaks && has_files(collector);
    if (collector->exit.awaits_scan)
        scan_queue_add(
            &collector->scans,
            (struct snapshot_order){.trigger = TRIGGER_EXIT, .waiter = {-1, caller->ring}},
            write_exit_with_scan, 0);
    else
        write_exit_after_scans(collector, caller->ring);
}

void exit_on_detach(struct collector *collector, struct ring_reader *caller) {
    note_caller(collector, caller, ENDING_DETACH);
    collector_give_directory(collector);
    write_exit_after_scans(collector, caller->ring);
}

/* The thread that called exit is in an exit handler that runs after ours. */
static bool caller_has_gone_on(const struct exit_progress *exit) {
    return exit->caller && exit->caller->position != exit->position;
}

void exit_tick(struct collector *collector) {
    struct exit_progress *exit = &collector->exit;
    if (exit->behind_scans && !collector->scans.orders.count) {
        write_exit(collector, exit->behind_scans, NULL);
        exit->behind_scans = NULL;
    }
    if (!exit->awaits_scan && !exit->behind_scans && caller_has_gone_on(exit)) {
        exit->caller->exit_caller = (struct caller_state){0};
        exit->caller = NULL;
        exit->is_written = false;
    }
}

void exit_finish(struct collector *collector) {
    const struct exit_progress *exit = &collector->exit;
    settle_signals(collector);
    scan_queue_finish(&collector->scans, collector);
    enum ending ending = collector->process.ending;
    bool is_stale = !exit->is_written || caller_has_gone_on(exit);
    /* libc's last frees, as of wide streams' buffers, are not worth losing the scan for. */
    bool keeps_scan = ending == ENDING_EXIT && exit->has_scan &&
                      exit->blocks_at_scan == collector->model->heap.allocated_blocks;
    if ((is_stale && !keeps_scan) || ending == ENDING_EXEC || ending == ENDING_SIGNAL)
        write_exit(collector, NULL, NULL);
    while (residency_queue_step(&collector->residency))
        continue;
    writer_await_idle(collector->writer);
}
