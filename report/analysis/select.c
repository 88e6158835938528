#include "report/analysis/select.h"

#include "base/text.h"
#include "report/analysis/view_result.h"

static bool needs_cohorts(const struct sheet *sheet, struct error *err) {
    if (sheet->snapshot->has_cohorts)
        return true;
    return error_set(err, "this snapshot does not record the age and thread of its blocks: only "
                          "mtrace's own do, and not for a family, the peak, --at or --heap");
}

static void keep_live_figures_only(struct snapshot *snapshot) {
    snapshot->has_figures = LIVE_FIGURES;
    snapshot->groups.count = 0;
    snapshot->lost_groups.count = snapshot->holdings.count = snapshot->holders.count = 0;
    snapshot->has_facts &= ~(1ULL << FACT_HOLDER_COUNT);
    snapshot->has_facts &= ~(1ULL << FACT_PEAK_BYTES);
    snapshot->has_facts &= (1ULL << FACT_ARENAS) - 1; /* the later facts need the whole heap */
    VEC_EACH (stack, snapshot->stacks) {
        memset(stack->figures + LIVE_BLOCKS + 1, 0,
               sizeof stack->figures - (LIVE_BLOCKS + 1) * sizeof *stack->figures);
        stack->histogram = (struct histogram){0};
    }
    snapshot_sum(snapshot);
}

/* Keeps the blocks born after `after_ms` and up to `until_ms`. Returns the bytes of those that were
 * left out because their birth is not known closely enough. */
static int64_t keep_born(struct snapshot *snapshot, int64_t after_ms, int64_t until_ms) {
    int64_t doubtful_bytes = 0;
    VEC_EACH (stack, snapshot->stacks) {
        int64_t bytes = 0, blocks = 0;
        int64_t all_bytes = stack->figures[LIVE_BYTES];
        uint32_t kept = 0;
        for (uint32_t i = 0; i < stack->cohort_count; i++) {
            struct cohort cohort = stack->cohorts[i];
            if (cohort.first_ms > after_ms && cohort.last_ms <= until_ms) {
                stack->cohorts[kept++] = cohort;
                bytes += cohort.bytes;
                blocks += cohort.blocks;
            } else if (cohort.last_ms > after_ms && cohort.first_ms <= until_ms) {
                doubtful_bytes += cohort.bytes;
            }
        }
        stack->cohort_count = kept;
        if (all_bytes)
            stack->variance *= (double)bytes / (double)all_bytes;
        else
            stack->variance = 0;
        stack->figures[LIVE_BYTES] = bytes;
        stack->figures[LIVE_BLOCKS] = blocks;
    }
    keep_live_figures_only(snapshot);
    return doubtful_bytes;
}

static void say_left_out(struct sheet *sheet, int64_t all_bytes, int64_t doubtful_bytes,
                         const char *which) {
    struct snapshot *snapshot = sheet->snapshot;
    sheet->unsure_bytes += doubtful_bytes;
    if (doubtful_bytes)
        snapshot_add_message(snapshot, WARNING_UNSURE_AGES,
                             "up to %s more may belong here: births are kept in spans of time, and "
                             "some spans cross the limit",
                             text_bytes(doubtful_bytes, false).text);
    if (all_bytes > snapshot->totals[LIVE_BYTES])
        snapshot_add_message(snapshot, NOTE_OTHER, "%s of %s blocks are left out",
                             text_bytes(all_bytes - snapshot->totals[LIVE_BYTES], false).text,
                             which);
}

bool select_older(struct sheet *sheet, int64_t age_ms, struct error *err) {
    struct snapshot *snapshot = sheet->snapshot;
    if (!needs_cohorts(sheet, err))
        return false;
    int64_t all_bytes = snapshot->totals[LIVE_BYTES];
    int64_t doubtful_bytes = keep_born(snapshot, -1, snapshot->facts[FACT_TIME_MS] - age_ms);
    say_left_out(sheet, all_bytes, doubtful_bytes, "younger");
    sheet->live_title =
        arena_printf(&snapshot->arena, "older than %s:", text_duration((double)age_ms).text);
    return true;
}

bool select_new(struct sheet *earlier, struct sheet *later, struct error *err) {
    struct snapshot *before = earlier->snapshot, *after = later->snapshot;
    if (!needs_cohorts(later, err))
        return false;
    if (!snapshots_are_of_one_run(before, after) ||
        before->facts[FACT_TIME_MS] > after->facts[FACT_TIME_MS])
        return error_set(err, "it needs two snapshots of one process, the earlier one first");
    int64_t all_bytes = after->totals[LIVE_BYTES];
    int64_t doubtful_bytes = keep_born(after, before->facts[FACT_TIME_MS], INT64_MAX);
    say_left_out(later, all_bytes, doubtful_bytes, "older");
    later->live_title = "new and still live";
    before->stacks.count = earlier->rows.count = 0;
    before->has_cohorts = true;
    keep_live_figures_only(before);
    return true;
}

bool select_heap(struct sheet *sheet, const char *name) {
    struct snapshot *snapshot = sheet->snapshot;
    enum { NAME_BYTES = 31 }; /* as mtrace.h keeps them */
    size_t kept = 0;
    VEC_EACH (stack, snapshot->stacks) {
        if (!stack->heap || strncmp(stack->heap, name, NAME_BYTES) != 0)
            continue;
        snapshot->stacks.items[kept++] =
            (struct stack){.frames = stack->frames,
                           .depth = stack->depth,
                           .figures = {[LIVE_BYTES] = stack->figures[NAMED_BYTES],
                                       [LIVE_BLOCKS] = stack->figures[NAMED_BLOCKS]}};
    }
    snapshot->stacks.count = kept;
    snapshot->timeline.count = sheet->rows.count = 0;
    members_release(&sheet->members);
    snapshot->has_cohorts = false;
    sheet->live_title = arena_printf(&snapshot->arena, "heap \"%s\"", name);
    keep_live_figures_only(snapshot);
    return kept;
}

static void add_labelled(struct snapshot *result, const char *label) {
    uint32_t frame =
        snapshot_add_frame(result, (struct frame){.function = label, .flags = FRAME_LABEL});
    snapshot_add_stack(result, &frame, 1);
}

static const char *label_of(struct arena *home, const struct thread *thread,
                            const struct snapshot *later) {
    if (!later)
        return thread->name;
    VEC_EACH (same, later->threads)
        if (thread->tid && same->tid == thread->tid)
            return arena_printf(home, "%s (thread %u)", same->name, same->tid);
    return arena_printf(home, "%s (ended)", thread->name);
}

struct sheet *select_threads(const struct sheet *sheet, const struct snapshot *later,
                             const struct view *view, struct error *err) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!needs_cohorts(sheet, err))
        return NULL;
    struct sheet *grouped = sheet_like(sheet);
    struct snapshot *result = grouped->snapshot;
    VEC_EACH (thread, snapshot->threads)
        add_labelled(result, label_of(&result->arena, thread, later));
    struct view_result viewed =
        view_apply(sheet, &(struct view){.filter = view->filter, .depth = 1}, false);
    for (size_t i = 0; i < snapshot->stacks.count; i++) {
        const struct stack *stack = &snapshot->stacks.items[i];
        if (viewed.stack_map[i] == UINT32_MAX)
            continue;
        for (uint32_t n = 0; n < stack->cohort_count; n++) {
            const struct cohort *cohort = &stack->cohorts[n];
            struct stack *sum = &result->stacks.items[cohort->thread];
            sum->figures[LIVE_BYTES] += cohort->bytes;
            sum->figures[LIVE_BLOCKS] += cohort->blocks;
            if (cohort->bytes)
                sum->variance +=
                    stack->variance * (double)cohort->bytes / (double)stack->figures[LIVE_BYTES];
        }
    }
    view_result_release(&viewed);
    keep_live_figures_only(result);
    say_left_out(grouped, snapshot->totals[LIVE_BYTES], 0, "filtered");
    return grouped;
}

/* `result` has a stack for each member, and then one for the rest. */
static void divide_among_members(struct snapshot *result, const struct sheet *sheet,
                                 const struct view_result *viewed, const struct view *view,
                                 enum figure figure) {
    struct stack *rows = result->stacks.items;
    size_t count = sheet->members.list.count;
    VEC_EACH (share, sheet->members.shares) {
        if (viewed->stack_map[share->stack] == UINT32_MAX)
            continue;
        rows[share->member].figures[figure] += member_share_of(share, figure);
        if (figure == LIVE_BYTES)
            rows[share->member].variance +=
                (double)share->bytes * (double)result->facts[FACT_SAMPLE_BYTES];
    }
    rows[count].figures[figure] = view_result_total(viewed, figure);
    for (size_t i = 0; i < count; i++) {
        if (!(view->filter.kinds & 1U << PATTERN_FOCUS))
            rows[i].figures[figure] += member_beyond_shares(&sheet->members.list.items[i], figure);
        rows[count].figures[figure] -= rows[i].figures[figure];
    }
}

struct sheet *select_processes(const struct sheet *sheet, const struct view *view,
                               struct error *err) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!sheet->members.list.count) {
        error_format(err, "it needs a family: the folder that holds the processes' directories");
        return NULL;
    }
    struct sheet *grouped = sheet_like(sheet);
    struct snapshot *result = grouped->snapshot;
    VEC_EACH (member, sheet->members.list)
        add_labelled(result, text_basename(member->directory));
    add_labelled(result, view->metric <= LIVE_BLOCKS
                             ? "(inherited, and no longer its allocating process's)"
                             : "(shared or inherited)");
    struct view_result viewed = view_apply(
        sheet, &(struct view){.metric = view->metric, .filter = view->filter, .depth = 1}, false);
    divide_among_members(result, sheet, &viewed, view, LIVE_BYTES);
    divide_among_members(result, sheet, &viewed, view, LIVE_BLOCKS);
    keep_live_figures_only(result);
    if (view->metric > LIVE_BLOCKS && snapshot_has(snapshot, view->metric)) {
        divide_among_members(result, sheet, &viewed, view, view->metric);
        result->has_figures |= 1U << view->metric;
        snapshot_sum(result);
    }
    view_result_release(&viewed);
    say_left_out(grouped, snapshot->totals[LIVE_BYTES], 0, "filtered");
    return grouped;
}
