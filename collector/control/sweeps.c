#include "collector/control/sweeps.h"
#include "base/cores.h"
#include "collector/control/exit.h"
#include "collector/control/pauses.h"
#include "collector/control/snapshots.h"
#include "collector/process/linked_allocators.h"

enum { WORDS_WORTH_A_CORE = RING_WORDS / 16 };

static void act_on(struct collector *collector, const struct notice *notice, struct sweep *sweep) {
    switch (notice->kind) {
    case NOTICE_SIGNAL:
        snapshots_take_for_signal(collector, notice->sender);
        break;
    case NOTICE_FORK:
        *sweep = (struct sweep){.ends_at_fork = true, .child_unit = notice->child_unit};
        break;
    case NOTICE_MODULE:
        linked_allocators_examine(&collector->process, notice->module.file, notice->module.role,
                                  notice->reader->ring);
        break;
    case NOTICE_SNAPSHOT:
        snapshots_take(collector, (struct snapshot_order){.trigger = TRIGGER_API,
                                                          .waiter = {-1, notice->reader->ring},
                                                          .label = notice->label});
        break;
    case NOTICE_PAUSE:
        pauses_set(&collector->process, collector->model, notice->pauses);
        ring_answer(notice->reader->ring, 0);
        break;
    case NOTICE_EXIT:
        exit_on_call(collector, notice->reader, notice->exit_status);
        break;
    case NOTICE_DETACH:
        exit_on_detach(collector, notice->reader);
        break;
    }
}

static void end_sweep(struct collector *collector) {
    merge_end_sweep(&collector->merge);
    if (collector->process.corruption && !collector->has_logged_corruption) {
        collector->has_logged_corruption = true;
        log_line(collector->log, LOG_ONLY, "the shared memory is corrupt (%s): tracing has stopped",
                 collector->process.corruption);
    }
}

struct sweep sweeps_finish(struct collector *collector) {
    struct sweep sweep = {0};
    for (struct notice notice; !sweep.ends_at_fork && merge_next(&collector->merge, &notice);)
        act_on(collector, &notice, &sweep);
    end_sweep(collector);
    return sweep;
}

/* In a nested namespace, only the first thread's number is known without a search. */
static void leave_busiest_core(const struct collector *collector) {
    const struct process *process = &collector->process;
    uint32_t tid = (uint32_t)process->remote.pid;
    uint64_t most = 0;
    VEC_EACH (reader, collector->merge.readers) {
        if (!process->program.is_nested && (*reader)->end - (*reader)->position > most) {
            most = (*reader)->end - (*reader)->position;
            tid = ring_reader_tid(*reader);
        }
    }
    cores_leave(remote_read_core(&process->remote, tid));
}

struct sweep sweeps_run(struct collector *collector) {
    struct process *process = &collector->process;
    if (process->corruption) { /* the model, and its time, stay as they were then */
        end_sweep(collector);
        return (struct sweep){0};
    }
    process_beat(process);
    pauses_check(process, collector->model);
    age_clock_set(&collector->model->heap.clock, process_now_ms(process));
    uint64_t words = merge_begin_sweep(&collector->merge);
    if (words >= WORDS_WORTH_A_CORE)
        leave_busiest_core(collector);
    struct sweep sweep = sweeps_finish(collector);
    sweep.words = words;
    return sweep;
}
