/* A path is chosen by narrowing a span of the stack's levels, which count from the innermost frame:
 *
 *     xmalloc  vector::push_back  add_item  std::for_each  main  __libc_start_main
 *     wrapper  library            first     left out       last  start-up
 *
 * The span loses the start-up frames at its outer end, and the allocator's frames and its wrappers
 * at its inner end. The frames that remain are then converted, and added for as long as they fit.
 * Many stacks share a frame, so all that depends on the frame alone is worked out only once. */
#include "report/analysis/path_builder.h"

#include "base/libc_files.h"
#include "base/text.h"
#include "report/analysis/pools.h"
#include "snapshot/function_names.h"
#include "snapshot/languages.h"
#include "snapshot/memory_groups.h"

#include <string.h>
#include <sys/param.h>

enum { ALLOCATOR_DEPTH_LIMIT = 64, SEPARATOR_COLUMNS = 3, FRAMES_BEFORE_A_GAP = 2 };

/* A frame as a path shows it. */
struct conversion {
    uint32_t frame;   /* its number in `to`, plus 1; 0 until it is needed */
    uint32_t columns; /* with a separator; 0 if the view has no width */
};

/* What the view makes of one original frame. */
struct treatment {
    bool is_known;
    bool is_inlined, is_of_language;
    uint8_t role, kinds, author;
    struct conversion as_first, as_caller;
};

struct path_builder {
    const struct snapshot *from;
    const struct view *view;
    struct snapshot *to;
    struct treatment *treatments; /* by frame of `from` */
    bool *modules_with_lines;     /* by module of `from`, from 1 */
    bool simplifies_languages;    /* the view simplifies, and some frame is of a language */
    uint32_t *shared_callers;     /* by stack of `from`: see pools.h; or NULL */
    struct missing_names missing;
    VEC(uint32_t) path;
    struct buffer text;
};

/* The levels of a stack from `start` up to, but not including, `end`. */
struct span {
    const struct stack *stack;
    uint32_t start, end;
};

struct path_builder *path_builder_new(const struct snapshot *from, const struct view *view,
                                      struct snapshot *to) {
    struct path_builder *builder = must_calloc(1, sizeof *builder);
    *builder = (struct path_builder){
        .from = from,
        .view = view,
        .to = to,
        .treatments = must_calloc(from->frames.count, sizeof(struct treatment)),
        .modules_with_lines = must_calloc(from->modules.count + 1, sizeof(bool)),
    };
    VEC_EACH (frame, from->frames) {
        /* Rust's library has lines even where the program has none. */
        if (frame->file && !text_starts(frame->file, "/rustc/"))
            builder->modules_with_lines[frame->module] = true;
        if (view->simplifies && frame_is_of_language(frame))
            builder->simplifies_languages = true;
    }
    if (view->looks_past_pools)
        builder->shared_callers = pools_find_shared_callers(from, view->metric);
    return builder;
}

void path_builder_free(struct path_builder *builder) {
    free(builder->treatments);
    free(builder->shared_callers);
    free(builder->modules_with_lines);
    VEC_FREE(builder->path);
    VEC_FREE(builder->text);
    free(builder);
}

/* Whether a row stands for the function, file or module of a path's first frame. */
static bool is_flat(const struct view *view) {
    return view->grouping != BY_STACK && !grouping_needs_scan(view->grouping);
}

static struct treatment treatment_of(const struct path_builder *builder,
                                     const struct frame *frame) {
    struct treatment treatment = {
        .is_known = true,
        .is_inlined = frame->flags & FRAME_INLINED,
        .is_of_language = frame_is_of_language(frame),
        .role = ROLE_OWN,
        .kinds = (uint8_t)filter_kinds_matching(&builder->view->filter, builder->from, frame),
        .author = AUTHOR_RUNTIME,
    };
    if (builder->view->simplifies)
        treatment.role = frame_role(builder->from, frame);
    if (builder->simplifies_languages && treatment.role == ROLE_OWN)
        treatment.author = frame_author(builder->from, frame);
    return treatment;
}

static inline struct treatment *treat(struct path_builder *builder, uint32_t id) {
    struct treatment *treatment = &builder->treatments[id];
    if (__builtin_expect(!treatment->is_known, 0))
        *treatment = treatment_of(builder, &builder->from->frames.items[id]);
    return treatment;
}

unsigned path_builder_kinds_matching(struct path_builder *builder, const struct stack *stack) {
    if (!builder->view->filter.kinds)
        return 0;
    unsigned kinds = 0;
    for (uint32_t level = 0; level < stack->depth; level++)
        kinds |= treat(builder, stack->frames[level])->kinds;
    return kinds;
}

bool path_builder_any_frame_matches(struct path_builder *builder, enum pattern_kind kind) {
    for (uint32_t id = 0; id < builder->from->frames.count; id++)
        if (treat(builder, id)->kinds & 1U << kind)
            return true;
    return false;
}

/* The frame that stands for all those of its function, file or module. */
static struct frame group_of(const struct path_builder *builder, struct frame frame) {
    if (builder->view->grouping == BY_FUNCTION)
        return (struct frame){.function = frame.function,
                              .shared_with = frame.shared_with,
                              .module = frame.function ? 0 : frame.module};
    if (builder->view->grouping == BY_FILE && frame.file)
        return (struct frame){.function = frame.file, .file = frame.file};
    if (builder->view->grouping == BY_FILE)
        return (struct frame){.module = frame.module};
    const struct module *module = frame_module(builder->from, &frame);
    if (module)
        return (struct frame){.function = text_basename(module->path), .module = frame.module};
    return (struct frame){.function = text_or(frame_language(&frame), "(module not recorded)")};
}

/* Keeps only what people read of a named frame, so that frames that read the same are the same. */
static struct frame without_address(const struct view *view, struct frame frame, bool is_first) {
    struct frame merged = {
        .function = frame.function, .shared_with = frame.shared_with, .language = frame.language};
    /* In an interpreter the line that keeps an object is often in a caller, as in a traceback. */
    if (!is_first && view->merges_caller_lines && !frame_is_interpreted(&frame) &&
        frame.language != LANGUAGE_GO)
        return merged;
    merged.file = frame.file;
    merged.line = frame.line;
    if (!frame.file)
        merged.module = frame.module;
    return merged;
}

/* The result's name may be in `builder->text`. */
static struct frame frame_shown(struct path_builder *builder, struct frame frame, bool is_first) {
    const struct view *view = builder->view;
    if (frame.flags & FRAME_MARKS)
        return frame;
    if (view->simplifies && frame.function && !frame.language) {
        builder->text.count = 0;
        name_add_short(&builder->text, frame.function);
        frame.function = buffer_text(&builder->text);
    }
    if (is_flat(view))
        return group_of(builder, frame);
    if (view->merges_addresses && frame.function)
        return without_address(view, frame, is_first);
    return frame;
}

static bool is_of_the_system(const struct module *module) {
    return module_is_of_libc(module) || text_starts(module->path, "/lib") ||
           (text_starts(module->path, "/usr/") && !text_starts(module->path, "/usr/local/"));
}

static void note_missing_names(struct path_builder *builder, const struct frame *frame) {
    const struct module *module = frame_module(builder->from, frame);
    if (!module || !(frame->flags & FRAME_HAS_OFFSET))
        return;
    builder->missing.has_unnamed_frames |= !frame->function;
    if (frame->function && !frame->file && !is_of_the_system(module) &&
        !builder->modules_with_lines[frame->module])
        builder->missing.module_without_lines =
            snapshot_intern(builder->to, text_basename(module->path));
}

struct missing_names path_builder_missing_names(const struct path_builder *builder) {
    return builder->missing;
}

static struct conversion convert(struct path_builder *builder, uint32_t id, bool is_first) {
    const struct frame *original = &builder->from->frames.items[id];
    if (is_first)
        note_missing_names(builder, original);
    struct snapshot *to = builder->to;
    uint32_t converted =
        snapshot_import_frame(to, builder->from, frame_shown(builder, *original, is_first));
    struct conversion conversion = {.frame = converted + 1};
    if (builder->view->path_columns) {
        builder->text.count = 0;
        frame_add_text(&builder->text, to, &to->frames.items[converted]);
        conversion.columns = (uint32_t)text_width(buffer_text(&builder->text)) + SEPARATOR_COLUMNS;
    }
    return conversion;
}

/* Takes the frame's columns from `*room`. False if it does not fit; a first frame always does. */
static bool add_frame(struct path_builder *builder, uint32_t id, size_t *room) {
    struct treatment *treatment = treat(builder, id);
    bool is_first = !builder->path.count;
    struct conversion *conversion = is_first ? &treatment->as_first : &treatment->as_caller;
    if (!conversion->frame)
        *conversion = convert(builder, id, is_first);
    if (conversion->columns > *room && !is_first)
        return false;
    *room -= MIN(conversion->columns, *room);
    VEC_PUSH(builder->path, conversion->frame - 1);
    return true;
}

static bool is_mark(const struct path_builder *builder, const struct stack *stack, uint32_t level) {
    return stack_frame(builder->from, stack, level)->flags & FRAME_MARKS;
}

static uint32_t depth_without_startup(struct path_builder *builder, const struct stack *stack) {
    uint32_t depth = stack_depth_to_main(builder->from, stack);
    while (depth > 1 && treat(builder, stack->frames[depth - 1])->role == ROLE_STARTUP)
        depth--;
    return depth;
}

/* Whatever an allocator that the user has named calls is part of it. */
static uint32_t skip_named_allocators(struct path_builder *builder, struct span span) {
    uint32_t start = span.start;
    for (uint32_t level = span.start; level + 1 < span.end; level++)
        if (treat(builder, span.stack->frames[level])->kinds & 1U << PATTERN_ALLOCATOR)
            start = level + 1;
    return start;
}

/* An allocator gets its mappings from deep inside itself, and reports its calls from there. */
static bool starts_inside_allocator(const struct path_builder *builder, struct span span) {
    if (builder->view->metric == MAPPED_BYTES)
        return true;
    if (figure_is_of_pages(builder->view->metric) && memory_kind_of(span.stack) == MEMORY_MAPPINGS)
        return true;
    if (!span.end)
        return false;
    const char *innermost = stack_frame(builder->from, span.stack, 0)->function;
    return innermost && strstr(innermost, "hook_invoke_");
}

/* Gives the level of the allocator's entry, which is taken to be the outermost wrapper. */
static uint32_t skip_allocator_insides(struct path_builder *builder, struct span span) {
    uint32_t start = span.start;
    for (uint32_t level = span.start; level + 1 < span.end && level < ALLOCATOR_DEPTH_LIMIT;
         level++)
        if (treat(builder, span.stack->frames[level])->role == ROLE_WRAPPER)
            start = level;
    return start;
}

static bool is_in_libc(const struct path_builder *builder, const struct stack *stack,
                       uint32_t level) {
    const struct module *module =
        frame_module(builder->from, stack_frame(builder->from, stack, level));
    return module && module_is_of_libc(module);
}

/* The loader allocates a dozen frames below a call of dlopen, and for each new thread. */
static uint32_t skip_loader(const struct path_builder *builder, struct span span) {
    uint32_t level = span.start;
    bool has_loader = false;
    for (; level < span.end && is_in_libc(builder, span.stack, level); level++)
        has_loader |= glibc_file_is_loader(
            frame_module(builder->from, stack_frame(builder->from, span.stack, level))->path);
    if (!has_loader || level == span.end || is_mark(builder, span.stack, level))
        return span.start;
    return level;
}

/* The levels that are neither the allocator's nor start-up code. */
static struct span program_span(struct path_builder *builder, const struct stack *stack) {
    const struct view *view = builder->view;
    struct span span = {.stack = stack, .end = stack->depth};
    if (view->simplifies)
        span.end = depth_without_startup(builder, stack);
    if (view->filter.kinds & 1U << PATTERN_ALLOCATOR)
        span.start = skip_named_allocators(builder, span);
    if (view->simplifies && starts_inside_allocator(builder, span))
        span.start = skip_allocator_insides(builder, span);
    if (view->simplifies)
        span.start = skip_loader(builder, span);
    return span;
}

/* Whose frames the path shows; AUTHOR_RUNTIME, and so all, if none is of a language. */
static enum frame_author author_shown(struct path_builder *builder, struct span span) {
    /* By module, it is the native library that is asked for. */
    if (!builder->simplifies_languages || builder->view->grouping == BY_MODULE)
        return AUTHOR_RUNTIME;
    enum frame_author highest = AUTHOR_RUNTIME;
    for (uint32_t level = span.start; level < span.end; level++) {
        const struct treatment *treatment = treat(builder, span.stack->frames[level]);
        if (treatment->is_of_language && treatment->author > highest)
            highest = treatment->author;
    }
    return highest;
}

/* In a stripped file, the stub through which Go calls a C function. */
static bool is_unnamed_glue(const struct path_builder *builder, struct span span, uint32_t level) {
    return level + 1 < span.end && !stack_frame(builder->from, span.stack, level)->function &&
           !stack_frame(builder->from, span.stack, level)->language &&
           stack_frame(builder->from, span.stack, level + 1)->language == LANGUAGE_GO;
}

/* The span must have a frame by `author`. */
static uint32_t skip_lower_authors(struct path_builder *builder, struct span span,
                                   enum frame_author author) {
    uint32_t level = span.start;
    while (treat(builder, span.stack->frames[level])->author < author ||
           is_unnamed_glue(builder, span, level))
        level++;
    return level;
}

/* Gives `span.end` if there is nothing else. */
static uint32_t skip_wrappers_and_libraries(struct path_builder *builder, struct span span) {
    uint32_t own = span.start;
    for (uint32_t level = span.start; level < span.end; level++) {
        enum frame_role role = treat(builder, span.stack->frames[level])->role;
        if (role == ROLE_WRAPPER || (role == ROLE_LIBRARY && level == own)) {
            own = level + 1;
            continue;
        }
        /* A stripped library's wrapper may reach malloc through one helper with no name. */
        bool may_be_helper =
            level == own && !stack_frame(builder->from, span.stack, level)->function;
        if (!may_be_helper)
            break;
    }
    return own;
}

/* The level at which a simplified path starts. */
static uint32_t first_own_level(struct path_builder *builder, struct span span,
                                enum frame_author author) {
    uint32_t own;
    if (author == AUTHOR_RUNTIME)
        own = skip_wrappers_and_libraries(builder, span);
    else
        own = skip_lower_authors(builder, span, author);
    if (own > span.start && (own == span.end || is_mark(builder, span.stack, own)))
        return own - 1; /* it is all library: keep the part nearest to whoever called it */
    return own;
}

/* A function that the compiler split in two appears to be inlined into itself. */
static bool is_second_half(struct path_builder *builder, const struct stack *stack,
                           uint32_t level) {
    const struct frame *callee = stack_frame(builder->from, stack, level - 1);
    /* So does one that .NET has optimised in the middle of a loop. */
    bool is_replacement = callee->language == LANGUAGE_DOTNET && callee->flags & FRAME_OPTIMISED &&
                          !(stack_frame(builder->from, stack, level)->flags & FRAME_OPTIMISED);
    return (is_replacement || treat(builder, stack->frames[level - 1])->is_inlined) &&
           stack_frame(builder->from, stack, level - 1)->function ==
               stack_frame(builder->from, stack, level)->function;
}

/* Whether a simplified path leaves out the caller at `level`, which is above 0. */
static bool is_left_out(struct path_builder *builder, const struct stack *stack, uint32_t level,
                        enum frame_author author) {
    const struct treatment *treatment = treat(builder, stack->frames[level]);
    if (treatment->role == ROLE_LIBRARY || is_second_half(builder, stack, level))
        return true;
    if (author != AUTHOR_RUNTIME &&
        is_unnamed_glue(builder, (struct span){stack, 0, stack->depth}, level))
        return true;
    return treatment->author < author && !is_mark(builder, stack, level);
}

static size_t depth_limit(const struct view *view) {
    if (is_flat(view))
        return 1;
    if (view->depth && view->grouping == BY_STACK)
        return view->depth;
    return SIZE_MAX;
}

/* The level of the first frame of the user's own code; 0 if there is none. */
static uint32_t first_user_level(struct path_builder *builder, struct span span) {
    for (uint32_t level = span.start; level < span.end; level++)
        if (treat(builder, span.stack->frames[level])->role == ROLE_OWN &&
            frame_author(builder->from, stack_frame(builder->from, span.stack, level)) ==
                AUTHOR_USER)
            return level;
    return 0;
}

/* That level, if a row by pages must leap there from its first frame; else 0. Whoever maps memory
 * for a program is mostly a deep library. */
static uint32_t level_to_leap_to(struct path_builder *builder, struct span span) {
    enum { FRAMES_BEFORE_A_LEAP = 3 };
    const struct view *view = builder->view;
    if (!figure_is_of_pages(view->metric) || !view->path_columns || view->layout != LAYOUT_RANKED ||
        is_flat(view))
        return 0;
    uint32_t level = first_user_level(builder, span);
    return level >= span.start + FRAMES_BEFORE_A_LEAP ? level : 0;
}

/* That level, if the path must go on to the line from which the user called a library; else 0. */
static uint32_t level_to_reach(struct path_builder *builder, struct span span) {
    if (!builder->view->reaches_users_line)
        return 0;
    uint32_t level = first_user_level(builder, span);
    if (level <= span.start || !stack_frame(builder->from, span.stack, level)->file)
        return 0;
    return level;
}

static void add_gap(struct path_builder *builder) {
    VEC_PUSH(builder->path, snapshot_add_frame(builder->to, (struct frame){.function = "…",
                                                                           .flags = FRAME_LABEL}));
}

/* Adds the library's frames for as long as they leave room for the user's at `goal`, and then that.
 */
static void add_frames_up_to(struct path_builder *builder, struct span span, uint32_t goal,
                             size_t *room) {
    struct conversion users = convert(builder, span.stack->frames[goal], true);
    *room -= MIN(*room, users.columns + 1 + SEPARATOR_COLUMNS);
    for (uint32_t level = span.start; level < goal; level++) {
        if (level > span.start && is_left_out(builder, span.stack, level, AUTHOR_RUNTIME))
            continue;
        if (!add_frame(builder, span.stack->frames[level], room)) {
            add_gap(builder);
            break;
        }
    }
    VEC_PUSH(builder->path, users.frame - 1);
}

/* Fills `builder->path`. False if the view's depth or width ended it early. */
static bool add_frames(struct path_builder *builder, struct span span, enum frame_author author,
                       uint32_t shared_caller) {
    const struct view *view = builder->view;
    size_t most_frames = depth_limit(view);
    size_t room = view->path_columns ? view->path_columns : SIZE_MAX;
    builder->path.count = 0;
    uint32_t leap = level_to_leap_to(builder, span);
    if (leap) {
        add_frame(builder, span.stack->frames[span.start], &room);
        add_gap(builder);
        VEC_PUSH(builder->path, convert(builder, span.stack->frames[leap], true).frame - 1);
        return leap + 1 == span.end;
    }
    uint32_t goal = 0;
    if (author == AUTHOR_RUNTIME && !shared_caller && most_frames == SIZE_MAX)
        goal = level_to_reach(builder, span);
    if (goal)
        add_frames_up_to(builder, span, goal, &room);
    for (uint32_t level = goal ? goal + 1 : span.start; level < span.end; level++) {
        if (level > span.start && view->simplifies &&
            is_left_out(builder, span.stack, level, author))
            continue;
        if (builder->path.count == FRAMES_BEFORE_A_GAP && level + 1 < shared_caller &&
            shared_caller < span.end) {
            add_gap(builder);
            room -= MIN(room, 1 + SEPARATOR_COLUMNS);
            level = shared_caller;
        }
        if (builder->path.count == most_frames)
            return false;
        if (!add_frame(builder, span.stack->frames[level], &room))
            return false;
    }
    return true;
}

static bool has_nameless_callee(const struct path_builder *builder, struct span span) {
    return builder->view->simplifies && span.start && span.start < span.end &&
           language_names_only_compiled(stack_frame(builder->from, span.stack, span.start)) &&
           frame_is_nameless(stack_frame(builder->from, span.stack, span.start - 1));
}

/* The user's function may then be any that the first frame calls. What that called in turn is the
 * best sign of which. */
static void lead_with_library(struct path_builder *builder, struct span span) {
    uint32_t level = span.start - 1;
    while (level && frame_is_nameless(stack_frame(builder->from, span.stack, level)))
        level--;
    size_t count = builder->path.count;
    VEC_PUSH(builder->path, convert(builder, span.stack->frames[level], true).frame - 1);
    add_gap(builder);
    uint32_t *frames = builder->path.items, lead[] = {frames[count], frames[count + 1]};
    memmove(frames + COUNT_OF(lead), frames, count * sizeof *frames);
    memcpy(frames, lead, sizeof lead);
}

struct built_path path_builder_build(struct path_builder *builder, const struct stack *stack,
                                     size_t number) {
    struct span span = program_span(builder, stack);
    enum frame_author author = author_shown(builder, span);
    if (builder->view->simplifies)
        span.start = first_own_level(builder, span, author);
    uint32_t shared_caller = 0;
    if (builder->shared_callers && author == AUTHOR_RUNTIME)
        shared_caller = builder->shared_callers[number];
    bool is_whole = add_frames(builder, span, author, shared_caller);
    bool lacks_callee = has_nameless_callee(builder, span);
    if (lacks_callee && depth_limit(builder->view) == SIZE_MAX)
        lead_with_library(builder, span);
    const struct frame *first =
        span.start < span.end ? stack_frame(builder->from, stack, span.start) : &(struct frame){0};
    return (struct built_path){
        .optimised_language = first->flags & FRAME_OPTIMISED && !lacks_callee ? first->language : 0,
        .frees_late = frame_frees_late(first),
        .has_nameless_callee = lacks_callee,
        .frames = builder->path.items,
        .depth = builder->path.count,
        .is_shortened = !is_whole && !is_flat(builder->view)};
}
