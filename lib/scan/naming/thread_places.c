#include "scan/naming/thread_places.h"

#include "base/libc_files.h"
#include "base/text.h"
#include "remote/glibc_threads.h"
#include "remote/musl_threads.h"
#include "scan/naming/call_frames.h"
#include "snapshot/function_names.h"
#include "snapshot/holders.h"
#include "symbols/locations.h"
#include "symbols/scopes.h"

#include <dwarf.h>
#include <link.h>
#include <sys/param.h>

enum { DISTANCE_LIMIT = 128 };

struct lister {
    struct thread_places *places;
    const struct namer *namer;
    const struct frozen_thread *thread;
    struct thread_place *own;
};

static void add_place(struct thread_places *places, struct spans *spans, struct place place) {
    spans_add(spans, place.start, place.end, arena_copy(&places->arena, &place, sizeof place));
}

/* `frame` may be NULL. */
static uint32_t add_holder(const struct lister *lister, const struct frame *frame) {
    struct snapshot *names = lister->namer->images->names;
    struct buffer name = {0};
    struct holder root = {.kind = ROOT_STACK};
    buffer_printf(&name, "thread %s", lister->thread->name);
    if (frame) {
        root.module = text_basename(frame_module(names, frame)->path);
        buffer_add_text(&name, ": ");
        if (frame->function)
            name_add_short(&name, frame->function);
        else
            buffer_add_text(&name, root.module);
    }
    root.name = buffer_text(&name);
    uint32_t holder = holder_add(names, root);
    VEC_FREE(name);
    return holder;
}

static uint64_t frame_base_of(const struct call_frame *frame, Dwarf_Die function, uint64_t pc) {
    Dwarf_Attribute attribute;
    struct piece base[PIECE_LIMIT];
    if (!dwarf_attr(&function, DW_AT_frame_base, &attribute) ||
        !location_pieces(&attribute, pc, base))
        return 0;
    if (base->kind == PIECE_IN_FRAME)
        return frame->end;
    return frame->registers[base->reg] + base->value;
}

/* `place` has its holder, and the frame's base for its start. */
static void add_variable(const struct lister *lister, const struct call_frame *frame,
                         struct image *image, Dwarf_Die *die, struct place place) {
    Dwarf_Attribute location;
    struct piece pieces[PIECE_LIMIT];
    uint64_t base = place.start;
    if (!dwarf_attr(die, DW_AT_location, &location))
        return;
    place.variable = dwarf_index_text(image_dwarf(image), *die, DW_AT_name);
    place.type = types_of(lister->namer->images->types, image_dwarf(image), *die);
    if (!place.variable || !place.type || text_starts(place.variable, "__for_"))
        return;
    for (size_t i = location_pieces(&location, frame->pc - image->module.bias, pieces); i--;) {
        const struct piece *piece = &pieces[i];
        place.start =
            (piece->kind == PIECE_IN_FRAME ? base : frame->registers[piece->reg]) + piece->value;
        place.end = place.start + (piece->size ? piece->size : place.type->size);
        place.offset = piece->start;
        if (piece->kind == PIECE_IN_REGISTER)
            VEC_PUSH(lister->own->in_registers, place);
        else if (piece->kind != PIECE_AT_ADDRESS)
            add_place(lister->places, &lister->places->variables, place);
    }
}

static bool is_own(const struct snapshot *names, const struct frame *frame) {
    const struct module *module = frame_module(names, frame);
    return frame_role(names, frame) == ROLE_OWN && !module_is_of_libc(module) &&
           !module_is_shim(module);
}

/* Returns the holder for the frame's other slots; 0 if none of its functions is the program's own.
 */
static uint32_t add_frame(const struct lister *lister, const struct call_frame *frame,
                          size_t distance) {
    struct images *images = lister->namer->images;
    struct image *image = images_find(images, frame->pc);
    uint64_t pc = frame->pc - image->module.bias;
    struct frame_list functions = {0};
    resolver_add_frames(image_resolver(image), images->names,
                        (struct frame){.offset = pc + 1,
                                       .module = snapshot_add_module(images->names, image->module)},
                        &functions);
    size_t count = 0;
    const struct dwarf_level *levels = NULL;
    if (image_dwarf(image))
        levels = dwarf_index_find(image_dwarf(image), pc, &count);
    uint32_t outermost = 0;
    for (size_t level = 0; level < functions.count; level++) {
        const struct frame *function =
            &images->names->frames.items[functions.items[functions.count - 1 - level]];
        if (!is_own(images->names, function))
            continue;
        struct place place = {.holder = add_holder(lister, function),
                              .rank = RANK_LOCAL,
                              .distance = (uint32_t)MIN(distance, DISTANCE_LIMIT)};
        if (!outermost)
            outermost = place.holder;
        if (level >= count || !levels[level].die.addr)
            continue;
        place.start = frame_base_of(frame, levels->die, pc);
        struct die_list variables = scopes_list_variables(levels[level].die, pc);
        VEC_EACH (variable, variables)
            add_variable(lister, frame, image, variable, place);
        VEC_FREE(variables);
    }
    VEC_FREE(functions);
    return outermost;
}

/* A library's frames go with the program's function that called them, whose registers they save. */
static void add_frames(const struct lister *lister) {
    struct call_frames frames = call_frames_of(lister->namer->images, &lister->thread->registers);
    for (size_t i = frames.count; i--;) {
        uint32_t holder = add_frame(lister, &frames.items[i], frames.count - i);
        if (holder)
            lister->own->holder = holder;
        add_place(lister->places, &lister->places->frames,
                  (struct place){.start = frames.items[i].start,
                                 .end = frames.items[i].end,
                                 .holder = lister->own->holder,
                                 .rank = RANK_ANONYMOUS,
                                 .distance = (uint32_t)MIN(frames.count - i, DISTANCE_LIMIT),
                                 .thread = lister->places->threads.count - 1});
    }
    VEC_FREE(frames);
}

/* The address of one of the loader's variables, or 0. */
static uint64_t find_in_loader(const struct namer *namer, const char *name) {
    VEC_EACH (image, namer->images->list) {
        const char *path = image->module.path;
        if (!text_starts(text_basename(path), "ld-") && !musl_file_is_libc(path))
            continue;
        VEC_EACH (symbol, resolver_variables(image_resolver(image))->spans)
            if (!strcmp(symbol->item, name))
                return image->module.bias + symbol->start;
    }
    return 0;
}

struct loaded_modules {
    struct address_list sections; /* the dynamic section of each, in the loader's order */
    bool are_of_musl;
};

/* The dynamic sections of the modules, in the loader's order. `debug` is the address of its
 * _r_debug. */
static struct address_list list_dynamic_sections(const struct pointer_map *memory, uint64_t debug) {
    enum { MODULE_LIMIT = 1 << 14 };
    struct address_list sections = {0};
    for (uint64_t map = pointer_map_read(memory, debug + offsetof(struct r_debug, r_map));
         map && sections.count < MODULE_LIMIT;
         map = pointer_map_read(memory, map + offsetof(struct link_map, l_next)))
        VEC_PUSH(sections, pointer_map_read(memory, map + offsetof(struct link_map, l_ld)));
    return sections;
}

/* Both libcs keep the list that debuggers read. */
static struct loaded_modules list_loaded_modules(const struct namer *namer) {
    const struct pointer_map *memory = &namer->process->pointers;
    uint64_t musls_pointer = find_in_loader(namer, "_dl_debug_addr");
    uint64_t debug =
        musls_pointer ? pointer_map_read(memory, musls_pointer) : find_in_loader(namer, "_r_debug");
    struct loaded_modules modules = {.are_of_musl = musls_pointer};
    if (debug)
        modules.sections = list_dynamic_sections(memory, debug);
    return modules;
}

/* The storage of a module from dlopen is a block. If its size is another's, a dlclose has upset the
 * numbers. */
static void add_tls_block(const struct lister *lister, struct image *image, uint64_t start) {
    enum { ALIGNMENT_LIMIT = 256 };
    struct graph *graph = lister->namer->graph;
    uint32_t block = graph_block_before(graph, start);
    uint64_t size = block == NO_BLOCK ? 0 : graph->blocks.items[block].size;
    if (size && start - graph->addresses.items[block] < size) {
        if (size - image->tls_bytes > ALIGNMENT_LIMIT)
            return;
        for (struct pointer_cursor at = pointer_map_seek(&lister->namer->process->pointers, start);
             pointer_cursor_next(&at) && at.address < start + image->tls_bytes;)
            graph_add_root(graph, at.address, at.value);
    }
    add_place(lister->places, &lister->places->variables,
              (struct place){.start = start, .end = start + image->tls_bytes, .tls_image = image});
}

static void add_storage(const struct lister *lister, const struct loaded_modules *modules) {
    const struct namer *namer = lister->namer;
    uint64_t thread_pointer = lister->thread->registers.thread_pointer;
    uint64_t descriptor = thread_pointer + (uint64_t)processor.descriptor_offset;
    const struct pointer_map *memory = &namer->process->pointers;
    size_t number = 0;
    VEC_EACH (dynamic, modules->sections) {
        struct image *image = images_find(namer->images, *dynamic);
        if (!image || !image->tls_bytes)
            continue;
        number++;
        uint64_t start = modules->are_of_musl
                             ? musl_find_tls_block(memory, thread_pointer, number)
                             : glibc_find_tls_block(memory, thread_pointer, number);
        if (start)
            add_tls_block(lister, image, start);
    }
    if (modules->are_of_musl) /* whose descriptor is too small to be taken for glibc's */
        return;
    struct holder keys = {.kind = ROOT_TLS, .name = "pthread keys and descriptors"};
    add_place(lister->places, &lister->places->variables,
              (struct place){.start = descriptor,
                             .end = descriptor + GLIBC_DESCRIPTOR_BYTES,
                             .holder = holder_add(namer->images->names, keys),
                             .rank = RANK_LOCAL});
}

void thread_places_list(struct thread_places *places, const struct namer *namer) {
    const struct stopped_process *process = namer->process;
    struct loaded_modules modules = list_loaded_modules(namer);
    VEC_EACH (thread, process->threads) {
        struct lister lister = {.places = places, .namer = namer, .thread = thread};
        uint32_t whole = add_holder(&lister, NULL);
        VEC_PUSH(places->threads, (struct thread_place){whole});
        lister.own = &places->threads.items[places->threads.count - 1];
        add_frames(&lister);
        add_storage(&lister, &modules);
        const struct area *area = layout_area_after(&process->layout, thread->registers.live_stack);
        if (area < process->layout.items + process->layout.count && area->use == USE_STACK)
            add_place(places, &places->stacks,
                      (struct place){.start = area->start,
                                     .end = area->end,
                                     .holder = whole,
                                     .rank = RANK_ANONYMOUS});
    }
    spans_sort(&places->variables);
    spans_sort(&places->frames);
    spans_sort(&places->stacks);
    VEC_FREE(modules.sections);
}

/* A register's variable is known by its value, since a callee may have saved it anywhere. */
static bool find_by_value(const struct thread_place *thread, uint64_t value, uint64_t root_place,
                          struct place *found) {
    VEC_EACH (place, thread->in_registers) {
        if (place->start == value) {
            *found = *place;
            found->start = root_place;
            return true;
        }
    }
    return false;
}

static bool find_in_spans(const struct spans *spans, uint64_t address, struct place *found) {
    const struct span *span = spans_find(spans, address, NULL);
    if (span)
        *found = *(const struct place *)span->item;
    return span;
}

bool thread_places_find(const struct thread_places *places, uint64_t root_place, uint64_t value,
                        struct place *found) {
    if (root_place & PLACE_IN_REGISTERS) {
        const struct thread_place *thread = &places->threads.items[root_place - PLACE_IN_REGISTERS];
        *found = (struct place){
            .holder = thread->holder, .rank = RANK_ANONYMOUS, .distance = DISTANCE_LIMIT};
        find_by_value(thread, value, root_place, found);
        return true;
    }
    if (find_in_spans(&places->variables, root_place, found))
        return true;
    if (find_in_spans(&places->frames, root_place, found)) {
        find_by_value(&places->threads.items[found->thread], value, root_place, found);
        return true;
    }
    return find_in_spans(&places->stacks, root_place, found);
}

void thread_places_release(struct thread_places *places) {
    VEC_EACH (thread, places->threads)
        VEC_FREE(thread->in_registers);
    VEC_FREE(places->threads);
    VEC_FREE(places->variables);
    VEC_FREE(places->frames);
    VEC_FREE(places->stacks);
    arena_release(&places->arena);
}
