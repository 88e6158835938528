/* balance.h: all of a process's memory, or a family's, by kind. A report on growth starts from the
 * change of this, so that what the heap does not explain cannot pass unseen. */
#pragma once
#include "snapshot/snapshot.h"

struct balance {
    bool is_known;     /* resident memory was divided */
    bool has_stacks;   /* and each stack has its part of that */
    bool is_of_family; /* so a copied page adds to the bytes by kind, too */
    int64_t by_kind[MEMORY_KINDS];
    int64_t live_bytes, copied_bytes, open_files;
    int64_t shared_file_bytes; /* resident pages of files that another process maps too */
    uint64_t has_facts;
    int64_t facts[FACT_COUNT];
};

struct balance balance_of(const struct snapshot *snapshot);
/* `after` minus `before`. */
struct balance balance_change(const struct balance *before, const struct balance *after);

static inline bool balance_knows(const struct balance *balance, enum fact fact) {
    return balance->has_facts >> fact & 1;
}

/* The sum of the kinds that are not the allocator's. Of a change, only those that grew count. */
int64_t balance_outside_heap(const struct balance *balance);
/* Of a change: the growth that neither new blocks nor slack account for, if it is notable; else 0.
 */
int64_t balance_unexplained(const struct balance *change);
/* Of a change: the bytes of new blocks that are neither resident nor swapped, if that is most of
 * them and memory has notably grown all the same; else 0. */
int64_t balance_untouched(const struct balance *change);
/* The figure that best shows where a change came from. */
enum figure balance_lead(const struct balance *change);
/* Whether growth from `start` is better measured up to `later` than up to `end`. It is, but that a
 * family's growth goes with the workers that end, and is no less for that. */
bool balance_is_better_end(const struct balance *start, const struct balance *end,
                           const struct balance *later);
