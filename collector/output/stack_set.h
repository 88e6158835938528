/* stack_set.h: the stacks of one captured snapshot. Most are packed into a few bytes each, and get
 * their frames only one at a time, as they are written. Those that other parts of the snapshot
 * refer to, or that later steps look at, are spelled out in the snapshot itself. */
#pragma once
#include "base/buffer.h"
#include "collector/model/model.h"

/* Empty when zeroed. */
struct stack_set {
    VEC(uint32_t) paths; /* of the snapshot's own stacks */
    struct buffer packed;
    size_t packed_count;
    int64_t packed_totals[FIGURE_COUNT];
    uint32_t last_id;
    bool is_sampled, is_forked;
    struct buffer
        pages; /* for some packed stacks, in order: its id, and what stack_set_add_pages got */
};

/* What a model's stack gives a snapshot, apart from its frames. `stack` may point into the rest. */
struct stack_entry {
    uint32_t id, path; /* in the model */
    uint8_t entry_point;
    struct stack stack;
    int64_t counts[HISTOGRAM_CLASSES];
    VEC(struct cohort) cohorts;
};

/* In rising order of id. Only stacks of malloc's can be packed. */
void stack_set_pack(struct stack_set *set, const struct stack_entry *entry);
/* Gives a packed stack its pinned bytes and PAGE_FIGURES. In rising order of id. */
void stack_set_add_pages(struct stack_set *set, uint32_t id, const int64_t figures[FIGURE_COUNT]);
void stack_set_spell_out(struct stack_set *set, struct snapshot *snapshot,
                         const struct stack_entry *entry);
void stack_set_release(struct stack_set *set);

struct stack_set_reader {
    const struct stack_set *set;
    struct cursor in, pages;
    struct stack_entry entry; /* the latest; the caller frees its cohorts */
};
struct stack_set_reader stack_set_open(const struct stack_set *set);
/* False after the last packed stack. */
bool stack_set_next(struct stack_set_reader *reader);
