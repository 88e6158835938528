#include "collector/model/modules.h"

#include <assert.h>
#include <string.h>

static size_t first_ending_after(const struct modules *modules, uint64_t address) {
    size_t low = 0, high = modules->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (modules->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct loaded_module *modules_find(const struct modules *modules, uint64_t address) {
    size_t at = first_ending_after(modules, address);
    if (at == modules->count || modules->items[at].start > address)
        return NULL;
    return &modules->items[at];
}

void modules_add(struct modules *modules, struct loaded_module module) {
    assert(module.start < module.end);
    size_t first = first_ending_after(modules, module.start), end = first;
    while (end < modules->count && modules->items[end].start < module.end)
        end++;
    VEC_RESERVE(*modules, modules->count + 1);
    memmove(modules->items + first + 1, modules->items + end,
            (modules->count - end) * sizeof module);
    modules->items[first] = module;
    modules->count = modules->count + 1 - (end - first);
}
