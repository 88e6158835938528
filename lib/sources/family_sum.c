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
 * Calls and mappings have no times of birth. Each process adds what it has gained since its fork,
 * and what came before is the first process's; or, without that, the least that a forked one began
 * with.
 *
 * Invariant: when a process is added, all its heirs have been, so it is known which of its own
 * blocks anyone else may have. */
#include "sources/family_sum.h"

#include "base/text.h"
#include "snapshot/stack_index.h"

struct amount {
    int64_t bytes, blocks;
};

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
    enum figure figure; /* which of those it is */
};

struct family_sum {
    struct snapshot *result;
    struct family_members members;
    struct stack_index stacks;
    VEC(struct legacy) legacies;
    struct index legacy_index;
    struct span_list scratch;
    uint64_t kinds_said;
    int64_t inheritors;
};
_Static_assert(MESSAGE_KINDS <= 64, "a bit for each");

struct family_sum *family_sum_new(int64_t origin_unix_ms) {
    struct family_sum *sum = must_calloc(1, sizeof *sum);
    sum->result = snapshot_new();
    sum->result->has_tree = true;
    sum->result->has_figures = (HEAP_FIGURES & ~(1U << TEMPORARY_BLOCKS)) | 1U << MAPPED_BYTES;
    snapshot_set(sum->result, FACT_STARTED_UNIX_MS, origin_unix_ms);
    return sum;
}

static void add_capped(int64_t *sum, int64_t more) {
    *sum = *sum + more < FIGURE_LIMIT ? *sum + more : FIGURE_LIMIT;
}

/* Within the limit on a snapshot's totals, whatever the files claim. */
static void count(struct snapshot *result, uint32_t stack, enum figure bytes,
                  struct amount amount) {
    for (enum figure figure = bytes; figure <= figure_table[bytes].partner; figure++) {
        int64_t before = result->totals[figure];
        add_capped(&result->totals[figure], figure == bytes ? amount.bytes : amount.blocks);
        result->stacks.items[stack].figures[figure] += result->totals[figure] - before;
    }
}

static struct legacy *find_legacy(struct family_sum *sum, int64_t owner, uint32_t stack,
                                  bool adds) {
    uint64_t hash = hash_mix((uint64_t)owner, stack);
    INDEX_EACH (id, &sum->legacy_index, hash)
        if (sum->legacies.items[id].owner == owner && sum->legacies.items[id].stack == stack)
            return &sum->legacies.items[id];
    if (!adds)
        return NULL;
    index_add(&sum->legacy_index, hash, (uint32_t)sum->legacies.count);
    VEC_PUSH(sum->legacies, (struct legacy){owner, stack});
    return &sum->legacies.items[sum->legacies.count - 1];
}

static int by_start(const void *left, const void *right) {
    return ORDER(((const struct span *)left)->first_ms, ((const struct span *)right)->first_ms);
}

static int by_end(const void *left, const void *right) {
    return ORDER(((const struct span *)left)->last_ms, ((const struct span *)right)->last_ms);
}

/* One process's cohorts are different blocks even where they overlap, so those are joined first. */
static void add_spans(struct legacy *legacy, struct span_list *spans) {
    enum { RECENT = 32 }; /* most heirs have just what the last one had */
    VEC_SORT(*spans, by_start);
    for (size_t at = 0; at < spans->count;) {
        struct span joined = spans->items[at];
        for (; ++at < spans->count && spans->items[at].first_ms <= joined.last_ms;) {
            const struct span *more = &spans->items[at];
            joined.last_ms = more->last_ms > joined.last_ms ? more->last_ms : joined.last_ms;
            joined.amount = (struct amount){joined.amount.bytes + more->amount.bytes,
                                            joined.amount.blocks + more->amount.blocks};
        }
        bool is_known = false;
        for (size_t i = legacy->spans.count; !is_known && i && legacy->spans.count - i < RECENT;
             i--)
            is_known = !memcmp(&legacy->spans.items[i - 1], &joined, sizeof joined);
        if (!is_known)
            VEC_PUSH(legacy->spans, joined);
    }
}

static struct amount heaviest_without_overlap(struct span_list *spans) {
    VEC_SORT(*spans, by_end);
    struct amount best = {0};
    VEC_EACH (span, *spans) { /* its amount becomes the best of the spans up to it */
        const struct span *low = spans->items, *high = span;
        while (low < high) {
            const struct span *middle = low + (high - low) / 2;
            low = middle->last_ms < span->first_ms ? middle + 1 : low;
            high = middle->last_ms < span->first_ms ? high : middle;
        }
        struct amount with = low > spans->items ? low[-1].amount : (struct amount){0};
        add_capped(&with.bytes, span->amount.bytes);
        add_capped(&with.blocks, span->amount.blocks);
        if (with.bytes != best.bytes ? with.bytes > best.bytes : with.blocks > best.blocks)
            best = with;
        span->amount = best;
    }
    return best;
}

/* A process as one snapshot shows it. Its own blocks are those of the last owner. */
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
    if (!snapshot_knows(snapshot, FACT_FORKED_MS) && snapshot->timeline.count) {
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

static void add_live(struct family_sum *sum, const struct lineage *lineage,
                     const struct stack *stack, uint32_t id) {
    for (size_t level = 0; level <= lineage->forks && stack->cohort_count; level++) {
        const struct ancestor *owner = &lineage->owners[level];
        bool is_own = level == lineage->forks;
        sum->scratch.count = 0;
        for (const struct cohort *cohort = stack->cohorts;
             cohort < stack->cohorts + stack->cohort_count; cohort++)
            if (cohort->first_ms <= owner->until_ms &&
                (!level || cohort->first_ms > owner[-1].until_ms))
                VEC_PUSH(sum->scratch, (struct span){cohort->first_ms,
                                                     cohort->last_ms,
                                                     {cohort->bytes, cohort->blocks}});
        struct legacy *legacy =
            sum->scratch.count ? find_legacy(sum, owner->run_id, id, !is_own) : NULL;
        if (legacy)
            add_spans(legacy, &sum->scratch);
        if (legacy && is_own)
            return;
    }
    count(sum->result, id, LIVE_BYTES, own_part(lineage, stack));
}

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void add_calls(struct family_sum *sum, const struct lineage *lineage,
                      const struct stack *stack, uint32_t id) {
    enum figure figure = stack->heap                    ? NAMED_BYTES
                         : stack->figures[MAPPED_BYTES] ? MAPPED_BYTES
                                                        : ALLOCATED_BYTES;
    struct amount now = {stack->figures[figure], stack->figures[figure_table[figure].partner]},
                  at_fork = {smaller(stack->bytes_at_fork, now.bytes),
                             smaller(stack->blocks_at_fork, now.blocks)};
    count(sum->result, id, figure,
          (struct amount){now.bytes - at_fork.bytes, now.blocks - at_fork.blocks});
    struct legacy *legacy = find_legacy(sum, lineage->owners[0].run_id, id, lineage->forks);
    if (legacy && (!legacy->has_calls || at_fork.bytes < legacy->at_fork.bytes)) {
        legacy->has_calls = true;
        legacy->at_fork = at_fork;
        legacy->figure = figure;
    }
}

/* One of each kind will do. */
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

static void add_head(struct family_sum *sum, const struct snapshot *snapshot,
                     const struct member *member) {
    struct snapshot *result = sum->result;
    result->has_figures = (result->has_figures & (snapshot->has_figures | NAMED_FIGURES)) |
                          (snapshot->has_figures & NAMED_FIGURES);
    if (!snapshot_knows(snapshot,
                        FACT_FORKED_MS)) /* it may have its parent's calls too, and not say */
        result->has_figures &= LIVE_FIGURES;
    if (snapshot->ending != ENDING_EXEC ||
        !sum->members.list.count) /* the oldest's stays, but not a wrapper's */
        snapshot_set_text(result, TEXT_COMMAND, member->command);
    if (member->time_ms >= result->facts[FACT_TIME_MS])
        snapshot_set(result, FACT_TIME_MS, member->time_ms);
    if (snapshot->facts[FACT_SAMPLE_BYTES] > result->facts[FACT_SAMPLE_BYTES])
        snapshot_set(result, FACT_SAMPLE_BYTES, snapshot->facts[FACT_SAMPLE_BYTES]);
    static const enum fact summed[] = {FACT_LOST_EVENTS, FACT_UNKNOWN_FREES};
    for (size_t i = 0; i < COUNT_OF(summed); i++)
        if (snapshot_knows(snapshot, summed[i]))
            snapshot_set(result, summed[i],
                         smaller(result->facts[summed[i]] + llabs(snapshot->facts[summed[i]]),
                                 FIGURE_LIMIT));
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
        frame.address = frame.flags & FRAME_HAS_OFFSET ? frame.offset : frame.address;
    }
    return snapshot_add_frame(result, frame);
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
    uint32_t *imported = must_calloc(snapshot->frames.count, sizeof *imported); /* id + 1, or 0 */
    VEC(uint32_t) frames = {0};
    VEC_EACH (stack, snapshot->stacks) {
        struct amount own = own_part(&lineage, stack);
        if (is_aside && !own.bytes)
            continue;
        VEC_RESERVE(frames, (size_t)stack->depth + 1);
        for (uint32_t level = 0; level < stack->depth; level++) {
            uint32_t *number = &imported[stack->frames[level]];
            if (!*number)
                *number = import_frame(result, snapshot, *stack_frame(snapshot, stack, level)) + 1;
            frames.items[level] = *number - 1;
        }
        uint32_t id =
            stack_index_find_or_add(&sum->stacks, result, frames.items, stack->depth, stack->heap);
        stack_add_allocator(result, &result->stacks.items[id], stack->allocator);
        members_add_share(&sum->members, &member, id, own.bytes, own.blocks);
        if (is_aside)
            continue;
        add_live(sum, &lineage, stack, id);
        add_calls(sum, &lineage, stack, id);
        result->stacks.items[id].variance += stack->variance;
    }
    sum->inheritors += member.own_bytes < member.live_bytes;
    members_add(&sum->members, member);
    VEC_FREE(frames);
    free(imported);
}

void family_sum_add(struct family_sum *sum, const struct snapshot *snapshot, const char *directory,
                    int64_t started_unix_ms) {
    add_member(sum, snapshot, directory, started_unix_ms, false);
}

void family_sum_add_aside(struct family_sum *sum, const struct snapshot *snapshot,
                          const char *directory, int64_t started_unix_ms) {
    add_member(sum, snapshot, directory, started_unix_ms, true);
}

struct snapshot *family_sum_finish(struct family_sum *sum, struct family_members *members) {
    struct snapshot *result = sum->result;
    VEC_EACH (legacy, sum->legacies) {
        count(result, legacy->stack, LIVE_BYTES, heaviest_without_overlap(&legacy->spans));
        if (legacy->has_calls)
            count(result, legacy->stack, legacy->figure, legacy->at_fork);
        VEC_FREE(legacy->spans);
    }
    VEC_EACH (stack, result->stacks) {
        for (int blocks = 0; blocks < 2; blocks++) {
            int64_t *allocated = &stack->figures[ALLOCATED_BYTES + blocks],
                    live = stack->figures[LIVE_BYTES + blocks];
            *allocated = *allocated > live ? *allocated : live;
            stack->figures[FREED_BYTES + blocks] = *allocated - live;
        }
        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
            stack->figures[figure] *= snapshot_has(result, figure);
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
