#include "collector/model/model.h"

struct model *model_new(uint64_t sample_bytes) {
    struct model *model = must_calloc(1, sizeof *model);
    model->heap.sampling.interval_bytes = sample_bytes;
    return model;
}

void model_free(struct model *model) {
    heap_release(&model->heap);
    VEC_FREE(model->modules);
    paths_release(&model->paths);
    source_lines_release(&model->source_lines);
    mappings_release(&model->mappings);
    VEC_FREE(model->libraries.list);
    thread_starts_release(&model->thread_starts);
    named_heaps_release(&model->named_heaps);
    VEC_FREE(model->timeline.points);
    free(model);
}

void model_enter_child(struct model *model) {
    sites_end_all_threads(&model->heap.sites);
    model->heap.clock.boundaries.count = 0; /* its parent's snapshots are not its own */
    heap_enter_child(&model->heap);
}
