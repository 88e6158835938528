#include "collector/output/naming.h"

#include "base/text.h"

#include "collector/process/blind_spots.h"
#include "symbols/resolver.h"

struct naming {
    const struct paths *paths;
    const struct module_files *files;
    uint32_t depth;
    struct snapshot *names;           /* holds the modules, frames and notes */
    VEC(struct resolver *) resolvers; /* by module */
    struct frame_list frames;
    VEC(uint32_t) ends; /* by location: where its frames end */
    uint32_t marks[STACK_FIRST_ID];
};

struct naming *naming_new(const struct program *program, const struct paths *paths) {
    struct naming *naming = must_calloc(1, sizeof *naming);
    *naming = (struct naming){paths, program->files, program->settings.depth, snapshot_new()};
    naming->marks[STACK_CUT] = snapshot_add_mark(naming->names, FRAME_CUT);
    naming->marks[STACK_BROKEN] = snapshot_add_mark(naming->names, FRAME_BROKEN);
    return naming;
}

static struct resolver *resolver_for(struct naming *naming, uint32_t module) {
    static const struct debug_search usual_places = {.skips_glibc_lines = true};
    static const struct elf_file none;
    while (naming->resolvers.count <= module)
        VEC_PUSH(naming->resolvers, NULL);
    const struct module_file *known = module_files_at(naming->files, module);
    /* A large file is only mapped, and may have been rewritten in place since. */
    bool is_intact =
        !known->module.build_id || elf_file_has_build_id(&known->file, known->module.build_id);
    if (!is_intact && known->file.image)
        return NULL;
    if (!naming->resolvers.items[module])
        naming->resolvers.items[module] =
            resolver_new(&known->module, is_intact ? &known->file : &none, &usual_places);
    return naming->resolvers.items[module];
}

static void resolve_next(struct naming *naming) {
    const struct location *location = paths_location(naming->paths, (uint32_t)naming->ends.count);
    struct frame frame = {.address = location->offset};
    struct resolver *resolver = NULL;
    if (location->file) {
        const struct module *module = &module_files_at(naming->files, location->file)->module;
        frame = (struct frame){.address = module->bias + location->offset,
                               .offset = location->offset,
                               .module = snapshot_add_module(naming->names, *module),
                               .flags = FRAME_HAS_OFFSET};
        resolver = resolver_for(naming, location->file);
    }
    if (resolver)
        resolver_add_frames(resolver, naming->names, frame, &naming->frames);
    else
        VEC_PUSH(naming->frames, snapshot_add_frame(naming->names, frame));
    VEC_PUSH(naming->ends, (uint32_t)naming->frames.count);
}

void naming_resolve(struct naming *naming, uint32_t location_count) {
    while (naming->ends.count < location_count)
        resolve_next(naming);
}

/* A stack starts at the allocator's caller. But operator new is on top of it if the program has its
 * own, or if the C++ runtime's called malloc again after a failure; and so are the inlined
 * functions of mtrace.h. */
static bool is_part_of_call(const struct frame *frame) {
    return frame->function &&
           (text_starts(frame->function, "operator new(") ||
            text_starts(frame->function, "operator new[](") ||
            (frame->flags & FRAME_INLINED && text_starts(frame->function, "mtrace_")));
}

static void fill_stack(struct naming *naming, struct snapshot *snapshot, struct stack *stack,
                       uint32_t path, struct frame_list *list) {
    list->count = 0;
    for (uint32_t left = naming->depth;
         left && path >= STACK_FIRST_ID && list->count < STACK_DEPTH_LIMIT / 2; left--) {
        const struct path *step = paths_at(naming->paths, path);
        for (uint32_t i = step->location ? naming->ends.items[step->location - 1] : 0;
             i < naming->ends.items[step->location]; i++) {
            const struct frame *frame = &naming->names->frames.items[naming->frames.items[i]];
            if (list->count || !is_part_of_call(frame))
                VEC_PUSH(*list, naming->frames.items[i]);
            else if (stack->allocator && frame->symbols && text_starts(frame->symbols, "_Zn"))
                stack->allocator = frame->symbols;
        }
        path = step->caller;
    }
    if (path != STACK_WHOLE)
        VEC_PUSH(*list, naming->marks[path == STACK_BROKEN ? STACK_BROKEN : STACK_CUT]);
    stack->frames = arena_copy(&snapshot->arena, list->items, list->count * sizeof *list->items);
    stack->depth = (uint32_t)list->count;
}

static void share_names(struct snapshot *snapshot, const struct snapshot *names) {
    VEC_EACH (module, names->modules)
        VEC_PUSH(snapshot->modules, *module);
    VEC_EACH (frame, names->frames)
        VEC_PUSH(snapshot->frames, *frame);
    VEC_EACH (note, names->notes)
        VEC_PUSH(snapshot->notes, *note);
    snapshot_sum(snapshot);
    blind_spots_add_named(snapshot);
}

void naming_fill(struct naming *naming, struct capture *capture) {
    struct snapshot *now = capture->now, *peak = capture->peak;
    struct frame_list list = {0};
    for (size_t i = 0; i < now->stacks.count; i++)
        fill_stack(naming, now, &now->stacks.items[i], capture->paths[i], &list);
    VEC_FREE(list);
    share_names(now, naming->names);
    if (!peak)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < peak->stacks.count; i++) {
        struct stack stack = peak->stacks.items[i];
        stack.frames = now->stacks.items[i].frames;
        stack.depth = now->stacks.items[i].depth;
        stack.allocator = now->stacks.items[i].allocator;
        if (stack.figures[ALLOCATED_BLOCKS] || stack.figures[MAPPED_BYTES] ||
            stack.figures[NAMED_BLOCKS])
            peak->stacks.items[kept++] = stack;
    }
    peak->stacks.count = kept;
    share_names(peak, naming->names);
}
