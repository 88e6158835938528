#include "collector/output/naming.h"

#include "base/text.h"

#include "collector/output/jit_names.h"
#include "collector/process/blind_spots.h"
#include "formats/snap.h"
#include "snapshot/runtime_heaps.h"
#include "symbols/confined_names.h"
#include "symbols/resolver.h"

#include <string.h>
#include <sys/param.h>

/* What a confined child has found for the new locations of one module, in their order. */
struct batch {
    bool is_tried;
    struct snapshot *found; /* NULL after a failure */
    size_t used;
};

struct naming {
    const struct paths *paths;
    const struct module_files *files;
    uint32_t depth;
    struct snapshot *names;           /* holds the modules, frames and notes */
    VEC(struct resolver *) resolvers; /* by module */
    struct frame_list frames;
    VEC(uint32_t) ends; /* by location: where its frames end */
    uint32_t marks[STACK_FIRST_ID];
    struct jit_names jit;
    struct debug_search search;
    int root_fd;
    struct names source_files;
    VEC(uint8_t) authors;      /* by source file */
    VEC(struct batch) batches; /* by module, during one call of naming_resolve */
};

struct naming *naming_new(const struct program *program, const struct paths *paths) {
    struct naming *naming = must_calloc(1, sizeof *naming);
    *naming = (struct naming){.paths = paths,
                              .files = program->files,
                              .depth = program->settings.depth,
                              .names = snapshot_new()};
    naming->marks[STACK_CUT] = snapshot_add_mark(naming->names, FRAME_CUT);
    naming->marks[STACK_FOLDED] = snapshot_add_mark(naming->names, FRAME_FOLDED);
    naming->marks[STACK_BROKEN] = snapshot_add_mark(naming->names, FRAME_BROKEN);
    return naming;
}

void naming_set_root(struct naming *naming, const struct remote *remote) {
    naming->search = (struct debug_search){.skips_glibc_lines = true};
    naming->root_fd = -1;
    if (*remote->root) {
        naming->search.sysroot = remote->root;
        naming->root_fd = remote->root_fd;
    }
}

/* A large file is only mapped, and may have been rewritten in place since. */
static bool is_rewritten(const struct module_file *known) {
    return known->file.image && known->module.build_id &&
           !elf_file_has_build_id(&known->file, known->module.build_id);
}

static void resolve_here(struct naming *naming, uint32_t module, struct frame place) {
    const struct module_file *known = module_files_at(naming->files, module);
    while (naming->resolvers.count <= module)
        VEC_PUSH(naming->resolvers, NULL);
    struct resolver **resolver = &naming->resolvers.items[module];
    if (!*resolver)
        *resolver = resolver_new(&known->module, &known->file, &naming->search);
    resolver_add_frames(*resolver, naming->names, place, &naming->frames);
}

/* For all of a module's locations from the next one on. */
static struct snapshot *find_confined(struct naming *naming, uint32_t module,
                                      uint32_t location_count) {
    const struct module_file *known = module_files_at(naming->files, module);
    struct confined_names_order order = {.module = &known->module,
                                         .file = &known->file,
                                         .search = &naming->search,
                                         .rights = known->confined_to,
                                         .root_fd = naming->root_fd};
    for (uint32_t id = (uint32_t)naming->ends.count; id < location_count; id++) {
        const struct location *location = paths_location(naming->paths, id);
        if (!location->is_line && location->file == module)
            VEC_PUSH(order.offsets, location->offset);
    }
    struct error err;
    struct snapshot *found = confined_names_find(&order, &err);
    VEC_FREE(order.offsets);
    if (!found) {
        snapshot_add_message(naming->names, NOTE_MISSING_NAMES, "%s lacks names: %s",
                             text_basename(known->module.path), err.text);
        return NULL;
    }
    VEC_EACH (note, found->notes)
        snapshot_add_message(naming->names, NOTE_MISSING_NAMES, "%s", note->text);
    return found;
}

static void resolve_confined(struct naming *naming, uint32_t module, struct frame place,
                             uint32_t location_count) {
    while (naming->batches.count <= module)
        VEC_PUSH(naming->batches, (struct batch){0});
    struct batch *batch = &naming->batches.items[module];
    if (!batch->is_tried)
        *batch = (struct batch){.is_tried = true,
                                .found = find_confined(naming, module, location_count)};
    if (!batch->found)
        return;
    const struct stack *stack = &batch->found->stacks.items[batch->used++];
    for (uint32_t level = 0; level < stack->depth; level++) {
        struct frame frame = *stack_frame(batch->found, stack, level);
        frame.module = place.module;
        frame.flags = place.flags | (frame.flags & FRAME_INLINED);
        VEC_PUSH(naming->frames, snapshot_add_frame(naming->names, frame));
    }
}

static void resolve_in_module(struct naming *naming, const struct location *location,
                              uint32_t location_count) {
    const struct module_file *known = module_files_at(naming->files, location->file);
    struct frame place = {.address = known->module.bias + location->offset,
                          .offset = location->offset,
                          .module = snapshot_add_module(naming->names, known->module),
                          .flags = FRAME_HAS_OFFSET};
    size_t count = naming->frames.count;
    bool is_intact = !is_rewritten(known);
    if (is_intact && known->confined_to)
        resolve_confined(naming, location->file, place, location_count);
    else if (is_intact)
        resolve_here(naming, location->file, place);
    if (naming->frames.count == count)
        VEC_PUSH(naming->frames, snapshot_add_frame(naming->names, place));
}

static uint8_t author_of(struct naming *naming, const struct source_line *line) {
    uint32_t file = names_id(&naming->source_files, &naming->names->arena, text_or(line->file, ""));
    if (file == naming->authors.count)
        VEC_PUSH(naming->authors,
                 (uint8_t)runtimes_find_author(line->language, naming->root_fd, line->file));
    return naming->authors.items[file];
}

static void resolve_next(struct naming *naming, uint32_t location_count) {
    const struct location *location = paths_location(naming->paths, (uint32_t)naming->ends.count);
    if (location->is_line) {
        const struct source_line *line = location->line;
        struct frame frame = {.function = line->function,
                              .file = line->file,
                              .line = line->number,
                              .language = line->language,
                              .author = author_of(naming, line)};
        VEC_PUSH(naming->frames, snapshot_add_frame(naming->names, frame));
    } else if (!location->file) {
        struct frame frame = {.address = location->offset, .language = LANGUAGE_JIT};
        jit_names_ask(&naming->jit, frame.address, (uint32_t)naming->frames.count);
        VEC_PUSH(naming->frames, snapshot_add_frame(naming->names, frame));
    } else {
        resolve_in_module(naming, location, location_count);
    }
    VEC_PUSH(naming->ends, (uint32_t)naming->frames.count);
}

void naming_resolve(struct naming *naming, uint32_t location_count) {
    while (naming->ends.count < location_count)
        resolve_next(naming, location_count);
    VEC_EACH (batch, naming->batches)
        snapshot_free(batch->found);
    naming->batches.count = 0;
}

void naming_work_ahead(struct naming *naming, const struct process *process,
                       uint32_t location_count) {
    while (naming->ends.count < location_count) {
        const struct location *next = paths_location(naming->paths, (uint32_t)naming->ends.count);
        if (!next->is_line && next->file && module_files_at(naming->files, next->file)->confined_to)
            break;
        resolve_next(naming, location_count);
    }
    jit_names_note_time(&naming->jit, process);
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

/* A position on the way from a path's innermost frame outward. */
struct walk {
    uint32_t path;
    uint16_t frames_passed; /* of those at the path's own return address */
    uint16_t steps_left;    /* before the depth limit */
};

/* Where a location's frames start in `naming->frames`. */
static INLINE uint32_t first_frame_of(const struct naming *naming, uint32_t location) {
    return location ? naming->ends.items[location - 1] : 0;
}

static INLINE bool next_frame(const struct named_snapshot *named, struct walk *walk,
                              uint32_t *frame) {
    const struct naming *naming = named->naming;
    if (UNLIKELY(walk->path < STACK_FIRST_ID || !walk->steps_left)) {
        uint32_t ending = walk->path < STACK_FIRST_ID ? walk->path : STACK_CUT;
        walk->path = STACK_WHOLE;
        *frame = naming->marks[ending];
        return ending != STACK_WHOLE;
    }
    const struct path *step = paths_in(named->paths, walk->path);
    uint32_t at = first_frame_of(naming, step->location) + walk->frames_passed++;
    *frame = naming->frames.items[at];
    if (at + 1 == naming->ends.items[step->location] || walk->frames_passed == UINT16_MAX)
        *walk = (struct walk){
            .path = step->caller, .frames_passed = 0, .steps_left = walk->steps_left - 1};
    return true;
}

/* Passes the frames that are part of the call. One of those may name the allocator. */
static struct walk start_walk(const struct named_snapshot *named, uint32_t path,
                              const char **allocator) {
    struct walk walk = {
        .path = path, .frames_passed = 0, .steps_left = (uint16_t)named->naming->depth};
    struct walk ahead = walk;
    for (uint32_t id; next_frame(named, &ahead, &id); walk = ahead) {
        const struct frame *frame = &named->naming->names->frames.items[id];
        if (!is_part_of_call(frame))
            break;
        if (*allocator && frame->symbols && text_starts(frame->symbols, "_Zn"))
            *allocator = frame->symbols;
    }
    return walk;
}

/* Stacks come in the order in which they appeared, so each shares most of its callers with the one
 * before. Only the rest is looked up. Empty when zeroed. */
struct speller {
    /* The last path's callers, outermost first, each with the number of frames so far. */
    VEC(struct level { uint32_t path, end; }) levels;
    VEC(uint32_t) fresh;
    /* Their frames, innermost first. They end at `capacity`, and one more slot follows. */
    uint32_t *frames;
    size_t capacity;
    uint32_t *marked,
        covered; /* where the last stack's mark is, and the frame that belongs there */
};

/* Keeps the outermost `count` frames. */
static NOINLINE void make_room(struct speller *speller, size_t count, size_t wanted) {
    size_t capacity = 2 * wanted + 256;
    uint32_t *frames = must_calloc(capacity + 1, sizeof *frames);
    if (count)
        memcpy(frames + capacity - count, speller->frames + speller->capacity - count,
               count * sizeof *frames);
    free(speller->frames);
    speller->frames = frames;
    speller->capacity = capacity;
}

static void move_to(struct speller *speller, const struct named_snapshot *named, uint32_t path) {
    const struct naming *naming = named->naming;
    size_t kept = speller->levels.count;
    for (;; path = paths_in(named->paths, path)->caller) { /* a caller has the lower number */
        while (kept && speller->levels.items[kept - 1].path > path)
            kept--;
        if (kept && speller->levels.items[kept - 1].path == path)
            break;
        if (path < STACK_FIRST_ID) { /* the first level is how the path ends */
            VEC_RESERVE(speller->levels, 1);
            speller->levels.items[0] = (struct level){path, 0};
            kept = 1;
            break;
        }
        VEC_PUSH(speller->fresh, path);
    }
    speller->levels.count = kept;
    for (size_t count = speller->levels.items[kept - 1].end; speller->fresh.count;) {
        path = speller->fresh.items[--speller->fresh.count];
        uint32_t location = paths_in(named->paths, path)->location;
        uint32_t first = first_frame_of(naming, location), at = naming->ends.items[location];
        if (count + at - first > speller->capacity)
            make_room(speller, count, count + at - first);
        while (at > first)
            speller->frames[speller->capacity - ++count] = naming->frames.items[--at];
        VEC_PUSH(speller->levels, (struct level){path, (uint32_t)count});
    }
}

/* The stack's frames last until the next call. */
static void spell(struct speller *speller, const struct named_snapshot *named, uint32_t path,
                  struct stack *stack) {
    if (speller->marked)
        *speller->marked = speller->covered;
    else
        make_room(speller, 0, 0);
    struct walk walk = start_walk(named, path, &stack->allocator);
    move_to(speller, named, walk.path);
    size_t steps = speller->levels.count - 1;
    size_t beyond_depth = steps > walk.steps_left ? steps - walk.steps_left : 0;
    size_t end = speller->levels.items[steps].end - walk.frames_passed;
    size_t count = end - speller->levels.items[beyond_depth].end;
    bool is_cut = beyond_depth || count > STACK_DEPTH_LIMIT / 2;
    uint32_t ending = is_cut ? STACK_CUT : speller->levels.items[0].path;
    count = MIN(count, STACK_DEPTH_LIMIT / 2);
    stack->frames = speller->frames + speller->capacity - end;
    stack->depth = (uint32_t)count + (ending != STACK_WHOLE);
    speller->marked = stack->frames + count;
    speller->covered = *speller->marked;
    *speller->marked = named->naming->marks[ending];
}

static void speller_release(struct speller *speller) {
    VEC_FREE(speller->levels);
    VEC_FREE(speller->fresh);
    free(speller->frames);
}

static void fill(const struct naming *naming, const struct capture *capture,
                 struct snapshot *snapshot, const struct stack_set *stacks) {
    const struct named_snapshot named = {
        .naming = naming, .paths = &capture->paths, .snapshot = snapshot, .stacks = stacks};
    struct speller speller = {0};
    for (size_t i = 0; i < snapshot->stacks.count; i++) {
        struct stack *stack = &snapshot->stacks.items[i];
        spell(&speller, &named, stacks->paths.items[i], stack);
        stack->frames =
            arena_copy(&snapshot->arena, stack->frames, stack->depth * sizeof *stack->frames);
    }
    speller_release(&speller);
    VEC_EACH (module, naming->names->modules)
        VEC_PUSH(snapshot->modules, *module);
    VEC_EACH (frame, naming->names->frames)
        VEC_PUSH(snapshot->frames, *frame);
    VEC_EACH (note, naming->names->notes)
        VEC_PUSH(snapshot->notes, *note);
    snapshot_sum(snapshot);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        snapshot->totals[figure] += stacks->packed_totals[figure];
    blind_spots_add_named(snapshot);
    runtime_heaps_measure(snapshot);
}

void naming_fill(struct naming *naming, const struct process *process, struct capture *capture) {
    bool has_perf_map = jit_names_update(&naming->jit, process, naming->names, &naming->frames);
    fill(naming, capture, capture->now, &capture->now_stacks);
    runtimes_add_jit_note(&process->program.runtimes, has_perf_map, capture->now);
    if (capture->peak)
        fill(naming, capture, capture->peak, &capture->peak_stacks);
}

void naming_encode(const struct named_snapshot *named, struct buffer *out) {
    struct snap_writer *writer = snap_writer_new(named->snapshot, named->stacks->packed_count, out);
    struct stack_set_reader reader = stack_set_open(named->stacks);
    struct speller speller = {0};
    while (stack_set_next(&reader)) {
        spell(&speller, named, reader.entry.path, &reader.entry.stack);
        snap_writer_add(writer, &reader.entry.stack);
    }
    snap_writer_finish(writer);
    VEC_FREE(reader.entry.cohorts);
    speller_release(&speller);
}

/* As stack_depth_to_main, it leaves out the few frames that call main. */
static bool next_frame_until_main(const void *named, uint64_t *position, uint32_t *frame) {
    const struct snapshot *names = ((const struct named_snapshot *)named)->naming->names;
    struct walk walk;
    memcpy(&walk, position, sizeof walk);
    bool has_frame = next_frame(named, &walk, frame);
    if (has_frame && names->frames.items[*frame].flags & FRAME_MAIN) {
        struct walk ahead = walk;
        uint32_t callers = 0, unused;
        while (callers < STARTUP_FRAME_LIMIT && next_frame(named, &ahead, &unused))
            callers++;
        if (callers < STARTUP_FRAME_LIMIT)
            walk = ahead;
    }
    memcpy(position, &walk, sizeof walk);
    return has_frame;
}

static void add_to_tree(struct call_tree *tree, const struct named_snapshot *named, uint32_t path,
                        int64_t bytes) {
    if (!bytes)
        return;
    struct walk walk = start_walk(named, path, &(const char *){NULL});
    uint64_t position;
    _Static_assert(sizeof walk == sizeof position, "a walk is a call tree's position");
    memcpy(&position, &walk, sizeof position);
    call_tree_add(tree, position, bytes);
}

struct call_tree *naming_call_tree(const struct named_snapshot *named, struct arena *home) {
    const struct snapshot *snapshot = named->snapshot;
    size_t most = snapshot->stacks.count + named->stacks->packed_count;
    struct call_tree *tree = call_tree_of_walks(
        home, snapshot, most, (struct frame_walker){next_frame_until_main, named});
    for (size_t i = 0; i < snapshot->stacks.count; i++)
        add_to_tree(tree, named, named->stacks->paths.items[i],
                    snapshot->stacks.items[i].figures[LIVE_BYTES]);
    struct stack_set_reader reader = stack_set_open(named->stacks);
    while (stack_set_next(&reader))
        add_to_tree(tree, named, reader.entry.path, reader.entry.stack.figures[LIVE_BYTES]);
    VEC_FREE(reader.entry.cohorts);
    return tree;
}
