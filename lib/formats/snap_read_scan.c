/* Reads the parts of a .snap file that hold what a scan found. */
#include "base/text.h"
#include "formats/snap_parts.h"
#include "snapshot/holders.h"
#include "snapshot/memory_groups.h"

struct budget {
    int64_t bytes, blocks;
};

/* Each stack's figure `bytes` and its blocks, for take_part_of. A corrupt file may name stack 0
 * where there is none, so there is one spare. */
static struct budget *budgets_by_stack(const struct snapshot *snapshot, enum figure bytes) {
    struct budget *budgets = must_calloc(snapshot->stacks.count + 1, sizeof *budgets);
    for (size_t i = 0; i < snapshot->stacks.count; i++) {
        const int64_t *figures = snapshot->stacks.items[i].figures;
        budgets[i] = (struct budget){figures[bytes], figures[bytes + 1]};
    }
    return budgets;
}

void snap_read_lost_groups(struct snap_reader *reader) {
    struct snapshot *snapshot = reader->snapshot;
    struct budget *budgets = budgets_by_stack(snapshot, INDIRECT_BYTES);
    while (has_more(reader)) {
        struct lost_group group = {.leader =
                                       (uint32_t)cursor_below(&reader->in, snapshot->stacks.count)};
        group.stack = (uint32_t)cursor_below(&reader->in, snapshot->stacks.count);
        group.bytes = take_part_of(reader, &budgets[group.stack].bytes);
        group.blocks = take_part_of(reader, &budgets[group.stack].blocks);
        VEC_PUSH(snapshot->lost_groups, group);
    }
    free(budgets);
}

static bool fits_in_tree(const struct snapshot *snapshot, const struct holder *holder) {
    if (!holder->parent)
        return holder_is_root(holder);
    const struct holder *parent = holder_at(snapshot, holder->parent);
    return !holder_is_root(holder) && parent->kind != LEAF_TYPE &&
           parent->depth != HOLDER_DEPTH_LIMIT;
}

/* `ids` has the holders so far, by their numbers in the file. */
static uint32_t read_holder(struct snap_reader *reader, const uint32_t *ids, size_t count) {
    struct cursor *in = &reader->in;
    struct holder holder = {.parent = ids[cursor_below(in, count)]};
    holder.kind = (enum holder_kind)cursor_below(in, LEAF_TYPE + 1);
    const char **texts[] = {&holder.name, &holder.module, &holder.file, &holder.others};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = take_shared_text(reader);
    holder.line = (uint32_t)cursor_below(in, 1ULL << 32);
    if (!holder.name || !fits_in_tree(reader->snapshot, &holder))
        return (uint32_t)cursor_fail(in);
    return holder_add(reader->snapshot, holder);
}

static void read_holdings(struct snap_reader *reader, const uint32_t *ids, size_t count) {
    struct cursor *in = &reader->in;
    struct snapshot *snapshot = reader->snapshot;
    struct budget *budgets = budgets_by_stack(snapshot, LIVE_BYTES);
    while (has_more(reader)) {
        struct holding holding = {.holder = ids[cursor_below(in, count)]};
        holding.stack = (uint32_t)cursor_below(in, snapshot->stacks.count);
        holding.size_class = (uint32_t)cursor_below(in, SIZE_CLASSES);
        holding.bytes = take_part_of(reader, &budgets[holding.stack].bytes);
        holding.blocks = take_part_of(reader, &budgets[holding.stack].blocks);
        if (!holding.holder || holder_at(snapshot, holding.holder)->kind != LEAF_TYPE)
            cursor_fail(in);
        VEC_PUSH(snapshot->holdings, holding);
    }
    for (size_t i = 0; i < snapshot->stacks.count; i++)
        if (budgets[i].bytes || budgets[i].blocks)
            cursor_fail(in);
    free(budgets);
}

void snap_read_holders(struct snap_reader *reader) {
    VEC(uint32_t) ids = {0};
    VEC_PUSH(ids, 0);
    reader->strings.count = 0;
    for (size_t left = cursor_count(&reader->in); left && !reader->in.failed; left--)
        VEC_PUSH(ids, read_holder(reader, ids.items, ids.count));
    read_holdings(reader, ids.items, ids.count);
    reader->has_holders = true;
    VEC_FREE(ids);
}

void snap_read_holders_languages(struct snap_reader *reader) {
    while (has_more(reader)) {
        uint64_t number = cursor_below(&reader->in, reader->snapshot->holders.count);
        uint64_t language = cursor_below(&reader->in, UINT8_MAX + 1);
        if (!reader->in.failed)
            reader->snapshot->holders.items[number].language = (uint8_t)language;
    }
}

void snap_read_doubts(struct snap_reader *reader) {
    struct cursor *in = &reader->in;
    struct snapshot *snapshot = reader->snapshot;
    reader->strings.count = 0;
    while (has_more(reader)) {
        uint64_t number = cursor_below(in, snapshot->holders.count);
        struct doubt doubt = {.why = take_shared_text(reader)};
        doubt.rival_count = cursor_below(in, RIVAL_LIMIT + 1);
        for (struct holder_root *root = doubt.rivals; root < doubt.rivals + doubt.rival_count;
             root++) {
            root->kind = (enum holder_kind)cursor_below(in, ROOT_CYCLE + 1);
            root->name = text_or(take_shared_text(reader), "");
            root->module = take_shared_text(reader);
            root->file = take_shared_text(reader);
            root->line = (uint32_t)cursor_below(in, 1ULL << 32);
        }
        if (!doubt.why)
            cursor_fail(in);
        if (!in->failed)
            snapshot->holders.items[number].doubt =
                arena_copy(&snapshot->arena, &doubt, sizeof doubt);
    }
}

void snap_read_unread_counts(struct snap_reader *reader) {
    int64_t budget = FIGURE_LIMIT;
    for (size_t count = 0; has_more(reader); count++) {
        uint64_t kind = cursor_below(&reader->in, SNAP_SEEN_VTABLE + 1);
        const char *name = take_text(reader);
        int64_t amount = take_part_of(reader, &budget);
        if (kind == SNAP_SEEN_MAPPING)
            memory_groups_add(reader->snapshot,
                              (struct memory_group){.name = name, .resident_bytes = amount});
        else
            snapshot_add_unread_count(reader->snapshot, (struct unread_count){name, amount});
        if (count == UNREAD_COUNT_LIMIT)
            cursor_fail(&reader->in);
    }
}

void snap_read_whole_heap(struct snap_reader *reader) {
    buffer_add(&reader->snapshot->whole_heap, reader->in.at,
               (size_t)(reader->in.end - reader->in.at));
}
