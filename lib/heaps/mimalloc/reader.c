/* The heap reader for mimalloc 2 and 3. */
#include "heaps/mimalloc/tables.h"
#include "heaps/slabs/slack.h"

static struct opened_heap *capture(const struct heap_input *input) {
    return slabs_capture(input, mimalloc_read_tables);
}

static const char *cure(struct arena *home, const struct snapshot *snapshot) {
    static const struct slack_cures cures = {
        .for_unreturned = "MIMALLOC_PURGE_DELAY=0 MIMALLOC_DECOMMIT_DELAY=0 MIMALLOC_ALLOW_THP=0",
        .before_idle = "mi_collect(true)"};
    return slack_cure(home, snapshot, cures);
}

const struct heap_reader mimalloc_reader = {
    .name = "mimalloc",
    .library = "libmimalloc*",
    .capture = capture,
    .open = slabs_open,
    .list = slabs_list,
    .describe = slack_describe,
    .close = slabs_close,
    .adviser = &(const struct heap_adviser){.sum_up = slack_sum_up, .cure = cure},
};
