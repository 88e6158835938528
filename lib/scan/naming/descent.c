/* A link is found by descending a type to the pointer at an offset:
 *
 *     Session + 40  ->  buf: vector<char>  ->  _M_impl  ->  _M_start: char *
 *
 * Only the program's own members go into the label, ".buf". The library's types on the way say what
 * kind of link it is. */
#include "scan/naming/descent.h"

#include "base/text.h"
#include "scan/naming/library_types.h"
#include "scan/naming/type_names.h"

/* What all the branches of one descent share. */
struct walk {
    struct types *types;
    struct buffer label;
    int steps_left;
    meaning_visitor *visit;
    void *context;
};

bool type_has_members(const struct type *type) {
    return type->kind == TYPE_STRUCT || type->kind == TYPE_UNION;
}

bool type_ends_in_tail(struct types *types, struct type *type) {
    struct members members = type_members(types, type);
    if (!members.count)
        return false;
    const struct type *last = members.items[members.count - 1].type;
    if (!last || last->kind != TYPE_ARRAY)
        return false;
    const struct type *element = type_target(types, last);
    return element && last->size <= element->size; /* old code declares it with one element */
}

/* What the types round a place say of the pointers in it. */
struct descent {
    const struct library_rule *rule; /* of the innermost that has one, inside the last own struct */
    struct type *ruled;
    uint64_t offset_in_ruled;
    const struct type *payload; /* until the first own struct: the one that the block is shown as */
    bool is_base;               /* so its virtual bases are not in it */
    bool is_guess;              /* the block's type is, and so all that follows from it */
    int nesting;
};

/* Changes a pointer's link, and the shape `to` which it points, as the descent's rule says. */
static void apply_rule(struct walk *walk, const struct descent *descent, struct link *link,
                       struct shape *to) {
    const struct library_rule *rule = descent->rule;
    struct type *argument = type_argument(walk->types, descent->ruled, rule->argument);
    switch (rule->role) {
    case OWNS_VECTOR:
        link->starts_vector = !descent->offset_in_ruled;
        link->kind = link->starts_vector ? LINK_OWNING : LINK_IDLE;
        to->form = FORM_ARRAY;
        break;
    case OWNS_ARRAY:
    case OWNS_TABLE:
        link->kind = rule->role == OWNS_TABLE ? LINK_TABLE : LINK_OWNING;
        to->element = argument;
        to->form = FORM_ARRAY;
        break;
    case OWNS_SLOTS: /* its other pointer is to the control bytes */
        link->kind = to->element ? LINK_IDLE : LINK_TABLE;
        to->element = type_inner(walk->types, descent->ruled, "slot_type");
        to->form = FORM_ARRAY;
        break;
    case OWNS_NODES:
        link->kind = LINK_NODE;
        to->form = FORM_NODE;
        if (to->element && to->element->kind == TYPE_POINTER)
            to->form = FORM_BUCKETS;
        to->element = argument;
        to->start = rule->link_bytes;
        break;
    case OWNS:
    case OWNS_TEXT:
        link->kind = LINK_OWNING;
        break;
    case OWNS_QUEUE:
        link->kind = LINK_OWNING;
        link->leads_to_stale = true;
        break;
    case OWNS_COUNTED:
        link->kind = LINK_COUNTED;
        break;
    case WEAK:
        link->kind = LINK_WEAK;
        break;
    case STORAGE:
    case NODE:
        break;
    }
}

static void report_pointer(struct walk *walk, const struct descent *descent,
                           const struct type *pointer) {
    struct shape to = {.element = type_target(walk->types, pointer), .is_guess = descent->is_guess};
    struct link link = {.kind = pointer->is_library ? LINK_OWNING : LINK_PLAIN};
    if (to.element && to.element->is_function)
        link = (struct link){.kind = LINK_IDLE, .is_to_code = true};
    else if (descent->rule)
        apply_rule(walk, descent, &link, &to);
    if (to.element && to.form == FORM_PLAIN) {
        const struct library_rule *of_target = library_rule_for(to.element);
        if (of_target && of_target->role == NODE)
            to.form = FORM_NODE;
    }
    walk->visit(walk->context, link, to, buffer_text(&walk->label));
}

static void report_without_target(struct walk *walk, enum link_kind kind) {
    walk->visit(walk->context, (struct link){.kind = kind}, (struct shape){0},
                buffer_text(&walk->label));
}

static void add_member_name(struct walk *walk, const struct type *type, const char *name) {
    if (type->is_library || !name)
        return;
    /* Rust's numbered fields, and gcc's names for what a lambda captures. */
    bool is_made_up = text_starts(name, "__") && (!name[2 + strspn(name + 2, "0123456789")] ||
                                                  text_same(type->name, LAMBDA_NAME));
    if (is_made_up)
        name += strlen("__");
    buffer_printf(&walk->label, ".%s", name);
}

/* For a word in a type that is only declared, as clang leaves std::string. `rule` may be NULL. */
static enum link_kind kind_in_declared(const struct library_rule *rule, uint64_t offset) {
    if (!rule)
        return LINK_UNTYPED;
    if (rule->role == OWNS_TEXT && offset)
        return LINK_DATA;
    return LINK_OWNING;
}

/* Whether `offset` may be in that member of `type` although it is past the member's size: the
 * member is a flexible array, or its size is not known. */
static bool is_open_ended(struct walk *walk, struct type *type, const struct type_member *member,
                          bool is_last, uint64_t offset) {
    if (member->type->size)
        return is_last && type_ends_in_tail(walk->types, type);
    return is_last || member[1].offset > offset;
}

/* For a word that is no pointer by its type. A library's raw bytes may hold anything, but for a
 * short string's. */
static enum link_kind kind_of_scalar(const struct library_rule *rule, const struct type *type) {
    if (rule)
        return rule->role == OWNS_TEXT ? LINK_DATA : LINK_UNTYPED;
    return type->size == sizeof(void *) ? LINK_UNTYPED : LINK_DATA;
}

static void descend(struct walk *walk, struct descent descent, struct type *type, uint64_t offset);

static void descend_members(struct walk *walk, struct descent descent, struct type *type,
                            uint64_t offset) {
    const struct library_rule *rule = library_rule_for(type);
    if (rule) {
        descent.rule = rule;
        descent.ruled = type;
        descent.offset_in_ruled = offset;
    } else if (!type->is_library && *type->own_name) {
        if (descent.payload && descent.payload != type && type->size > 1 && !walk->label.count)
            type_name_add_short(&walk->label, type->own_name);
        descent.rule = NULL;
        descent.payload = NULL;
    }
    struct members members = type_members(walk->types, type);
    if (!type->size)
        report_without_target(walk, kind_in_declared(rule, offset));
    size_t length = walk->label.count;
    bool is_base = descent.is_base;
    for (size_t i = 0; i < members.count; i++) {
        const struct type_member *member = &members.items[i];
        bool is_open = is_open_ended(walk, type, member, i + 1 == members.count, offset);
        if (offset < member->offset || (offset - member->offset >= member->type->size && !is_open))
            continue;
        if (member->is_virtual && is_base)
            continue;
        descent.is_base = member->is_base;
        add_member_name(walk, type, member->name);
        descend(walk, descent, member->type, offset - member->offset);
        walk->label.count = length;
    }
}

static void descend(struct walk *walk, struct descent descent, struct type *type, uint64_t offset) {
    type = library_unwrap(walk->types, type);
    if (!type || ++descent.nesting > NESTING_LIMIT || --walk->steps_left < 0)
        return;
    if (type->kind == TYPE_ARRAY) {
        struct type *element = type_target(walk->types, type);
        if (element && element->size)
            descend(walk, descent, element, offset % element->size);
    } else if (type_has_members(type)) {
        descend_members(walk, descent, type, offset);
    } else if (type->kind == TYPE_POINTER && !offset) {
        report_pointer(walk, &descent, type);
    } else {
        report_without_target(walk, kind_of_scalar(descent.rule, type));
    }
}

void descent_list_meanings(struct types *types, struct shape shape, const struct type *payload,
                           uint64_t offset, meaning_visitor *visit, void *context) {
    struct walk walk = {
        .types = types, .steps_left = DESCENT_STEP_LIMIT, .visit = visit, .context = context};
    descend(&walk, (struct descent){.payload = payload, .is_guess = shape.is_guess}, shape.element,
            offset);
    VEC_FREE(walk.label);
}
