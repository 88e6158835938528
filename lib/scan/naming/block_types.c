#include "scan/naming/block_types.h"

#include "base/text.h"
#include "scan/naming/library_types.h"
#include "scan/naming/type_names.h"
#include "snapshot/function_names.h"
#include "snapshot/languages.h"
#include "symbols/scopes.h"

#include <inttypes.h>
#include <stdio.h>

enum { SLOT_LIMIT = 12, LEVEL_LIMIT = 32, GUESS_LIMIT = 32 };
enum { NODE_SLACK_BYTES = 64 }; /* a cached hash, alignment, and the rounding of malloc */

/* What one frame says of the blocks that are made under it. */
struct frame_facts {
    bool is_known, is_library, is_own;
    uint32_t name;      /* a text */
    uint32_t shapes[2]; /* if it is further out, and if it called the allocator itself */
    uint32_t first_guess, guess_count;
    enum frame_author author; /* if it is of a language */
};

struct stack_facts {
    bool is_known;
    uint32_t maker, shape;
    const struct frame_facts *guesser; /* the frame whose guesses apply; NULL if none do */
};

struct block_types {
    struct images *images;
    struct shapes *shapes;
    const struct graph *graph;
    const struct snapshot *snapshot;
    struct frame_facts *frames;
    struct stack_facts *stacks;
    uint32_t *tables; /* by the graph's table: its shape plus 1, or 0 until that is known */
    VEC(uint32_t) guesses;
    const struct objects *objects;
    uint32_t *object_texts;                        /* by the objects' text; 0 until it is needed */
    uint32_t object_shape;                         /* stands for any of theirs */
    uint32_t size_steps[LARGEST_STRUCT_BYTES + 1]; /* of blocks that were not recorded */
};

struct block_types *block_types_new(struct images *images, struct shapes *shapes,
                                    const struct graph *graph, const struct objects *objects,
                                    const struct snapshot *snapshot) {
    struct block_types *types = must_calloc(1, sizeof *types);
    *types =
        (struct block_types){.images = images,
                             .shapes = shapes,
                             .graph = graph,
                             .snapshot = snapshot,
                             .frames = must_calloc(snapshot->frames.count, sizeof *types->frames),
                             .stacks = must_calloc(snapshot->stacks.count, sizeof *types->stacks)};
    if (objects) {
        types->objects = objects;
        types->object_texts = must_calloc(objects->texts.list.count, sizeof *types->object_texts);
        types->object_shape = shapes_add(
            shapes, (struct shape){.name = shapes_add_text(shapes, "object"), .form = FORM_ONE});
    }
    return types;
}

uint32_t block_types_text(struct block_types *types, uint32_t text) {
    if (text && !types->object_texts[text])
        types->object_texts[text] =
            shapes_add_text(types->shapes, objects_text(types->objects, text));
    return types->object_texts[text];
}

void block_types_free(struct block_types *types) {
    free(types->object_texts);
    free(types->frames);
    free(types->stacks);
    free(types->tables);
    VEC_FREE(types->guesses);
    free(types);
}

/* DWARF spells names in its own way, so the class is found through one of its virtual functions.
 * Some are inherited, or share their code with another class's. */
static struct type *class_of_table(const struct images *images, uint64_t table, const char *name) {
    for (uint64_t slot = 0; slot < SLOT_LIMIT; slot++) {
        uint64_t function = images_read_word(images, table + slot * 8);
        struct image *image = images_find(images, function);
        struct dwarf_index *dwarf = image_dwarf(image);
        if (!dwarf)
            continue;
        size_t count = 0;
        const struct dwarf_level *levels =
            dwarf_index_find(dwarf, function - image->module.bias, &count);
        if (!count)
            continue;
        struct type *type = types_class_of(images->types, dwarf, levels->die);
        if (type && type->name && type->size && type_names_agree(type->name, name))
            return type;
    }
    return types_find(images->types, name);
}

static uint32_t shape_of_table(struct block_types *types, uint64_t table) {
    char *name = images_class_name(types->images, table);
    if (!name)
        return 0;
    struct shape shape = {.element = class_of_table(types->images, table, name), .form = FORM_ONE};
    uint32_t offset;
    char *inside = (char *)library_object_inside(name, &offset);
    if (inside) {
        inside[type_name_argument_length(inside)] = 0;
        struct type *object;
        if (shape.element)
            object = type_argument(types->images->types, shape.element, 0);
        else
            object = types_find(types->images->types, inside);
        if (object && shape.element) /* the object comes last, and may be aligned further */
            offset = (uint32_t)((shape.element->size - object->size) & -8ULL);
        shape = (struct shape){.element = object, .start = offset, .form = FORM_ONE};
    }
    if (!shape.element)
        shape.name = shapes_add_text(types->shapes, text_or(inside, name));
    free(name);
    return shapes_add(types->shapes, shape);
}

static void add_guess(struct block_types *types, struct frame_facts *facts, struct type *pointer) {
    if (!pointer || pointer->kind != TYPE_POINTER)
        return;
    struct type *type = type_target(types->images->types, pointer);
    if (!type || type->kind != TYPE_STRUCT || facts->guess_count == GUESS_LIMIT)
        return;
    VEC_PUSH(types->guesses,
             shapes_add(types->shapes,
                        (struct shape){.element = type, .form = FORM_ONE, .is_guess = true}));
    facts->guess_count++;
}

/* A function that makes a struct mostly returns a pointer to it, or has one in a variable. */
static void list_guesses(struct block_types *types, struct frame_facts *facts,
                         struct dwarf_index *dwarf, Dwarf_Die function, uint64_t pc) {
    facts->first_guess = (uint32_t)types->guesses.count;
    add_guess(types, facts, types_of(types->images->types, dwarf, function));
    struct die_list variables = scopes_list_variables(function, pc);
    VEC_EACH (variable, variables)
        add_guess(types, facts, types_of(types->images->types, dwarf, *variable));
    VEC_FREE(variables);
}

/* With no DWARF, the name of a library's function may still spell the type that it allocates. */
static void read_type_from_name(struct block_types *types, struct frame_facts *facts,
                                const char *function) {
    const char *name = library_name_made_by(function);
    if (!name)
        return;
    char *copy = must_strdup(name);
    copy[type_name_argument_length(copy)] = 0;
    struct shape shape = {.name = shapes_add_text(types->shapes, copy),
                          .form = strstr(function, "vector<") ? FORM_ARRAY : FORM_PLAIN};
    facts->shapes[1] = shapes_add(types->shapes, shape);
    free(copy);
}

/* `depth` is the number of frames outside this one at its address. */
static void read_types(struct block_types *types, struct frame_facts *facts,
                       const struct frame *frame, size_t depth) {
    struct dwarf_index *dwarf =
        image_dwarf(images_find_module(types->images, frame_module(types->snapshot, frame)));
    size_t count = 0;
    const struct dwarf_level *levels = NULL;
    if (dwarf)
        levels = dwarf_index_find(dwarf, frame->offset - 1, &count);
    if (depth < count && levels[depth].die.addr) {
        struct dwarf_level level = levels[depth];
        if (facts->is_own)
            list_guesses(types, facts, dwarf, level.die, frame->offset - 1);
        for (int is_first = 0; facts->is_library && is_first < 2; is_first++) {
            struct type *made = library_type_made_by(types->images->types, dwarf, &level, is_first);
            facts->shapes[is_first] = shapes_add(types->shapes, (struct shape){.element = made});
        }
    } else if (frame->function) {
        read_type_from_name(types, facts, frame->function);
    }
}

static bool looks_like_malloc_wrapper(const char *name) {
    return strcasestr(name, "malloc") || strcasestr(name, "calloc") || strcasestr(name, "realloc");
}

static const struct frame_facts *facts_of_frame(struct block_types *types,
                                                const struct stack *stack, uint32_t level) {
    struct frame_facts *facts = &types->frames[stack->frames[level]];
    if (facts->is_known)
        return facts;
    const struct frame *frame = stack_frame(types->snapshot, stack, level);
    struct buffer name = {0};
    if (frame->function && !frame->language)
        name_add_short(&name, frame->function);
    else
        frame_add_name(&name, types->snapshot, frame);
    enum frame_role role = frame_role(types->snapshot, frame);
    *facts = (struct frame_facts){.is_known = true,
                                  .is_library = role == ROLE_LIBRARY,
                                  .is_own = role == ROLE_OWN &&
                                            !looks_like_malloc_wrapper(buffer_text(&name))};
    if (frame_is_of_language(frame))
        facts->author = frame_author(types->snapshot, frame);
    if (!(frame->flags & FRAME_MARKS))
        buffer_add_text(&name, "()");
    facts->name = shapes_add_text(types->shapes, buffer_text(&name));
    VEC_FREE(name);
    uint32_t outermost = level;
    while (outermost + 1 < stack->depth &&
           stack_frame(types->snapshot, stack, outermost)->flags & FRAME_INLINED)
        outermost++;
    /* Where functions share their code, DWARF describes any one of them. */
    if (frame->flags & FRAME_HAS_OFFSET &&
        !stack_frame(types->snapshot, stack, outermost)->shared_with)
        read_types(types, facts, frame, outermost - level);
    return facts;
}

/* In a stripped library, an exported caller says more than an offset, and lasts from build to
 * build. */
static uint32_t name_by_caller(struct block_types *types, const struct stack *stack, uint32_t level,
                               uint32_t otherwise) {
    uint32_t module = stack_frame(types->snapshot, stack, level)->module;
    for (; level < stack->depth && level < LEVEL_LIMIT; level++) {
        const struct frame *frame = stack_frame(types->snapshot, stack, level);
        if (frame->module != module)
            break;
        if (!frame->function || frame->flags & FRAME_MAIN)
            continue;
        struct buffer name = {0};
        buffer_printf(&name, "under %s",
                      shapes_text(types->shapes, facts_of_frame(types, stack, level)->name));
        otherwise = shapes_add_text(types->shapes, buffer_text(&name));
        VEC_FREE(name);
        break;
    }
    return otherwise;
}

/* An interpreter's own functions say nothing of a block. */
static uint32_t name_by_language(struct block_types *types, const struct stack *stack,
                                 uint32_t otherwise) {
    enum frame_author highest = AUTHOR_RUNTIME;
    for (uint32_t level = 0; level < stack->depth && highest != AUTHOR_USER; level++) {
        if (!frame_is_of_language(stack_frame(types->snapshot, stack, level)))
            continue;
        const struct frame_facts *frame = facts_of_frame(types, stack, level);
        if (frame->author > highest) {
            highest = frame->author;
            otherwise = frame->name;
        }
    }
    return otherwise;
}

static const struct stack_facts *facts_of_stack(struct block_types *types, uint32_t number) {
    struct stack_facts *facts = &types->stacks[number];
    const struct stack *stack = &types->snapshot->stacks.items[number];
    bool has_library = false;
    if (facts->is_known)
        return facts;
    for (uint32_t level = 0; level < stack->depth && level < LEVEL_LIMIT; level++) {
        const struct frame_facts *frame = facts_of_frame(types, stack, level);
        if (!facts->shape)
            facts->shape = frame->shapes[level == 0];
        if (frame->is_own || level == 0)
            facts->maker = frame->name;
        if (frame->is_own) {
            if (!stack_frame(types->snapshot, stack, level)->function)
                facts->maker = name_by_caller(types, stack, level, facts->maker);
            if (!has_library)
                facts->guesser = frame;
            break;
        }
        has_library |= frame->is_library;
    }
    facts->maker = name_by_language(types, stack, facts->maker);
    facts->is_known = true;
    return facts;
}

uint32_t block_types_maker(struct block_types *types, uint32_t stack) {
    return facts_of_stack(types, stack)->maker;
}

/* Of the frames up to the program's own line, by what the compiler's copies of them have in common.
 */
static uint64_t hash_site(struct block_types *types, const struct stack *stack) {
    uint64_t hash = 0;
    for (uint32_t level = 0; level < stack->depth && level < LEVEL_LIMIT; level++) {
        const struct frame *frame = stack_frame(types->snapshot, stack, level);
        hash = hash_mix(hash_mix(hash, (uintptr_t)frame->function),
                        frame->line ? frame->line : frame->offset);
        if (facts_of_frame(types, stack, level)->is_own)
            break;
    }
    return hash;
}

uint32_t *block_types_kinds(struct block_types *types, uint32_t *count) {
    const struct snapshot *snapshot = types->snapshot;
    uint32_t *kinds = must_calloc(snapshot->stacks.count, sizeof *kinds);
    struct names sites = {0};
    struct arena arena = {0};
    for (uint32_t number = 0; number < snapshot->stacks.count; number++) {
        const struct stack *stack = &snapshot->stacks.items[number];
        if (!stack->figures[LIVE_BLOCKS])
            continue;
        uint64_t site = stack->depth ? hash_site(types, stack) : number;
        kinds[number] = names_id(&sites, &arena, arena_printf(&arena, "%" PRIx64, site));
    }
    *count = (uint32_t)sites.list.count;
    names_release(&sites);
    arena_release(&arena);
    return kinds;
}

static uint64_t bytes_of(const struct block_types *types, uint32_t number) {
    const struct shape *shape = shapes_at(types->shapes, number);
    return shape->element ? shape->start + shape->element->size : 0;
}

/* No pointer to a function leads to a block. */
static bool can_be(const struct block_types *types, uint32_t block, uint32_t shape, uint64_t size) {
    uint64_t offset = 0;
    GRAPH_EACH_EDGE (edge, types->graph, block) {
        offset += (uint64_t)edge->gap * 8;
        if (edge_has_block(edge) && shapes_link(types->shapes, shape, size, offset, 0).is_to_code)
            return false;
    }
    return true;
}

/* The one struct of that size among the maker's, or 0. */
static uint32_t guess(const struct block_types *types, const struct frame_facts *maker,
                      uint32_t block, uint64_t size) {
    uint32_t found = 0;
    for (uint32_t i = 0; maker && i < maker->guess_count; i++) {
        uint32_t shape = types->guesses.items[maker->first_guess + i];
        if (bytes_of(types, shape) != size || !can_be(types, block, shape, size))
            continue;
        if (found && found != shape)
            return 0;
        found = shape;
    }
    return found;
}

static uint32_t shape_by_vtable(struct block_types *types, uint32_t block) {
    const struct graph *graph = types->graph;
    const struct edge *first = &graph->edges[graph->first_edges[block]];
    if (graph->first_edges[block] == graph->first_edges[block + 1] || first->to != TO_MODULE)
        return 0;
    if (!types->tables)
        types->tables = must_calloc(graph->tables.count, sizeof *types->tables);
    if (!types->tables[first->into])
        types->tables[first->into] = shape_of_table(types, graph->tables.items[first->into]) + 1;
    return types->tables[first->into] - 1;
}

bool block_types_contradict(struct block_types *types, uint32_t block, uint32_t suggested) {
    const struct graph_block *known = &types->graph->blocks.items[block];
    const struct shape *shape = shapes_at(types->shapes, suggested);
    const struct type *pointed = shape->element;
    if (shape->form == FORM_NODE && shape->start && pointed && pointed->size)
        return known->size < bytes_of(types, suggested) ||
               known->size > bytes_of(types, suggested) + NODE_SLACK_BYTES;
    if (!pointed || pointed->kind != TYPE_SCALAR || pointed->size != 1)
        return false;
    const struct type *made =
        shapes_at(types->shapes, facts_of_stack(types, known->stack)->shape)->element;
    return made && made->kind != TYPE_SCALAR;
}

bool block_types_is_recorded(const struct block_types *types, uint32_t block) {
    return !snapshot_knows(types->snapshot, FACT_UNRECORDED_BYTES) ||
           types->snapshot->stacks.items[types->graph->blocks.items[block].stack].depth;
}

uint64_t block_types_size(const struct block_types *types, uint32_t block, uint32_t number) {
    enum { ROUNDING_BYTES = 32 }; /* to 16, and a rest of 16 is too small to split off */
    uint64_t size = types->graph->blocks.items[block].size;
    uint64_t least = bytes_of(types, number);
    const struct shape *shape = shapes_at(types->shapes, number);
    if (block_types_is_recorded(types, block) || least <= shape->start + 1 || least > size)
        return size;
    if (size - least < ROUNDING_BYTES && shape->form != FORM_ARRAY)
        return least;
    uint64_t rest = (size - least) % shape->element->size;
    if (rest < ROUNDING_BYTES)
        return size - rest;
    return size;
}

uint32_t block_types_shape(struct block_types *types, uint32_t block, uint32_t suggested) {
    if (objects_shape_of(types->objects, block))
        return types->object_shape;
    uint64_t size = block_types_size(types, block, suggested);
    uint32_t by_vtable = shape_by_vtable(types, block);
    const struct stack_facts *facts =
        facts_of_stack(types, types->graph->blocks.items[block].stack);
    const struct shape *pointed = shapes_at(types->shapes, suggested);
    const struct shape *made = shapes_at(types->shapes, facts->shape);
    /* An array's first element, or a struct's first member, has a vtable too. */
    if (pointed->form >= FORM_ARRAY)
        return suggested;
    uint64_t pointed_bytes = bytes_of(types, suggested), made_bytes = bytes_of(types, facts->shape);
    uint64_t room = block_types_size(types, block, by_vtable);
    if (by_vtable && bytes_of(types, by_vtable) <= room &&
        ((bytes_of(types, by_vtable) == room && room >= size) || pointed_bytes != size))
        return by_vtable;
    /* The compiler may have merged the functions that allocate types of one size. */
    bool is_as_good = pointed_bytes == made_bytes && pointed_bytes > 1 && !pointed->is_guess &&
                      pointed->element->kind == made->element->kind;
    if (made_bytes && !(size % made_bytes) && !is_as_good &&
        (!suggested || made->element->kind != TYPE_SCALAR))
        return facts->shape;
    struct shape member = *pointed;
    bool is_embedded = shapes_is_embedded(types->shapes, suggested, size);
    if (is_embedded || (pointed_bytes != size && (!suggested || pointed_bytes > 1))) {
        uint32_t guessed = guess(types, facts->guesser, block, size);
        if (guessed)
            return guessed;
    }
    if (is_embedded)
        return shapes_add(types->shapes, (struct shape){.element = member.element,
                                                        .start = member.start,
                                                        .form = FORM_ONE,
                                                        .is_guess = true});
    if (suggested)
        return suggested;
    return made->name ? facts->shape : 0;
}

struct looks block_types_looks(struct block_types *types, uint32_t block, uint32_t shape) {
    const struct graph_block *known = &types->graph->blocks.items[block];
    const struct object_shape *object = objects_shape_of(types->objects, block);
    if (object)
        return (struct looks){block_types_text(types, object->type),
                              block_types_text(types, object->step)};
    if (shape)
        return shapes_looks(types->shapes, shape, block_types_size(types, block, shape));
    if (block_types_is_recorded(types, block))
        return (struct looks){.step = block_types_maker(types, known->stack)};
    const uint32_t *first_edge = &types->graph->first_edges[block];
    if (known->size > LARGEST_STRUCT_BYTES || first_edge[0] == first_edge[1])
        return (struct looks){0};
    uint64_t size = graph_usual_size(types->graph, block);
    uint32_t *step = &types->size_steps[size];
    if (!*step) {
        char text[32];
        snprintf(text, sizeof text, "(%u B)", (unsigned)size);
        *step = shapes_add_text(types->shapes, text);
    }
    return (struct looks){.step = *step};
}
