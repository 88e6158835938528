#include "collector/control/main_loop.h"
#include "collector/control/exit.h"
#include "collector/control/fork_collector.h"
#include "collector/control/requests.h"
#include "collector/control/snapshots.h"
#include "collector/control/stack_limit.h"
#include "collector/control/sweeps.h"
#include "collector/process/ending.h"

#include <sys/param.h>

enum {
    BUSY_NAP_US = 5000,
    FIRST_IDLE_NAP_US = 1000,
    IDLE_NAP_GROWTH = 4,
    IDLE_NAP_US = 1000000,
    NO_NAP_WORDS = RING_WORDS / 4, /* a ring that held this much might fill during a nap */
};

/* Does what time calls for. Returns the milliseconds until it is next due. */
static int64_t tick(struct collector *collector) {
    struct process *process = &collector->process;
    struct model *model = collector->model;
    stack_limit_enforce(collector);
    if (timeline_is_due(&model->timeline, &model->heap))
        timeline_add_point(&model->timeline, &model->heap, process_rss_bytes(process));
    if (!collector->has_directory && process->ending == ENDING_NONE &&
        retention_wants_files_by_now(process, &model->heap))
        collector_give_directory(collector);
    int64_t events_ms = INT64_MAX;
    if (collector->has_directory) {
        writer_work_ahead(collector->writer);
        events_ms = events_tick(&collector->events, collector->exit.is_written);
    }
    if (residency_queue_step(&collector->residency))
        return 0;
    int64_t due_ms = INT64_MAX;
    if (!collector->exit.caller)
        due_ms = snapshots_take_due(collector);
    int64_t scan_ms = scan_queue_wait_ms(&collector->scans);
    due_ms = MIN(due_ms, scan_ms);
    return MIN(due_ms, events_ms);
}

/* While events come, it sleeps a little so that they gather. Otherwise it sleeps ever longer, and
 * has the next event ring the doorbell, so that this event is dated well. */
static void nap(struct collector *collector, uint32_t doorbell, bool is_idle, int64_t due_ms,
                int64_t *idle_nap_us) {
    struct process_block *block = collector->process.block;
    bool has_stirred = !is_idle || doorbell != block->doorbell || block->in_exec;
    if (has_stirred)
        *idle_nap_us = FIRST_IDLE_NAP_US;
    else
        *idle_nap_us = MIN(*idle_nap_us * IDLE_NAP_GROWTH, IDLE_NAP_US);
    int64_t nap_us = is_idle ? *idle_nap_us : BUSY_NAP_US;
    if (due_ms < nap_us / 1000)
        nap_us = due_ms * 1000;
    block->collector_waiting = 1;
    if (is_idle)
        block->turn = TURN_COLLECTOR_ASLEEP;
    if (!is_idle || !merge_has_more(&collector->merge))
        futex_wait(&block->doorbell, doorbell, nap_us);
    block->collector_waiting = 0;
}

/* A process that is stopped or gone adds no more, and what it has added must all be applied first.
 */
static bool is_catching_up(const struct collector *collector) {
    return collector->has_ended || collector->scans.has_stopped_process;
}

struct collector *main_loop_run(struct collector *collector) {
    for (int64_t idle_nap_us = FIRST_IDLE_NAP_US;;) {
        uint32_t doorbell = collector->process.block->doorbell;
        bool had_requests = is_catching_up(collector) || requests_take(collector);
        struct sweep sweep = sweeps_run(collector);
        if (sweep.ends_at_fork) {
            struct collector *child = fork_collector(collector, sweep.child_unit);
            if (child) {
                collector = child;
                continue;
            }
            if (is_catching_up(collector) || requests_need_another_sweep(collector))
                continue;
        }
        if (collector->has_ended)
            return collector;
        requests_serve(collector);
        if (!scan_queue_step(&collector->scans, collector))
            continue;
        exit_tick(collector);
        int64_t due_ms = tick(collector);

        /* Looking for the end takes system calls, so a busy collector leaves it to the server. */
        if ((!sweep.words && due_ms) || server_saw_death(collector->server))
            collector->has_ended = ending_has_come(&collector->process);
        if (!collector->has_ended && !had_requests && due_ms && !sweep.ends_at_fork &&
            sweep.words < NO_NAP_WORDS)
            nap(collector, doorbell, !sweep.words, due_ms, &idle_nap_us);
    }
}
