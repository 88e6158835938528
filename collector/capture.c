#include "collector/capture.h"

#include "base/text.h"
#include "collector/heap.h"
#include "collector/named_heaps.h"
#include "collector/pauses.h"
#include "collector/process.h"
#include "collector/server.h"
#include "collector/timeline.h"

#include <stdio.h>
#include <string.h>

static uint64_t captured_peak_serial = UINT64_MAX;

static size_t captured_warnings;

void capture_forget_peak(void) {
    captured_peak_serial = UINT64_MAX;
}

static void add_warnings(struct snapshot *snapshot) {
    uint64_t lost = process.corruption ? 0 : process.block->lost_events % FIGURE_LIMIT;
    uint64_t to_handlers = process.block->lost_to_handlers % FIGURE_LIMIT;
    uint32_t stop = process.block->stop;
    /* Where the count cannot be known, it is at least one. */
    snapshot_set(snapshot, FACT_LOST_EVENTS, (int64_t)(lost ? lost : process.corruption || stop));
    if (process.corruption)
        snapshot_add_caveat(snapshot,
                            "incomplete: the program overwrote the tracer's shared memory (%s), "
                            "and tracing stopped there",
                            process.corruption);
    else if (stop)
        snapshot_add_caveat(snapshot,
                            "incomplete: the collector did not answer in time, so the program went "
                            "on untraced; at least %s events are missing",
                            text_count(snapshot->facts[FACT_LOST_EVENTS], false).text);
    else if (lost > to_handlers)
        snapshot_add_caveat(snapshot,
                            "incomplete: %s events are missing, from threads for which no ring "
                            "could be had (see RLIMIT_AS; at most 8,192 threads record at once)",
                            text_count((int64_t)(lost - to_handlers), false).text);
    if (lost && to_handlers)
        snapshot_add_caveat(
            snapshot,
            "incomplete: %s events may be missing: a signal handler forked in the middle of an "
            "allocation, or allocated there from code that cannot be unwound",
            text_count((int64_t)to_handlers, false).text);
    if (process.flags & LAUNCH_OWN_ALLOCATOR)
        snapshot_add_caveat(
            snapshot, "incomplete: the program has a malloc of its own, ahead of the tracer's, "
                      "whose blocks cannot be seen; link the allocator as a shared library");
    if (process.flags & LAUNCH_LATE)
        snapshot_add_caveat(snapshot,
                            "tracing began after the process did: earlier blocks are unknown");
    if (server_saw_adoption())
        snapshot_add_hint(snapshot, "as pid 1 or a subreaper, it adopts its helpers' collectors "
                                    "and may notice them end; MTRACE_CHILDREN=none avoids that");
    if (process.proc_fd >= 0 && process.maps_fd < 0)
        snapshot_add_hint(snapshot,
                          "frames in ??? have no names: the process was forked undumpable, so only "
                          "a collector that runs as root can see what it loads");
    pauses_describe(snapshot);
    if (process.fork_was_inexact)
        snapshot_add_caveat(snapshot, "the process was slow to start after its fork: what other "
                                      "threads did during the fork may be missing");
    if (heap.unseen_frees)
        snapshot_add_caveat(snapshot,
                            "%s blocks were freed by a route that is not hooked; each counted as "
                            "live until its address was used again",
                            text_count(heap.unseen_frees, false).text);
}

static struct snapshot *start_snapshot(const char *name, int64_t time_ms) {
    struct snapshot *snapshot = snapshot_new();
    snapshot->has_tree = true;
    snapshot->has_figures = HEAP_FIGURES | 1U << MAPPED_BYTES;
    snapshot->texts[TEXT_COMMAND] = process.command;
    snapshot->texts[TEXT_NAME] = snapshot_intern(snapshot, name);
    snapshot_set(snapshot, FACT_PID, process.pid);
    if (process.settings.runner_pid)
        snapshot_set(snapshot, FACT_RUNNER_PID, process.settings.runner_pid);
    snapshot_set(snapshot, FACT_RUN_ID, process.run_id);
    snapshot_set(snapshot, FACT_TIME_MS, time_ms);
    snapshot_set(snapshot, FACT_STARTED_UNIX_MS, process.started_unix_ms);
    snapshot_set(snapshot, FACT_PEAK_BYTES, heap.peak_bytes);
    if (heap.sample_bytes) {
        snapshot_set(snapshot, FACT_SAMPLE_BYTES, (int64_t)heap.sample_bytes);
        snapshot->has_figures &= ~(1U << TEMPORARY_BLOCKS); /* the next event is seldom a sample */
        snapshot_add_caveat(
            snapshot,
            "figures are estimates from a sample every %s on average: a figure of N bytes is "
            "within 2*sqrt(N * %s) of the truth 19 times in 20, and the peak runs high",
            text_bytes((int64_t)heap.sample_bytes, false).text,
            text_bytes((int64_t)heap.sample_bytes, false).text);
    }
    add_warnings(snapshot);
    if (process.pools_python_objects)
        snapshot_add_hint(snapshot, "Python keeps small objects in direct mappings of its own; set "
                                    "PYTHONMALLOC=malloc to see them as blocks");
    return snapshot;
}

static void add_stacks(struct snapshot *snapshot, size_t first) {
    VEC_RESERVE(snapshot->stacks, heap.stacks.count - first);
    for (size_t i = first; i < heap.stacks.count; i++) {
        const char *name = named_heaps_name(heap.stacks.items[i].named_heap);
        snapshot->stacks.items[snapshot->stacks.count++] = (struct stack){.heap = name};
        snapshot->has_figures |= name ? NAMED_FIGURES : 0;
    }
}

static void add_figures(struct snapshot *snapshot, bool at_peak) {
    for (size_t i = 0; i < heap.stacks.count; i++) {
        const struct heap_stack *from = &heap.stacks.items[i];
        const struct tally *tally = at_peak ? heap_stack_at_peak(from) : &from->now;
        struct stack *stack = &snapshot->stacks.items[i];
        int64_t *figures = stack->figures;
        figures[LIVE_BYTES] = tally->live_bytes;
        figures[LIVE_BLOCKS] = tally->live_blocks;
        figures[ALLOCATED_BYTES] = tally->allocated_bytes;
        figures[ALLOCATED_BLOCKS] = tally->allocated_blocks;
        figures[FREED_BYTES] = tally->allocated_bytes - tally->live_bytes;
        figures[FREED_BLOCKS] = tally->allocated_blocks - tally->live_blocks;
        figures[TEMPORARY_BLOCKS] = tally->temporary_blocks;
        figures[stack->heap ? NAMED_BYTES : MAPPED_BYTES] = tally->apart_bytes;
        figures[NAMED_BLOCKS] = tally->apart_blocks;
        stack->variance = tally->live_blocks && tally->variance > 0 ? tally->variance : 0;
        if (!at_peak)
            stack->histogram = heap_stack_histogram(&snapshot->arena, from);
    }
}

/* The snapshot's number for each of the heap's threads. Ended ones merge by name. */
static uint32_t *add_threads(struct snapshot *snapshot) {
    uint32_t *numbers = ARENA_NEW(&snapshot->arena, uint32_t, heap.threads.count);
    struct index ended = {0};
    for (size_t i = 0; i < heap.threads.count; i++) {
        struct heap_thread *thread = &heap.threads.items[i];
        if (thread->tid && process.ending <= ENDING_EXIT &&
            !process_read_thread_name(thread->tid, thread->name, sizeof thread->name))
            thread->tid = 0;
        struct thread added = {snapshot_intern(snapshot, thread->name), thread->tid};
        numbers[i] = (uint32_t)snapshot->threads.count;
        INDEX_EACH (id, &ended, hash_text(added.name))
            if (!added.tid && snapshot->threads.items[id].name == added.name)
                numbers[i] = id;
        if (numbers[i] < snapshot->threads.count)
            continue;
        if (!added.tid)
            index_add(&ended, hash_text(added.name), numbers[i]);
        VEC_PUSH(snapshot->threads, added);
    }
    index_release(&ended);
    return numbers;
}

/* The first pass only counts. */
static void add_bins(struct snapshot *snapshot, const uint32_t *threads) {
    VEC_EACH (site, heap.sites) {
        struct stack *stack = &snapshot->stacks.items[site->stack];
        for (uint32_t i = 0; i <= site->ages.older_count; i++) {
            const struct bin *bin =
                i < site->ages.older_count ? &site->ages.older[i] : &site->ages.newest;
            if (bin->blocks && stack->cohorts)
                stack->cohorts[stack->cohort_count] = (struct cohort){
                    bin->first_ms, bin->last_ms, bin->bytes, bin->blocks,
                    threads[bin->first_ms <= site->adopted_after_ms ? site->earlier_threads
                                                                    : site->thread]};
            stack->cohort_count += bin->blocks > 0;
        }
    }
}

static void add_cohorts(struct snapshot *snapshot) {
    const uint32_t *threads = add_threads(snapshot);
    add_bins(snapshot, threads);
    VEC_EACH (stack, snapshot->stacks) {
        if (stack->cohort_count)
            stack->cohorts = ARENA_NEW(&snapshot->arena, struct cohort, stack->cohort_count);
        stack->cohort_count = 0;
    }
    add_bins(snapshot, threads);
    snapshot->has_cohorts = true;
}

static void add_ending(struct snapshot *snapshot) {
    const char *text = "ended in a way that is not known (it was killed, or called _exit)";
    const char *signal = sigabbrev_np(process.ending_code);
    if (process.ending == ENDING_EXIT) {
        snapshot_set(snapshot, FACT_EXIT_STATUS, process.ending_code);
        text = arena_printf(&snapshot->arena, "exited with status %d", process.ending_code);
    } else if (process.ending == ENDING_SIGNAL) {
        snapshot_set(snapshot, FACT_EXIT_SIGNAL, process.ending_code);
        text = arena_printf(&snapshot->arena, "killed by signal %d (SIG%s)", process.ending_code,
                            signal ? signal : "RT");
    } else if (process.ending == ENDING_EXEC) {
        text = ENDED_BY_EXEC;
    } else if (process.ending == ENDING_DETACH) {
        text = "left running by detach";
    }
    snapshot->texts[TEXT_ENDING] = text;
}

static void add_process_facts(struct snapshot *snapshot) {
    if (!heap.sample_bytes)
        snapshot_set(snapshot, FACT_UNKNOWN_FREES, heap.unknown_frees);
    if (process.settings.unwinder == UNWIND_VERIFY && !process.corruption) {
        snapshot_set(snapshot, FACT_VERIFIED_STACKS,
                     (int64_t)(process.block->verified_stacks % FIGURE_LIMIT));
        snapshot_set(snapshot, FACT_UNWIND_DISAGREEMENTS,
                     (int64_t)(process.block->disagreements % FIGURE_LIMIT));
    }
    int64_t rss_bytes, virtual_bytes;
    if (process.ending <= ENDING_EXIT && process_read_sizes(&rss_bytes, &virtual_bytes)) {
        snapshot_set(snapshot, FACT_RSS_BYTES, rss_bytes);
        snapshot_set(snapshot, FACT_VIRTUAL_BYTES, virtual_bytes);
    }
}

static struct capture start_capture(const char *name, size_t first_stack) {
    struct snapshot *now = start_snapshot(name, heap.now_ms);
    struct capture capture = {
        .now = now, .paths = ARENA_NEW(&now->arena, uint32_t, heap.stacks.count - first_stack)};
    for (size_t i = first_stack; i < heap.stacks.count; i++)
        capture.paths[i - first_stack] = heap.stacks.items[i].path;
    add_stacks(now, first_stack);
    return capture;
}

static struct capture capture_present(const char *name) {
    struct capture capture = start_capture(name, 0);
    add_figures(capture.now, false);
    add_process_facts(capture.now);
    timeline_copy_to(capture.now);
    return capture;
}

struct capture capture_peek(void) {
    return capture_present("now");
}

struct capture capture_for_log(size_t first_stack, enum capture_for_log purpose) {
    static uint64_t logged_warnings;
    struct capture capture = start_capture("log", first_stack);
    if (purpose == CAPTURE_BASELINE)
        add_figures(capture.now, false);
    else if (purpose == CAPTURE_END)
        add_ending(capture.now);
    uint64_t warnings = 0;
    VEC_EACH (warning, capture.now->warnings)
        warnings = hash_mix(warnings, hash_text(*warning));
    if (purpose == CAPTURE_NEWS && !capture.now->stacks.count && warnings == logged_warnings) {
        snapshot_free(capture.now);
        capture.now = NULL;
    }
    logged_warnings = warnings;
    return capture;
}

struct capture capture_take(const char *name, const char *trigger, const char *label,
                            bool is_kept) {
    struct capture capture = capture_present(name);
    struct snapshot *now = capture.now;
    now->texts[TEXT_TRIGGER] = trigger;
    now->texts[TEXT_LABEL] = label && *label ? snapshot_intern(now, label) : NULL;
    add_cohorts(now);
    if (!strcmp(name, "exit"))
        add_ending(now);
    if (captured_peak_serial != heap.peak_serial || now->warnings.count != captured_warnings) {
        captured_warnings = now->warnings.count;
        captured_peak_serial = heap.peak_serial;
        capture.peak = start_snapshot("peak", heap.peak_ms);
        add_stacks(capture.peak, 0);
        add_figures(capture.peak, true);
    }
    heap_cut(is_kept);
    process_beat();
    return capture;
}
