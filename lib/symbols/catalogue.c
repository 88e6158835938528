#include "symbols/catalogue.h"

#include "base/index.h"
#include "base/names.h"
#include "base/text.h"

#include <dwarf.h>

enum { NESTING_LIMIT = 64 };

struct definition {
    uint64_t name_hash; /* names would take as much memory as the DWARF's own strings */
    Dwarf_Die die;
    int size; /* -1 if there are several */
};

struct catalogue {
    struct dwarf_index *dwarf;
    struct buffer scope; /* of the entry that a walk is at */

    bool has_walked_all;
    VEC(struct static_variable) variables;
    VEC(struct definition) definitions;
    struct index definitions_by_name;

    /* The types that are in a scope, for the units that were asked about. A unit's own entry is
     * here once it has been walked. */
    VEC(struct scoped {
        const void *die;
        const char *scope;
    })
    scoped;
    struct index scoped_by_die;
    struct names scopes;
    struct arena arena;
};

struct catalogue *catalogue_new(struct dwarf_index *dwarf) {
    struct catalogue *catalogue = must_calloc(1, sizeof *catalogue);
    catalogue->dwarf = dwarf;
    return catalogue;
}

void catalogue_free(struct catalogue *catalogue) {
    VEC_FREE(catalogue->scope);
    VEC_FREE(catalogue->variables);
    VEC_FREE(catalogue->definitions);
    VEC_FREE(catalogue->scoped);
    index_release(&catalogue->definitions_by_name);
    index_release(&catalogue->scoped_by_die);
    names_release(&catalogue->scopes);
    arena_release(&catalogue->arena);
    free(catalogue);
}

static bool is_struct(int tag) {
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

typedef void visitor(struct catalogue *catalogue, Dwarf_Die *die, int tag);

static void walk(struct catalogue *catalogue, Dwarf_Die *parent, visitor *visit, int nesting) {
    Dwarf_Die die;
    size_t length = catalogue->scope.count;
    for (int done = dwarf_child(parent, &die); !done && nesting < NESTING_LIMIT;
         done = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        visit(catalogue, &die, tag);
        bool is_scope = tag == DW_TAG_namespace || is_struct(tag);
        if ((!is_scope && tag != DW_TAG_lexical_block &&
             (tag != DW_TAG_subprogram || dwarf_hasattr(&die, DW_AT_declaration))) ||
            dwarf_haschildren(&die) <= 0)
            continue;
        const char *name = is_scope ? dwarf_diename(&die) : NULL;
        if (name) {
            buffer_add_text(&catalogue->scope, name);
            buffer_add_text(&catalogue->scope, "::");
        }
        walk(catalogue, &die, visit, nesting + 1);
        catalogue->scope.count = length;
    }
}

static struct definition *find_definition(const struct catalogue *catalogue, uint64_t hash) {
    INDEX_EACH (id, &catalogue->definitions_by_name, hash)
        if (catalogue->definitions.items[id].name_hash == hash)
            return &catalogue->definitions.items[id];
    return NULL;
}

static void add_definition(struct catalogue *catalogue, Dwarf_Die *die, const char *name) {
    size_t length = catalogue->scope.count;
    buffer_add_text(&catalogue->scope, name);
    struct definition added = {.name_hash = hash_text(buffer_text(&catalogue->scope)),
                               .die = *die,
                               .size = dwarf_bytesize(die)};
    catalogue->scope.count = length;
    struct definition *known = find_definition(catalogue, added.name_hash);
    if (known) {
        if (known->size != added.size)
            known->size = -1;
        return;
    }
    index_add(&catalogue->definitions_by_name, added.name_hash,
              (uint32_t)catalogue->definitions.count);
    VEC_PUSH(catalogue->definitions, added);
}

/* libdw keeps every expression that it decodes, so those of local variables are told by their first
 * byte. */
static bool may_be_static(Dwarf_Attribute *location) {
    Dwarf_Block block;
    return !dwarf_formblock(location, &block) && block.length && *block.data != DW_OP_fbreg &&
           (*block.data < DW_OP_lit0 || *block.data > DW_OP_breg31);
}

static void note_global_entry(struct catalogue *catalogue, Dwarf_Die *die, int tag) {
    Dwarf_Attribute location;
    struct piece pieces[PIECE_LIMIT];
    if (is_struct(tag) && !dwarf_hasattr(die, DW_AT_declaration) && dwarf_diename(die))
        add_definition(catalogue, die, dwarf_diename(die));
    if (tag != DW_TAG_variable || !dwarf_attr(die, DW_AT_location, &location) ||
        !may_be_static(&location))
        return;
    for (size_t i = location_pieces(&location, 0, pieces); i--;)
        if (pieces[i].kind == PIECE_AT_ADDRESS && pieces[i].value)
            VEC_PUSH(catalogue->variables, (struct static_variable){*die, pieces[i]});
}

static int by_address(const void *left, const void *right) {
    return ORDER(((const struct static_variable *)left)->piece.value,
                 ((const struct static_variable *)right)->piece.value);
}

static void walk_all(struct catalogue *catalogue) {
    if (catalogue->has_walked_all)
        return;
    catalogue->has_walked_all = true;
    Dwarf_Die die, split;
    uint8_t type = 0;
    for (Dwarf_CU *cu = NULL;
         !dwarf_get_units(dwarf_index_dwarf(catalogue->dwarf), cu, &cu, NULL, &type, &die, &split);)
        if (die.addr)
            walk(catalogue, type == DW_UT_skeleton && split.addr ? &split : &die, note_global_entry,
                 0);
    VEC_SORT(catalogue->variables, by_address);
}

const struct static_variable *catalogue_variable_before(struct catalogue *catalogue,
                                                        uint64_t address) {
    walk_all(catalogue);
    const struct static_variable *found = catalogue->variables.items;
    for (size_t left = catalogue->variables.count; left > 1; left -= left / 2)
        found += found[left / 2].piece.value <= address ? left / 2 : 0;
    return found && found->piece.value <= address ? found : NULL;
}

bool catalogue_find_definition(struct catalogue *catalogue, const char *name, Dwarf_Die *die) {
    walk_all(catalogue);
    const struct definition *found = find_definition(catalogue, hash_text(name));
    if (found)
        *die = found->die;
    return found && found->size >= 0;
}

static void add_scoped(struct catalogue *catalogue, const Dwarf_Die *die, const char *scope) {
    index_add(&catalogue->scoped_by_die, hash_mix(0, (uintptr_t)die->addr),
              (uint32_t)catalogue->scoped.count);
    VEC_PUSH(catalogue->scoped, (struct scoped){die->addr, scope});
}

static void note_scope(struct catalogue *catalogue, Dwarf_Die *die, int tag) {
    if (catalogue->scope.count && (is_struct(tag) || tag == DW_TAG_typedef))
        add_scoped(
            catalogue, die,
            names_intern(&catalogue->scopes, &catalogue->arena, buffer_text(&catalogue->scope)));
}

static const char *find_scoped(const struct catalogue *catalogue, const Dwarf_Die *die) {
    INDEX_EACH (id, &catalogue->scoped_by_die, hash_mix(0, (uintptr_t)die->addr))
        if (catalogue->scoped.items[id].die == die->addr)
            return catalogue->scoped.items[id].scope;
    return NULL;
}

const char *catalogue_scope_of(struct catalogue *catalogue, Dwarf_Die type) {
    Dwarf_Die unit;
    dwarf_index_go_to_origin(catalogue->dwarf, &type);
    if (!dwarf_diecu(&type, &unit, NULL, NULL))
        return "";
    int language = dwarf_srclang(&unit);
    if (language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11)
        return "";
    if (!find_scoped(catalogue, &unit)) {
        add_scoped(catalogue, &unit, "");
        walk(catalogue, &unit, note_scope, 0);
    }
    const char *scope = find_scoped(catalogue, &type);
    return text_or(scope, "");
}
