#include "collector/schedule.h"

#include "base/proc.h"
#include "collector/events.h"
#include "collector/modules.h"
#include "collector/output.h"
#include "collector/paths.h"
#include "collector/pauses.h"
#include "collector/process.h"
#include "collector/scan.h"
#include "collector/server.h"
#include "collector/survey.h"
#include "collector/timeline.h"
#include "collector/writer.h"
#include "protocol/control.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

enum {
    WORTH_FILES_MS = 1000,
    WORTH_FILES_BYTES = 16 << 20,
    SIGNAL_BACKLOG = 8,           /* past this, signals share one snapshot */
    GROWTH_FLOOR_BYTES = 1 << 20, /* a percentage is of at least this */
    CHECKPOINT_SOONEST_MS = 1000,
    CHECKPOINT_LATEST_MS = 8000, /* leaves time to write it within 10 s */
    BUSY_RETRY_MS = 20,
    GROWTH_REARM_MS = 1000, /* a heap that swings takes no more snapshots than this allows */
    STORM_BURST = 64,       /* more signals than this at once, */
    STORM_SPACING_MS = 500, /* or lastingly closer than this, are no person's requests */
    STORM_SNAPSHOT_MS = 1000,
};

#define STORM_ADVICE                                                                               \
    "the program seems to use the snapshot signal itself, so its own signals give automatic "      \
    "snapshots; set MTRACE_SIGNAL=none and use `mtracer snap`"

static struct {
    bool leaves_files, signal_is_owed;
    bool saw_storm, storm_is_owed;
    int64_t signals_paid_ms, next_storm_ms;
    uint32_t last_number;
    int64_t next_timed_ms;
    int64_t growth_ms, growth_base_bytes, growth_lowest_bytes; /* at and since the last such */
    int64_t checkpoint_ms, checkpoint_bytes, lowest_bytes;     /* the lowest since the checkpoint */
    struct feed *exiting;
    uint64_t exit_position;
    bool exit_is_written, exit_awaits_scan;
    int64_t scan_pause_us;
    int64_t scanned_blocks; /* one more than had been allocated at the exit's scan; or 0 */
    struct error no_scan;   /* why the exit snapshot has none */
    int64_t helpers_logged;
} state;

static VEC(struct automatic {
    uint32_t number;
    int64_t time_ms;
}) automatics;

static void start_leaving_files(void) {
    if (state.leaves_files)
        return;
    state.leaves_files = true;
    struct error err;
    if (!output_open(&err))
        output_tell(true, "%s", err.text);
    output_log("tracing pid %d: %s", process.pid, process.command);
    if (!process.born_ms)
        modules_hold_all();
}

void schedule_start(void) {
    state = (__typeof__(state)){
        .next_timed_ms = heap.now_ms + (int64_t)process.settings.every_ms,
        .growth_base_bytes = heap.live_bytes,
        .growth_lowest_bytes = heap.live_bytes,
        .checkpoint_ms = heap.now_ms,
    };
    automatics.count = heap.cuts.count = 0;
    survey_forget();
    pauses_start();
    events_start();
    timeline_restart();
    capture_forget_peak();
    if (!(process.flags & LAUNCH_DESCENDANT) || process.settings.children == CHILDREN_ALL)
        start_leaving_files();
}

static size_t backlog(void) {
    return survey_backlog() + writer_backlog();
}

static void submit(const char *name, const char *trigger, const char *label, struct job job) {
    start_leaving_files();
    if (writer_take_failure())
        capture_forget_peak();
    struct capture capture = job.capture = capture_take(name, trigger, label, *name <= '9');
    if (job.reach)
        snapshot_set(capture.now, FACT_SCAN_PAUSE_US, state.scan_pause_us);
    else if (process.settings.leaks && !strcmp(name, "exit"))
        snapshot_add_hint(capture.now, NO_SCAN_HINT "%s",
                          *state.no_scan.text ? state.no_scan.text
                                              : "the process did not end by exit or by returning "
                                                "from main; use `mtracer leaks` while it runs");
    if (state.saw_storm)
        snapshot_add_hint(capture.now, STORM_ADVICE);
    survey_submit(job);
}

static void submit_numbered(const char *trigger, const char *label, struct job job) {
    char name[16];
    snprintf(name, sizeof name, "%04u", ++state.last_number);
    submit(name, trigger, label, job);
}

static void answer_signal(void) {
    state.signal_is_owed = backlog() >= SIGNAL_BACKLOG;
    if (!state.signal_is_owed)
        submit_numbered("signal", NULL, (struct job){.client_fd = -1});
}

static bool is_of_the_program(int sender) {
    if (sender <= 0)
        return sender == SENDER_SELF;
    struct proc_name name = proc_name(sender);
    return *name.text && !strcmp(name.text, proc_name(process.pid).text);
}

/* PostgreSQL's processes wake each other with SIGUSR1, which would soon fill the disk. */
static bool signal_is_of_a_storm(int sender) {
    if (!is_of_the_program(sender))
        return false;
    int64_t limit_ms = (int64_t)STORM_BURST * STORM_SPACING_MS,
            debt_ms = state.signals_paid_ms > heap.now_ms ? state.signals_paid_ms - heap.now_ms : 0;
    if (debt_ms < 2 * limit_ms)
        state.signals_paid_ms = heap.now_ms + debt_ms + STORM_SPACING_MS;
    return debt_ms >= limit_ms;
}

void schedule_signal(int sender) {
    if (!signal_is_of_a_storm(sender)) {
        answer_signal();
        return;
    }
    if (!state.saw_storm)
        output_tell(true, STORM_ADVICE);
    state.saw_storm = state.storm_is_owed = true;
}

void schedule_request(const char *label, int client_fd, struct ring *asker) {
    submit_numbered(asker ? "api" : "request", label,
                    (struct job){.client_fd = client_fd, .asker = asker});
}

void schedule_scan(const char *label, int client_fd) {
    int64_t run_id = process.run_id;
    struct error err;
    struct reach *reach = scan_process(&state.scan_pause_us, &err);
    if (reach) {
        submit_numbered("leaks", label, (struct job){.client_fd = client_fd, .reach = reach});
    } else if (run_id == process.run_id) {
        error_prefix(&err, "cannot scan it");
        server_reply(client_fd, &(struct control_reply){.failed = true}, err.text);
    }
}

/* Drops the one that leaves the smallest gap, which spreads the rest over the run. */
static uint32_t thin_automatics(void) {
    if (automatics.count <= process.settings.keep)
        return 0;
    struct automatic *all = automatics.items;
    size_t chosen = automatics.count > 2;
    for (size_t i = 2; i + 1 < automatics.count; i++)
        if (all[i + 1].time_ms - all[i - 1].time_ms <
            all[chosen + 1].time_ms - all[chosen - 1].time_ms)
            chosen = i;
    struct automatic dropped = all[chosen];
    for (automatics.count--; chosen < automatics.count; chosen++)
        all[chosen] = all[chosen + 1];
    heap_forget_cut(dropped.time_ms);
    return dropped.number;
}

static void take_automatic(const char *trigger) {
    VEC_PUSH(automatics, (struct automatic){state.last_number + 1, heap.now_ms});
    submit_numbered(trigger, NULL, (struct job){.client_fd = -1, .obsolete = thin_automatics()});
}

/* Or a spike would hide every later gain that is smaller. */
static void lower_growth_base(void) {
    if (heap.live_bytes < state.growth_lowest_bytes)
        state.growth_lowest_bytes = heap.live_bytes;
    if (heap.now_ms - state.growth_ms >= GROWTH_REARM_MS)
        state.growth_base_bytes = state.growth_lowest_bytes;
}

static bool has_grown_enough(void) {
    const struct settings *settings = &process.settings;
    int64_t base = state.growth_base_bytes, gain = heap.live_bytes - base;
    if (settings->growth_percent)
        return (double)gain * 100 >=
               settings->growth_percent *
                   (double)(base > GROWTH_FLOOR_BYTES ? base : GROWTH_FLOOR_BYTES);
    return settings->growth_bytes && gain >= (int64_t)settings->growth_bytes;
}

/* Sooner when it is cheap and far behind. Never, if the heap has not grown. */
static int64_t checkpoint_due_ms(void) {
    int64_t live = heap.live_bytes, wait_ms = CHECKPOINT_LATEST_MS;
    if (live <= state.lowest_bytes) {
        state.lowest_bytes = live;
        return INT64_MAX;
    }
    int64_t affordable_ms = CHECKPOINT_SOONEST_MS + 20 * writer_last_job_ms() + paths_count() / 20;
    if (live - state.checkpoint_bytes > state.checkpoint_bytes / 10 && affordable_ms < wait_ms)
        wait_ms = affordable_ms;
    return state.checkpoint_ms + wait_ms;
}

static bool is_worth_files(void) {
    return process_now_ms() - process.born_ms >= WORTH_FILES_MS ||
           heap.peak_bytes - process.inherited_bytes >= WORTH_FILES_BYTES;
}

static int64_t take_what_is_due(void) {
    int64_t every_ms = (int64_t)process.settings.every_ms, now_ms = heap.now_ms;
    int64_t timed_ms = every_ms ? state.next_timed_ms : INT64_MAX,
            checkpoint_ms = checkpoint_due_ms();
    int64_t due_ms = timed_ms < checkpoint_ms ? timed_ms : checkpoint_ms;
    int64_t storm_ms = state.storm_is_owed ? state.next_storm_ms : INT64_MAX;
    due_ms = storm_ms < due_ms ? storm_ms : due_ms;
    lower_growth_base();
    if (!state.signal_is_owed && !has_grown_enough() && now_ms < due_ms)
        return due_ms - now_ms;
    if (backlog() > 1)
        return BUSY_RETRY_MS;
    if (state.signal_is_owed) {
        answer_signal();
    } else if (now_ms >= storm_ms) {
        state.storm_is_owed = false;
        state.next_storm_ms = now_ms + STORM_SNAPSHOT_MS;
        take_automatic("signal");
    } else if (has_grown_enough()) {
        state.growth_base_bytes = state.growth_lowest_bytes = heap.live_bytes;
        state.growth_ms = now_ms;
        take_automatic("growth");
    } else if (every_ms && now_ms >= timed_ms) {
        state.next_timed_ms += (now_ms - timed_ms) / every_ms * every_ms + every_ms;
        take_automatic("timer");
    } else {
        state.checkpoint_ms = now_ms;
        state.checkpoint_bytes = state.lowest_bytes = heap.live_bytes;
        submit("checkpoint", "checkpoint", NULL, (struct job){.client_fd = -1});
    }
    return 0;
}

static void report_as_helper(void) {
    /* Between fork and exec it is the same descendant as after, and is counted then. */
    int fd = process.ending == ENDING_EXEC
                 ? -1
                 : control_connect(process.first_pid, process.first_collector_pid);
    if (fd < 0)
        return;
    struct control_request request = {
        CONTROL_VERSION,
        getppid() == process.first_pid ? CONTROL_COUNT_ADOPTED : CONTROL_COUNT_HELPER, ""};
    send(fd, &request, sizeof request, MSG_NOSIGNAL);
    close(fd);
}

void schedule_log_helpers(void) {
    int64_t helpers = server_helper_count();
    if (helpers != state.helpers_logged)
        output_log("%lld short-lived descendants left no files (MTRACE_CHILDREN=all keeps them)",
                   (long long)helpers);
    state.helpers_logged = helpers;
}

static void write_exit(struct ring *asker, struct reach *reach) {
    if (state.signal_is_owed || state.storm_is_owed)
        submit_numbered("signal", NULL, (struct job){.client_fd = -1});
    state.signal_is_owed = state.storm_is_owed = false;
    state.exit_is_written = true;
    schedule_log_helpers();
    if (state.leaves_files || is_worth_files()) {
        start_leaving_files();
        events_mark_end();
        submit("exit", "exit", NULL, (struct job){.client_fd = -1, .asker = asker, .reach = reach});
        return;
    }
    report_as_helper();
    if (asker)
        ring_answer(asker, 0);
}

void schedule_exit_call(struct feed *feed, int status) {
    if (process_thread_is_in_vfork(heap.threads.items[feed->thread].tid)) {
        error_format(&state.no_scan, "a vfork child called exit, which used up the tracer's exit "
                                     "handler; use `mtracer leaks` while it runs");
        output_log(
            "a vfork child called exit, so the program's own exit will not wait for its files");
        feed->exit_stack = 0;
        ring_answer(feed->ring, 0);
        return;
    }
    process.ending = ENDING_EXIT;
    process.ending_code = status;
    state.exiting = feed;
    state.exit_position = feed->position;
    state.exit_awaits_scan = process.settings.leaks && (state.leaves_files || is_worth_files());
    if (!state.exit_awaits_scan)
        write_exit(feed->ring, NULL);
}

void schedule_detach(struct feed *feed) {
    process.ending = ENDING_DETACH;
    state.exiting = feed;
    state.exit_position = feed->position;
    start_leaving_files();
    write_exit(feed->ring, NULL);
}

void schedule_peek(int client_fd) {
    writer_submit(
        (struct job){.kind = JOB_PEEK, .capture = capture_peek(), .client_fd = client_fd});
}

static void scan_at_exit(void) {
    int64_t run_id = process.run_id;
    state.exit_awaits_scan = false;
    struct reach *reach = scan_process(&state.scan_pause_us, &state.no_scan);
    if (run_id != process.run_id)
        return;
    state.scanned_blocks = reach ? heap.allocated_blocks + 1 : 0;
    write_exit(state.exiting->ring, reach);
}

int64_t schedule_tick(void) {
    if (state.exit_awaits_scan)
        scan_at_exit();
    timeline_tick();
    if (!state.leaves_files && process.ending == ENDING_NONE && is_worth_files())
        start_leaving_files();
    if (state.leaves_files)
        writer_work_ahead();
    /* A thread that goes on after calling exit is in a late handler. */
    if (state.exiting && state.exiting->position != state.exit_position) {
        state.exiting->exit_stack = 0;
        state.exiting = NULL;
        state.exit_is_written = false;
    }
    int64_t events_ms = state.leaves_files ? events_tick() : INT64_MAX;
    int64_t due_ms = survey_step() ? 0 : state.exiting ? INT64_MAX : take_what_is_due();
    return events_ms < due_ms ? events_ms : due_ms;
}

void schedule_finish(void) {
    bool is_stale =
        !state.exit_is_written || (state.exiting && state.exiting->position != state.exit_position);
    /* libc's last frees, as of wide streams' buffers, are not worth losing the scan for. */
    bool keeps_scan =
        process.ending == ENDING_EXIT && state.scanned_blocks == heap.allocated_blocks + 1;
    if ((is_stale && !keeps_scan) || process.ending == ENDING_EXEC ||
        process.ending == ENDING_SIGNAL)
        write_exit(NULL, NULL);
    while (survey_step())
        continue;
    writer_await_idle();
}
