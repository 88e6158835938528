#include "collector/control/leak_scan.h"
#include "base/now.h"
#include "collector/control/process_layout.h"
#include "collector/process/blind_spots.h"
#include "inspect/scan.h"

static bool is_sound(const struct merge *merge, struct error *err) {
    uint32_t blind = blind_spots_hiding_blocks(merge->process, merge->model);
    return !blind ||
           error_set(err,
                     "a block that was not recorded may hold the only pointer to one that was: %s",
                     blind_spots_advice(blind));
}

static struct reach *list_blocks(const struct heap *heap) {
    struct reach *reach = must_calloc(1, sizeof *reach);
    size_t count = 0;
    VEC_EACH (stack, heap->stacks)
        count += (size_t)stack->now.live_blocks;
    VEC_RESERVE(reach->blocks, count);
    struct address_list zones = live_table_zones(&heap->live);
    struct block_list blocks = {0};
    VEC_EACH (zone, zones) {
        heap_list_blocks(heap, *zone, &blocks);
        VEC_EACH (block, blocks)
            VEC_PUSH(reach->blocks,
                     (struct reach_block){block->address, block->size, .stack = block->origin});
    }
    VEC_FREE(zones);
    VEC_FREE(blocks);
    return reach;
}

static bool is_allocated_by(const void *context, uint32_t stack, uint64_t address) {
    const struct model *model = context;
    const struct loaded_module *module = modules_find(&model->modules, address);
    uint32_t path = model->heap.stacks.items[stack].path;
    return module && path >= STACK_FIRST_ID &&
           paths_location(&model->paths, paths_at(&model->paths, path)->location)->file ==
               module->file;
}

static struct reach *copy_pointers(struct leak_scan *scan, const struct merge *merge,
                                   const struct layout *layout, struct error *err) {
    struct scan_input input = {&merge->process->remote, &scan->freeze, layout,
                               .is_allocated_by = is_allocated_by, .context = merge->model};
    VEC_EACH (each, merge->readers) {
        const struct ring_reader *reader = *each;
        if (reader->resizing.address)
            VEC_PUSH(input.moving,
                     (struct moving_block){(int)ring_reader_tid(reader), reader->resizing.address,
                                           reader->resizing.block.size});
        if (reader->exit_caller.stack_pointer)
            VEC_PUSH(input.exiting, (struct exiting_thread){reader->exit_caller.stack_pointer,
                                                            reader->exit_caller.kept_registers,
                                                            KEPT_REGISTER_LIMIT});
    }
    struct reach *reach = list_blocks(&merge->model->heap);
    bool ok = scan_copy_pointers(&input, reach, err);
    VEC_FREE(input.moving);
    VEC_FREE(input.exiting);
    if (!ok)
        reach_free(reach);
    return ok ? reach : NULL;
}

bool leak_scan_step(struct leak_scan *scan, const struct merge *merge, struct scan_result *result) {
    struct error *err = &result->failure;
    result->reach = NULL;
    result->was_tried = true;
    if (!scan->has_stopped_process) {
        scan->start_us = now_us();
        scan->has_stopped_process =
            is_sound(merge, err) && freeze_begin(&scan->freeze, &merge->process->remote, err);
        return !scan->has_stopped_process;
    }
    struct layout layout = process_layout_read(merge);
    if (is_sound(merge, err)) /* the last events, or the layout, may show why not */
        result->reach = copy_pointers(scan, merge, &layout, err);
    VEC_FREE(layout);
    freeze_end(&scan->freeze);
    scan->has_stopped_process = false;
    result->pause_us = now_us() - scan->start_us;
    return true;
}
