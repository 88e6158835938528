/* The heap reader for jemalloc. */
#include "base/text.h"
#include "heaps/jemalloc/tables.h"
#include "heaps/slabs/slack.h"

static struct opened_heap *capture(const struct heap_input *input) {
    return slabs_capture(input, jemalloc_read_tables);
}

static const char *cure(struct arena *home, const struct snapshot *snapshot) {
    const char *prefix = text_or(snapshot->texts[TEXT_ALLOCATOR_PREFIX], "");
    return slack_cure(
        home, snapshot,
        (struct slack_cures){
            .for_unreturned = arena_printf(home, "%sMALLOC_CONF=dirty_decay_ms:0", prefix),
            .for_cached = arena_printf(home, "%sMALLOC_CONF=tcache:false", prefix)});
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
