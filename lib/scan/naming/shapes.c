/* A link is found by descending a type to the pointer at an offset:
 *
 *     Session + 40  ->  buf: vector<char>  ->  _M_impl  ->  _M_start: char *
 *
 * Only the program's own members go into the label, ".buf". The library's types on the way say what
 * kind of link it is. Each type and offset is descended once, and then remembered. */
#include "scan/naming/shapes.h"

#include "base/names.h"
#include "base/text.h"
#include "scan/naming/library_types.h"
#include "scan/naming/type_names.h"
#include "snapshot/holders.h"

enum {
    NESTING_LIMIT = 48,
    STEP_LIMIT = 4096, /* of one descent, since unions multiply */
    CHOICE_LIMIT = 6,
    HEADER_LIMIT_BYTES = 64, /* before an element that is pointed to */
};

struct known_shape {
    struct shape shape;
    bool is_described, has_tail; /* a flexible array ends its element */
    struct type *payload;
    struct looks looks[2]; /* as one element, and as several */
};

/* The meanings that a word may have. Only a union has several. */
struct known_links {
    uint32_t shape, first, count;
    uint64_t offset;
};

struct shapes {
    struct types *types;
    VEC(struct known_shape) list;
    struct index index;
    VEC(struct known_links) places;
    struct index place_index;
    VEC(struct link) links;
    struct names texts;
    struct buffer label;
    struct arena arena;
};

struct shapes *shapes_new(struct types *types) {
    struct shapes *shapes = must_calloc(1, sizeof *shapes);
    shapes->types = types;
    VEC_PUSH(shapes->list, (struct known_shape){.is_described = true});
    shapes_add_text(shapes, "");
    return shapes;
}

void shapes_free(struct shapes *shapes) {
    VEC_FREE(shapes->list);
    VEC_FREE(shapes->places);
    VEC_FREE(shapes->links);
    VEC_FREE(shapes->label);
    index_release(&shapes->index);
    index_release(&shapes->place_index);
    names_release(&shapes->texts);
    arena_release(&shapes->arena);
    free(shapes);
}

uint32_t shapes_add_text(struct shapes *shapes, const char *text) {
    return names_id(&shapes->texts, &shapes->arena, text);
}

const char *shapes_text(const struct shapes *shapes, uint32_t text) {
    return names_text(&shapes->texts, text);
}

uint32_t shapes_add(struct shapes *shapes, struct shape shape) {
    if (!shape.element && !shape.name && shape.form < FORM_NODE)
        return 0;
    uint64_t hash = hash_mix(hash_mix((uintptr_t)shape.element, shape.start), shape.name);
    INDEX_EACH (id, &shapes->index, hash) {
        const struct shape *known = shapes_at(shapes, id);
        if (known->element == shape.element && known->start == shape.start &&
            known->name == shape.name && known->form == shape.form &&
            known->is_guess == shape.is_guess)
            return id;
    }
    index_add(&shapes->index, hash, (uint32_t)shapes->list.count);
    VEC_PUSH(shapes->list, (struct known_shape){shape});
    return (uint32_t)shapes->list.count - 1;
}

const struct shape *shapes_at(const struct shapes *shapes, uint32_t shape) {
    return &shapes->list.items[shape].shape;
}

static bool has_members(const struct type *type) {
    return type->kind == TYPE_STRUCT || type->kind == TYPE_UNION;
}

/* What `type` stands for, if it is only room for another. */
static struct type *unwrap(struct shapes *shapes, struct type *type) {
    const struct library_rule *rule = type ? library_rule_for(type) : NULL;
    return rule && rule->role == STORAGE ? type_argument(shapes->types, type, 0) : type;
}

/* The largest struct of the program's own that `type` is, or has inside it. */
static struct type *payload_of(struct shapes *shapes, struct type *type, int *steps_left) {
    type = unwrap(shapes, type);
    if (!type || --*steps_left < 0 || type->kind == TYPE_SCALAR || type->kind == TYPE_POINTER)
        return NULL;
    if (type->kind == TYPE_ARRAY)
        return payload_of(shapes, type_target(shapes->types, type), steps_left);
    struct members members = type_members(shapes->types, type);
    if (!type->is_library)
        return members.count || !type->size ? type : NULL;
    struct type *best = NULL;
    for (size_t i = 0; i < members.count; i++) {
        struct type *inner = payload_of(shapes, members.items[i].type, steps_left);
        /* Not libc's locks, nor an empty deleter. */
        if (inner && inner->size > 1 && !text_starts(inner->own_name, "pthread_") &&
            (!best || inner->size >= best->size))
            best = inner;
    }
    return best;
}

static void add_type_name(struct shapes *shapes, struct buffer *out, const struct type *type) {
    const char *suffix = "";
    for (int left = NESTING_LIMIT; left && type && !type->name; left--) {
        suffix =
            arena_printf(&shapes->arena, "%s%s", type->kind == TYPE_ARRAY ? "[]" : "*", suffix);
        type = type_target(shapes->types, type);
    }
    type_name_add_short(out, !type || !type->name ? "void"
                             : *type->own_name    ? type->name
                                                  : "{unnamed}");
    buffer_add_text(out, suffix);
}

static bool ends_in_tail(struct shapes *shapes, struct type *type) {
    struct members members = type_members(shapes->types, type);
    const struct type *last = members.count ? members.items[members.count - 1].type : NULL;
    const struct type *element =
        last && last->kind == TYPE_ARRAY ? type_target(shapes->types, last) : NULL;
    return element && last->size <= element->size; /* old code declares it with one element */
}

static const struct known_shape *describe(struct shapes *shapes, uint32_t number) {
    struct known_shape *known = &shapes->list.items[number];
    if (known->is_described)
        return known;
    const struct shape *shape = &known->shape;
    known->is_described = true;
    known->has_tail = shape->element && ends_in_tail(shapes, shape->element);
    known->payload = shape->form == FORM_BUCKETS
                         ? NULL
                         : payload_of(shapes, shape->element, &(int){STEP_LIMIT / 16});
    const char *given = shapes_text(shapes, shape->name);
    struct buffer name = {0};
    if (shape->form == FORM_BUCKETS ||
        (shape->form == FORM_NODE && shape->start && !known->payload))
        buffer_add_text(&name, shape->form == FORM_BUCKETS ? "buckets of " : "node of ");
    if (*given)
        type_name_add_short(&name, given);
    else
        add_type_name(shapes, &name, known->payload ? known->payload : shape->element);
    size_t length = name.count;
    buffer_add_text(&name, shape->is_guess ? GUESS_MARK : "");
    known->looks[0].type = shapes_add_text(shapes, buffer_text(&name));
    bool is_own = known->payload || (*given && shape->form == FORM_ONE && !strstr(given, "std::"));
    known->looks[0].step = known->looks[1].step = is_own ? known->looks[0].type : 0;
    name.count = length;
    buffer_add_text(&name, shape->is_guess ? "[]" GUESS_MARK : "[]");
    known->looks[1].type = shapes_add_text(shapes, buffer_text(&name));
    VEC_FREE(name);
    return known;
}

static bool is_array(const struct known_shape *known, uint64_t size) {
    const struct shape *shape = &known->shape;
    uint64_t each = shape->element ? shape->element->size : 0, room = size - shape->start;
    return shape->form == FORM_ARRAY ||
           (shape->form == FORM_PLAIN && each && !known->has_tail && room > each && !(room % each));
}

bool shapes_is_embedded(struct shapes *shapes, uint32_t number, uint64_t size) {
    struct type *element = shapes_at(shapes, number)->element;
    if (!element || element->is_library || element->size == size || !has_members(element))
        return false;
    struct members members = type_members(shapes->types, element);
    size_t links = 0;
    for (size_t i = 0; i < members.count; i++)
        links += members.items[i].type->kind == TYPE_POINTER &&
                 type_target(shapes->types, members.items[i].type) == element;
    return links && links + 1 >= members.count && element->size <= 3 * sizeof(void *) &&
           !describe(shapes, number)->has_tail;
}

struct looks shapes_looks(struct shapes *shapes, uint32_t shape, uint64_t size) {
    const struct known_shape *known = describe(shapes, shape);
    return known->looks[is_array(known, size)];
}

/* What the types round a place say of the pointers in it. */
struct descent {
    const struct library_rule *rule; /* of the innermost that has one, inside the last own struct */
    struct type *ruled;
    uint64_t offset_in_ruled;
    const struct type *payload; /* until the first own struct: the one that the block is shown as */
    bool is_guess;              /* the block's type is, and so all that follows from it */
    int nesting;
    int *steps_left;
};

static struct link link_of_pointer(struct shapes *shapes, const struct descent *descent,
                                   const struct type *pointer) {
    struct shape to = {type_target(shapes->types, pointer), .is_guess = descent->is_guess};
    struct link link = {.kind = pointer->is_library ? LINK_OWNING : LINK_PLAIN};
    const struct library_rule *rule = descent->rule;
    struct type *argument =
        rule ? type_argument(shapes->types, descent->ruled, rule->argument) : NULL;
    switch (rule ? rule->role : STORAGE) {
    case OWNS_VECTOR:
        link.starts_vector = !descent->offset_in_ruled;
        link.kind = link.starts_vector ? LINK_OWNING : LINK_IDLE;
        to.form = FORM_ARRAY;
        break;
    case OWNS_ARRAY:
    case OWNS_TABLE:
        link.kind = rule->role == OWNS_TABLE ? LINK_TABLE : LINK_OWNING;
        to = (struct shape){argument, .form = FORM_ARRAY, .is_guess = to.is_guess};
        break;
    case OWNS_NODES:
        link.kind = LINK_NODE;
        to = (struct shape){argument, rule->link_bytes,
                            .form = to.element && to.element->kind == TYPE_POINTER ? FORM_BUCKETS
                                                                                   : FORM_NODE,
                            .is_guess = to.is_guess};
        break;
    case OWNS_TEXT:
        link.kind = LINK_OWNING;
        break;
    case OWNS_QUEUE:
        link = (struct link){.kind = LINK_OWNING, .leads_to_stale = true};
        break;
    case OWNS:
    case OWNS_COUNTED:
    case WEAK:
        link.kind = rule->role == OWNS   ? LINK_OWNING
                    : rule->role == WEAK ? LINK_WEAK
                                         : LINK_COUNTED;
        break;
    default:
        break;
    }
    rule = to.element && to.form == FORM_PLAIN ? library_rule_for(to.element) : NULL;
    to.form = rule && rule->role == NODE ? FORM_NODE : to.form;
    link.shape = shapes_add(shapes, to);
    return link;
}

static void add_link(struct shapes *shapes, struct link link) {
    link.label = shapes_add_text(shapes, buffer_text(&shapes->label));
    link.is_spare =
        strcasestr(shapes->label.items, "free_list") || strcasestr(shapes->label.items, "freelist");
    VEC_PUSH(shapes->links, link);
}

static void add_member_name(struct shapes *shapes, const struct type *type, const char *name) {
    if (type->is_library || !name)
        return;
    /* Rust's numbered fields, and gcc's names for what a lambda captures. */
    bool is_made_up = text_starts(name, "__") && (!name[2 + strspn(name + 2, "0123456789")] ||
                                                  text_same(type->name, LAMBDA_NAME));
    buffer_printf(&shapes->label, ".%s", name + (is_made_up ? 2 : 0));
}

static void descend(struct shapes *shapes, struct descent descent, struct type *type,
                    uint64_t offset);

static void descend_members(struct shapes *shapes, struct descent descent, struct type *type,
                            uint64_t offset) {
    const struct library_rule *rule = library_rule_for(type);
    if (rule) {
        descent.rule = rule;
        descent.ruled = type;
        descent.offset_in_ruled = offset;
    } else if (!type->is_library && *type->own_name) {
        if (descent.payload && descent.payload != type && type->size > 1 && !shapes->label.count)
            type_name_add_short(&shapes->label, type->own_name);
        descent.rule = NULL;
        descent.payload = NULL;
    }
    struct members members = type_members(shapes->types, type);
    if (!type->size) /* only declared, as clang leaves std::string */
        add_link(shapes, (struct link){.kind = !rule                               ? LINK_UNTYPED
                                               : rule->role == OWNS_TEXT && offset ? LINK_DATA
                                                                                   : LINK_OWNING});
    size_t length = shapes->label.count;
    for (size_t i = 0; i < members.count; i++) {
        const struct type_member *member = &members.items[i];
        bool is_last = i + 1 == members.count, is_open = member->type->size
                                                             ? is_last && ends_in_tail(shapes, type)
                                                             : is_last || member[1].offset > offset;
        if (offset < member->offset || (offset - member->offset >= member->type->size && !is_open))
            continue;
        add_member_name(shapes, type, member->name);
        descend(shapes, descent, member->type, offset - member->offset);
        shapes->label.count = length;
    }
}

static void descend(struct shapes *shapes, struct descent descent, struct type *type,
                    uint64_t offset) {
    type = unwrap(shapes, type);
    if (!type || ++descent.nesting > NESTING_LIMIT || --*descent.steps_left < 0)
        return;
    if (type->kind == TYPE_ARRAY) {
        struct type *element = type_target(shapes->types, type);
        if (element && element->size)
            descend(shapes, descent, element, offset % element->size);
    } else if (has_members(type)) {
        descend_members(shapes, descent, type, offset);
    } else if (type->kind == TYPE_POINTER && !offset) {
        add_link(shapes, link_of_pointer(shapes, &descent, type));
    } else {
        /* A library's raw bytes may hold anything, but for a short string's. */
        bool may_point =
            descent.rule ? descent.rule->role != OWNS_TEXT : type->size == sizeof(void *);
        add_link(shapes, (struct link){.kind = may_point ? LINK_UNTYPED : LINK_DATA});
    }
}

/* Keeps the pointers among the links from `first` on, each meaning once; or else the first link. */
static uint32_t sift_links(struct shapes *shapes, size_t first) {
    struct link *links = shapes->links.items + first;
    uint32_t kept = 0;
    for (size_t i = 0; i < shapes->links.count - first && kept < CHOICE_LIMIT; i++) {
        bool is_wanted = links[i].kind != LINK_UNTYPED && links[i].kind != LINK_DATA;
        for (size_t old = 0; old < kept; old++)
            is_wanted &= links[old].label != links[i].label || links[old].shape != links[i].shape;
        if (is_wanted)
            links[kept++] = links[i];
    }
    kept += !kept;
    shapes->links.count = first + kept;
    return kept;
}

static const struct known_links *links_at(struct shapes *shapes, uint32_t shape, uint64_t offset) {
    uint64_t hash = hash_mix(shape, offset);
    INDEX_EACH (id, &shapes->place_index, hash)
        if (shapes->places.items[id].shape == shape && shapes->places.items[id].offset == offset)
            return &shapes->places.items[id];
    const struct known_shape known = *describe(shapes, shape);
    size_t first = shapes->links.count;
    shapes->label.count = 0;
    descend(shapes,
            (struct descent){.payload = known.payload,
                             .is_guess = known.shape.is_guess,
                             .steps_left = &(int){STEP_LIMIT}},
            known.shape.element, offset);
    VEC_PUSH(shapes->links, (struct link){.kind = LINK_UNTYPED});
    index_add(&shapes->place_index, hash, (uint32_t)shapes->places.count);
    VEC_PUSH(shapes->places,
             (struct known_links){shape, (uint32_t)first, sift_links(shapes, first), offset});
    return &shapes->places.items[shapes->places.count - 1];
}

/* The member of a union whose target has exactly that size, if only one has. Else what they have in
 * common. */
static struct link choose(struct shapes *shapes, const struct link *links, size_t count,
                          uint64_t target_size) {
    const struct link *fitting = NULL;
    size_t fits = 0, common = SIZE_MAX;
    struct link unsure = links[0];
    const char *label = shapes_text(shapes, links[0].label);
    for (const struct link *link = links; link < links + count; link++) {
        const struct type *element = shapes_at(shapes, link->shape)->element;
        if (element && element->size == target_size && !fits++)
            fitting = link;
        const char *other = shapes_text(shapes, link->label);
        size_t length = 0;
        while (label[length] && label[length] == other[length])
            length++;
        while (length && (!strchr(".", label[length]) || !strchr(".", other[length])))
            length--;
        common = length < common ? length : common;
        unsure.shape = link->shape == unsure.shape ? unsure.shape : 0;
        unsure.kind = link->kind == unsure.kind ? unsure.kind : LINK_PLAIN;
    }
    unsure.label = names_add(&shapes->texts, &shapes->arena, label, common);
    unsure.starts_vector = false;
    return fits == 1 ? *fitting : unsure;
}

/* Where the same thing is in the first element of a flexible array, so that one descent serves all.
 */
static uint64_t offset_in_tail(struct shapes *shapes, struct type *type, uint64_t offset) {
    struct members members = type_members(shapes->types, type);
    const struct type_member *tail = &members.items[members.count - 1];
    uint64_t each = type_target(shapes->types, tail->type)->size;
    return each && offset > tail->offset ? tail->offset + (offset - tail->offset) % each : offset;
}

struct link shapes_link(struct shapes *shapes, uint32_t number, uint64_t size, uint64_t offset,
                        uint64_t target_size) {
    const struct known_shape *known = describe(shapes, number);
    struct shape shape = known->shape;
    uint64_t each = shape.element ? shape.element->size : 0, at = offset - shape.start;
    bool is_inside = each && offset >= shape.start && shape.form != FORM_BUCKETS;
    if (is_inside && at >= each) {
        if (is_array(known, size))
            at %= each;
        else if (known->has_tail && shape.form != FORM_NODE)
            at = offset_in_tail(shapes, shape.element, at);
        else
            is_inside = false;
    }
    if (is_inside) {
        const struct known_links *place = links_at(shapes, number, at);
        const struct link *links = shapes->links.items + place->first;
        return place->count == 1 ? *links : choose(shapes, links, place->count, target_size);
    }
    if (shape.form < FORM_NODE || (shape.form == FORM_NODE && !each && offset >= shape.start))
        return (struct link){.kind = LINK_UNTYPED};
    if (shape.form == FORM_BUCKETS) {
        shape.form = FORM_NODE;
        number = shapes_add(shapes, shape);
    }
    return (struct link){.shape = number, .kind = LINK_NODE};
}

uint32_t shapes_fit(struct shapes *shapes, struct link link, uint64_t size, uint64_t into) {
    struct shape shape = *shapes_at(shapes, link.shape);
    uint64_t each = shape.element ? shape.element->size : 0;
    if (link.kind == LINK_TABLE && each) {
        shape.start = into == INTO_FAR ? 0 : (uint32_t)(into % each);
        return shapes_add(shapes, shape);
    }
    if (!into)
        return shape.start + each <= size || shape.form == FORM_BUCKETS ? link.shape : 0;
    /* Behind a header, or a cookie of new[]. What is further in may be anything: a pool's, or a
     * list's. */
    if (!each || shape.form >= FORM_NODE || into > HEADER_LIMIT_BYTES || into + each > size ||
        (link.kind != LINK_COUNTED && into + each != size && each != 1 &&
         (into > 16 || (size - into) % each)))
        return 0;
    shape.start = (uint32_t)into;
    return shapes_add(shapes, shape);
}
