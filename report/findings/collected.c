/* Under a garbage collector, a native buffer is freed some time after its last use. So a row may
 * grow for a long while with nothing wrong. What tells a leak from that is survival: blocks that
 * were there when the row's others were freed, and are there still. */
#include "report/findings/evidence.h"

#include <sys/param.h>

/* Of the last look, by the clock of its process. */
static int64_t bytes_born_until(const struct evidence *evidence, const struct rows *rows,
                                size_t row, int64_t until_ms) {
    size_t last = evidence->count - 1;
    const struct snapshot *snapshot = looks_last(evidence->looks);
    int64_t bytes = 0;
    VEC_EACH (stack, snapshot->stacks) {
        if (rows->viewed.stack_map[evidence->stacks_of[last][stack - snapshot->stacks.items]] !=
            row)
            continue;
        for (uint32_t i = 0; i < stack->cohort_count; i++)
            if (stack->cohorts[i].last_ms <= until_ms)
                bytes += stack->cohorts[i].bytes;
    }
    return bytes;
}

/* The last look after which some of the row's blocks were freed; or -1. */
static int last_look_before_frees(const struct evidence *evidence, const struct rows *rows,
                                  const struct stack *row) {
    int64_t at_end = evidence_figure(evidence, rows, row, evidence->count - 1, FREED_BLOCKS);
    for (int look = (int)evidence->count - 2; look >= 0; look--)
        if (evidence_figure(evidence, rows, row, (size_t)look, FREED_BLOCKS) < at_end)
            return look;
    return -1;
}

static bool has_seen_a_collection(const struct evidence *evidence) {
    for (size_t i = 1; i < evidence->count; i++)
        if (evidence->balances[i].live_bytes <
            evidence->balances[i - 1].live_bytes - LEAST_PAGE_BYTES)
            return true;
    return false;
}

void evidence_judge_collected(const struct evidence *evidence, const struct rows *rows,
                              struct finding *finding) {
    enum { PARTS_THAT_MAY_LINGER = 20 };
    static const char may_await[] = "these may only await a collection";
    if (!evidence->looks || evidence->count < 3 || !looks_last(evidence->looks)->has_cohorts) {
        finding->doubt = may_await;
        return;
    }
    int look = last_look_before_frees(evidence, rows, finding->stack);
    if (look < 0) {
        finding->may_be_anothers = evidence_figure(evidence, rows, finding->stack, 0, FREED_BLOCKS);
        if (finding->may_be_anothers || !has_seen_a_collection(evidence))
            finding->doubt = may_await;
        return;
    }
    if (look < 1) {
        finding->doubt = "some of these may only await a collection";
        return;
    }
    /* Only the first half counts, as a bounded cache keeps its latest blocks too. */
    int until = MIN(look, (int)evidence->count / 2);
    size_t row = (size_t)(finding->stack - finding->sheet->snapshot->stacks.items);
    const struct balance *balances = evidence->balances;
    int64_t survivors = bytes_born_until(evidence, rows, row, balances[until].facts[FACT_TIME_MS]) -
                        bytes_born_until(evidence, rows, row, balances[0].facts[FACT_TIME_MS]);
    finding->is_slowing = false;
    if (survivors < MAX(finding->bytes / PARTS_THAT_MAY_LINGER, LEAST_HEAP_BYTES)) {
        finding->verdict = VERDICT_FLUCTUATING;
        finding->next = "nothing: its older blocks were freed, so these await a collection, or are "
                        "a bounded cache";
    } else {
        finding->verdict = VERDICT_GROWING;
        finding->late_bytes =
            MIN(survivors * (int64_t)(evidence->count - 1) / until, finding->bytes);
    }
}
