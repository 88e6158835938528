#include "scan/naming/cycle_names.h"

#include "base/text.h"
#include "snapshot/holders.h"

enum { CYCLE_STEP_LIMIT = 6 };

static const char *step_of(const struct namer *namer, const struct best_paths *paths,
                           uint32_t block) {
    return shapes_text(namer->shapes,
                       block_types_looks(namer->types, block, paths->shapes[block]).step);
}

/* A block with a step is better than one without; then the larger; then the first by name. */
static bool is_better_leader(const struct namer *namer, const struct best_paths *paths,
                             uint32_t block, uint32_t best) {
    const struct graph_block *blocks = namer->graph->blocks.items;
    const char *step = step_of(namer, paths, block);
    const char *best_step = step_of(namer, paths, best);
    bool has_step = *step, best_has_step = *best_step;
    if (has_step != best_has_step)
        return has_step;
    if (blocks[block].size != blocks[best].size)
        return blocks[block].size > blocks[best].size;
    return strcmp(step, best_step) < 0;
}

uint32_t cycle_choose_leader(const struct namer *namer, const struct best_paths *paths,
                             const uint32_t *members, size_t count) {
    uint32_t best = members[0];
    for (size_t i = 1; i < count; i++)
        if (is_better_leader(namer, paths, members[i], best))
            best = members[i];
    return best;
}

/* The distinct steps of a cycle, backwards: from the link that closes it to its leader. */
struct cycle_steps {
    struct cycle_step {
        const char *step, *label;
    } items[CYCLE_STEP_LIMIT];
    size_t count;
    bool is_cut; /* there were more */
};

static struct cycle_steps list_cycle_steps(const struct namer *namer,
                                           const struct best_paths *paths,
                                           struct closing_link closing) {
    struct cycle_steps steps = {0};
    for (uint32_t block = closing.from, label = closing.label; !(block & PARENT_IS_ROOT);
         label = paths->labels[block], block = paths->parents[block]) {
        const char *step = step_of(namer, paths, block);
        const char *field = shapes_text(namer->shapes, label);
        bool is_known = !*step;
        for (size_t i = 0; i < steps.count; i++)
            is_known |= steps.items[i].step == step && (steps.items[i].label == field || !*field);
        if (is_known)
            continue;
        if (steps.count == CYCLE_STEP_LIMIT)
            steps.is_cut = true;
        else
            steps.items[steps.count++] = (struct cycle_step){step, field};
    }
    return steps;
}

static struct cycle_step step_after_leader(const struct cycle_steps *steps, size_t distance) {
    return steps->items[steps->count - 1 - distance % steps->count];
}

/* How far after the leader the name starts. Among steps of the leader's kind, the same one must
 * always come first. */
static size_t choose_first_step(const struct cycle_steps *steps) {
    size_t first = 0;
    for (size_t i = 1; i < steps->count && !steps->is_cut; i++) {
        struct cycle_step other = step_after_leader(steps, i);
        if (other.step == step_after_leader(steps, 0).step &&
            strcmp(other.label, step_after_leader(steps, first).label) < 0)
            first = i;
    }
    return first;
}

uint32_t cycle_add_holder(const struct namer *namer, const struct best_paths *paths,
                          struct closing_link closing) {
    struct cycle_steps steps = list_cycle_steps(namer, paths, closing);
    struct buffer name = {0};
    if (steps.is_cut)
        buffer_add_text(&name, SKIPPED_STEPS " -> ");
    size_t start = choose_first_step(&steps);
    for (size_t i = 0; i < steps.count; i++) {
        struct cycle_step next = step_after_leader(&steps, start + i);
        buffer_printf(&name, "%s%s -> ", next.step, next.label);
    }
    const char *last = step_of(namer, paths, closing.leader);
    buffer_add_text(&name, *last ? last : "the library's blocks");
    uint32_t holder = holder_add(namer->images->names,
                                 (struct holder){.kind = ROOT_CYCLE, .name = buffer_text(&name)});
    VEC_FREE(name);
    return holder;
}
