/* A jump reaches 2 GiB, so each patch has an island near its module:
 *
 *     function:  jmp island          island:  jmp *hook          hook:  ... calls the moved code
 *                ...  <-----------------------  the moved code */
#include "preload/loader/code_patches.h"

#include "preload/hooks/any_api.h"
#include "preload/record/owned_ranges.h"
#include "protocol/pages.h"

#include <string.h>

enum { PAGE_BYTES = 4096, JUMP = 0xe9 };

struct island {
    uint8_t jump[8];
    void *hook;
    uint8_t code[PATCH_CODE_BYTES];
};

/* Below the module: above a program there is its heap. Below one that is not PIE, there is little
 * room. */
static struct island *map_near(uintptr_t code, size_t bytes) {
    enum { LOWEST = 1 << 20, REACH = 1 << 30 };
    for (uintptr_t step = 1 << 16, distance = step; distance < REACH && distance + LOWEST < code;
         distance += step, step += step / 16) {
        void *wanted = (void *)((code - distance) & -(uintptr_t)PAGE_BYTES),
             *got =
                 pages_map(wanted, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        if (got && (uintptr_t)got - code + REACH < 2ULL * REACH)
            return got;
        pages_free(got, bytes);
    }
    return NULL;
}

static bool add_to_distance(uint8_t *at, int64_t change) {
    int32_t distance;
    memcpy(&distance, at, sizeof distance);
    bool overflows = __builtin_add_overflow(distance, change, &distance);
    memcpy(at, &distance, sizeof distance);
    return !overflows;
}

static bool fill(struct island *island, const struct patch *planned, struct code_patch *patch) {
    *island = (struct island){{0xff, 0x25, 2}, hooks_for_api(planned->api, island->code)};
    memcpy(island->code, planned->code, sizeof island->code);
    memcpy(patch->bytes[0], planned->original, PATCH_JUMP_BYTES);
    memcpy(patch->bytes[1], (uint8_t[PATCH_JUMP_BYTES]){JUMP}, PATCH_JUMP_BYTES);
    bool ok = island->hook &&
              add_to_distance(patch->bytes[1] + 1, island->jump - patch->at - PATCH_JUMP_BYTES);
    for (uint64_t left = planned->relative; left; left &= left - 1)
        ok &= add_to_distance(island->code + __builtin_ctzll(left), patch->at - island->code);
    return ok;
}

/* The moved code may push a return address that no call did. */
static bool has_shadow_stack(void) {
    uint64_t pointer = 0;
    __asm__ volatile("rdsspq %0" : "+r"(pointer)); /* it does nothing where there is none */
    return pointer;
}

bool code_patches_prepare(struct code_patches *patches, const struct patch_plan *plan,
                          uintptr_t bias) {
    for (uint32_t i = 0; i < plan->patch_count; i++) {
        patches->items[i].at = (uint8_t *)(bias + plan->patches[i].address);
        if (memcmp(patches->items[i].at, plan->patches[i].original, PATCH_JUMP_BYTES) != 0)
            return false;
    }
    size_t bytes = plan->patch_count * sizeof(struct island);
    struct island *islands =
        has_shadow_stack() ? NULL : map_near((uintptr_t)patches->items[0].at, bytes);
    bool ok = islands;
    for (uint32_t i = 0; ok && i < plan->patch_count; i++)
        ok = fill(&islands[i], &plan->patches[i], &patches->items[i]);
    if (!ok || mprotect(islands, bytes, PROT_READ | PROT_EXEC)) {
        pages_free(islands, bytes);
        return false;
    }
    owned_ranges_add(RANGE_OF_TRACER, (uintptr_t)islands, bytes);
    patches->count = plan->patch_count;
    return true;
}

static bool protect(const struct code_patch *patch, int protection) {
    uintptr_t into = (uintptr_t)patch->at % PAGE_BYTES;
    return !mprotect(patch->at - into, into + PATCH_JUMP_BYTES, protection);
}

bool code_patches_write(const struct code_patches *patches, bool are_jumps) {
    const struct code_patch *first = patches->items, *end = first + patches->count,
                            *writable = first;
    while (writable < end && protect(writable, PROT_READ | PROT_WRITE | PROT_EXEC))
        writable++;
    for (const struct code_patch *patch = first; writable == end && patch < end; patch++)
        memcpy(patch->at, patch->bytes[are_jumps], PATCH_JUMP_BYTES);
    for (const struct code_patch *patch = first; patch < writable; patch++)
        protect(patch, PROT_READ | PROT_EXEC);
    return writable == end;
}
