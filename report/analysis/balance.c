#include "report/analysis/balance.h"
#include "snapshot/memory_groups.h"

#include <string.h>
#include <sys/param.h>

enum {
    NOTABLE_BYTES = 1 << 20,
    NOTABLE_PARTS = 4, /* growth outside the heap is notable from one part in this many of all */
};

/* Older snapshots have only the parts of RSS. */
static void add_parts(struct balance *balance, const struct snapshot *snapshot) {
    const int64_t *facts = snapshot->facts;
    balance->by_kind[MEMORY_HEAP] = facts[FACT_HEAP_RESIDENT_BYTES];
    balance->by_kind[MEMORY_SLACK] = facts[FACT_SLACK_BYTES];
    balance->by_kind[MEMORY_MAPPINGS] = facts[FACT_MAPPED_RESIDENT_BYTES];
    balance->by_kind[MEMORY_FILES] = facts[FACT_FILE_BYTES];
    balance->by_kind[MEMORY_STACKS] = facts[FACT_STACK_BYTES];
    enum memory_kind of_other =
        snapshot_knows(snapshot, FACT_SLACK_BYTES) ? MEMORY_MAPPINGS : MEMORY_SLACK;
    balance->by_kind[of_other] += facts[FACT_OTHER_BYTES];
}

/* So that no sum of changes can overflow, whatever a file claims. */
static int64_t within_limit(int64_t amount) {
    const int64_t limit = FIGURE_LIMIT / 16;
    return MAX(MIN(amount, limit), -limit);
}

struct balance balance_of(const struct snapshot *snapshot) {
    struct balance balance = {.has_stacks = snapshot_has(snapshot, RESIDENT_BYTES),
                              .is_of_family = !snapshot_knows(snapshot, FACT_RSS_BYTES),
                              .live_bytes = within_limit(snapshot->totals[LIVE_BYTES]),
                              .copied_bytes = within_limit(snapshot->totals[COPIED_BYTES]),
                              .has_facts = snapshot->has_facts};
    for (enum fact fact = 0; fact < FACT_COUNT; fact++)
        balance.facts[fact] = within_limit(snapshot->facts[fact]);
    balance.is_known = balance.has_stacks || snapshot_knows(snapshot, FACT_OTHER_BYTES);
    if (!balance.has_stacks)
        add_parts(&balance, snapshot);
    VEC_EACH (stack, snapshot->stacks)
        if (stack->figures[RESIDENT_BYTES])
            balance.by_kind[memory_kind_of(stack)] += stack->figures[RESIDENT_BYTES];
    VEC_EACH (group, snapshot->groups) {
        if (balance.has_stacks)
            balance.by_kind[group->kind] += group->resident_bytes;
        balance.by_kind[group->kind] += group->claimed_bytes;
        balance.by_kind[MEMORY_MAPPINGS] -= group->claimed_bytes;
        if (group->kind == MEMORY_OPEN_FILES)
            balance.open_files += group->count;
        if (group->kind == MEMORY_LIBRARIES || group->kind == MEMORY_FILES ||
            group->kind == MEMORY_SHARED)
            balance.shared_file_bytes += group->resident_bytes - group->private_bytes;
    }
    balance.shared_file_bytes = within_limit(balance.shared_file_bytes);
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        balance.by_kind[kind] = within_limit(balance.by_kind[kind]);
    return balance;
}

struct balance balance_change(const struct balance *before, const struct balance *after) {
    struct balance change = *after;
    change.is_known &= before->is_known && before->has_stacks == after->has_stacks;
    change.has_facts &= before->has_facts;
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        change.by_kind[kind] -= before->by_kind[kind];
    for (enum fact fact = 0; fact < FACT_COUNT; fact++)
        change.facts[fact] =
            balance_knows(&change, fact) ? after->facts[fact] - before->facts[fact] : 0;
    change.live_bytes -= before->live_bytes;
    change.copied_bytes -= before->copied_bytes;
    change.open_files -= before->open_files;
    change.shared_file_bytes -= before->shared_file_bytes;
    return change;
}

int64_t balance_outside_heap(const struct balance *balance) {
    int64_t bytes = 0;
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        if (kind != MEMORY_HEAP && kind != MEMORY_SLACK)
            bytes += MAX(balance->by_kind[kind], 0);
    return bytes;
}

/* The growth of resident bytes, apart from slack, that new blocks do not account for. */
static int64_t resident_beyond_live(const struct balance *change) {
    int64_t of_old_blocks = change->by_kind[MEMORY_HEAP] - MAX(change->live_bytes, 0);
    return balance_outside_heap(change) + MAX(of_old_blocks, 0);
}

static int64_t copied_beside_rss(const struct balance *change) {
    return change->is_of_family ? 0 : MAX(change->copied_bytes, 0);
}

int64_t balance_unexplained(const struct balance *change) {
    int64_t bytes = resident_beyond_live(change) + copied_beside_rss(change);
    int64_t explained = MAX(MIN(change->live_bytes, change->by_kind[MEMORY_HEAP]), 0);
    if (!change->is_known || bytes < NOTABLE_BYTES || bytes < (bytes + explained) / NOTABLE_PARTS)
        return 0;
    return bytes;
}

int64_t balance_untouched(const struct balance *change) {
    int64_t resident = change->by_kind[MEMORY_HEAP];
    int64_t bytes = change->live_bytes - resident - MAX(change->facts[FACT_SWAP_BYTES], 0);
    if (!change->is_known || resident < NOTABLE_BYTES || bytes <= resident)
        return 0;
    return bytes;
}

enum figure balance_lead(const struct balance *change) {
    if (!change->has_stacks || (!balance_unexplained(change) && !balance_untouched(change)))
        return LIVE_BYTES;
    if (copied_beside_rss(change) >
        balance_outside_heap(change) + MAX(change->by_kind[MEMORY_HEAP], 0))
        return COPIED_BYTES;
    return RESIDENT_BYTES;
}

bool balance_is_better_end(const struct balance *start, const struct balance *end,
                           const struct balance *later) {
    struct balance to_end = balance_change(start, end), to_later = balance_change(start, later);
    return !later->is_of_family || balance_unexplained(&to_later) >= balance_unexplained(&to_end);
}
