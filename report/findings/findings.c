/* Each process is judged alone, so that a worker which is replaced hides no leak and makes none.
 * Findings that read the same in several processes are then one. */
#include "report/findings/findings.h"

#include "report/analysis/bill.h"
#include "report/findings/evidence.h"

#include <math.h>
#include <sys/param.h>

enum { FINDING_LIMIT = 12 };

const char *const finding_kind_names[FINDING_KINDS] = {
    "held",      "lost",          "allocated", "slack",        "mapping", "threads",
    "libraries", "shared_memory", "copied",    "runtime_heap", "kernel",  "unexplained"};

/* All that the kernel charges it for, but the tracer's own. With no such figures, the heap. */
static struct finding total_of(const struct evidence *evidence, const struct finding *beside_rss) {
    const struct balance *change = &evidence->change;
    struct finding total = *beside_rss;
    if (balance_knows(change, FACT_RSS_BYTES)) {
        static const struct {
            enum fact fact;
            int sign;
        } parts[] = {{FACT_RSS_BYTES, 1}, {FACT_SWAP_BYTES, 1}, {FACT_TRACER_BYTES, -1}};
        for (size_t i = 0; i < COUNT_OF(parts); i++) {
            struct finding part = evidence_of_fact(evidence, FINDING_UNEXPLAINED, parts[i].fact);
            finding_add(&total, &part, parts[i].sign);
        }
        return total;
    }
    if (!change->is_known)
        return evidence_of_live_heap(evidence);
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++) {
        struct finding part = evidence_of_kind(evidence, FINDING_UNEXPLAINED, kind);
        finding_add(&total, &part, kind != MEMORY_OPEN_FILES);
    }
    return total;
}

static void add_unexplained(struct evidence *evidence, struct finding rest) {
    VEC_EACH (finding, evidence->list)
        finding_add(&rest, finding, -1);
    rest.kind = FINDING_UNEXPLAINED;
    rest.subject = "unexplained";
    evidence_judge(evidence, &rest, NOTABLE_BYTES / 2);
    if (rest.bytes)
        VEC_PUSH(evidence->list, rest);
}

static void merge(struct finding *into, const struct finding *more) {
    struct finding sum =
        llabs(more->late_bytes) > llabs(into->late_bytes) / (int64_t)into->process_count ? *more
                                                                                         : *into;
    sum.bytes = into->bytes + more->bytes;
    sum.late_bytes = into->late_bytes + more->late_bytes;
    sum.count = into->count + more->count;
    sum.process_count = into->process_count + more->process_count;
    sum.ended_count = into->ended_count + more->ended_count;
    *into = sum;
}

static void add_to_family(struct finding_list *list, const struct finding *finding) {
    VEC_EACH (known, *list) {
        bool is_alike = finding_grows(known) == finding_grows(finding) || known->is_aside ||
                        known->kind == FINDING_UNEXPLAINED;
        if (is_alike && known->kind == finding->kind &&
            text_same(known->subject, finding->subject) &&
            text_same(known->object, finding->object)) {
            merge(known, finding);
            return;
        }
    }
    VEC_PUSH(*list, *finding);
}

/* Adds the process's findings to `list`, and gives what they add up to. */
static int64_t conclude(struct evidence *evidence, struct finding_list *list) {
    const struct snapshot *snapshot = evidence->sheet->snapshot;
    if (snapshot->has_tree)
        findings_add_heap(evidence);
    struct finding beside_rss = findings_add_outside(evidence);
    struct finding total = total_of(evidence, &beside_rss);
    add_unexplained(evidence, total);
    VEC_EACH (finding, evidence->list) {
        finding->process_count = 1;
        finding->is_aside |= finding->verdict == VERDICT_STEADY;
        if (evidence->looks) {
            finding->pid = looks_last(evidence->looks)->facts[FACT_PID];
            finding->ended_count = evidence->looks->has_ended;
        }
        add_to_family(list, finding);
    }
    VEC_FREE(evidence->list);
    return total.bytes;
}

enum tier { TIER_GROWING, TIER_GROWING_SECOND, TIER_AT_REST, TIER_ASIDE };

/* A cache that has filled ranks under any leak, and one that is nearly full under any that is not
 * tiny beside it. */
static enum tier tier_of(const struct finding *finding) {
    if (finding->is_aside || finding->bytes < 0)
        return TIER_ASIDE;
    if (!finding_grows(finding) || finding->is_dwarfed)
        return TIER_AT_REST;
    return finding->kind == FINDING_SLACK || finding->may_be_anothers ? TIER_GROWING_SECOND
                                                                      : TIER_GROWING;
}

static int64_t weight_of(const struct finding *finding) {
    enum { PARTS_IF_SLOWING = 20 };
    return finding->is_slowing ? finding->late_bytes / PARTS_IF_SLOWING : finding->late_bytes;
}

static int in_rank_order(const void *left, const void *right) {
    const struct finding *a = left, *b = right;
    if (tier_of(a) != tier_of(b))
        return ORDER(tier_of(a), tier_of(b));
    if (weight_of(a) != weight_of(b))
        return ORDER(weight_of(b), weight_of(a));
    return strcmp(a->subject, b->subject);
}

static struct finding *unexplained_in(struct finding_list *list) {
    VEC_EACH (finding, *list)
        if (finding->kind == FINDING_UNEXPLAINED)
            return finding;
    return NULL;
}

/* The last of a list that is too long become one. */
static void shorten(struct finding_list *list) {
    if (list->count <= FINDING_LIMIT)
        return;
    struct finding rest = {.kind = list->items[FINDING_LIMIT].kind,
                           .verdict = NO_VERDICT,
                           .is_aside = true,
                           .subject = "smaller findings"};
    size_t kept = FINDING_LIMIT - 2;
    for (size_t i = kept; i < list->count; i++) {
        if (list->items[i].kind == FINDING_UNEXPLAINED) {
            list->items[kept++] = list->items[i];
        } else {
            rest.bytes += list->items[i].bytes;
            rest.kind = list->items[i].kind;
        }
    }
    list->count = kept;
    VEC_PUSH(*list, rest);
}

/* Where nothing else grows, an aside that does is either the news, or too small to be called so. */
static void settle_asides(struct finding_list *list) {
    VEC_EACH (finding, *list)
        if (finding_grows(finding) && !finding->is_aside)
            return;
    VEC_EACH (finding, *list) {
        if (finding_grows(finding) && finding->bytes >= NOTABLE_BYTES)
            finding->is_aside = false;
        else if (finding_grows(finding))
            finding->verdict = VERDICT_FLUCTUATING;
    }
}

/* What grows a hundred times more slowly than something else is mostly its bookkeeping. */
static void mark_dwarfed(struct finding_list *list) {
    enum { PARTS_OF_THE_FASTEST = 100 };
    int64_t most = 0;
    VEC_EACH (finding, *list)
        if (finding_grows(finding) && !finding->is_aside)
            most = MAX(most, finding->late_bytes);
    VEC_EACH (finding, *list)
        finding->is_dwarfed = finding->late_bytes < most / PARTS_OF_THE_FASTEST;
}

static const char *summary_of(struct arena *home, const struct finding *finding) {
    const char *object = text_or(finding->object, "");
    const char *blocks = strstr(object, " blocks");
    if (!finding->count)
        return arena_printf(home, "%s%s", finding->subject, object);
    if (finding->count == 1 && blocks)
        object = arena_printf(home, "%.*s block%s", (int)(blocks - object), object,
                              blocks + strlen(" blocks"));
    return arena_printf(home, "%s%s%s", finding->subject, text_count(finding->count, false).text,
                        object);
}

static void finish(struct findings *findings, struct finding_list *list, int64_t total) {
    struct finding *rest = unexplained_in(list);
    if (rest)
        rest->is_aside = rest->bytes * 4 < total || rest->bytes < LEAST_PAGE_BYTES;
    settle_asides(list);
    mark_dwarfed(list);
    if (rest && !rest->is_aside) {
        rest->subject = "unexplained: no block or mapping that could be read accounts for it";
        rest->doubt = "its cause was not seen";
        rest->next = "see the warnings; `mtracer run` records what cannot be read afterwards";
    }
    VEC_SORT(*list, in_rank_order);
    shorten(list);
    VEC_EACH (finding, *list)
        finding->summary = summary_of(&findings->arena, finding);
}

static void finish_list(struct findings *findings) {
    finish(findings, &findings->list, findings->total_bytes);
    const struct finding *rest = unexplained_in(&findings->list);
    findings->explained_bytes = findings->total_bytes - (rest ? rest->bytes : 0);
}

static void add_warnings(struct findings *findings, const struct snapshot *snapshot,
                         uint64_t *kinds_said) {
    VEC_EACH (warning, snapshot->warnings) {
        if (*kinds_said >> warning->kind & 1 || warning->kind == WARNING_REPLACED)
            continue;
        *kinds_said |= 1ULL << warning->kind;
        VEC_PUSH(findings->warnings, arena_strdup(&findings->arena, warning->text));
    }
    static const enum message_kind told[] = {NOTE_RUNTIME, NOTE_UNREAD_OBJECTS, NOTE_SCAN_FAILED,
                                             NOTE_PARTLY_RECORDED};
    for (size_t i = 0; i < COUNT_OF(told); i++) {
        const struct message *note = message_find(&snapshot->notes, told[i]);
        if (note && !(*kinds_said >> note->kind & 1))
            VEC_PUSH(findings->notes, arena_strdup(&findings->arena, note->text));
        *kinds_said |= (uint64_t)(note != NULL) << told[i];
    }
}

/* Of the first process, which stands for a family. */
static void describe(struct findings *findings, const struct evidence *evidence) {
    struct arena *home = &findings->arena;
    const struct snapshot *snapshot = evidence->sheet->snapshot;
    const struct balance *last = &evidence->balances[evidence->count - 1];
    const char *command = text_or(snapshot->texts[TEXT_COMMAND], "the program");
    findings->program = text_basename(arena_strndup(home, command, strcspn(command, " :")));
    findings->pid = last->facts[FACT_PID];
    findings->last_name = arena_strdup(home, text_or(snapshot->texts[TEXT_NAME], ""));
    const struct balance *first = NULL;
    if (evidence->sheet->difference) {
        first = &evidence->balances[0];
        findings->first_name =
            arena_strdup(home, text_or(evidence->sheet->difference->before_name, ""));
    }
    findings->bill = bill_text(home, first, last);
    findings->is_bill_urgent = bill_is_urgent(first, last);
}

/* Adds what a process says of the family as a whole. */
static void add_process(struct findings *findings, const struct evidence *evidence, bool is_alone) {
    const struct balance *last = &evidence->balances[evidence->count - 1];
    if (!findings->process_count++)
        describe(findings, evidence);
    findings->look_count = MAX(findings->look_count, evidence->count);
    findings->span_ms =
        fmax(findings->span_ms, evidence->times[evidence->count - 1] - evidence->times[0]);
    findings->least_bytes = MAX(findings->least_bytes, evidence_least(evidence, LEAST_HEAP_BYTES));
    findings->is_of_change = findings->look_count > 1;
    findings->has_verdicts = findings->look_count > 2;
    enum fact size = FACT_RSS_BYTES;
    if (!is_alone && balance_knows(last, FACT_PROPORTIONAL_BYTES))
        size = FACT_PROPORTIONAL_BYTES;
    if (!is_alone && evidence->looks->has_ended && findings->has_running_process)
        return;
    findings->live_bytes += last->live_bytes;
    if (balance_knows(last, size))
        findings->rss_bytes = MAX(findings->rss_bytes, 0) + last->facts[size];
}

static void add_largest(struct findings *findings, const struct looks *looks, int64_t *total) {
    struct looks last = {.items = {looks->items[looks->count - 1]}, .count = 1};
    struct evidence evidence = evidence_of_looks(findings, &last);
    *total += conclude(&evidence, &findings->largest);
    evidence_release(&evidence);
}

/* One fall, as at a collection or the flush of a cache, can outweigh a steady rise after it. If it
 * does, gives the looks from the fall on; else all. They share their sheets with `looks`. */
static struct looks since_fall(const struct looks *looks) {
    enum { FEWEST_RISING_LOOKS = 4 };
    const struct look *items = looks->items;
    size_t last = looks->count - 1, first = last;
    while (first && items[first - 1].balance.live_bytes < items[first].balance.live_bytes)
        first--;
    struct looks rising = *looks;
    rising.count -= first;
    int64_t at_end = items[last].balance.live_bytes;
    if (rising.count < FEWEST_RISING_LOOKS || items[0].balance.live_bytes < at_end ||
        at_end - items[first].balance.live_bytes < NOTABLE_BYTES)
        return *looks;
    memcpy(rising.items, items + first, rising.count * sizeof *items);
    return rising;
}

/* A batch that is filled and flushed over and over looks the same. */
static void doubt_rise_after_fall(struct finding_list *list, int64_t pid) {
    VEC_EACH (finding, *list)
        if (finding->pid == pid && finding_grows(finding) && !finding->doubt)
            finding->doubt = "the heap has fallen before and may again; watch it for longer";
}

void findings_draw(struct findings *findings, const struct family_looks *family) {
    size_t most_looks = 0, unjudged = 0;
    bool has_fallen = false;
    int64_t size = 0;
    uint64_t kinds_said = 0;
    findings->rss_bytes = -1;
    VEC_EACH (looks, *family) {
        most_looks = MAX(most_looks, looks->count);
        findings->has_running_process |= !looks->has_ended;
    }
    VEC_EACH (looks, *family) {
        if (looks->count < MIN(most_looks, 3)) {
            unjudged++;
            continue;
        }
        struct looks judged = since_fall(looks);
        has_fallen |= judged.count < looks->count;
        struct evidence evidence = evidence_of_looks(findings, &judged);
        findings->total_bytes += conclude(&evidence, &findings->list);
        if (judged.count < looks->count)
            doubt_rise_after_fall(&findings->list, looks_last(looks)->facts[FACT_PID]);
        add_process(findings, &evidence, family->count == 1);
        add_warnings(findings, evidence.sheet->snapshot, &kinds_said);
        evidence_release(&evidence);
        if (most_looks > 1 && (!looks->has_ended || !findings->has_running_process))
            add_largest(findings, looks, &size);
    }
    finish_list(findings);
    finish(findings, &findings->largest, size);
    if (has_fallen)
        VEC_PUSH(findings->notes, "the heap fell and then rose, and only the rise is counted");
    if (unjudged)
        VEC_PUSH(findings->notes,
                 arena_printf(&findings->arena, "%zu more process%s seen too briefly to judge",
                              unjudged, unjudged == 1 ? " was" : "es were"));
    if (family->left_out)
        VEC_PUSH(findings->warnings,
                 arena_printf(&findings->arena, "incomplete: %zu more process%s not looked at",
                              family->left_out, family->left_out == 1 ? " was" : "es were"));
}

void findings_of_difference(struct findings *findings, const struct sheet *difference) {
    struct evidence evidence = evidence_of_difference(findings, difference);
    findings->rss_bytes = -1;
    findings->total_bytes = conclude(&evidence, &findings->list);
    add_process(findings, &evidence, true);
    evidence_release(&evidence);
    finish_list(findings);
}

void findings_of_pair(struct findings *findings, struct sheet *const pair[2]) {
    const struct snapshot *before = pair[0]->snapshot, *after = pair[1]->snapshot;
    bool has_shrunk = after->totals[LIVE_BYTES] < before->totals[LIVE_BYTES];
    struct sheet *difference = compare_sheets(pair[has_shrunk], pair[!has_shrunk], NULL);
    /* Two runs differ in their pages by chance, so only their heaps are compared. */
    struct difference *sides = difference->difference;
    sides->before = (struct balance){.live_bytes = sides->before.live_bytes};
    sides->after = (struct balance){.live_bytes = sides->after.live_bytes};
    snapshot_forget(difference->snapshot, FACT_TIME_MS);
    findings->is_of_shrinkage = has_shrunk;
    findings_of_difference(findings, difference);
    sheet_free(difference);
    findings->live_bytes = after->totals[LIVE_BYTES];
    if (!has_shrunk)
        return;
    findings->total_bytes = -findings->total_bytes;
    VEC_EACH (finding, findings->list) {
        finding->bytes = -finding->bytes;
        finding->next = NULL;
    }
}

void findings_release(struct findings *findings) {
    VEC_EACH (sheet, findings->sheets)
        sheet_free(*sheet);
    VEC_FREE(findings->sheets);
    VEC_FREE(findings->list);
    VEC_FREE(findings->largest);
    VEC_FREE(findings->warnings);
    VEC_FREE(findings->notes);
    arena_release(&findings->arena);
}
