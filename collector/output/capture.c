#include "collector/output/capture.h"
#include "collector/process/blind_spots.h"

#include <string.h>

static void add_notes(struct snapshot *snapshot, const struct process *process) {
    if (process->adopts_collectors)
        snapshot_add_message(snapshot, NOTE_OTHER,
                             "as pid 1 or a subreaper, it adopts its helpers' collectors and may "
                             "notice them end; MTRACE_CHILDREN=none avoids that");
    if (process->remote.proc_fd >= 0 && process->remote.maps_fd < 0)
        snapshot_add_message(
            snapshot, NOTE_OTHER,
            "frames in ??? have no names: the process was forked undumpable, so only "
            "a collector that runs as root can see what it loads");
    if (process->program.pools_python_objects)
        snapshot_add_message(snapshot, NOTE_OTHER,
                             "Python keeps small objects in direct mappings of its own; set "
                             "PYTHONMALLOC=malloc to see them as blocks");
}

static struct snapshot *start_snapshot(const struct process *process, const struct model *model,
                                       const char *name, int64_t time_ms) {
    const struct program *program = &process->program;
    struct snapshot *snapshot = snapshot_new();
    snapshot->has_tree = true;
    snapshot->has_figures = HEAP_FIGURES | 1U << MAPPED_BYTES;
    if (program->settings.sample_bytes)
        snapshot->has_figures &= ~(1U << TEMPORARY_BLOCKS); /* the next event is seldom a sample */
    snapshot_set_text(snapshot, TEXT_COMMAND, program->command);
    snapshot_set_text(snapshot, TEXT_NAME, name);
    snapshot_set(snapshot, FACT_PID, process->remote.pid);
    if (program->settings.runner_pid)
        snapshot_set(snapshot, FACT_RUNNER_PID, program->settings.runner_pid);
    snapshot_set(snapshot, FACT_RUN_ID, process->run_id);
    snapshot_set(snapshot, FACT_TIME_MS, time_ms);
    snapshot_set(snapshot, FACT_STARTED_UNIX_MS, program->started_unix_ms);
    snapshot_set(snapshot, FACT_PEAK_BYTES, model->heap.peak_bytes);
    blind_spots_add_facts(process, model, snapshot);
    blind_spots_add_warnings(process, model, ALL_BLIND_SPOTS, snapshot);
    add_notes(snapshot, process);
    return snapshot;
}

static void add_stacks(struct snapshot *snapshot, const struct model *model, size_t first) {
    const struct heap *heap = &model->heap;
    VEC_RESERVE(snapshot->stacks, heap->stacks.count - first);
    for (size_t i = first; i < heap->stacks.count; i++) {
        const char *name = named_heaps_name(&model->named_heaps, heap->stacks.items[i].named_heap);
        snapshot->stacks.items[snapshot->stacks.count++] = (struct stack){
            .heap = name, .allocator = entry_point_symbol(heap->stacks.items[i].entry_point)};
        snapshot->has_figures |= name ? NAMED_FIGURES : 0;
    }
}

static void add_figures(struct snapshot *snapshot, const struct heap *heap, bool at_peak) {
    for (size_t i = 0; i < heap->stacks.count; i++) {
        const struct heap_stack *from = &heap->stacks.items[i];
        const struct counters *counters = at_peak ? heap_stack_at_peak(heap, from) : &from->now;
        struct stack *stack = &snapshot->stacks.items[i];
        int64_t *figures = stack->figures;
        figures[LIVE_BYTES] = counters->live_bytes;
        figures[LIVE_BLOCKS] = counters->live_blocks;
        figures[ALLOCATED_BYTES] = counters->allocated_bytes;
        figures[ALLOCATED_BLOCKS] = counters->allocated_blocks;
        figures[FREED_BYTES] = counters->allocated_bytes - counters->live_bytes;
        figures[FREED_BLOCKS] = counters->allocated_blocks - counters->live_blocks;
        figures[TEMPORARY_BLOCKS] = counters->temporary_blocks;
        figures[stack->heap ? NAMED_BYTES : MAPPED_BYTES] = counters->non_malloc_bytes;
        figures[NAMED_BLOCKS] = counters->non_malloc_blocks;
        stack->variance = counters->live_blocks && counters->variance > 0 ? counters->variance : 0;
        if (!at_peak)
            stack->histogram = heap_stack_histogram(&snapshot->arena, from);
    }
}

/* Returns the snapshot's number for each of the model's threads. Ended ones merge by name. */
static uint32_t *add_threads(struct snapshot *snapshot, const struct sites *sites) {
    uint32_t *numbers = ARENA_NEW(&snapshot->arena, uint32_t, sites->threads.count);
    struct index ended = {0};
    for (size_t i = 0; i < sites->threads.count; i++) {
        const struct model_thread *thread = &sites->threads.items[i];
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

/* Each bin with live blocks is a cohort. For a stack that has no array yet, this only counts them.
 */
static void add_cohorts(struct snapshot *snapshot, const struct sites *sites,
                        const uint32_t *threads) {
    VEC_EACH (site, sites->list) {
        struct stack *stack = &snapshot->stacks.items[site->stack];
        for (uint32_t i = 0; i <= site->ages.older_count; i++) {
            const struct bin *bin = ages_bin(&site->ages, i);
            if (bin->blocks && stack->cohorts)
                stack->cohorts[stack->cohort_count] =
                    (struct cohort){bin->first_ms, bin->last_ms, bin->bytes, bin->blocks,
                                    threads[site_thread_of(site, bin)]};
            stack->cohort_count += bin->blocks > 0;
        }
    }
}

void capture_add_ages(struct capture *capture, const struct model *model) {
    struct snapshot *snapshot = capture->now;
    const uint32_t *threads = add_threads(snapshot, &model->heap.sites);
    add_cohorts(snapshot, &model->heap.sites, threads);
    VEC_EACH (stack, snapshot->stacks) {
        if (stack->cohort_count)
            stack->cohorts = ARENA_NEW(&snapshot->arena, struct cohort, stack->cohort_count);
        stack->cohort_count = 0;
    }
    add_cohorts(snapshot, &model->heap.sites, threads);
    snapshot->has_cohorts = true;
}

void capture_add_ending(struct capture *capture, const struct process *process) {
    struct snapshot *snapshot = capture->now;
    const char *text = ending_words[process->ending];
    int code = process->ending_code;
    if (process->ending == ENDING_EXIT) {
        snapshot_set(snapshot, FACT_EXIT_STATUS, code);
        text = arena_printf(&snapshot->arena, "%s %d", text, code);
    } else if (process->ending == ENDING_SIGNAL) {
        snapshot_set(snapshot, FACT_EXIT_SIGNAL, code);
        text = arena_printf(&snapshot->arena, "%s %d (SIG%s)", text, code,
                            sigabbrev_np(code) ? sigabbrev_np(code) : "RT");
    }
    snapshot_set_text(snapshot, TEXT_ENDING, text);
}

void capture_add_peak(struct capture *capture, const struct process *process,
                      const struct model *model) {
    capture->peak =
        start_snapshot(process, model, snapshot_kind_names[SNAPSHOT_PEAK], model->heap.peak_ms);
    add_stacks(capture->peak, model, 0);
    add_figures(capture->peak, &model->heap, true);
}

static void add_process_facts(struct snapshot *snapshot, const struct process *process,
                              const struct heap *heap) {
    const struct settings *settings = &process->program.settings;
    if (!settings->sample_bytes)
        snapshot_set(snapshot, FACT_UNKNOWN_FREES, heap->unknown_frees);
    if (settings->unwinder == UNWIND_VERIFY && !process->corruption) {
        snapshot_set(snapshot, FACT_VERIFIED_STACKS,
                     (int64_t)(process->block->verified_stacks % FIGURE_LIMIT));
        snapshot_set(snapshot, FACT_UNWIND_DISAGREEMENTS,
                     (int64_t)(process->block->disagreements % FIGURE_LIMIT));
    }
    int64_t rss_bytes, virtual_bytes;
    if (ending_keeps_memory(process->ending) &&
        remote_read_sizes(&process->remote, &rss_bytes, &virtual_bytes)) {
        snapshot_set(snapshot, FACT_RSS_BYTES, rss_bytes);
        snapshot_set(snapshot, FACT_VIRTUAL_BYTES, virtual_bytes);
    }
}

static struct capture start_capture(const struct process *process, const struct model *model,
                                    const char *name, size_t first_stack) {
    const struct heap *heap = &model->heap;
    struct snapshot *now = start_snapshot(process, model, name, heap->clock.now_ms);
    struct capture capture = {
        .now = now, .paths = ARENA_NEW(&now->arena, uint32_t, heap->stacks.count - first_stack)};
    for (size_t i = first_stack; i < heap->stacks.count; i++)
        capture.paths[i - first_stack] = heap->stacks.items[i].path;
    add_stacks(now, model, first_stack);
    return capture;
}

struct capture capture_present(const struct process *process, const struct model *model,
                               const char *name) {
    struct capture capture = start_capture(process, model, name, 0);
    struct snapshot *now = capture.now;
    add_figures(now, &model->heap, false);
    add_process_facts(now, process, &model->heap);
    timeline_copy_to(&model->timeline, &model->heap,
                     snapshot_knows(now, FACT_RSS_BYTES) ? now->facts[FACT_RSS_BYTES] : -1, now);
    return capture;
}

struct capture capture_new_stacks(const struct process *process, const struct model *model,
                                  size_t first_stack) {
    return start_capture(process, model, snapshot_kind_names[SNAPSHOT_LOG], first_stack);
}

struct capture capture_baseline(const struct process *process, const struct model *model) {
    struct capture capture = capture_new_stacks(process, model, 0);
    add_figures(capture.now, &model->heap, false);
    return capture;
}
