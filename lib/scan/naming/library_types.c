#include "scan/naming/library_types.h"

#include "base/text.h"

static const struct library_rule rules[] = {
    /* Both C++ libraries. */
    {"vector<", OWNS_VECTOR},
    {"deque<", OWNS_QUEUE},
    {"basic_string<", OWNS_TEXT},
    {"unique_ptr<", OWNS},
    {"function<", OWNS},
    {"shared_ptr<", OWNS_COUNTED},
    {"weak_ptr<", WEAK},
    /* libstdc++ */
    {"_Hashtable<", OWNS_NODES, .argument = 1, .link_bytes = 8},
    {"_Rb_tree<", OWNS_NODES, .argument = 1, .link_bytes = 32},
    {"_List_base<", OWNS_NODES, .link_bytes = 16},
    {"_Fwd_list_base<", OWNS_NODES, .link_bytes = 8},
    {"_Sp_counted_ptr<", OWNS},
    {"_Sp_counted_deleter<", OWNS},
    {"__aligned_buffer<", STORAGE},
    {"__aligned_membuf<", STORAGE},
    /* libc++ */
    {"__hash_table<", OWNS_NODES, .link_bytes = 16},
    {"__tree<", OWNS_NODES, .link_bytes = 32},
    {"__list_imp<", OWNS_NODES, .link_bytes = 16},
    {"__forward_list_base<", OWNS_NODES, .link_bytes = 8},
    {"__shared_ptr_pointer<", OWNS},
    /* Abseil */
    {"raw_hash_set<", OWNS_SLOTS},
    /* Rust */
    {"RawVec<", OWNS_ARRAY},
    {"RawTable<", OWNS_TABLE},
    {"BTreeMap<", OWNS},
    {"LeafNode<", NODE},
    {"Box<", OWNS},
    {"alloc::boxed::Box<", OWNS},
    {"Arc<", OWNS_COUNTED},
    {"Rc<", OWNS_COUNTED},
    {"Weak<", WEAK},
};

const struct library_rule *library_rule_for(const struct type *type) {
    for (size_t i = 0; type->is_library && i < COUNT_OF(rules); i++)
        if (text_starts(type->own_name, rules[i].prefix))
            return &rules[i];
    return NULL;
}

const char *library_object_inside(const char *name, uint32_t *offset) {
    static const struct {
        const char *prefix;
        uint32_t offset;
    } blocks[] = {{"std::_Sp_counted_ptr_inplace<", 16}, {"std::__1::__shared_ptr_emplace<", 24}};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        *offset = blocks[i].offset;
        if (text_starts(name, blocks[i].prefix))
            return name + strlen(blocks[i].prefix);
    }
    return NULL;
}

struct type *library_type_made_by(struct types *types, struct dwarf_index *dwarf,
                                  const struct dwarf_level *level, bool is_first) {
    const char *name = text_or(level->own_name, "");
    const char *file = text_or(level->file, "");
    if (!strcmp(name, "allocate"))
        return type_target(types, types_of(types, dwarf, level->die));
    bool makes_function = is_first && text_starts(name, "_M_create<");
    bool makes_unique = is_first && text_starts(name, "make_unique<");
    bool makes_box = text_starts(name, "new<") && text_ends(file, "/boxed.rs");
    if (!makes_function && !makes_unique && !makes_box && !strstr(file, "/raw_vec"))
        return NULL;
    struct type *type = types_argument_of(types, dwarf, level->die, 0);
    if (type && (type->kind == TYPE_ARRAY || (makes_function && type->kind == TYPE_POINTER)))
        type = type_target(types, type);
    return type && type->size ? type : NULL; /* Rust's allocator is an argument too, and is empty */
}

const char *library_name_made_by(const char *function) {
    static const char *const classes[] = {"std::__new_allocator<", "__gnu_cxx::new_allocator<",
                                          "std::__1::allocator<", "std::vector<",
                                          "std::__1::vector<"};
    if (text_starts(function, "void "))
        function += strlen("void ");
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (text_starts(function, classes[i]))
            return function + strlen(classes[i]);
    return NULL;
}

struct type *library_unwrap(struct types *types, struct type *type) {
    if (!type)
        return NULL;
    const struct library_rule *rule = library_rule_for(type);
    if (rule && rule->role == STORAGE)
        return type_argument(types, type, 0);
    return type;
}
