#include "symbols/types.h"

#include "base/arena.h"
#include "base/index.h"
#include "base/text.h"
#include "snapshot/function_names.h"
#include "symbols/catalogue.h"

#include <dwarf.h>

enum { HOP_LIMIT = 64, MEMBER_LIMIT = 1 << 16 };

struct types {
    bool (*next_dwarf)(void *context, size_t number, struct dwarf_index **dwarf);
    void *context;
    struct arena arena;
    VEC(struct met {
        const void *die; /* a declaration is met as its definition's type */
        struct type *type;
    })
    met;
    struct index met_by_die;
    uint32_t count;
    unsigned nesting;
    VEC(struct catalogued {
        struct dwarf_index *dwarf;
        struct catalogue *catalogue;
    })
    catalogues;
};

struct types *types_new(bool (*next_dwarf)(void *context, size_t number,
                                           struct dwarf_index **dwarf),
                        void *context) {
    struct types *types = must_calloc(1, sizeof *types);
    *types = (struct types){.next_dwarf = next_dwarf, .context = context};
    return types;
}

void types_free(struct types *types) {
    VEC_EACH (each, types->catalogues)
        catalogue_free(each->catalogue);
    VEC_FREE(types->catalogues);
    VEC_FREE(types->met);
    index_release(&types->met_by_die);
    arena_release(&types->arena);
    free(types);
}

struct catalogue *types_catalogue(struct types *types, struct dwarf_index *dwarf) {
    VEC_EACH (each, types->catalogues)
        if (each->dwarf == dwarf)
            return each->catalogue;
    struct catalogue *catalogue = catalogue_new(dwarf);
    VEC_PUSH(types->catalogues, (struct catalogued){dwarf, catalogue});
    return catalogue;
}

static bool follow(const struct dwarf_index *dwarf, Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute link;
    return dwarf_index_attribute(dwarf, *die, name, &link) && dwarf_index_follow(dwarf, link, die);
}

static bool number_in(Dwarf_Die *die, unsigned name, Dwarf_Word *value) {
    Dwarf_Attribute attribute;
    return !dwarf_formudata(dwarf_attr(die, name, &attribute), value);
}

static bool is_alias(int tag) {
    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

static enum type_kind kind_of(int tag) {
    switch (tag) {
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return TYPE_POINTER;
    case DW_TAG_array_type:
        return TYPE_ARRAY;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
        return TYPE_STRUCT;
    case DW_TAG_union_type:
        return TYPE_UNION;
    default:
        return TYPE_SCALAR;
    }
}

static uint64_t array_size(struct types *types, struct type *array) {
    const struct type *element = type_target(types, array);
    uint64_t size = element ? element->size : 0;
    Dwarf_Die range;
    for (int done = dwarf_child(&array->die, &range); !done;
         done = dwarf_siblingof(&range, &range)) {
        Dwarf_Word count = 0;
        if (!number_in(&range, DW_AT_count, &count) && number_in(&range, DW_AT_upper_bound, &count))
            count++;
        size *= count;
    }
    return size;
}

/* Rust's tuples, references and pointers have names too. */
static bool is_library_name(const char *name) {
    return name_is_of_library(name) ||
           (*name && strchr("(&*", *name) && !text_starts(name, "(anonymous"));
}

/* `name` is NULL if the type has none. */
static bool is_lambda(Dwarf_Die *die, const char *name) {
    if (name)
        return text_starts(name, "<lambda");
    Dwarf_Die child;
    for (int done = dwarf_child(die, &child); !done; done = dwarf_siblingof(&child, &child))
        if (dwarf_diename(&child) && text_starts(dwarf_diename(&child), "operator()"))
            return true;
    return false;
}

/* `named` is the type's own entry, or the typedef that names an anonymous one. */
static void give_name(struct types *types, struct type *type, Dwarf_Die named) {
    const char *name = dwarf_index_text(type->dwarf, type->die, DW_AT_name);
    if (is_lambda(&type->die, name)) {
        type->name = type->own_name = LAMBDA_NAME;
        return;
    }
    name = dwarf_index_text(type->dwarf, named, DW_AT_name);
    const char *scope = catalogue_scope_of(types_catalogue(types, type->dwarf), named);
    type->name = type->own_name = text_or(name, "");
    if (*scope)
        type->name = arena_printf(&types->arena, "%s%s", scope, type->own_name);
    type->is_library = is_library_name(type->name);
}

static struct type *type_at(struct types *types, struct dwarf_index *dwarf, Dwarf_Die die);

static struct type *find_in(struct types *types, struct dwarf_index *dwarf, const char *name) {
    Dwarf_Die die;
    if (!dwarf || !catalogue_find_definition(types_catalogue(types, dwarf), name, &die))
        return NULL;
    return type_at(types, dwarf, die);
}

struct type *types_find(struct types *types, const char *name) {
    struct type *type = NULL;
    struct dwarf_index *dwarf;
    for (size_t number = 0; !type && types->next_dwarf(types->context, number, &dwarf); number++)
        type = find_in(types, dwarf, name);
    return type;
}

static struct type *read_type(struct types *types, struct dwarf_index *dwarf, Dwarf_Die die,
                              Dwarf_Die named) {
    struct type *type = ARENA_NEW(&types->arena, struct type, 1);
    *type = (struct type){.kind = kind_of(dwarf_tag(&die)),
                          .number = ++types->count,
                          .own_name = "",
                          .is_function = dwarf_tag(&die) == DW_TAG_subroutine_type,
                          .dwarf = dwarf,
                          .die = die};
    number_in(&die, DW_AT_byte_size, &type->size);
    if (type->kind == TYPE_POINTER) {
        type->size = sizeof(uint64_t);
        type->is_library = text_starts(text_or(dwarf_diename(&die), ""), "alloc::");
    } else if (type->kind == TYPE_ARRAY) {
        type->size = array_size(types, type);
    } else {
        give_name(types, type, named);
    }
    if (!dwarf_hasattr(&die, DW_AT_declaration) || !*type->own_name)
        return type;
    struct type *defined = find_in(types, dwarf, type->name);
    if (!defined)
        defined = types_find(types, type->name);
    return defined ? defined : type;
}

static struct type *type_at(struct types *types, struct dwarf_index *dwarf, Dwarf_Die die) {
    Dwarf_Die alias = {0};
    for (int hops = 0; is_alias(dwarf_tag(&die)); hops++) {
        if (dwarf_tag(&die) == DW_TAG_typedef)
            alias = die;
        if (hops == HOP_LIMIT || !follow(dwarf, &die, DW_AT_type))
            return NULL;
    }
    follow(dwarf, &die, DW_AT_signature);
    uint64_t hash = hash_mix(0, (uintptr_t)die.addr);
    INDEX_EACH (id, &types->met_by_die, hash)
        if (types->met.items[id].die == die.addr)
            return types->met.items[id].type;
    if (types->nesting == HOP_LIMIT) /* an array of itself */
        return NULL;
    types->nesting++;
    bool takes_alias = alias.addr && !dwarf_index_text(dwarf, die, DW_AT_name);
    struct type *type = read_type(types, dwarf, die, takes_alias ? alias : die);
    types->nesting--;
    index_add(&types->met_by_die, hash, (uint32_t)types->met.count);
    VEC_PUSH(types->met, (struct met){die.addr, type});
    return type;
}

struct type *types_of(struct types *types, struct dwarf_index *dwarf, Dwarf_Die die) {
    if (!die.addr || !follow(dwarf, &die, DW_AT_type))
        return NULL;
    return type_at(types, dwarf, die);
}

struct type *type_target(struct types *types, const struct type *type) {
    if (!type || (type->kind != TYPE_POINTER && type->kind != TYPE_ARRAY))
        return NULL;
    return types_of(types, type->dwarf, type->die);
}

/* Among the children of `die`, or else of the entries that it goes back to. */
static struct type *type_of_child(struct types *types, struct dwarf_index *dwarf, Dwarf_Die die,
                                  int tag, unsigned number) {
    for (int hops = 0; die.addr && hops < HOP_LIMIT; hops++) {
        Dwarf_Die child;
        unsigned seen = 0;
        for (int done = dwarf_child(&die, &child); !done; done = dwarf_siblingof(&child, &child))
            if (dwarf_tag(&child) == tag && seen++ == number)
                return types_of(types, dwarf, child);
        if (!dwarf_index_go_to_origin(dwarf, &die))
            break;
    }
    return NULL;
}

struct type *types_argument_of(struct types *types, struct dwarf_index *dwarf, Dwarf_Die function,
                               unsigned number) {
    return type_of_child(types, dwarf, function, DW_TAG_template_type_parameter, number);
}

struct type *type_argument(struct types *types, const struct type *type, unsigned number) {
    return types_argument_of(types, type->dwarf, type->die, number);
}

struct type *type_inner(struct types *types, const struct type *type, const char *name) {
    Dwarf_Die die = type->die, child;
    for (int done = dwarf_child(&die, &child); !done; done = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_typedef && text_same(dwarf_diename(&child), name))
            return types_of(types, type->dwarf, child);
    return NULL;
}

struct type *types_class_of(struct types *types, struct dwarf_index *dwarf, Dwarf_Die function) {
    return type_target(types, type_of_child(types, dwarf, function, DW_TAG_formal_parameter, 0));
}

struct member_list {
    struct type_member *items;
    size_t count, capacity;
};

/* A Rust enum has a variant part, which has variants, which have the members. */
enum nesting { IN_TYPE, IN_VARIANT_PART, IN_VARIANT };

static void add_members(struct types *types, const struct type *type, Dwarf_Die *parent,
                        struct member_list *list, enum nesting nesting) {
    Dwarf_Die die;
    for (int done = dwarf_child(parent, &die); !done && list->count < MEMBER_LIMIT;
         done = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (nesting == IN_TYPE && tag == DW_TAG_variant_part)
            add_members(types, type, &die, list, IN_VARIANT_PART);
        else if (nesting == IN_VARIANT_PART && tag == DW_TAG_variant)
            add_members(types, type, &die, list, IN_VARIANT);
        if (nesting == IN_VARIANT_PART || (tag != DW_TAG_member && tag != DW_TAG_inheritance))
            continue;
        struct type_member member = {.name = nesting == IN_TYPE ? dwarf_diename(&die) : NULL};
        member.is_base = tag == DW_TAG_inheritance;
        member.is_virtual = member.is_base && dwarf_hasattr(&die, DW_AT_virtuality);
        /* A static member has no place. */
        bool has_place = member.is_virtual ||
                         number_in(&die, DW_AT_data_member_location, &member.offset) ||
                         (!dwarf_hasattr(&die, DW_AT_data_member_location) &&
                          !dwarf_hasattr(&die, DW_AT_declaration));
        if (!has_place || dwarf_hasattr(&die, DW_AT_bit_size))
            continue;
        member.type = types_of(types, type->dwarf, die);
        if (member.type)
            VEC_PUSH(*list, member);
    }
}

static void add_virtual_base(struct member_list *bases, struct type_member base) {
    VEC_EACH (known, *bases)
        if (known->type == base.type)
            return;
    VEC_PUSH(*bases, base);
}

/* The bytes of a class as a base: up to its first virtual base. */
static uint64_t size_as_base(struct types *types, struct type *type) {
    struct members members = type_members(types, type);
    for (size_t i = 0; i < members.count; i++)
        if (members.items[i].is_virtual)
            return members.items[i].offset;
    return type->size;
}

/* DWARF leaves a virtual base's place to the vtable. In a whole object, they all follow the other
 * members, each once, in the order in which they are met. One with no data lies at the start. */
static void place_virtual_bases(struct types *types, const struct type *type,
                                struct member_list *list) {
    struct member_list bases = {0};
    size_t kept = 0;
    VEC_EACH (member, *list) {
        if (member->is_virtual)
            add_virtual_base(&bases, *member);
        struct members inherited = {0};
        if (member->is_base)
            inherited = type_members(types, member->type);
        for (size_t i = 0; i < inherited.count; i++)
            if (inherited.items[i].is_virtual)
                add_virtual_base(&bases, inherited.items[i]);
        if (!member->is_virtual)
            list->items[kept++] = *member;
    }
    list->count = kept;
    uint64_t end = type->size;
    for (size_t i = bases.count; i--;) {
        uint64_t size = size_as_base(types, bases.items[i].type);
        bases.items[i].offset = 0;
        if (size > sizeof(void *) && size < end)
            end = bases.items[i].offset = (end - size) & -8ULL;
    }
    VEC_EACH (base, bases)
        if (base->offset)
            VEC_PUSH(*list, *base);
    VEC_FREE(bases);
}

struct members type_members(struct types *types, struct type *type) {
    if (!type->has_members && (type->kind == TYPE_STRUCT || type->kind == TYPE_UNION)) {
        struct member_list list = {0};
        type->has_members = true; /* a damaged file may make it its own base */
        add_members(types, type, &type->die, &list, IN_TYPE);
        place_virtual_bases(types, type, &list);
        type->members = (struct members){
            arena_copy(&types->arena, list.items, list.count * sizeof *list.items), list.count};
        VEC_FREE(list);
    }
    type->has_members = true;
    return type->members;
}
