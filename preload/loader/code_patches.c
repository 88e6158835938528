#include "preload/loader/code_patches.h"

#include "preload/hooks/any_api.h"
#include "preload/loader/islands.h"
#include "preload/loader/segments.h"
#include "preload/record/owned_ranges.h"
#include "protocol/pages.h"

#include <string.h>

/* Below the module: above a program there is its heap. Below one that is not PIE, there is little
 * room. */
static struct island *map_near(uintptr_t code, size_t bytes) {
    enum { LOWEST = 1 << 20 };
    for (uintptr_t step = 1 << 16, distance = step;
         distance < island_reach && distance + LOWEST < code; distance += step, step += step / 16) {
        void *wanted = (void *)((code - distance) & -(uintptr_t)getpagesize());
        void *got =
            pages_map(wanted, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        if (got && (uintptr_t)got - code + island_reach < 2 * island_reach)
            return got;
        pages_free(got, bytes);
    }
    return NULL;
}

static bool fill(struct island *island, const struct patch *planned, struct code_patch *patch) {
    *island = (struct island){.hook = hooks_for_api(planned->api, island->code)};
    memcpy(island->code, planned->code, sizeof island->code);
    return island->hook && island_link(island, planned, patch->at, patch->bytes[1]);
}

/* What the loader gave that place; 0 unless all of it is the code of some module. */
static int protection_of(const struct code_patch *patch) {
    struct loaded_object module;
    struct dl_phdr_info headers;
    if (!libc_find_object(patch->at, &module) || !segments_of(&module, &headers))
        return 0;
    int protection = segment_protection_at(&headers, patch->at) &
                     segment_protection_at(&headers, patch->at + PATCH_JUMP_BYTES - 1);
    return protection & PROT_EXEC ? protection : 0;
}

struct patch_census code_patches_census(const struct code_patches *patches) {
    struct patch_census census = {0};
    for (const struct code_patch *patch = patches->items; patch < patches->items + patches->count;
         patch++) {
        bool is_code = protection_of(patch);
        if (is_code && !memcmp(patch->at, patch->bytes[1], PATCH_JUMP_BYTES))
            census.jumps++;
        else if (!is_code || memcmp(patch->at, patch->bytes[0], PATCH_JUMP_BYTES) != 0)
            census.strangers++;
    }
    return census;
}

static bool build_islands(struct code_patches *patches, const struct patch_plan *plan) {
    size_t bytes = plan->patch_count * sizeof(struct island);
    struct island *islands = map_near((uintptr_t)patches->items[0].at, bytes);
    if (!islands)
        return false;
    patches->islands = (struct code_range){(uintptr_t)islands, bytes};
    owned_ranges_add(RANGE_OF_TRACER, (uintptr_t)islands, bytes);
    for (uint32_t i = 0; i < plan->patch_count; i++)
        if (!fill(&islands[i], &plan->patches[i], &patches->items[i]))
            return false;
    __builtin___clear_cache((char *)islands, (char *)islands + bytes);
    return !mprotect(islands, bytes, PROT_READ | PROT_EXEC);
}

bool code_patches_prepare(struct code_patches *patches, const struct patch_plan *plan,
                          uintptr_t bias) {
    patches->count = plan->patch_count;
    for (uint32_t i = 0; i < plan->patch_count; i++) {
        struct code_patch *patch = &patches->items[i];
        *patch = (struct code_patch){.at = (uint8_t *)(bias + plan->patches[i].address)};
        memcpy(patch->bytes[0], plan->patches[i].original, PATCH_JUMP_BYTES);
    }
    if (patches->count && !code_patches_census(patches).strangers && islands_are_allowed() &&
        build_islands(patches, plan))
        return true;
    code_patches_release(patches);
    return false;
}

void code_patches_release(struct code_patches *patches) {
    struct code_range islands = patches->islands;
    patches->islands = (struct code_range){0};
    patches->count = 0;
    if (!islands.bytes)
        return;
    hooks_release(islands);
    owned_ranges_remove(RANGE_OF_TRACER, islands.start, islands.bytes);
    pages_free((void *)islands.start, islands.bytes);
}

static bool protect(const struct code_patch *patch, int more) {
    uintptr_t into = (uintptr_t)patch->at % (uintptr_t)getpagesize();
    return !mprotect(patch->at - into, into + PATCH_JUMP_BYTES, protection_of(patch) | more);
}

bool code_patches_write(const struct code_patches *patches, bool are_jumps) {
    if (code_patches_census(patches).strangers)
        return false;
    const struct code_patch *first = patches->items, *end = first + patches->count;
    const struct code_patch *writable = first;
    while (writable < end && protect(writable, PROT_WRITE))
        writable++;
    for (const struct code_patch *patch = first; writable == end && patch < end; patch++) {
        memcpy(patch->at, patch->bytes[are_jumps], PATCH_JUMP_BYTES);
        __builtin___clear_cache((char *)patch->at, (char *)patch->at + PATCH_JUMP_BYTES);
    }
    for (const struct code_patch *patch = first; patch < writable; patch++)
        protect(patch, 0);
    return writable == end;
}
