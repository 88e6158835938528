#include "scan/naming/root_names.h"

#include "base/text.h"
#include "scan/naming/thread_places.h"
#include "snapshot/demangle.h"
#include "snapshot/function_names.h"
#include "snapshot/holders.h"
#include "symbols/catalogue.h"

#include <dwarf.h>
#include <inttypes.h>
#include <sys/param.h>

struct root_namer {
    const struct namer *namer;
    struct thread_places threads;
    struct place last; /* of the last root, which may serve the next */
    struct buffer text;
};

/* Rust's thread_local! hides its variable in closures and constants of its own. */
static void add_variable_name(struct buffer *out, const char *symbol) {
    char *name = demangle_on_large_stack(symbol);
    char *hidden = strstr(name, "::{");
    if (hidden && (strstr(name, "::__") || text_ends(name, "VAL") || strstr(name, "VAL::h")))
        *hidden = 0;
    hidden = strstr(name, "::__getit");
    if (hidden)
        *hidden = 0;
    name_add_short(out, name);
    free(name);
}

static void add_type_and_line(struct root_namer *names, struct image *image, uint64_t address,
                              struct holder *root, struct place *place) {
    struct types *types = names->namer->images->types;
    struct dwarf_index *dwarf = image_dwarf(image);
    if (!dwarf)
        return;
    const struct static_variable *found =
        catalogue_variable_before(types_catalogue(types, dwarf), address);
    if (!found)
        return;
    struct type *type = types_of(types, dwarf, found->die);
    if (!type)
        return;
    uint64_t size = found->piece.size ? found->piece.size : type->size;
    if (address - found->piece.value >= size)
        return;
    Dwarf_Die die = found->die;
    int line = 0;
    dwarf_decl_line(&die, &line);
    if (line)
        root->file = dwarf_index_declaring_file(die);
    root->line = (uint32_t)line;
    place->type = type;
    place->offset = found->piece.start + address - found->piece.value;
}

/* The variable at `address` of a module. The root that is in it is at `at` in the process. */
static struct place find_variable(struct root_namer *names, struct image *image, uint64_t address,
                                  uint64_t at) {
    const struct symbol_table *symbols = resolver_variables(image_resolver(image));
    const struct span *symbol = spans_find(&symbols->spans, address, NULL);
    struct holder root = {.kind = address >= THREAD_LOCAL_BASE ? ROOT_TLS : ROOT_GLOBAL,
                          .module = text_basename(image->module.path)};
    struct place place = {
        .start = at, .end = at + 8, .rank = symbol ? RANK_GLOBAL : RANK_UNNAMED_GLOBAL};
    names->text.count = 0;
    if (symbol) {
        add_variable_name(&names->text, symbol_table_find(symbols, address));
        if (name_is_of_library(buffer_text(&names->text)))
            place.rank = RANK_OF_LIBRARY;
        place.end = at + symbol->end - address;
        place.offset = address - symbol->start;
        place.has_offsets =
            symbol->end - symbol->start > 8 && symbol->end - symbol->start <= LARGEST_STRUCT_BYTES;
        add_type_and_line(names, image, address, &root, &place);
    } else {
        buffer_printf(&names->text, "%s+0x%" PRIx64, root.module,
                      (uint64_t)(address % THREAD_LOCAL_BASE));
    }
    root.name = buffer_text(&names->text);
    place.holder = holder_add(names->namer->images->names, root);
    return place;
}

static struct place find_mapping(struct root_namer *names, uint64_t at) {
    const struct namer *namer = names->namer;
    const struct area *area = layout_area_after(&namer->process->layout, at);
    const struct placed_block *direct = namer->mappings->items;
    for (size_t left = namer->mappings->count; left > 1; left -= left / 2)
        direct += direct[left / 2].address <= at ? left / 2 : 0;
    struct holder root = {.kind = ROOT_MAPPING, .name = "an anonymous mapping"};
    if (direct && at - direct->address < direct->size) {
        names->text.count = 0;
        buffer_printf(&names->text, "mapped by %s",
                      shapes_text(namer->shapes, block_types_maker(namer->types, direct->origin)));
        root.name = buffer_text(&names->text);
    } else if (area->use == USE_STACK) {
        root = (struct holder){.kind = ROOT_STACK, .name = "a thread's stack"};
    } else if (area->use == USE_FILE) {
        root.name = "a mapped file";
    }
    return (struct place){.start = at,
                          .end = area->end,
                          .holder = holder_add(namer->images->names, root),
                          .rank = RANK_ANONYMOUS};
}

/* Neighbours with no symbol whose blocks have one stack are taken for one array. */
static bool continues_array(const struct root_namer *names, const struct root *root) {
    const struct graph *graph = names->namer->graph;
    return names->last.rank == RANK_UNNAMED_GLOBAL && root > graph->roots.items &&
           root->place - root[-1].place <= LARGEST_STRUCT_BYTES / 8 &&
           graph->blocks.items[root->to].stack == graph->blocks.items[root[-1].to].stack;
}

static bool has_symbol(struct image *image, uint64_t at) {
    return spans_find(&resolver_variables(image_resolver(image))->spans, at - image->module.bias,
                      NULL);
}

/* How many such neighbours start at `root`, if wider gaps are allowed. */
static size_t count_slots(const struct graph *graph, const struct root *root, struct image *image) {
    const struct root *last = root, *end = graph->roots.items + graph->roots.count;
    while (last + 1 < end && last[1].place - last->place <= LARGEST_STRUCT_BYTES &&
           graph->blocks.items[last[1].to].stack == graph->blocks.items[root->to].stack &&
           !has_symbol(image, last[1].place))
        last++;
    return (size_t)(last - root) + 1;
}

/* Where a large array with no symbol starts is not known. The address of its first full slot would
 * change from one scan to the next, so it gets none. */
static void name_if_table(struct root_namer *names, const struct root *root, struct image *image) {
    enum { FEWEST_SLOTS = 64 };
    size_t count = count_slots(names->namer->graph, root, image);
    if (count < FEWEST_SLOTS)
        return;
    const char *module = text_basename(image->module.path);
    names->text.count = 0;
    buffer_printf(&names->text, UNNAMED_ARRAY " in %s", module);
    names->last.holder = holder_add(
        names->namer->images->names,
        (struct holder){.kind = ROOT_GLOBAL, .module = module, .name = buffer_text(&names->text)});
    names->last.end = root[count - 1].place + 8;
}

static struct place find_place(struct root_namer *names, const struct root *root) {
    const struct graph *graph = names->namer->graph;
    uint64_t at = root->place;
    struct place place;
    uint64_t value = graph->addresses.items[root->to] + root->into;
    if (thread_places_find(&names->threads, at, value, &place)) {
        if (place.tls_image)
            return find_variable(names, place.tls_image, THREAD_LOCAL_BASE + at - place.start, at);
        return place;
    }
    if (at - names->last.start < names->last.end - names->last.start)
        return names->last;
    struct image *image = images_find(names->namer->images, at);
    if (image && at < image->data_start) /* another mapping has landed in its gap */
        image = NULL;
    if (image && continues_array(names, root) && !has_symbol(image, at))
        return names->last;
    if (image)
        names->last = find_variable(names, image, at - image->module.bias, at);
    else
        names->last = find_mapping(names, at);
    if (image && names->last.rank == RANK_UNNAMED_GLOBAL)
        name_if_table(names, root, image);
    return names->last;
}

/* The innermost element of an array, with `*offset` made an offset in that; any other type as it
 * is. */
static struct type *element_at(struct types *types, struct type *whole, uint64_t *offset) {
    struct type *type = whole;
    while (type && type->kind == TYPE_ARRAY) {
        type = type_target(types, type);
        if (!type || !type->size || type->size >= whole->size)
            break;
        *offset %= type->size;
    }
    return type;
}

static bool is_of_system(const struct holder *root) {
    static const char *const modules[] = {"libc.so*", "libc-2.*", "libstdc++*",
                                          "libc++*",  "ld-*",     NULL};
    static const char *const for_the_program[] = {
        "*environ*", "initial", "__exit_funcs", "*_keys", "known_values", "tls_dtor_list", NULL};
    return root->kind <= ROOT_TLS && root->module && text_matches_any(root->module, modules) &&
           !text_matches_any(root->name, for_the_program);
}

static bool is_pointed_back(const struct namer *namer, const struct root *root) {
    enum { NODE_BYTES = 64, HEAD_BYTES = 32 };
    uint64_t node = namer->graph->addresses.items[root->to] + root->into;
    uint64_t end =
        MIN(node + NODE_BYTES, node - root->into + namer->graph->blocks.items[root->to].size);
    for (struct pointer_cursor at = pointer_map_seek(&namer->process->pointers, node + 7);
         pointer_cursor_next(&at) && at.address < end;)
        if (root->place - at.value <= HEAD_BYTES)
            return true;
    return false;
}

static struct named_root name_root(struct root_namer *names, const struct root *root) {
    struct shapes *shapes = names->namer->shapes;
    struct place place = find_place(names, root);
    uint64_t offset = place.offset;
    if (!(root->place & PLACE_IN_REGISTERS))
        offset += root->place - place.start;
    struct named_root named = {.holder = place.holder,
                               .rank = place.rank,
                               .link = {.kind = LINK_UNTYPED},
                               .distance = place.distance};
    const struct holder *holder = holder_at(names->namer->images->names, place.holder);
    named.is_of_system = is_of_system(holder);
    if (!place.type && !named.is_of_system && holder->kind != ROOT_MAPPING)
        named.is_pointed_back = is_pointed_back(names->namer, root);
    struct type *type = element_at(names->namer->images->types, place.type, &offset);
    named.type = type;
    if (type && type->size)
        named.link = shapes_link(
            shapes, shapes_add(shapes, (struct shape){.element = type, .form = FORM_ONE}),
            type->size, offset, names->namer->graph->blocks.items[root->to].size);
    if (!place.variable && !(place.has_offsets && !type))
        return named;
    names->text.count = 0;
    if (place.variable)
        buffer_printf(&names->text, "%s%s", place.variable, shapes_text(shapes, named.link.label));
    else
        buffer_printf(&names->text, "+0x%" PRIx64, offset);
    named.link.label = shapes_add_text(shapes, buffer_text(&names->text));
    return named;
}

struct named_root *root_names_find(const struct namer *namer) {
    struct root_namer names = {.namer = namer};
    thread_places_list(&names.threads, namer);
    struct named_root *named = must_calloc(namer->graph->roots.count, sizeof *named);
    for (size_t i = 0; i < namer->graph->roots.count; i++)
        named[i] = name_root(&names, &namer->graph->roots.items[i]);
    thread_places_release(&names.threads);
    VEC_FREE(names.text);
    return named;
}
