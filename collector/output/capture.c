#include "collector/output/capture.h"
#include "base/text.h"
#include "collector/process/blind_spots.h"
#include "snapshot/memory_groups.h"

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
    const struct program *program = &process->program;
    struct interpreter_state interpreter = process->block->interpreter;
    if (program->flags & LAUNCH_LATE && program->linked_allocators.count)
        snapshot_add_message(snapshot, NOTE_CANNOT_SCAN,
                             "its allocator is linked in, so `leaks` and `holders` need it to be "
                             "traced from its start");
    runtimes_add_notes(&program->runtimes, interpreter, &program->settings, snapshot);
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
    snapshot_set(snapshot, FACT_FORKED_MS, process->forked_ms);
    snapshot_set(snapshot, FACT_STARTED_UNIX_MS, program->started_unix_ms);
    snapshot_set(snapshot, FACT_PEAK_BYTES, model->heap.peak_bytes);
    blind_spots_add_facts(process, model, snapshot);
    blind_spots_add_warnings(process, model, ALL_BLIND_SPOTS, snapshot);
    add_notes(snapshot, process);
    if (model->folding.folded_stacks)
        snapshot_add_message(
            snapshot, NOTE_FOLDED,
            "%s stacks were folded into their innermost frames, to stay within %s; totals are "
            "exact, but a path's calls may be "
            "split between it and a row marked (folded); a higher MTRACE_MEMORY keeps them whole",
            text_count(model->folding.folded_stacks, false).text,
            text_bytes((int64_t)program->settings.memory_bytes, false).text);
    return snapshot;
}

/* Fills in all of an entry but its histogram and its cohorts. */
static void describe(struct stack_entry *entry, struct snapshot *snapshot,
                     const struct model *model, uint32_t id, const struct counters *counters) {
    const struct heap_stack *from = &model->heap.stacks.items[id];
    struct stack *stack = &entry->stack;
    entry->id = id;
    entry->path = from->path == STACK_VACANT ? STACK_WHOLE : from->path;
    entry->entry_point = from->entry_point;
    *stack = (struct stack){.heap = named_heaps_name(&model->named_heaps, from->named_heap),
                            .allocator = entry_point_symbol(from->entry_point)};
    if (stack->heap)
        snapshot->has_figures |= NAMED_FIGURES;
    int64_t *figures = stack->figures;
    if (from->entry_point == ENTRY_NONE) {
        static const char *const makers[] = {
            [MAKER_OF_THREADS] = THREAD_STARTER, [MAKER_OF_LIBRARIES] = LIBRARY_LOADER};
        stack->allocator = makers[from->maker];
        figures[stack->heap ? NAMED_BYTES : MAPPED_BYTES] = counters->non_malloc_bytes;
        figures[NAMED_BLOCKS] = counters->non_malloc_blocks;
        return;
    }
    figures[LIVE_BYTES] = counters->live_bytes;
    figures[LIVE_BLOCKS] = counters->live_blocks;
    figures[ALLOCATED_BYTES] = counters->allocated_bytes;
    figures[ALLOCATED_BLOCKS] = counters->allocated_blocks;
    figures[FREED_BYTES] = counters->allocated_bytes - counters->live_bytes;
    figures[FREED_BLOCKS] = counters->allocated_blocks - counters->live_blocks;
    if (!model->heap.sampling.interval_bytes)
        figures[TEMPORARY_BLOCKS] = counters->temporary_blocks;
    else if (counters->live_blocks && counters->variance > 0)
        stack->variance = counters->variance;
}

static void describe_present(struct stack_entry *entry, struct snapshot *snapshot,
                             const struct model *model, uint32_t id) {
    const struct stack_table *table = &model->heap.stacks;
    describe(entry, snapshot, model, id, &table->items[id].now);
    struct at_fork at_fork = heap_stack_at_fork(&model->heap, id);
    entry->stack.bytes_at_fork = at_fork.bytes;
    entry->stack.blocks_at_fork = at_fork.blocks;
    int64_t counts[HISTOGRAM_CLASSES];
    int64_t *to = entry->counts;
    entry->stack.histogram =
        (struct histogram){stack_table_read_histogram(table, &table->items[id], counts), to};
    for (uint64_t left = entry->stack.histogram.classes; left; left &= left - 1)
        *to++ = counts[__builtin_ctzll(left)];
}

/* blind_spots_add_named looks at the frames of the aligned allocators' callers. */
static bool can_be_packed(const struct stack_entry *entry) {
    return entry->entry_point != ENTRY_NONE && entry->entry_point != ENTRY_POSIX_MEMALIGN &&
           entry->entry_point != ENTRY_MEMALIGN;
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

/* The sites of each stack, as lists that are linked by number, from 1. */
struct sites_by_stack {
    const struct sites *sites;
    uint32_t *first, *next;
    const uint32_t *threads; /* the snapshot's number for each */
};

static struct sites_by_stack list_sites(struct snapshot *snapshot, const struct heap *heap) {
    const struct sites *sites = &heap->sites;
    struct sites_by_stack lists = {.sites = sites,
                                   .first = must_calloc(heap->stacks.count, sizeof(uint32_t)),
                                   .next = must_calloc(sites->list.count, sizeof(uint32_t)),
                                   .threads = add_threads(snapshot, sites)};
    for (uint32_t id = (uint32_t)sites->list.count; id; id--) {
        const struct site *site = &sites->list.items[id - 1];
        if (!ages_are_empty(&site->ages)) {
            lists.next[id - 1] = lists.first[site->stack];
            lists.first[site->stack] = id;
        }
    }
    snapshot->has_cohorts = true;
    return lists;
}

/* Each bin with live blocks is a cohort. */
static void add_cohorts(struct stack_entry *entry, const struct sites_by_stack *lists) {
    entry->cohorts.count = 0;
    for (uint32_t id = lists->first[entry->id]; id; id = lists->next[id - 1]) {
        const struct site *site = &lists->sites->list.items[id - 1];
        for (uint32_t i = 0; i <= site->ages.older_count; i++) {
            const struct bin *bin = ages_bin(&site->ages, i);
            if (bin->blocks)
                VEC_PUSH(entry->cohorts,
                         (struct cohort){.first_ms = bin->first_ms,
                                         .last_ms = bin->last_ms,
                                         .bytes = bin->bytes,
                                         .blocks = bin->blocks,
                                         .thread = lists->threads[site_thread_of(site, bin)]});
        }
    }
    entry->stack.cohorts = entry->cohorts.items;
    entry->stack.cohort_count = (uint32_t)entry->cohorts.count;
}

void capture_add_ending(struct capture *capture, const struct process *process) {
    struct snapshot *snapshot = capture->now;
    const char *text = ending_words[process->ending];
    int code = process->ending_code;
    if (process->ending == ENDING_EXIT && code < 0) {
        text = "exited, with a status that is not known";
    } else if (process->ending == ENDING_EXIT) {
        snapshot_set(snapshot, FACT_EXIT_STATUS, code);
        text = arena_printf(&snapshot->arena, "%s %d", text, code);
    } else if (process->ending == ENDING_SIGNAL) {
        snapshot_set(snapshot, FACT_EXIT_SIGNAL, code);
        text = arena_printf(&snapshot->arena, "%s %d (SIG%s)", text, code,
                            text_or(sigabbrev_np(code), "RT"));
    }
    snapshot_set_text(snapshot, TEXT_ENDING, text);
}

void capture_add_peak(struct capture *capture, const struct process *process,
                      const struct model *model) {
    capture->peak =
        start_snapshot(process, model, snapshot_kind_names[SNAPSHOT_PEAK], model->heap.peak_ms);
    struct stack_entry entry = {0};
    for (uint32_t id = 0; id < model->heap.stacks.count; id++) {
        const struct counters *counters =
            heap_stack_at_peak(&model->heap, &model->heap.stacks.items[id]);
        if (model->heap.stacks.items[id].named_heap)
            capture->peak->has_figures |= NAMED_FIGURES;
        if (!counters->allocated_blocks && !counters->non_malloc_bytes)
            continue;
        describe(&entry, capture->peak, model, id, counters);
        if (can_be_packed(&entry))
            stack_set_pack(&capture->peak_stacks, &entry);
        else
            stack_set_spell_out(&capture->peak_stacks, capture->peak, &entry);
    }
}

bool capture_add_pages(struct capture *capture, uint32_t stack,
                       const int64_t figures[FIGURE_COUNT]) {
    if (stack >= capture->numbers.count || capture->numbers.items[stack] == CAPTURE_ABSENT)
        return false;
    uint32_t number = capture->numbers.items[stack];
    if (number == CAPTURE_PACKED) {
        stack_set_add_pages(&capture->now_stacks, stack, figures);
        return true;
    }
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        capture->now->stacks.items[number].figures[figure] += figures[figure];
    return true;
}

void capture_add_no_scan(struct capture *capture, enum message_kind kind, const char *cause) {
    snapshot_add_message(capture->now, kind, "there was no scan for leaks: %s", cause);
}

void capture_release(struct capture *capture) {
    snapshot_free(capture->now);
    snapshot_free(capture->peak);
    stack_set_release(&capture->now_stacks);
    stack_set_release(&capture->peak_stacks);
    VEC_FREE(capture->numbers);
    *capture = (struct capture){0};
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
                                    const char *name) {
    enum { SHORT_LIFE_MS = 10000 };
    bool is_sampled = model->heap.sampling.interval_bytes;
    return (struct capture){.now = start_snapshot(process, model, name, model->heap.clock.now_ms),
                            .now_stacks.is_sampled = is_sampled,
                            .peak_stacks.is_sampled = is_sampled,
                            .paths = model->paths.list,
                            .is_short_lived =
                                process->program.flags & LAUNCH_DESCENDANT &&
                                model->heap.clock.now_ms - process->forked_ms < SHORT_LIFE_MS};
}

/* On entry `numbers` is not 0 for the stacks that must be spelled out. */
static void add_stacks(struct capture *capture, const struct model *model, unsigned options) {
    const struct heap *heap = &model->heap;
    struct sites_by_stack lists = {0};
    if (options & CAPTURE_AGES)
        lists = list_sites(capture->now, heap);
    struct stack_entry entry = {0};
    for (uint32_t id = 0; id < heap->stacks.count; id++) {
        uint32_t *number = &capture->numbers.items[id];
        if (heap->stacks.items[id].path == STACK_VACANT) {
            *number = CAPTURE_ABSENT;
            continue;
        }
        describe_present(&entry, capture->now, model, id);
        if (lists.first)
            add_cohorts(&entry, &lists);
        if (*number || !can_be_packed(&entry) ||
            (options & CAPTURE_FOR_SCAN && entry.stack.figures[LIVE_BLOCKS])) {
            *number = (uint32_t)capture->now->stacks.count;
            stack_set_spell_out(&capture->now_stacks, capture->now, &entry);
        } else {
            *number = CAPTURE_PACKED;
            stack_set_pack(&capture->now_stacks, &entry);
        }
    }
    VEC_FREE(entry.cohorts);
    free(lists.first);
    free(lists.next);
}

struct capture capture_present(const struct process *process, const struct model *model,
                               const char *name, unsigned options) {
    struct capture capture = start_capture(process, model, name);
    struct snapshot *now = capture.now;
    add_process_facts(now, process, &model->heap);
    for (uint32_t i = 0; i < process->program.ancestor_count; i++)
        VEC_PUSH(now->ancestors, process->program.ancestors[i]);
    capture.now_stacks.is_forked = now->ancestors.count;
    int64_t rss_bytes = snapshot_knows(now, FACT_RSS_BYTES) ? now->facts[FACT_RSS_BYTES] : -1;
    timeline_copy_to(&model->timeline, &model->heap, rss_bytes, now);
    capture.numbers.count = capture.numbers.capacity = model->heap.stacks.count;
    uint32_t *numbers = capture.numbers.items = must_calloc(capture.numbers.count, sizeof *numbers);
    VEC_EACH (point, now->timeline)
        for (uint32_t i = 0; i < point->share_count; i++)
            numbers[point->shares[i].stack] = 1;
    add_stacks(&capture, model, options);
    VEC_EACH (point, now->timeline)
        for (uint32_t i = 0; i < point->share_count; i++)
            point->shares[i].stack = numbers[point->shares[i].stack];
    return capture;
}

struct capture capture_new_stacks(const struct process *process, const struct model *model,
                                  const uint32_t *stacks, size_t count) {
    struct capture capture = start_capture(process, model, snapshot_kind_names[SNAPSHOT_LOG]);
    struct stack_entry entry = {0};
    for (size_t i = 0; i < count; i++) {
        describe(&entry, capture.now, model, stacks[i], &(struct counters){0});
        stack_set_spell_out(&capture.now_stacks, capture.now, &entry);
    }
    return capture;
}

struct capture capture_baseline(const struct process *process, const struct model *model) {
    struct capture capture = capture_new_stacks(process, model, NULL, 0);
    struct stack_entry entry = {0};
    for (uint32_t id = 0; id < model->heap.stacks.count; id++) {
        describe_present(&entry, capture.now, model, id);
        stack_set_spell_out(&capture.now_stacks, capture.now, &entry);
    }
    return capture;
}
