#include "report/analysis/compare_heads.h"

#include "base/text.h"
#include "snapshot/memory_groups.h"

/* Slack that only one side knows must go in with the rest, as it does on the other. */
static int64_t lone_slack(const struct snapshot *side, const struct snapshot *other) {
    if (snapshot_knows(side, FACT_SLACK_BYTES) && !snapshot_knows(other, FACT_SLACK_BYTES))
        return side->facts[FACT_SLACK_BYTES];
    return 0;
}

static void subtract_facts(struct snapshot *result, const struct snapshot *before,
                           const struct snapshot *after) {
    for (enum fact fact = FACT_TIME_MS; fact < FACT_COUNT; fact++) {
        bool is_amount = (fact >= FACT_UNRECORDED_BYTES && fact != FACT_ARENAS &&
                          fact != FACT_CGROUP_LIMIT_BYTES) ||
                         fact == FACT_PEAK_BYTES || fact == FACT_UNKNOWN_FREES ||
                         (fact == FACT_TIME_MS && snapshots_are_of_one_run(before, after));
        if (is_amount && snapshot_knows(before, fact))
            result->facts[fact] -= before->facts[fact];
        else if (is_amount || fact == FACT_TIME_MS)
            result->has_facts &= ~(1ULL << fact);
    }
    result->facts[FACT_OTHER_BYTES] += lone_slack(after, before) - lone_slack(before, after);
    if (before->facts[FACT_LOST_EVENTS] > after->facts[FACT_LOST_EVENTS])
        snapshot_set(result, FACT_LOST_EVENTS, before->facts[FACT_LOST_EVENTS]);
    if (before->facts[FACT_SAMPLE_BYTES] > after->facts[FACT_SAMPLE_BYTES])
        snapshot_set(result, FACT_SAMPLE_BYTES, before->facts[FACT_SAMPLE_BYTES]);
    result->has_facts &= ~(1ULL << FACT_SCAN_PAUSE_US);
    snapshot_forget(result, FACT_PINNING_SIZE); /* the two may be of different sizes */
    snapshot_forget(result, FACT_FREE_OF_THAT_SIZE_BYTES);
    if (!snapshot_knows(before, FACT_HOLDER_COUNT))
        result->has_facts &= ~(1ULL << FACT_HOLDER_COUNT);
}

static void subtract_totals(struct snapshot *result, const struct snapshot *before,
                            const struct snapshot *after) {
    result->has_figures = (after->has_figures & before->has_figures) |
                          ((after->has_figures | before->has_figures) & NAMED_FIGURES);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        result->totals[figure] = 0;
        if (snapshot_has(result, figure))
            result->totals[figure] = after->totals[figure] - before->totals[figure];
    }
}

static void add_earlier_messages(struct snapshot *result, const struct snapshot *before,
                                 const struct snapshot *after) {
    /* A later snapshot lists the earlier one's pauses, and knows how they ended. */
    bool is_told = snapshots_are_of_one_run(before, after) && snapshot_knows(after, FACT_PAUSED_MS);
    VEC_EACH (warning, before->warnings)
        if (!is_told || warning->kind != WARNING_PAUSED)
            snapshot_add_message(result, warning->kind, "%s", warning->text);
    VEC_EACH (note, before->notes)
        if (note->kind < NOTE_FOLDED ||
            (note->kind != NOTE_RUNTIME && !message_find(&after->notes, note->kind)))
            snapshot_add_message(result, note->kind, "%s", note->text);
}

static void subtract_unread_counts(struct snapshot *result, const struct snapshot *before,
                                   const struct snapshot *after) {
    VEC_EACH (unread_count, before->unread_counts)
        snapshot_add_unread_count(result, (struct unread_count){.name = unread_count->name,
                                                                .amount = -unread_count->amount});
    if (!before->unread_counts.count || !after->unread_counts.count)
        result->unread_counts.count = 0;
}

static void subtract_groups(struct snapshot *result, const struct snapshot *before,
                            const struct snapshot *after) {
    VEC_EACH (group, before->groups) {
        struct memory_group gone = *group;
        gone.count = -group->count;
        gone.resident_bytes = -group->resident_bytes;
        gone.private_bytes = -group->private_bytes;
        gone.claimed_bytes = -group->claimed_bytes;
        memory_groups_add(result, gone);
    }
    if (!before->groups.count || !after->groups.count ||
        snapshot_has(before, RESIDENT_BYTES) != snapshot_has(after, RESIDENT_BYTES))
        result->groups.count = 0;
}

void compare_heads(struct snapshot *result, const struct snapshot *before,
                   const struct snapshot *after) {
    subtract_facts(result, before, after);
    subtract_totals(result, before, after);
    add_earlier_messages(result, before, after);
    subtract_unread_counts(result, before, after);
    subtract_groups(result, before, after);
}

/* A new block that takes the place of an unknown one adds to the figures, and its forerunner's free
 * takes nothing from them. */
void compare_warn_of_replacement(struct snapshot *result) {
    int64_t frees = result->facts[FACT_UNKNOWN_FREES];
    if (!snapshot_knows(result, FACT_UNKNOWN_FREES) || frees <= 0 ||
        (!message_find(&result->warnings, WARNING_LATE_START) &&
         !message_find(&result->warnings, WARNING_PAUSED)))
        return;
    const char *condition = "between two runs of `mtracer holders`, ";
    if (snapshot_knows(result, FACT_WHOLE_HEAP_BYTES))
        condition = "";
    snapshot_add_message(result, WARNING_REPLACED,
                         "%s older block%s that had not been recorded %s freed meanwhile, so what "
                         "looks like growth may only replace %s; "
                         "%s--by holder counts them too",
                         text_count(frees, false).text, text_plural(frees),
                         frees == 1 ? "was" : "were", frees == 1 ? "it" : "them", condition);
}
