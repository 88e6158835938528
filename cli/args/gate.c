#include "cli/args/gate.h"

#include "base/text.h"
#include "report/analysis/estimate.h"
#include "report/analysis/family_changes.h"

#include <string.h>

int64_t gate_limit(const struct arguments *arguments) {
    int64_t limit = -1;
    struct error checked_before;
    arguments_size(arguments, OPTION_FAIL_OVER, &limit, &checked_before);
    return limit;
}

int gate_refuse_incomplete(const struct arguments *arguments, const char *where,
                           const char *cause) {
    static const char prefix[] = "incomplete: ";
    if (gate_limit(arguments) < 0 || arguments_value(arguments, OPTION_ALLOW_INCOMPLETE))
        return STATUS_DONE;
    if (text_starts(cause, prefix))
        cause += strlen(prefix);
    complain("--fail-over: cannot pass, as the figures%s%s are incomplete: %s (--allow-incomplete "
             "judges them as they are)",
             where ? " in " : "", text_or(where, ""), cause);
    return STATUS_ERROR;
}

static bool has_filters(const struct arguments *arguments) {
    return arguments_value(arguments, OPTION_FOCUS) || arguments_value(arguments, OPTION_IGNORE) ||
           arguments_value(arguments, OPTION_SUPPRESSIONS);
}

const char *gate_flaw_of_filters(const struct arguments *arguments, const struct sheet *sheet,
                                 enum figure metric) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!has_filters(arguments))
        return NULL;
    if (snapshot_knows(snapshot, FACT_UNRECORDED_BYTES) && arguments_value(arguments, OPTION_FOCUS))
        return "--focus cannot see the call paths of blocks that were not recorded";
    VEC_EACH (stack, snapshot->stacks)
        if (stack_is_folded(snapshot, stack) &&
            (stack->figures[metric] || sheet_before(sheet, stack, metric)))
            return "a filter cannot see the outer frames of folded stacks; trace it with a higher "
                   "MTRACE_MEMORY";
    return NULL;
}

static bool asks_for_checkpoint(const struct arguments *arguments) {
    VEC_EACH (operand, arguments->operands)
        if (text_starts(text_basename(*operand), snapshot_kind_names[SNAPSHOT_CHECKPOINT]))
            return true;
    return false;
}

/* Why a total may be over the limit after all; NULL if it can be trusted. `error` is how far an
 * estimated total may be off. */
static const char *flaw_of_total(const struct arguments *arguments, const struct sheet *sheet,
                                 enum figure metric, int64_t total, int64_t error) {
    const struct snapshot *snapshot = sheet->snapshot;
    int64_t limit = gate_limit(arguments);
    const struct message *warning = message_find_incomplete(&snapshot->warnings);
    if (!warning && total - error + sheet->unsure_bytes > limit)
        warning = message_find(&snapshot->warnings, WARNING_UNSURE_AGES);
    if (warning)
        return warning->text;
    const char *of_filters = gate_flaw_of_filters(arguments, sheet, metric);
    if (of_filters)
        return of_filters;
    /* Only the members' whole live bytes are known. */
    if (family_has_lost_members(sheet) && (metric != LIVE_BYTES || has_filters(arguments) ||
                                           family_remaining_growth(sheet) - error > limit))
        return "processes that ended meanwhile may offset the growth of the others; see --by "
               "process";
    if (snapshot->kind == SNAPSHOT_CHECKPOINT && !asks_for_checkpoint(arguments))
        return "the latest snapshot is only a checkpoint; wait for the exit, or use `mtracer snap`";
    return NULL;
}

static int64_t unseen_growth(const struct sheet *sheet) {
    if (sheet->members.list.count > 1)
        return family_unseen_growth(sheet);
    if (!snapshot_knows(sheet->snapshot, FACT_OUTSIDE_HEAP_BYTES))
        return 0;
    return snapshot_unseen_bytes(sheet->snapshot);
}

/* A gate on the live heap must not pass a run that has grown elsewhere. */
static int judge_unseen(const struct arguments *arguments, const struct sheet *sheet) {
    enum { LEAST_BYTES = 16 << 20 };
    const struct snapshot *snapshot = sheet->snapshot;
    bool is_of_one_exact_run = sheet->difference && snapshot_knows(snapshot, FACT_TIME_MS) &&
                               !snapshot->warnings.count && !snapshot_is_inspection(snapshot);
    if (!is_of_one_exact_run || sheet->live_title || arguments_value(arguments, OPTION_FOCUS))
        return STATUS_DONE;
    int64_t bytes = unseen_growth(sheet);
    if (bytes <= LEAST_BYTES || bytes <= gate_limit(arguments))
        return STATUS_DONE;
    char cause[160];
    snprintf(cause, sizeof cause,
             "memory outside the heap grew by %s, which --metric resident_bytes judges too",
             text_bytes(bytes, false).text);
    return gate_refuse_incomplete(arguments, NULL, cause);
}

int gate_judge(const struct arguments *arguments, const struct sheet *sheet, enum figure metric,
               int64_t total) {
    int64_t limit = gate_limit(arguments);
    if (limit < 0)
        return STATUS_DONE;
    int64_t error = 0;
    if (sheet->difference)
        error = estimate_total_error(sheet, metric);
    if (total - error > limit) {
        complain("--fail-over: %s %s %s, which is over %s", figure_table[metric].name,
                 sheet->difference ? "grew by" : "is", text_count(total, false).text,
                 text_count(limit, false).text);
        return STATUS_GATE;
    }
    const char *flaw = flaw_of_total(arguments, sheet, metric, total, error);
    if (flaw)
        return gate_refuse_incomplete(arguments, NULL, flaw);
    if (metric == LIVE_BYTES)
        return judge_unseen(arguments, sheet);
    return STATUS_DONE;
}
