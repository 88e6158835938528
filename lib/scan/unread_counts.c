#include "scan/unread_counts.h"

#include "base/index.h"
#include "scan/naming/type_names.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum { KEPT_CLASSES = UNREAD_COUNT_LIMIT / 2, TRIED_TABLES = 1024, TABLE_LIMIT = 1 << 20 };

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

void unread_counts_add(const struct scan *scan, struct snapshot *snapshot) {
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
    for (size_t i = 0, kept = 0; i < counts.list.count && i < TRIED_TABLES && kept < KEPT_CLASSES;
         i++) {
        char *name = images_class_name(scan->images, counts.list.items[i].key);
        if (!name)
            continue;
        struct buffer shown = {0};
        type_name_add_short(&shown, name);
        snapshot_add_unread_count(snapshot,
                                  (struct unread_count){.name = buffer_text(&shown),
                                                        .amount = counts.list.items[i].amount});
        kept++;
        VEC_FREE(shown);
        free(name);
    }
    VEC_FREE(counts.list);
}
