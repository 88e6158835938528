#include "collector/process/blind_spots.h"
#include "base/text.h"
#include "collector/process/linked_allocators.h"

#include <assert.h>

#define EVENTS_LOST "events were lost (a snapshot says why); run it again"

static const struct blind_spot {
    enum message_kind kind;
    int permanence;      /* of several, the advice is for the one that is hardest to cure */
    const char *warning; /* each %s stands for the detail */
    const char *advice;  /* NULL if it hides no block */
} blind_spots[] = {
    {.kind = WARNING_SAMPLED,
     .permanence = 1,
     .warning = "figures are estimates from a sample every %s on average: a figure of N bytes is "
                "within 2*sqrt(N * %s) of the truth 19 times in 20, and the peak runs high",
     .advice = "only samples are recorded; run it without MTRACE_SAMPLE"},
    {.kind = WARNING_CORRUPTION,
     .permanence = 0,
     .warning = "incomplete: the program overwrote the tracer's shared memory (%s), and tracing "
                "stopped there",
     .advice = EVENTS_LOST},
    {.kind = WARNING_COLLECTOR_SILENT,
     .permanence = 0,
     .warning = "incomplete: the collector did not answer in time, so the program went on "
                "untraced; at least %s events are missing",
     .advice = EVENTS_LOST},
    {.kind = WARNING_NO_RING,
     .permanence = 0,
     .warning = "incomplete: %s events are missing, from threads for which no ring could be had "
                "(see RLIMIT_AS; at most 8,192 threads record at once)",
     .advice = EVENTS_LOST},
    {.kind = WARNING_LOST_TO_HANDLER,
     .permanence = 0,
     .warning = "incomplete: %s events may be missing: a signal handler forked in the middle of an "
                "allocation, or allocated there from code that cannot be unwound",
     .advice = EVENTS_LOST},
    {.kind = WARNING_OWN_ALLOCATOR,
     .permanence = 5,
     .warning = "incomplete: the program has a malloc of its own, ahead of the tracer's, whose "
                "blocks cannot be seen; link the allocator as a shared library",
     .advice = "the program has a malloc of its own; link the allocator as a shared library"},
    {.kind = WARNING_LINKED_ALLOCATOR,
     .permanence = 6,
     .warning = "incomplete: %s. Its blocks cannot be seen; --metric mapped_bytes shows who made "
                "it take memory",
     .advice = "an allocator that is linked in is not hooked; a snapshot says why"},
    {.kind = WARNING_DESTROYED_HEAP,
     .permanence = 0,
     .warning =
         "incomplete: the program destroyed a heap or an arena, whose blocks still count as live",
     .advice = "the program destroyed a heap or an arena, so some recorded blocks are gone"},
    {.kind = WARNING_LATE_START,
     .permanence = 3,
     .warning = "tracing began after the process did: earlier blocks are unknown",
     .advice = "tracing began after the process did; start it under `mtracer run`"},
    {.kind = WARNING_UNFOLLOWED_FORK,
     .permanence = 0,
     .warning =
         "incomplete: it was made by a raw clone, which gives a child none of its parent's records",
     .advice = NULL},
    {.kind = WARNING_PAUSED,
     .permanence = 2,
     .warning = "recording was paused%s: blocks allocated then are unknown",
     .advice = "recording has been paused; run it again without a pause"},
    {.kind = WARNING_INEXACT_FORK,
     .permanence = 0,
     .warning = "the process was slow to start after its fork: what other threads did during the "
                "fork may be missing",
     .advice = EVENTS_LOST},
    {.kind = WARNING_UNSEEN_FREES,
     .permanence = 0,
     .warning = "%s blocks were freed by a route that is not hooked; each counted as live until "
                "its address was used again",
     .advice = NULL},
    {.kind = WARNING_SECOND_LIBC,
     .permanence = 4,
     .warning = "incomplete: dlmopen loaded a second libc, whose blocks cannot be seen",
     .advice = "dlmopen loaded a second libc, whose blocks cannot be seen"},
    {.kind = WARNING_HIDDEN_OBJECTS,
     .warning = "incomplete: under %s objects of any size are not recorded; run it without that, "
                "or use `mtracer holders`"},
};

/* The counts in shared memory, read once. After a corruption they mean nothing. */
struct losses {
    int64_t all, to_handlers;
    bool has_stopped;
};

static struct losses read_losses(const struct process *process) {
    if (process->corruption)
        return (struct losses){0};
    return (struct losses){.all = (int64_t)(process->block->lost_events % FIGURE_LIMIT),
                           .to_handlers =
                               (int64_t)(process->block->lost_to_handlers % FIGURE_LIMIT),
                           .has_stopped = process->block->stop};
}

static bool add_count(struct buffer *detail, int64_t count) {
    buffer_add_text(detail, text_count(count, false).text);
    return count > 0;
}

/* Whether it holds. If so, its detail has been added. */
static bool holds(enum message_kind kind, const struct process *process, const struct model *model,
                  struct losses lost, struct buffer *detail) {
    const struct program *program = &process->program;
    switch (kind) {
    case WARNING_SAMPLED:
        buffer_add_text(detail, text_bytes((int64_t)program->settings.sample_bytes, false).text);
        return program->settings.sample_bytes;
    case WARNING_CORRUPTION:
        buffer_add_text(detail, text_or(process->corruption, ""));
        return process->corruption;
    case WARNING_COLLECTOR_SILENT:
        return lost.has_stopped && add_count(detail, lost.all ? lost.all : 1);
    case WARNING_NO_RING:
        return !lost.has_stopped && add_count(detail, lost.all - lost.to_handlers);
    case WARNING_LOST_TO_HANDLER:
        return lost.all && add_count(detail, lost.to_handlers);
    case WARNING_OWN_ALLOCATOR:
        return program->flags & LAUNCH_OWN_ALLOCATOR &&
               !process->block->allocators.covers_own_malloc;
    case WARNING_LINKED_ALLOCATOR:
        return linked_allocators_describe_unhooked(process, detail);
    case WARNING_DESTROYED_HEAP:
        return !process->corruption && process->block->allocators.has_destroyed_heap;
    case WARNING_LATE_START:
        return program->flags & LAUNCH_LATE;
    case WARNING_UNFOLLOWED_FORK:
        return program->flags & LAUNCH_UNFOLLOWED_FORK;
    case WARNING_PAUSED:
        pause_history_describe(&model->pauses, detail);
        return model->pauses.count;
    case WARNING_INEXACT_FORK:
        return program->fork_was_inexact;
    case WARNING_UNSEEN_FREES:
        return add_count(detail, model->heap.unseen_frees);
    case WARNING_HIDDEN_OBJECTS:
        buffer_add_text(
            detail,
            text_or(runtimes_hiding_option(&program->runtimes, process->block->interpreter), ""));
        return detail->count;
    default:
        assert(kind == WARNING_SECOND_LIBC);
        return program->had_second_libc ||
               (!process->corruption && process->block->has_second_namespace);
    }
}

uint32_t blind_spots_hiding_blocks(const struct process *process, const struct model *model) {
    struct losses lost = read_losses(process);
    struct buffer unused = {0};
    uint32_t set = 0;
    for (const struct blind_spot *spot = blind_spots; spot < blind_spots + COUNT_OF(blind_spots);
         spot++)
        if (spot->advice && holds(spot->kind, process, model, lost, &unused))
            set |= BLIND_SPOT(spot->kind);
    VEC_FREE(unused);
    return set;
}

const char *blind_spots_advice(uint32_t set) {
    const struct blind_spot *worst = NULL;
    for (const struct blind_spot *spot = blind_spots; spot < blind_spots + COUNT_OF(blind_spots);
         spot++)
        if (set & BLIND_SPOT(spot->kind) && (!worst || spot->permanence > worst->permanence))
            worst = spot;
    return worst ? worst->advice : "";
}

void blind_spots_add_facts(const struct process *process, const struct model *model,
                           struct snapshot *snapshot) {
    struct losses lost = read_losses(process);
    /* Where the count cannot be known, it is at least one. */
    if (!lost.all && (process->corruption || lost.has_stopped))
        lost.all = 1;
    snapshot_set(snapshot, FACT_LOST_EVENTS, lost.all);
    if (process->program.settings.sample_bytes)
        snapshot_set(snapshot, FACT_SAMPLE_BYTES, (int64_t)process->program.settings.sample_bytes);
    if (model->pauses.count)
        snapshot_set(snapshot, FACT_PAUSED_MS,
                     pause_history_total_ms(&model->pauses, model->heap.clock.now_ms));
}

void blind_spots_add_warnings(const struct process *process, const struct model *model,
                              uint32_t among, struct snapshot *snapshot) {
    struct losses lost = read_losses(process);
    struct buffer detail = {0};
    for (const struct blind_spot *spot = blind_spots; spot < blind_spots + COUNT_OF(blind_spots);
         spot++) {
        detail.count = 0;
        if (among & BLIND_SPOT(spot->kind) && holds(spot->kind, process, model, lost, &detail))
            snapshot_add_message(snapshot, spot->kind, spot->warning, buffer_text(&detail),
                                 buffer_text(&detail));
    }
    VEC_FREE(detail);
}

/* Before 2.76, GLib cuts small blocks out of aligned pages that it takes from malloc. */
static bool is_page_of_slices(const struct snapshot *snapshot, const struct stack *stack) {
    enum { SLICE_FRAMES = 8 };
    if (!stack->allocator || !strstr(stack->allocator, "memalign") ||
        !stack->figures[ALLOCATED_BLOCKS])
        return false;
    for (uint32_t level = 0; level < stack->depth && level < SLICE_FRAMES; level++)
        if (text_same(stack_frame(snapshot, stack, level)->function, "g_slice_alloc"))
            return true;
    return false;
}

void blind_spots_add_named(struct snapshot *snapshot) {
    VEC_EACH (stack, snapshot->stacks) {
        if (is_page_of_slices(snapshot, stack)) {
            snapshot_add_message(
                snapshot, WARNING_GLIB_SLICES,
                "incomplete: GLib's slice allocator keeps small blocks in pages of its own, which "
                "hides their leaks and blames their first user; run it with G_SLICE=always-malloc");
            return;
        }
    }
}
