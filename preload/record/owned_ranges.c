#include "preload/record/owned_ranges.h"

#include "preload/shim.h"

#include <sys/param.h>

/* The shim's own copy, since the process block comes later, and changes at a fork or an attach. */
static struct owned_range owned_ranges[OWNED_RANGE_LIMIT];
static uint32_t count;
static _Atomic uint32_t lock;

static void store(uint32_t at, uintptr_t start, uintptr_t end, enum range_owner owner) {
    if (at == OWNED_RANGE_LIMIT) /* then it counts as the program's, which can only hide a leak */
        return;
    owned_ranges[at] = (struct owned_range){
        .start = start, .bytes = end - start, .owner = start < end ? owner : RANGE_OF_NOBODY};
    if (at == count)
        count++;
    if (shim.generation && *shim.generation) { /* else the block may be a parent's */
        shim.block->owned_ranges[at] = owned_ranges[at];
        shim.block->owned_range_count = count;
    }
}

static void add(enum range_owner owner, uintptr_t start, uintptr_t end) {
    uint32_t place = count;
    for (uint32_t i = 0; i < count; i++) {
        uintptr_t old_start = owned_ranges[i].start, old_end = old_start + owned_ranges[i].bytes;
        if (owned_ranges[i].owner == owner && start <= old_end && old_start <= end) {
            store(i, MIN(start, old_start), MAX(end, old_end), owner);
            return;
        }
        if (owned_ranges[i].owner == RANGE_OF_NOBODY)
            place = i;
    }
    store(place, start, end, owner);
}

void owned_ranges_add(enum range_owner owner, uintptr_t start, size_t bytes) {
    shim_lock(&lock);
    add(owner, start, start + bytes);
    shim_unlock(&lock);
}

void owned_ranges_remove(enum range_owner owner, uintptr_t start, size_t bytes) {
    uintptr_t end = start + bytes;
    shim_lock(&lock);
    for (uint32_t i = 0; i < count; i++) {
        uintptr_t old_start = owned_ranges[i].start, old_end = old_start + owned_ranges[i].bytes;
        if (owned_ranges[i].owner != owner || end <= old_start || old_end <= start)
            continue;
        store(i, old_start, MAX(start, old_start), owner);
        if (end < old_end)
            add(owner, end, old_end);
    }
    shim_unlock(&lock);
}

void owned_ranges_publish(void) {
    for (uint32_t i = 0; i < count; i++)
        shim.block->owned_ranges[i] = owned_ranges[i];
    shim.block->owned_range_count = count;
}

void owned_ranges_after_fork(void) {
    lock = 0;
}
