#include "collector/model/mappings.h"

#include <search.h>
#include <sys/param.h>

/* Mappings that overlap are equal, so a search for a range finds one that it touches. */
static int by_address(const void *left, const void *right) {
    const struct direct_mapping *a = left, *b = right;
    if (a->end <= b->start)
        return -1;
    return a->start >= b->end;
}

static void insert(struct mappings *mappings, struct direct_mapping mapping) {
    if (mapping.start >= mapping.end)
        return;
    struct direct_mapping *copy = must_calloc(1, sizeof *copy);
    *copy = mapping;
    if (!tsearch(copy, &mappings->tree, by_address))
        out_of_memory();
}

static struct direct_mapping part_of(struct direct_mapping whole, uint64_t start, uint64_t end) {
    whole.start = start;
    whole.end = end;
    return whole;
}

uint64_t mappings_end_of(const struct mappings *mappings, uint64_t address) {
    struct direct_mapping wanted = {.start = address, .end = address + 1};
    struct direct_mapping **found = tfind(&wanted, &mappings->tree, by_address);
    return found ? (*found)->end : address;
}

void mappings_remove(struct mappings *mappings, struct heap *heap, uint64_t start, uint64_t end,
                     struct mapping_list *removed) {
    struct direct_mapping gone = {.start = start, .end = end};
    while (start < end) {
        struct direct_mapping **found = tfind(&gone, &mappings->tree, by_address);
        if (!found)
            break;
        struct direct_mapping *held = *found;
        struct direct_mapping old = *held;
        tdelete(held, &mappings->tree, by_address);
        free(held);
        insert(mappings, part_of(old, old.start, start));
        insert(mappings, part_of(old, end, old.end));
        struct direct_mapping part = part_of(old, MAX(old.start, start), MIN(old.end, end));
        heap_count_non_malloc(heap, EVENT_UNMAP, part.start, part.end - part.start, part.stack);
        if (removed)
            VEC_PUSH(*removed, part);
    }
}

void mappings_add(struct mappings *mappings, struct heap *heap, struct direct_mapping mapping) {
    mappings_remove(mappings, heap, mapping.start, mapping.end, NULL);
    insert(mappings, mapping);
    heap_count_non_malloc(heap, EVENT_MAP, mapping.start, mapping.end - mapping.start,
                          mapping.stack);
}

static void add_to_list(const void *node, VISIT visit, void *list) {
    if (visit == postorder || visit == leaf)
        VEC_PUSH(*(struct mapping_list *)list, **(struct direct_mapping *const *)node);
}

struct mapping_list mappings_list(const struct mappings *mappings) {
    struct mapping_list list = {0};
    twalk_r(mappings->tree, add_to_list, &list);
    return list;
}

void mappings_release(struct mappings *mappings) {
    tdestroy(mappings->tree, free);
    mappings->tree = NULL;
}
