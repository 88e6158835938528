#include "scan/unread_counts.h"

#include "base/index.h"
#include "base/maps.h"
#include "scan/naming/type_names.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum { KEPT_OF_A_KIND = UNREAD_COUNT_LIMIT / 2, TRIED_TABLES = 1024, TABLE_LIMIT = 1 << 20 };

struct count {
    uint64_t key;
    int64_t amount;
};

/* Empty when zeroed. */
struct counts {
    VEC(struct count) list;
    struct index index;
};

static void add_to(struct counts *counts, uint64_t key, int64_t amount) {
    INDEX_EACH (id, &counts->index, hash_mix(0, key)) {
        if (id < counts->list.count && counts->list.items[id].key == key) {
            counts->list.items[id].amount += amount;
            return;
        }
    }
    index_add(&counts->index, hash_mix(0, key), (uint32_t)counts->list.count);
    VEC_PUSH(counts->list, (struct count){key, amount});
}

static int largest_first(const void *left, const void *right) {
    const struct count *a = left, *b = right;
    if (a->amount != b->amount)
        return ORDER(b->amount, a->amount);
    return ORDER(a->key, b->key);
}

/* Nothing can be added after this. */
static void rank(struct counts *counts) {
    index_release(&counts->index);
    VEC_SORT(counts->list, largest_first);
}

static int64_t resident_bytes(const struct remote *remote, const struct mapping *mapping) {
    uint64_t entries[512];
    uint64_t page = (uint64_t)getpagesize();
    uint64_t end = remote_end_of_data(remote, mapping->start, mapping->end);
    int64_t bytes = 0;
    if (!mapping->is_readable || end - mapping->start > LARGEST_AREA_BYTES)
        return 0;
    for (uint64_t at = mapping->start; at < end; at += COUNT_OF(entries) * page) {
        size_t pages_left = (end - at) / page;
        size_t count = MIN(pages_left, COUNT_OF(entries));
        if (!remote_read_pagemap(remote, at, entries, count))
            break;
        for (size_t i = 0; i < count; i++)
            if (entries[i] & PAGE_PRESENT)
                bytes += (int64_t)page;
    }
    return bytes;
}

/* A nameless one goes by its end, which stays as the kernel merges new ones into it from below. */
static void add_mappings(const struct remote *remote, struct snapshot *snapshot) {
    struct arena arena = {0};
    struct names names = {0};
    struct counts counts = {0};
    struct maps maps = maps_open(remote->maps_fd);
    for (struct mapping mapping; maps_next(&maps, &mapping);) {
        const char *name = mapping.path;
        if (!*name)
            name = arena_printf(&arena, "anonymous, below 0x%" PRIx64, mapping.end);
        add_to(&counts, names_id(&names, &arena, name), resident_bytes(remote, &mapping));
    }
    maps_close(&maps);
    rank(&counts);
    for (size_t i = 0; i < counts.list.count && i < KEPT_OF_A_KIND && counts.list.items[i].amount;
         i++)
        snapshot_add_unread_count(
            snapshot,
            (struct unread_count){.kind = UNREAD_MAPPING,
                                  .name = names_text(&names, (uint32_t)counts.list.items[i].key),
                                  .amount = counts.list.items[i].amount});
    VEC_FREE(counts.list);
    names_release(&names);
    arena_release(&arena);
}

static void add_vtables(const struct scan *scan, struct snapshot *snapshot) {
    struct counts counts = {0};
    VEC_EACH (area, scan->process.layout) {
        if (area->use != USE_OTHER && area->use != USE_DIRECT)
            continue;
        for (struct pointer_cursor at = pointer_map_seek(&scan->process.pointers, area->start);
             pointer_cursor_next(&at) && at.address < area->end && counts.list.count < TABLE_LIMIT;)
            if (!(at.value % 8) && images_find(scan->images, at.value))
                add_to(&counts, at.value, 1);
    }
    rank(&counts);
    for (size_t i = 0, kept = 0; i < counts.list.count && i < TRIED_TABLES && kept < KEPT_OF_A_KIND;
         i++) {
        char *name = images_class_name(scan->images, counts.list.items[i].key);
        if (!name)
            continue;
        struct buffer shown = {0};
        type_name_add_short(&shown, name);
        snapshot_add_unread_count(snapshot,
                                  (struct unread_count){.kind = UNREAD_VTABLE,
                                                        .name = buffer_text(&shown),
                                                        .amount = counts.list.items[i].amount});
        kept++;
        VEC_FREE(shown);
        free(name);
    }
    VEC_FREE(counts.list);
}

void unread_counts_add(const struct scan *scan, struct snapshot *snapshot) {
    add_mappings(scan->remote, snapshot);
    add_vtables(scan, snapshot);
}
