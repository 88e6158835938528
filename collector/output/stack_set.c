#include "collector/output/stack_set.h"

#include <string.h>

/* The other figures follow from these, or are 0. */
static const enum figure packed_figures[] = {LIVE_BYTES, LIVE_BLOCKS, ALLOCATED_BYTES,
                                             ALLOCATED_BLOCKS, TEMPORARY_BLOCKS};
static const enum figure page_figures[] = {PINNED_BYTES, RESIDENT_BYTES, PRIVATE_BYTES,
                                           COPIED_BYTES};

void stack_set_pack(struct stack_set *set, const struct stack_entry *entry) {
    const struct stack *stack = &entry->stack;
    struct buffer *out = &set->packed;
    buffer_add_varint(out, entry->id - set->last_id);
    buffer_add_varint(out, entry->path);
    buffer_add_varint(out, entry->entry_point);
    for (size_t i = 0; i < COUNT_OF(packed_figures); i++)
        buffer_add_varint(out, (uint64_t)stack->figures[packed_figures[i]]);
    if (set->is_sampled)
        buffer_add(out, &stack->variance, sizeof stack->variance);
    if (set->is_forked) {
        buffer_add_varint(out, (uint64_t)stack->bytes_at_fork);
        buffer_add_varint(out, (uint64_t)stack->blocks_at_fork);
    }
    const int64_t *count = stack->histogram.counts;
    buffer_add_varint(out, (uint64_t)__builtin_popcountll(stack->histogram.classes));
    for (uint64_t left = stack->histogram.classes; left; left &= left - 1) {
        buffer_add_varint(out, (uint64_t)__builtin_ctzll(left));
        buffer_add_varint(out, (uint64_t)*count++);
    }
    buffer_add_varint(out, stack->cohort_count);
    for (uint32_t i = 0; i < stack->cohort_count; i++) {
        const struct cohort *cohort = &stack->cohorts[i];
        const int64_t values[] = {cohort->first_ms, cohort->last_ms, cohort->bytes, cohort->blocks,
                                  cohort->thread};
        for (size_t n = 0; n < COUNT_OF(values); n++)
            buffer_add_varint(out, (uint64_t)values[n]);
    }
    for (enum figure figure = 0; figure <= TEMPORARY_BLOCKS; figure++)
        set->packed_totals[figure] += stack->figures[figure];
    set->last_id = entry->id;
    set->packed_count++;
}

void stack_set_add_pages(struct stack_set *set, uint32_t id, const int64_t figures[FIGURE_COUNT]) {
    buffer_add_varint(&set->pages, id);
    for (size_t i = 0; i < COUNT_OF(page_figures); i++) {
        buffer_add_varint(&set->pages, (uint64_t)figures[page_figures[i]]);
        set->packed_totals[page_figures[i]] += figures[page_figures[i]];
    }
}

void stack_set_spell_out(struct stack_set *set, struct snapshot *snapshot,
                         const struct stack_entry *entry) {
    struct stack stack = entry->stack;
    stack.histogram.counts =
        arena_copy(&snapshot->arena, stack.histogram.counts,
                   (size_t)__builtin_popcountll(stack.histogram.classes) * sizeof(int64_t));
    if (stack.cohort_count)
        stack.cohorts =
            arena_copy(&snapshot->arena, stack.cohorts, stack.cohort_count * sizeof *stack.cohorts);
    else
        stack.cohorts = NULL;
    VEC_PUSH(snapshot->stacks, stack);
    VEC_PUSH(set->paths, entry->path);
}

void stack_set_release(struct stack_set *set) {
    VEC_FREE(set->paths);
    VEC_FREE(set->packed);
    VEC_FREE(set->pages);
}

struct stack_set_reader stack_set_open(const struct stack_set *set) {
    return (struct stack_set_reader){.set = set,
                                     .in = cursor_over(set->packed.items, set->packed.count),
                                     .pages = cursor_over(set->pages.items, set->pages.count)};
}

static void read_cohorts(struct cursor *in, struct stack_entry *entry) {
    entry->cohorts.count = 0;
    for (uint64_t left = cursor_varint(in); left; left--) {
        int64_t values[5];
        for (size_t n = 0; n < COUNT_OF(values); n++)
            values[n] = (int64_t)cursor_varint(in);
        VEC_PUSH(entry->cohorts, (struct cohort){.first_ms = values[0],
                                                 .last_ms = values[1],
                                                 .bytes = values[2],
                                                 .blocks = values[3],
                                                 .thread = (uint32_t)values[4]});
    }
    entry->stack.cohorts = entry->cohorts.items;
    entry->stack.cohort_count = (uint32_t)entry->cohorts.count;
}

static void read_pages(struct cursor *pages, struct stack_entry *entry) {
    struct cursor ahead = *pages;
    bool has_any = ahead.at != ahead.end && cursor_varint(&ahead) == entry->id;
    for (size_t i = 0; i < COUNT_OF(page_figures); i++)
        entry->stack.figures[page_figures[i]] = has_any ? (int64_t)cursor_varint(&ahead) : 0;
    if (has_any)
        *pages = ahead;
}

bool stack_set_next(struct stack_set_reader *reader) {
    const struct stack_set *set = reader->set;
    struct cursor *in = &reader->in;
    struct stack_entry *entry = &reader->entry;
    struct stack *stack = &entry->stack;
    int64_t *figures = stack->figures;
    if (in->at == in->end)
        return false;
    entry->id += (uint32_t)cursor_varint(in);
    entry->path = (uint32_t)cursor_varint(in);
    stack->allocator = entry_point_symbol((unsigned)cursor_varint(in));
    for (size_t i = 0; i < COUNT_OF(packed_figures); i++)
        figures[packed_figures[i]] = (int64_t)cursor_varint(in);
    figures[FREED_BYTES] = figures[ALLOCATED_BYTES] - figures[LIVE_BYTES];
    figures[FREED_BLOCKS] = figures[ALLOCATED_BLOCKS] - figures[LIVE_BLOCKS];
    read_pages(&reader->pages, entry);
    if (set->is_sampled) {
        memcpy(&stack->variance, in->at, sizeof stack->variance);
        in->at += sizeof stack->variance;
    }
    if (set->is_forked) {
        stack->bytes_at_fork = (int64_t)cursor_varint(in);
        stack->blocks_at_fork = (int64_t)cursor_varint(in);
    }
    stack->histogram = (struct histogram){0, entry->counts};
    for (uint64_t i = 0, count = cursor_varint(in); i < count; i++) {
        stack->histogram.classes |= 1ULL << cursor_varint(in);
        entry->counts[i] = (int64_t)cursor_varint(in);
    }
    read_cohorts(in, entry);
    return true;
}
