/* The heap reader for the tcmalloc of gperftools. */
#include "heaps/slabs/slack.h"
#include "heaps/tcmalloc/tables.h"

static struct opened_heap *capture(const struct heap_input *input) {
    return slabs_capture(input, tcmalloc_read_tables);
}

static const char *cure(struct arena *home, const struct snapshot *snapshot) {
    static const struct slack_cures cures = {
        .for_unreturned = "TCMALLOC_AGGRESSIVE_DECOMMIT=true",
        .before_idle = "MallocExtension_MarkThreadIdle() and MallocExtension_ReleaseFreeMemory()"};
    return slack_cure(home, snapshot, cures);
}

const struct heap_reader tcmalloc_reader = {
    .name = "tcmalloc",
    .library = "libtcmalloc*",
    .capture = capture,
    .open = slabs_open,
    .list = slabs_list,
    .describe = slack_describe,
    .close = slabs_close,
    .adviser = &(const struct heap_adviser){.sum_up = slack_sum_up, .cure = cure},
};
