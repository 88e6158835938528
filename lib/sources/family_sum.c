/* A snapshot does not name its blocks, but it says when they were born, and when its process was
 * forked from which others. That gives each cohort an owner: the process that allocated it.
 *
 * Several processes may have the blocks of one owner and stack. Cohorts whose spans of time do not
 * overlap are different blocks for certain; those that overlap are taken for the same. So the sum
 * is the heaviest set of cohorts of which no two overlap:
 *
 *     master, after a reload:              [ new config ]
 *     old worker:           [ old config ]                     both count, once each
 *     new worker:                          [ new config ]
 *
 * Calls and mappings have no times of birth. Each process adds what it has gained since its fork.
 * What came before the forks counts as the first process has it; or, if that process is not in the
 * sum, as the least that any of its heirs began with.
 *
 * Invariant: when a process is added, all its heirs have been, so it is known which of its own
 * blocks anyone else may have. */
#include "sources/family_sum.h"

#include "base/text.h"
#include "snapshot/stack_index.h"
#include "sources/family_pages.h"

#include <sys/param.h>

struct amount {
    int64_t bytes, blocks;
};

/* Blocks that were born between two times. */
struct span {
    int64_t first_ms, last_ms;
    struct amount amount;
};

struct span_list {
    struct span *items;
    size_t count, capacity;
};

/* What the heirs of one process have of one of its stacks. */
struct legacy {
    int64_t owner;
    uint32_t stack;
    struct span_list spans;
    /* Only if the owner is the first process: the least that any heir had allocated, or mapped, at
     * its fork. */
    bool has_calls;
    struct amount at_fork;
    enum figure figure; /* ALLOCATED_BYTES, MAPPED_BYTES or NAMED_BYTES: what `at_fork` counts */
};

struct family_sum {
    struct snapshot *result;
    struct family_members members;
    struct stack_index stacks;
    VEC(struct legacy) legacies;
    struct index legacy_index;
    struct span_list scratch;
    struct family_pages pages;
    uint64_t kinds_said; /* a bit for each kind of message that the result has */
    int64_t inheritors;  /* how many members have blocks that they inherited */
};
_Static_assert(MESSAGE_KINDS <= 64, "kinds_said has a bit for each");

struct family_sum *family_sum_new(int64_t origin_unix_ms) {
    struct family_sum *sum = must_calloc(1, sizeof *sum);
    sum->result = snapshot_new();
    sum->result->has_tree = true;
    sum->result->has_figures = (HEAP_FIGURES & ~(1U << TEMPORARY_BLOCKS)) | 1U << MAPPED_BYTES;
    snapshot_set(sum->result, FACT_STARTED_UNIX_MS, origin_unix_ms);
    return sum;
}

static void add_capped(int64_t *sum, int64_t more) {
    *sum = MIN(*sum + more, FIGURE_LIMIT);
}

/* Stays within the limit on a snapshot's totals, whatever the files claim. */
static void count_figure(struct snapshot *result, uint32_t stack, enum figure figure,
                         int64_t more) {
    int64_t before = result->totals[figure];
    add_capped(&result->totals[figure], more);
    result->stacks.items[stack].figures[figure] += result->totals[figure] - before;
}

/* Adds to the figure `bytes`, and to the figure of its blocks if it has one. */
static void count(struct snapshot *result, uint32_t stack, enum figure bytes,
                  struct amount amount) {
    enum figure blocks = figure_table[bytes].partner;
    count_figure(result, stack, bytes, amount.bytes);
    if (blocks != bytes)
        count_figure(result, stack, blocks, amount.blocks);
}

/* NULL if no heir of that owner has had the stack. */
static struct legacy *find_legacy(struct family_sum *sum, int64_t owner, uint32_t stack) {
    uint64_t hash = hash_mix((uint64_t)owner, stack);
    INDEX_EACH (id, &sum->legacy_index, hash)
        if (sum->legacies.items[id].owner == owner && sum->legacies.items[id].stack == stack)
            return &sum->legacies.items[id];
    return NULL;
}

static struct legacy *find_or_add_legacy(struct family_sum *sum, int64_t owner, uint32_t stack) {
    struct legacy *known = find_legacy(sum, owner, stack);
    if (known)
        return known;
    index_add(&sum->legacy_index, hash_mix((uint64_t)owner, stack), (uint32_t)sum->legacies.count);
    VEC_PUSH(sum->legacies, (struct legacy){.owner = owner, .stack = stack});
    return &sum->legacies.items[sum->legacies.count - 1];
}

static int by_start(const void *left, const void *right) {
    return ORDER(((const struct span *)left)->first_ms, ((const struct span *)right)->first_ms);
}

static int by_end(const void *left, const void *right) {
    return ORDER(((const struct span *)left)->last_ms, ((const struct span *)right)->last_ms);
}

/* Most heirs have just what the last one had. A repeat that this misses costs only memory. */
static bool is_among_recent(const struct span_list *spans, const struct span *span) {
    enum { RECENT = 32 };
    for (size_t back = 1; back <= MIN(spans->count, RECENT); back++)
        if (!memcmp(&spans->items[spans->count - back], span, sizeof *span))
            return true;
    return false;
}

/* One process's cohorts are different blocks even where they overlap, so those are joined first. */
static void add_spans(struct legacy *legacy, struct span_list *spans) {
    VEC_SORT(*spans, by_start);
    for (size_t at = 0; at < spans->count;) {
        struct span joined = spans->items[at++];
        while (at < spans->count && spans->items[at].first_ms <= joined.last_ms) {
            const struct span *more = &spans->items[at++];
            joined.last_ms = MAX(joined.last_ms, more->last_ms);
            joined.amount.bytes += more->amount.bytes;
            joined.amount.blocks += more->amount.blocks;
        }
        if (!is_among_recent(&legacy->spans, &joined))
            VEC_PUSH(legacy->spans, joined);
    }
}

static bool is_heavier(struct amount a, struct amount b) {
    if (a.bytes != b.bytes)
        return a.bytes > b.bytes;
    return a.blocks > b.blocks;
}

/* The amount of the last span that ends before `span` begins, or none. The list is sorted by end,
 * and `span` is in it. */
static struct amount amount_before(const struct span_list *spans, const struct span *span) {
    const struct span *low = spans->items, *high = span;
    while (low < high) {
        const struct span *middle = low + (high - low) / 2;
        if (middle->last_ms < span->first_ms)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == spans->items)
        return (struct amount){0};
    return low[-1].amount;
}

/* Weighted interval scheduling, in place: in order of their ends, each span's amount is replaced by
 * that of the heaviest set among the spans up to it. */
static struct amount heaviest_without_overlap(struct span_list *spans) {
    VEC_SORT(*spans, by_end);
    struct amount best = {0};
    VEC_EACH (span, *spans) {
        struct amount with = amount_before(spans, span);
        add_capped(&with.bytes, span->amount.bytes);
        add_capped(&with.blocks, span->amount.blocks);
        if (is_heavier(with, best))
            best = with;
        span->amount = best;
    }
    return best;
}

/* Who allocated the blocks of one snapshot: the ancestors of its process, the oldest first, and
 * then, at owners[forks], the process itself. */
struct lineage {
    struct ancestor owners[ANCESTOR_LIMIT + 1];
    size_t forks;
};

/* The oldest files name no ancestors. But their processes share the first one's start, and the
 * timeline of a forked one begins with what it inherited. */
static struct lineage lineage_of(const struct snapshot *snapshot) {
    struct lineage lineage = {.forks = snapshot->ancestors.count};
    int64_t own = snapshot->facts[FACT_RUN_ID];
    for (size_t i = 0; i < lineage.forks; i++)
        lineage.owners[i] = snapshot->ancestors.items[i];
    if (!lineage.forks && !snapshot_knows(snapshot, FACT_FORKED_MS) && snapshot->timeline.count) {
        const struct point *start = snapshot->timeline.items;
        int64_t first = -snapshot->facts[FACT_STARTED_UNIX_MS];
        if (start->allocated_blocks)
            lineage.owners[lineage.forks++] = (struct ancestor){first, start->time_ms};
        else
            own = first;
    }
    lineage.owners[lineage.forks] = (struct ancestor){own, INT64_MAX};
    return lineage;
}

static struct amount own_part(const struct lineage *lineage, const struct stack *stack) {
    struct amount own = {stack->figures[LIVE_BYTES], stack->figures[LIVE_BLOCKS]};
    for (uint32_t i = 0; lineage->forks && i < stack->cohort_count; i++) {
        if (stack->cohorts[i].first_ms <= lineage->owners[lineage->forks - 1].until_ms) {
            own.bytes -= stack->cohorts[i].bytes;
            own.blocks -= stack->cohorts[i].blocks;
        }
    }
    return own;
}

/* Replaces `spans` with the stack's cohorts that owners[level] allocated. */
static void list_spans_of_owner(struct span_list *spans, const struct lineage *lineage,
                                size_t level, const struct stack *stack) {
    spans->count = 0;
    for (uint32_t i = 0; i < stack->cohort_count; i++) {
        const struct cohort *cohort = &stack->cohorts[i];
        if (cohort->first_ms > lineage->owners[level].until_ms)
            continue;
        if (level && cohort->first_ms <= lineage->owners[level - 1].until_ms)
            continue;
        VEC_PUSH(*spans, (struct span){.first_ms = cohort->first_ms,
                                       .last_ms = cohort->last_ms,
                                       .amount = {cohort->bytes, cohort->blocks}});
    }
}

/* Blocks that another process may have too go into legacies, which are counted at the end. The
 * others are counted now. `id` is the stack's number in the result. */
static void add_live(struct family_sum *sum, const struct lineage *lineage,
                     const struct stack *stack, uint32_t id) {
    struct span_list *spans = &sum->scratch;
    for (size_t level = 0; level < lineage->forks; level++) {
        list_spans_of_owner(spans, lineage, level, stack);
        if (spans->count)
            add_spans(find_or_add_legacy(sum, lineage->owners[level].run_id, id), spans);
    }
    list_spans_of_owner(spans, lineage, lineage->forks, stack);
    struct legacy *of_heirs = NULL;
    if (spans->count)
        of_heirs = find_legacy(sum, lineage->owners[lineage->forks].run_id, id);
    if (of_heirs)
        add_spans(of_heirs, spans);
    else
        count(sum->result, id, LIVE_BYTES, own_part(lineage, stack));
}

/* The figure that the stack's `bytes_at_fork` is an earlier value of. */
static enum figure figure_at_fork(const struct stack *stack) {
    if (stack->heap)
        return NAMED_BYTES;
    if (stack->figures[MAPPED_BYTES])
        return MAPPED_BYTES;
    return ALLOCATED_BYTES;
}

static void add_calls(struct family_sum *sum, const struct lineage *lineage,
                      const struct stack *stack, uint32_t id) {
    enum figure figure = figure_at_fork(stack);
    struct amount now = {stack->figures[figure], stack->figures[figure_table[figure].partner]};
    struct amount at_fork = {MIN(stack->bytes_at_fork, now.bytes),
                             MIN(stack->blocks_at_fork, now.blocks)};
    count(sum->result, id, figure,
          (struct amount){now.bytes - at_fork.bytes, now.blocks - at_fork.blocks});

    int64_t first_process = lineage->owners[0].run_id;
    struct legacy *legacy;
    if (lineage->forks)
        legacy = find_or_add_legacy(sum, first_process, id);
    else
        legacy = find_legacy(sum, first_process, id);
    if (legacy && (!legacy->has_calls || at_fork.bytes < legacy->at_fork.bytes)) {
        legacy->has_calls = true;
        legacy->at_fork = at_fork;
        legacy->figure = figure;
    }
}

/* The sum keeps only the first message of each kind. */
static void add_messages(struct family_sum *sum, const struct snapshot *snapshot,
                         const struct message_list *list) {
    VEC_EACH (message, *list) {
        if (sum->kinds_said >> message->kind & 1 || message->kind == NOTE_PINNED ||
            message->kind == NOTE_WHOLE_HEAP)
            continue;
        sum->kinds_said |= 1ULL << message->kind;
        if (message_is_warning(message->kind) && message->kind != WARNING_SAMPLED)
            snapshot_add_message(sum->result, message->kind, "%s (first seen in process %lld)",
                                 message->text, (long long)snapshot->facts[FACT_PID]);
        else
            snapshot_add_message(sum->result, message->kind, "%s", message->text);
    }
}

static void add_counter(struct snapshot *result, const struct snapshot *snapshot, enum fact fact) {
    if (!snapshot_knows(snapshot, fact))
        return;
    int64_t total = result->facts[fact];
    add_capped(&total, llabs(snapshot->facts[fact]));
    snapshot_set(result, fact, total);
}

static void add_head(struct family_sum *sum, const struct snapshot *snapshot,
                     const struct member *member) {
    struct snapshot *result = sum->result;
    /* The sum has a figure if every process has it; but named heaps and pages, if any has. */
    result->has_figures &= snapshot->has_figures | NAMED_FIGURES | PAGE_FIGURES;
    result->has_figures |= snapshot->has_figures & NAMED_FIGURES;
    /* A snapshot that does not say when it was forked may have its parent's calls too. */
    if (!snapshot_knows(snapshot, FACT_FORKED_MS))
        result->has_figures &= LIVE_FIGURES;
    /* The oldest process comes last, so its command stays, unless it was only a wrapper. */
    if (snapshot->ending != ENDING_EXEC || !sum->members.list.count)
        snapshot_set_text(result, TEXT_COMMAND, member->command);
    if (member->time_ms >= result->facts[FACT_TIME_MS])
        snapshot_set(result, FACT_TIME_MS, member->time_ms);
    if (snapshot->facts[FACT_SAMPLE_BYTES] > result->facts[FACT_SAMPLE_BYTES])
        snapshot_set(result, FACT_SAMPLE_BYTES, snapshot->facts[FACT_SAMPLE_BYTES]);
    add_counter(result, snapshot, FACT_LOST_EVENTS);
    add_counter(result, snapshot, FACT_UNKNOWN_FREES);
    add_messages(sum, snapshot, &snapshot->warnings);
    add_messages(sum, snapshot, &snapshot->notes);
}

/* Modules lose their load addresses, so that separate runs of one build have the same frames. */
static uint32_t import_frame(struct snapshot *result, const struct snapshot *from,
                             struct frame frame) {
    if (frame.module) {
        struct module module = *frame_module(from, &frame);
        module.bias = 0;
        frame.module = snapshot_add_module(result, module);
        if (frame.flags & FRAME_HAS_OFFSET)
            frame.address = frame.offset;
    }
    return snapshot_add_frame(result, frame);
}

/* Brings the stacks of one snapshot into the result. */
struct importer {
    const struct snapshot *from;
    uint32_t *known; /* by frame of `from`: its number in the result, plus 1; or 0 */
    VEC(uint32_t) path;
};

/* Gives the stack's number in the result. It adds no figures. */
static uint32_t import_stack(struct family_sum *sum, struct importer *importer,
                             const struct stack *stack) {
    struct snapshot *result = sum->result;
    const struct snapshot *from = importer->from;
    VEC_RESERVE(importer->path, (size_t)stack->depth + 1);
    uint32_t *path = importer->path.items;
    for (uint32_t level = 0; level < stack->depth; level++) {
        uint32_t *number = &importer->known[stack->frames[level]];
        if (!*number)
            *number = import_frame(result, from, *stack_frame(from, stack, level)) + 1;
        path[level] = *number - 1;
    }
    uint32_t id = stack_index_find_or_add(&sum->stacks, result, path, stack->depth, stack->heap);
    stack_add_allocator(result, &result->stacks.items[id], stack->allocator);
    return id;
}

static void add_member(struct family_sum *sum, const struct snapshot *snapshot,
                       const char *directory, int64_t started_unix_ms, bool is_aside) {
    struct snapshot *result = sum->result;
    struct member member = family_member_of(snapshot, directory);
    member.forked_ms += started_unix_ms - result->facts[FACT_STARTED_UNIX_MS];
    member.time_ms += started_unix_ms - result->facts[FACT_STARTED_UNIX_MS];
    struct lineage lineage = lineage_of(snapshot);
    member.is_aside = is_aside;
    if (!is_aside)
        add_head(sum, snapshot, &member);
    struct importer importer = {.from = snapshot,
                                .known = must_calloc(snapshot->frames.count, sizeof(uint32_t))};
    VEC_EACH (stack, snapshot->stacks) {
        struct amount own = own_part(&lineage, stack);
        if (is_aside && !own.bytes && !stack->figures[RESIDENT_BYTES])
            continue;
        uint32_t id = import_stack(sum, &importer, stack);
        members_add_share(&sum->members, &member, id, stack, own.bytes, own.blocks);
        if (is_aside)
            continue;
        add_live(sum, &lineage, stack, id);
        add_calls(sum, &lineage, stack, id);
        family_pages_add_stack(&sum->pages, result, id, stack);
        result->stacks.items[id].variance += stack->variance;
    }
    if (!is_aside)
        family_pages_add_process(&sum->pages, result, snapshot, member.time_ms);
    sum->inheritors += member.own_bytes < member.live_bytes;
    members_add(&sum->members, member);
    VEC_FREE(importer.path);
    free(importer.known);
}

void family_sum_add(struct family_sum *sum, const struct snapshot *snapshot, const char *directory,
                    int64_t started_unix_ms) {
    add_member(sum, snapshot, directory, started_unix_ms, false);
}

void family_sum_add_aside(struct family_sum *sum, const struct snapshot *snapshot,
                          const char *directory, int64_t started_unix_ms) {
    add_member(sum, snapshot, directory, started_unix_ms, true);
}

static void count_legacies(struct family_sum *sum) {
    VEC_EACH (legacy, sum->legacies) {
        count(sum->result, legacy->stack, LIVE_BYTES, heaviest_without_overlap(&legacy->spans));
        if (legacy->has_calls)
            count(sum->result, legacy->stack, legacy->figure, legacy->at_fork);
        VEC_FREE(legacy->spans);
    }
}

/* Live and allocated figures were summed by different rules, so the live ones may be the larger. */
static void derive_freed(struct stack *stack) {
    int64_t *figures = stack->figures;
    figures[ALLOCATED_BYTES] = MAX(figures[ALLOCATED_BYTES], figures[LIVE_BYTES]);
    figures[ALLOCATED_BLOCKS] = MAX(figures[ALLOCATED_BLOCKS], figures[LIVE_BLOCKS]);
    figures[FREED_BYTES] = figures[ALLOCATED_BYTES] - figures[LIVE_BYTES];
    figures[FREED_BLOCKS] = figures[ALLOCATED_BLOCKS] - figures[LIVE_BLOCKS];
}

static void clear_absent_figures(const struct snapshot *result, struct stack *stack) {
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (!snapshot_has(result, figure))
            stack->figures[figure] = 0;
}

struct snapshot *family_sum_finish(struct family_sum *sum, struct family_members *members) {
    struct snapshot *result = sum->result;
    count_legacies(sum);
    family_pages_finish(&sum->pages, result);
    VEC_EACH (stack, result->stacks) {
        derive_freed(stack);
        clear_absent_figures(result, stack);
    }
    snapshot_sum(result);
    if (sum->inheritors)
        snapshot_add_message(result, NOTE_OTHER,
                             "blocks that forked processes inherited count once");
    stack_index_release(&sum->stacks);
    index_release(&sum->legacy_index);
    VEC_FREE(sum->legacies);
    VEC_FREE(sum->scratch);
    *members = sum->members;
    free(sum);
    return result;
}
