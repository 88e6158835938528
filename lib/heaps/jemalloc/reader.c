/* The heap reader for jemalloc. */
#include "heaps/jemalloc/tables.h"
#include "heaps/slabs/slack.h"

static struct opened_heap *capture(const struct heap_input *input) {
    return slabs_capture(input, jemalloc_read_tables);
}

static const char *cure(struct arena *home, const struct snapshot *snapshot) {
    static const struct slack_cures cures = {
        .for_unreturned = "run it with MALLOC_CONF=dirty_decay_ms:0 (JE_MALLOC_CONF in redis, "
                          "_RJEM_MALLOC_CONF in Rust)",
        .for_cached = "run it with MALLOC_CONF=tcache:false (JE_MALLOC_CONF in redis, "
                      "_RJEM_MALLOC_CONF in Rust)"};
    return slack_cure(home, snapshot, cures);
}

const struct heap_reader jemalloc_reader = {
    .name = "jemalloc",
    .library = "libjemalloc*",
    .capture = capture,
    .open = slabs_open,
    .list = slabs_list,
    .describe = slack_describe,
    .close = slabs_close,
    .adviser = &(const struct heap_adviser){.sum_up = slack_sum_up, .cure = cure},
};
