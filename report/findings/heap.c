/* The findings about the allocator's memory: its blocks, by holder or by path, and its slack. */
#include "report/findings/evidence.h"

#include "report/analysis/estimate.h"
#include "report/analysis/holder_rows.h"
#include "report/analysis/inlined_rows.h"
#include "report/analysis/memory.h"
#include "snapshot/holders.h"
#include "snapshot/languages.h"
#include "snapshot/runtime_heaps.h"

#include <sys/param.h>

enum { MOST_HEAP_FINDINGS = 6 };

static void describe_path(struct evidence *evidence, struct finding *finding) {
    struct arena *home = &evidence->findings->arena;
    const char *path = text_or(evidence_path(evidence, finding), "code that was not recorded");
    finding->count = MAX(finding->stack->figures[LIVE_BLOCKS], 0);
    finding->subject = finding->kind == FINDING_LOST ? "lost: " : "";
    if (finding->count)
        finding->object = arena_printf(home, "%s blocks made in %s", evidence_more(evidence), path);
    else
        finding->object = arena_printf(home, "more of the blocks made in %s", path);
    finding->made_in = inlined_rows_remark(home, sheet_row(finding->sheet, finding->stack));
    if (finding->next)
        return;
    if (finding->kind == FINDING_LOST)
        finding->next = "nothing points to these blocks; find where the last pointer is dropped";
    else if (finding->verdict == VERDICT_LEVELLED)
        finding->next = "nothing, if this is a cache that has filled";
    else
        finding->next = "find what should free these blocks";
    if (finding->stack->figures[REUSABLE_BYTES] * 10 >= finding->bytes * 9)
        finding->doubt = "Python reuses dead objects, so these may be another line's";
}

static enum finding_kind kind_of_row(const struct evidence *evidence, const struct rows *rows,
                                     const struct finding *finding) {
    uint32_t holder = sheet_row(finding->sheet, finding->stack)->holder;
    if (holder)
        return holder_rows_is_lost(finding->sheet->snapshot, holder) ? FINDING_LOST : FINDING_HELD;
    if (evidence_figure(evidence, rows, finding->stack, evidence->count - 1, UNREACHABLE_BYTES) *
            2 >
        finding->bytes)
        return FINDING_LOST;
    return FINDING_ALLOCATED;
}

/* A program may link an interpreter that has no part in these blocks. */
static bool is_the_runtimes(const struct finding *finding) {
    const struct snapshot *snapshot = finding->sheet->snapshot;
    for (uint32_t level = 0; level < finding->stack->depth; level++) {
        const struct module *module =
            frame_module(snapshot, stack_frame(snapshot, finding->stack, level));
        if (module && runtime_heaps_name_of(module->path))
            return true;
    }
    uint32_t holder = sheet_row(finding->sheet, finding->stack)->holder;
    if (!holder)
        return !finding->stack->depth;
    const struct holder *root = holder_at(snapshot, holder_ancestor(snapshot, holder, 1));
    return !root->module || runtime_heaps_name_of(root->module);
}

static void describe_row(struct evidence *evidence, const struct rows *rows,
                         struct finding *finding) {
    const struct snapshot *snapshot = finding->sheet->snapshot;
    const struct row *row = sheet_row(finding->sheet, finding->stack);
    if (row->holder)
        evidence_describe_holder(evidence, rows, finding);
    else
        describe_path(evidence, finding);
    bool has_own_frames =
        finding->stack->depth && frame_is_of_language(stack_frame(snapshot, finding->stack, 0));
    const struct message *runtime = message_find(&snapshot->notes, NOTE_UNSEEN_RUNTIME);
    if (runtime && finding->kind != FINDING_LOST && !has_own_frames && is_the_runtimes(finding))
        finding->next = runtime->text;
    if (row->may_be_hidden)
        finding->doubt = "one snapshot may have it under massif's threshold";
    if (!finding->doubt && estimate_applies(snapshot) && finding->figure == LIVE_BYTES)
        finding->doubt = arena_printf(
            &evidence->findings->arena, "its size is sampled, to ±%s",
            text_bytes(estimate_error(finding->sheet, finding->stack, LIVE_BYTES), false).text);
}

static bool judge_row(const struct evidence *evidence, const struct rows *rows,
                      struct finding *finding, int64_t least) {
    bool is_admitted = evidence_admits(evidence, finding, least);
    if (sheet_row(finding->sheet, finding->stack)->frees_late && finding->bytes >= least &&
        evidence_is_change(evidence))
        evidence_judge_collected(evidence, rows, finding);
    return is_admitted || finding_grows(finding);
}

/* Adds the view's leading rows, and gives their sum. Those that grow have the first claim. */
static struct finding add_rows(struct evidence *evidence, struct view view) {
    struct rows rows = evidence_rows(evidence, view);
    struct finding sum = {0};
    int64_t least = view.metric == LIVE_BYTES ? LEAST_HEAP_BYTES : LEAST_PAGE_BYTES;
    size_t added = 0;
    for (int wants_growing = 1; wants_growing >= 0; wants_growing--) {
        VEC_EACH (finding, rows.list) {
            if (added == MOST_HEAP_FINDINGS || finding_is_of_group(finding) ||
                sheet_row(finding->sheet, finding->stack)->memory_kind !=
                    (view.metric == LIVE_BYTES ? 0 : MEMORY_HEAP))
                continue;
            finding->kind = kind_of_row(evidence, &rows, finding);
            if (!judge_row(evidence, &rows, finding, least) ||
                finding_grows(finding) != wants_growing)
                continue;
            describe_row(evidence, &rows, finding);
            finding_add(&sum, finding, 1);
            VEC_PUSH(evidence->list, *finding);
            added++;
        }
    }
    rows_release(&rows);
    return sum;
}

/* If the heap grows steadily while its holders rise and fall, the scans do not agree on whose the
 * blocks are. Each holder that rose may then be the one that grows. */
static void doubt_restless_holders(struct evidence *evidence, size_t first, struct finding heap) {
    struct finding *start = evidence->list.items + first,
                   *end = evidence->list.items + evidence->list.count;
    int64_t restless_bytes = 0;
    for (const struct finding *row = start; row < end; row++)
        restless_bytes += row->verdict == VERDICT_FLUCTUATING ? row->bytes : 0;
    if (!evidence_admits(evidence, &heap, NOTABLE_BYTES) || !finding_grows(&heap) ||
        restless_bytes * 2 < heap.bytes)
        return;
    for (struct finding *row = start; row < end; row++) {
        row->doubt =
            text_or(row->doubt, "blocks pass between these holders from one look to the next");
        if (row->verdict == VERDICT_FLUCTUATING) {
            row->verdict = VERDICT_GROWING;
            row->late_bytes = row->bytes;
        }
    }
}

/* Growth that is spread over many paths or holders may still have one line or one root. */
static void add_blocks(struct evidence *evidence, struct view view, struct finding rest) {
    size_t first = evidence->list.count;
    struct finding sum = add_rows(evidence, view);
    if (rest.bytes >= LEAST_PAGE_BYTES && sum.bytes * 3 < rest.bytes) {
        evidence->list.count = first;
        view.depth = 1;
        sum = add_rows(evidence, view);
    }
    if (view.grouping == BY_HOLDER && evidence->list.count > first)
        doubt_restless_holders(evidence, first, rest);
    finding_add(&rest, &sum, -1);
    rest.kind = view.grouping == BY_HOLDER ? FINDING_HELD : FINDING_ALLOCATED;
    rest.subject = "in other parts of the heap";
    rest.is_aside = rest.bytes < sum.bytes || !evidence_is_change(evidence);
    if (!rest.is_aside)
        rest.next = "`mtracer diff` on the snapshots lists them";
    evidence_add_or_set_aside(evidence, rest, LEAST_PAGE_BYTES / 4);
}

/* What makes up for counting blocks by their size, and not by their pages. */
static void add_touched(struct evidence *evidence, struct finding touched) {
    touched.is_aside = touched.bytes < NOTABLE_BYTES || touched.bytes < evidence->change.live_bytes;
    if (touched.bytes < 0) {
        touched.subject = "for the parts of blocks that are not resident";
    } else {
        touched.subject = "pages of blocks that were allocated earlier are being touched";
        touched.next = "look at the largest blocks, which bound this";
    }
    evidence_add_or_set_aside(evidence, touched, LEAST_PAGE_BYTES);
}

/* Of a traced process, the path whose few blocks keep most of the slack resident. */
static void name_pinner(struct evidence *evidence, struct finding *slack) {
    struct arena *home = &evidence->findings->arena;
    const struct snapshot *snapshot = evidence->sheet->snapshot;
    const struct message *note = message_find(&snapshot->notes, NOTE_PINNED);
    if (note)
        slack->made_in = arena_strdup(home, note->text);
    if (!snapshot_has(snapshot, PINNED_BYTES) || snapshot_is_inspection(snapshot))
        return;
    struct rows rows = evidence_rows(evidence, (struct view){.metric = PINNED_BYTES});
    const struct finding *most = rows.list.items;
    if (most && most->stack->depth && most->bytes * 3 > slack->bytes) {
        slack->sheet = most->sheet;
        slack->stack = most->stack;
        slack->figure = PINNED_BYTES;
        slack->made_in =
            arena_printf(home, "%s of it is kept resident by blocks made in %s",
                         text_bytes(most->bytes, false).text, evidence_path(evidence, most));
    }
    rows_release(&rows);
}

static void add_slack(struct evidence *evidence) {
    const struct balance *change = &evidence->change;
    struct finding slack = evidence_of_kind(evidence, FINDING_SLACK, MEMORY_SLACK);
    bool may_be_blocks = !change->is_of_family && !balance_knows(change, FACT_SLACK_BYTES);
    if (may_be_blocks)
        return;
    /* Headers and rounding alone can add as much again to small blocks. */
    bool is_overhead = slack.bytes <= change->live_bytes;
    if (balance_knows(change, FACT_FREE_RESIDENT_BYTES))
        is_overhead = change->facts[FACT_FREE_RESIDENT_BYTES] * 2 < slack.bytes;
    slack.is_aside = is_overhead || slack.bytes < 0;
    if (slack.bytes < 0) {
        slack.subject = "of free memory, used again or given back";
    } else if (is_overhead) {
        slack.subject = "in the allocator's headers and gaps";
    } else {
        slack.subject = "the allocator keeps memory that was freed";
        slack.next = memory_remedy(&evidence->findings->arena, evidence->sheet);
        name_pinner(evidence, &slack);
    }
    evidence_add_or_set_aside(evidence, slack, LEAST_PAGE_BYTES);
}

void findings_add_heap(struct evidence *evidence) {
    struct finding live = evidence_of_live_heap(evidence);
    struct finding resident = evidence_of_kind(evidence, FINDING_ALLOCATED, MEMORY_HEAP);
    struct finding swapped = evidence_of_fact(evidence, FINDING_ALLOCATED, FACT_SWAP_BYTES);
    struct finding touched = resident;
    finding_add(&touched, &live, -1);
    if (touched.bytes < 0 && swapped.bytes > 0)
        finding_add(&touched, &swapped, 1);
    bool are_sizes_misleading = llabs(touched.bytes) >= NOTABLE_BYTES &&
                                llabs(touched.bytes) > MIN(live.bytes, resident.bytes) &&
                                resident.bytes >= NOTABLE_BYTES;
    if (are_sizes_misleading && evidence->change.has_stacks &&
        !snapshot_knows(evidence->sheet->snapshot, FACT_UNRECORDED_BYTES)) {
        add_blocks(evidence, (struct view){.metric = RESIDENT_BYTES}, resident);
    } else {
        add_blocks(evidence,
                   (struct view){.grouping = evidence->has_holders ? BY_HOLDER : BY_STACK}, live);
        if (evidence->change.is_known)
            add_touched(evidence, touched);
    }
    add_slack(evidence);
}
