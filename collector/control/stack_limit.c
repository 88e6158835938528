#include "collector/control/stack_limit.h"

#include "collector/model/folding.h"

#include <sys/param.h>

/* What is left for the model beside the readers' tables, which follow the shim's. */
static size_t limit_of_model(const struct collector *collector) {
    size_t whole = collector->process.program.settings.memory_bytes;
    size_t of_readers = 0;
    VEC_EACH (reader, collector->merge.readers)
        of_readers += (*reader)->stacks.count * sizeof *(*reader)->stacks.items +
                      (*reader)->interpreted.steps.count * sizeof(struct interpreted_step);
    return whole - MIN(of_readers, whole / 2);
}

void stack_limit_enforce(struct collector *collector) {
    struct model *model = collector->model;
    size_t limit = limit_of_model(collector);
    if (collector->process.ending != ENDING_NONE || !folding_is_due(model, limit))
        return;
    /* Whatever holds the numbers of stacks must be on its way to the writer first. */
    while (residency_queue_step(&collector->residency))
        process_beat(&collector->process);
    if (model->heap.log) {
        collector_give_directory(collector);
        events_flush(&collector->events);
    }
    uint32_t *numbers = folding_begin(model);
    process_beat(&collector->process);
    VEC_EACH (reader, collector->merge.readers)
        VEC_EACH (stack, (*reader)->stacks)
            numbers[stack->path] = 1;
    struct stable_array old_paths = folding_finish(model, limit, numbers);
    VEC_EACH (reader, collector->merge.readers) {
        interpreted_stacks_forget_last(&(*reader)->interpreted);
        VEC_EACH (stack, (*reader)->stacks)
            stack->path = numbers[stack->path];
    }
    free(numbers);
    writer_retire_paths(collector->writer, old_paths);
}
