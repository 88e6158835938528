#include "preload/claims.h"

#include "preload/shim.h"

static struct claim claims[CLAIM_LIMIT];
static uint32_t count;
static _Atomic uint32_t lock;

static void store(uint32_t at, uintptr_t start, uintptr_t end, enum claimant claimant) {
    if (at == CLAIM_LIMIT) /* then it counts as the program's, which can only hide a leak */
        return;
    claims[at] = (struct claim){start, end - start, start < end ? claimant : CLAIM_NONE};
    count += at == count;
    if (shim.generation && *shim.generation) { /* else the block may be a parent's */
        shim.block->claims[at] = claims[at];
        shim.block->claim_count = count;
    }
}

static void add(enum claimant claimant, uintptr_t start, uintptr_t end) {
    uint32_t place = count;
    for (uint32_t i = 0; i < count; i++) {
        uintptr_t old_start = claims[i].start, old_end = old_start + claims[i].bytes;
        if (claims[i].claimant == claimant && start <= old_end && old_start <= end) {
            store(i, start < old_start ? start : old_start, end > old_end ? end : old_end,
                  claimant);
            return;
        }
        place = claims[i].claimant == CLAIM_NONE ? i : place;
    }
    store(place, start, end, claimant);
}

void claims_add(enum claimant claimant, uintptr_t start, size_t bytes) {
    shim_lock(&lock);
    add(claimant, start, start + bytes);
    shim_unlock(&lock);
}

void claims_remove(uintptr_t start, size_t bytes) {
    uintptr_t end = start + bytes;
    shim_lock(&lock);
    for (uint32_t i = 0; i < count; i++) {
        uintptr_t old_start = claims[i].start, old_end = old_start + claims[i].bytes;
        if (claims[i].claimant != CLAIM_ALLOCATOR || end <= old_start || old_end <= start)
            continue;
        store(i, old_start, start > old_start ? start : old_start, CLAIM_ALLOCATOR);
        if (end < old_end)
            add(CLAIM_ALLOCATOR, end, old_end);
    }
    shim_unlock(&lock);
}

void claims_publish(void) {
    for (uint32_t i = 0; i < count; i++)
        shim.block->claims[i] = claims[i];
    shim.block->claim_count = count;
}

void claims_after_fork(void) {
    lock = 0;
}
