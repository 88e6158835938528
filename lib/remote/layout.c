#include "remote/layout.h"

#include <sys/param.h>

const struct known_range *area_clip_to(struct area *area, const struct known_ranges *ranges,
                                       size_t *next) {
    while (*next < ranges->count && ranges->items[*next].end <= area->start)
        ++*next;
    if (*next == ranges->count)
        return NULL;
    const struct known_range *range = &ranges->items[*next];
    if (range->start > area->start) {
        area->end = MIN(range->start, area->end);
        return NULL;
    }
    area->end = MIN(range->end, area->end);
    return range;
}

/* Makes the allocator's those parts of the areas that `heaps` cover, if they pass the test. */
static void mark_heaps(struct layout *whole, const struct known_ranges *heaps,
                       bool (*may_hold)(const struct area *area), enum owner owner) {
    struct layout old = *whole;
    whole->items = NULL;
    whole->count = whole->capacity = 0;
    size_t next = 0;
    VEC_EACH (rest, old) {
        while (rest->start < rest->end) {
            struct area area = *rest;
            if (may_hold(&area) && area_clip_to(&area, heaps, &next)) {
                area.use = USE_ALLOCATOR;
                area.owner = owner;
            }
            VEC_PUSH(*whole, area);
            rest->start = area.end;
        }
    }
    VEC_FREE(old);
}

void layout_add_heaps(struct layout *layout, const struct known_ranges *heaps) {
    mark_heaps(layout, heaps, area_may_hold_heaps, OWNER_PROGRAM);
}

static bool is_anonymous(const struct area *area) {
    return area->use != USE_FILE && area->use != USE_TRACER;
}

void layout_give_to_allocator(struct layout *layout, const struct known_ranges *heaps) {
    mark_heaps(layout, heaps, is_anonymous, OWNER_ALLOCATOR);
}

const struct area *layout_area_after(const struct layout *layout, uint64_t address) {
    const struct area *area = layout->items;
    for (size_t left = layout->count; left > 1; left -= left / 2)
        area += area[left / 2 - 1].end <= address ? left / 2 : 0;
    return area + (area->end <= address);
}

void layout_knowledge_release(struct layout_knowledge *knowledge) {
    VEC_FREE(knowledge->owned);
    VEC_FREE(knowledge->direct);
}

void layout_set_heaps(struct layout *layout, const struct known_ranges *heaps) {
    struct layout old = *layout;
    layout->items = NULL;
    layout->count = layout->capacity = 0;
    size_t next = 0;
    VEC_EACH (rest, old) {
        while (rest->start < rest->end) {
            struct area area = *rest;
            if (area_clip_to(&area, heaps, &next))
                area.use = USE_ALLOCATOR;
            else if (area.use == USE_ALLOCATOR && area.owner != OWNER_ALLOCATOR)
                area.use = USE_OTHER;
            VEC_PUSH(*layout, area);
            rest->start = area.end;
        }
    }
    VEC_FREE(old);
}

int known_range_order(const void *left, const void *right) {
    return ORDER(((const struct known_range *)left)->start,
                 ((const struct known_range *)right)->start);
}

int known_range_place(const void *address, const void *range) {
    uint64_t at = *(const uint64_t *)address;
    const struct known_range *known = range;
    return (at >= known->end) - (at < known->start);
}

bool known_ranges_extend_last(struct known_ranges *ranges, struct known_range range) {
    struct known_range *last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;
    if (!last || range.start < last->start || range.start > last->end)
        return false;
    last->end = MAX(last->end, range.end);
    return true;
}

void known_ranges_merge(struct known_ranges *ranges) {
    VEC_SORT(*ranges, known_range_order);
    size_t count = ranges->count;
    ranges->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!known_ranges_extend_last(ranges, ranges->items[i]))
            ranges->items[ranges->count++] = ranges->items[i];
}
