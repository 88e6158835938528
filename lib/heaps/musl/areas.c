#include "heaps/musl/areas.h"

#include "base/alloc.h"
#include "heaps/musl/groups.h"
#include "remote/remote_memory.h"

static bool may_have_records(const struct area *area) {
    return area->is_writable && !area->is_shared &&
           (area->use == USE_OTHER || area->use == USE_ALLOCATOR);
}

bool musl_area_has_records(const struct remote *remote, const struct area *area) {
    uint64_t head[MUSL_PAGE_HEAD_WORDS];
    if (!may_have_records(area))
        return false;
    struct remote_memory memory = remote_memory_open(remote, 0);
    bool has_records = remote_memory_read_if_written(&memory, area->start, head, sizeof head) &&
                       musl_is_page_of_records(head);
    remote_memory_close(&memory);
    return has_records;
}

static void add_ranges(const struct remote_memory *memory, const struct area *area,
                       struct known_ranges *ranges) {
    uint64_t page[MUSL_PAGE_WORDS], at = area->start;
    for (; at < area->end && remote_memory_read_if_written(memory, at, page, sizeof page) &&
           musl_is_page_of_records(page);
         at += sizeof page) {
        for (size_t i = 0; i < MUSL_RECORDS; i++) {
            struct musl_group group = musl_group_in(page, at, i);
            if (group.address && group.slot_bytes && group.mapped_bytes &&
                group.address % MUSL_PAGE_BYTES == 0)
                VEC_PUSH(*ranges,
                         (struct known_range){group.address, group.address + group.mapped_bytes});
        }
    }
    if (at > area->start)
        VEC_PUSH(*ranges, (struct known_range){area->start, at});
}

void musl_mark_areas(const struct remote *remote, struct layout *layout) {
    struct remote_memory memory = remote_memory_open(remote, 0);
    struct known_ranges ranges = {0};
    VEC_EACH (area, *layout)
        if (may_have_records(area))
            add_ranges(&memory, area, &ranges);
    remote_memory_close(&memory);
    known_ranges_merge(&ranges);
    layout_add_heaps(layout, &ranges);
    VEC_FREE(ranges);
}
