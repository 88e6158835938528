#include "scan/analysis.h"

#include "base/text.h"
#include "scan/graph/evidence.h"
#include "scan/graph/reach.h"
#include "scan/naming/holder_tree.h"
#include "scan/naming/object_roots.h"

struct stacks_and_images {
    const struct snapshot *snapshot;
    const struct images *images;
};

static bool is_allocated_by(void *context, uint32_t number, uint64_t address) {
    const struct stacks_and_images *known = context;
    const struct stack *stack = &known->snapshot->stacks.items[number];
    const struct image *image = images_find(known->images, address);
    if (!stack->depth) /* it was not recorded, so anyone may have */
        return true;
    return image &&
           image == images_find_module(
                        known->images,
                        frame_module(known->snapshot, stack_frame(known->snapshot, stack, 0)));
}

static void add_notes(struct snapshot *snapshot, const struct pointer_map *pointers,
                      const struct best_paths *paths) {
    if (snapshot->totals[UNREACHABLE_BLOCKS] && pointers->partly_read_bytes)
        snapshot_add_message(snapshot, NOTE_OTHER,
                             "of %s of shared memory only the resident pages were scanned; a block "
                             "whose only pointer is in the rest counts as lost",
                             text_bytes((int64_t)pointers->partly_read_bytes, false).text);
    if (paths->weakly_held_bytes)
        snapshot_add_message(
            snapshot, NOTE_OTHER,
            "%s in lost cycles is not counted as unreachable, since a weak or stale "
            "pointer still leads there",
            text_bytes(paths->weakly_held_bytes, false).text);
}

static void weigh_evidence(const struct namer *namer, const struct named_root *roots,
                           const struct snapshot *snapshot) {
    uint32_t *variables = must_calloc(namer->graph->roots.count, sizeof *variables);
    for (size_t i = 0; i < namer->graph->roots.count; i++)
        variables[i] = roots[i].holder;
    struct stack_kinds kinds = {0};
    uint32_t *of_stacks = block_types_kinds(namer->types, &kinds.count);
    kinds.of_stacks = of_stacks;
    bool *are_sizes = must_calloc(snapshot->stacks.count, sizeof *are_sizes);
    for (size_t i = 0; i < snapshot->stacks.count; i++)
        are_sizes[i] = !snapshot->stacks.items[i].depth;
    if (snapshot_knows(snapshot, FACT_UNRECORDED_BYTES))
        kinds.are_sizes = are_sizes;
    evidence_weigh(namer->graph, kinds, variables);
    VEC_EACH (root, namer->graph->roots) /* an object's count of references has vouched for it */
        if (objects_shape_of(namer->objects, root->to))
            root->evidence = EVIDENCE_REGULAR;
    free(are_sizes);
    free(of_stacks);
    free(variables);
}

void scan_release(struct scan *scan) {
    graph_release(&scan->graph);
    objects_release(&scan->objects);
    images_close(scan->images);
    kernel_view_release(&scan->view);
    stopped_process_release(&scan->process);
}

/* After a detach the shim stays loaded, and no collector says which memory is its own. */
static void leave_out_shim(const struct images *images, struct stopped_process *process) {
    VEC_EACH (image, images->list)
        if (image->data_start && module_is_shim(&image->module))
            VEC_PUSH(process->stale_words, (struct known_range){image->data_start, image->end});
}

bool analysis_run(struct scan *scan, struct snapshot *snapshot, struct error *err) {
    struct graph *graph = &scan->graph;
    struct stopped_process *process = &scan->process;
    struct images *images = scan->images;
    struct namer namer = {.graph = graph,
                          .process = process,
                          .mappings = &scan->mappings,
                          .images = images,
                          .objects = scan->objects.blocks ? &scan->objects : NULL,
                          .shapes = shapes_new(images->types)};
    namer.types = block_types_new(images, namer.shapes, graph, namer.objects, snapshot);
    leave_out_shim(images, process);
    roots_find(
        graph, process,
        (struct allocator_test){is_allocated_by, &(struct stacks_and_images){snapshot, images}});
    struct named_root *roots = root_names_find(&namer);
    bool ok = graph_add_edges(graph, &process->pointers, &process->layout, namer.objects);
    if (!ok)
        error_format(err, "it has more than the limit of 4 billion pointers");
    if (ok && namer.objects)
        roots = object_roots_settle(&namer, roots);
    graph_drop_addresses(graph);
    if (ok) {
        uint8_t *reaches = reach_count(graph, snapshot);
        weigh_evidence(&namer, roots, snapshot);
        struct best_paths paths = best_paths_find(&namer, roots, reaches);
        free(reaches);
        holder_tree_build(&namer, roots, &paths, snapshot);
        add_notes(snapshot, &process->pointers, &paths);
        best_paths_release(&paths);
    }
    free(roots);
    block_types_free(namer.types);
    shapes_free(namer.shapes);
    return ok;
}
