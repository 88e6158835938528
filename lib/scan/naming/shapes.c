#include "scan/naming/shapes.h"

#include "base/names.h"
#include "base/text.h"
#include "scan/naming/descent.h"
#include "scan/naming/library_types.h"
#include "scan/naming/type_names.h"
#include "snapshot/holders.h"

#include <sys/param.h>

enum {
    CHOICE_LIMIT = 6,
    HEADER_LIMIT_BYTES = 64, /* before an element that is pointed to */
    COOKIE_LIMIT_BYTES = 16, /* that new[] puts before an array */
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
    VEC_PUSH(shapes->list, (struct known_shape){.shape = shape});
    return (uint32_t)shapes->list.count - 1;
}

const struct shape *shapes_at(const struct shapes *shapes, uint32_t shape) {
    return &shapes->list.items[shape].shape;
}

/* The largest struct of the program's own that `type` is, or has inside it. */
static struct type *payload_of(struct shapes *shapes, struct type *type, int *steps_left) {
    type = library_unwrap(shapes->types, type);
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
    if (!type || !type->name)
        type_name_add_short(out, "void");
    else if (*type->own_name)
        type_name_add_short(out, type->name);
    else
        type_name_add_short(out, "{unnamed}");
    buffer_add_text(out, suffix);
}

static const struct known_shape *describe(struct shapes *shapes, uint32_t number) {
    struct known_shape *known = &shapes->list.items[number];
    if (known->is_described)
        return known;
    const struct shape *shape = &known->shape;
    known->is_described = true;
    known->has_tail = shape->element && type_ends_in_tail(shapes->types, shape->element);
    if (shape->form != FORM_BUCKETS)
        known->payload = payload_of(shapes, shape->element, &(int){DESCENT_STEP_LIMIT / 16});
    const char *given = shapes_text(shapes, shape->name);
    const char *mark = shape->is_guess ? GUESS_MARK : "";
    struct buffer name = {0};
    if (shape->form == FORM_BUCKETS)
        buffer_add_text(&name, "buckets of ");
    else if (shape->form == FORM_NODE && shape->start && !known->payload)
        buffer_add_text(&name, "node of ");
    if (*given)
        type_name_add_short(&name, given);
    else
        add_type_name(shapes, &name, known->payload ? known->payload : shape->element);
    size_t length = name.count;
    buffer_add_text(&name, mark);
    known->looks[0].type = shapes_add_text(shapes, buffer_text(&name));
    bool is_own = known->payload || (*given && shape->form == FORM_ONE && !strstr(given, "std::"));
    known->looks[0].step = known->looks[1].step = is_own ? known->looks[0].type : 0;
    name.count = length;
    buffer_printf(&name, "[]%s", mark);
    known->looks[1].type = shapes_add_text(shapes, buffer_text(&name));
    VEC_FREE(name);
    return known;
}

/* 0 if the element's type is not known. */
static uint64_t element_bytes(const struct shape *shape) {
    return shape->element ? shape->element->size : 0;
}

static bool is_array(const struct known_shape *known, uint64_t size) {
    const struct shape *shape = &known->shape;
    uint64_t each = element_bytes(shape);
    uint64_t room = size - shape->start;
    return shape->form == FORM_ARRAY ||
           (shape->form == FORM_PLAIN && each && !known->has_tail && room > each && !(room % each));
}

bool shapes_is_embedded(struct shapes *shapes, uint32_t number, uint64_t size) {
    struct type *element = shapes_at(shapes, number)->element;
    if (!element || element->is_library || element->size == size || !type_has_members(element))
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

static void add_link(void *context, struct link link, struct shape to, const char *label) {
    struct shapes *shapes = context;
    link.shape = shapes_add(shapes, to);
    link.label = shapes_add_text(shapes, label);
    link.is_spare = strcasestr(label, "free_list") || strcasestr(label, "freelist");
    VEC_PUSH(shapes->links, link);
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
    kept = MAX(kept, 1U);
    shapes->links.count = first + kept;
    return kept;
}

/* Each shape and offset is descended once, and then remembered. */
static const struct known_links *links_at(struct shapes *shapes, uint32_t shape, uint64_t offset) {
    uint64_t hash = hash_mix(shape, offset);
    INDEX_EACH (id, &shapes->place_index, hash)
        if (shapes->places.items[id].shape == shape && shapes->places.items[id].offset == offset)
            return &shapes->places.items[id];
    const struct known_shape known = *describe(shapes, shape);
    size_t first = shapes->links.count;
    descent_list_meanings(shapes->types, known.shape, known.payload, offset, add_link, shapes);
    VEC_PUSH(shapes->links, (struct link){.kind = LINK_UNTYPED});
    index_add(&shapes->place_index, hash, (uint32_t)shapes->places.count);
    VEC_PUSH(shapes->places, (struct known_links){.shape = shape,
                                                  .first = (uint32_t)first,
                                                  .count = sift_links(shapes, first),
                                                  .offset = offset});
    return &shapes->places.items[shapes->places.count - 1];
}

/* The length of the whole fields with which both labels start. */
static size_t common_fields_length(const char *label, const char *other) {
    size_t length = 0;
    while (label[length] && label[length] == other[length])
        length++;
    while (length && (!strchr(".", label[length]) || !strchr(".", other[length])))
        length--;
    return length;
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
        if (element && element->size == target_size) {
            fitting = link;
            fits++;
        }
        size_t length = common_fields_length(label, shapes_text(shapes, link->label));
        common = MIN(length, common);
        if (link->shape != unsure.shape)
            unsure.shape = 0;
        if (link->kind != unsure.kind)
            unsure.kind = LINK_PLAIN;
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
    if (!each || offset <= tail->offset)
        return offset;
    return tail->offset + (offset - tail->offset) % each;
}

struct link shapes_link(struct shapes *shapes, uint32_t number, uint64_t size, uint64_t offset,
                        uint64_t target_size) {
    const struct known_shape *known = describe(shapes, number);
    struct shape shape = known->shape;
    uint64_t each = element_bytes(&shape);
    uint64_t at = offset - shape.start;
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
        if (place->count == 1)
            return *links;
        return choose(shapes, links, place->count, target_size);
    }
    /* Past a C++ node's element is at most its hash, and then what malloc added. */
    if (shape.form == FORM_NODE && shape.start && each && offset >= shape.start)
        return (struct link){.kind = LINK_IDLE};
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
    uint64_t each = element_bytes(&shape);
    if (link.kind == LINK_TABLE && each) {
        shape.start = into == INTO_FAR ? 0 : (uint32_t)(into % each);
        return shapes_add(shapes, shape);
    }
    if (!into) {
        bool fits = shape.start + each <= size || shape.form == FORM_BUCKETS;
        return fits ? link.shape : 0;
    }
    /* Behind a header, or a cookie of new[]. What is further in may be anything: a pool's, or a
     * list's. */
    if (!each || shape.form >= FORM_NODE || into > HEADER_LIMIT_BYTES || into + each > size)
        return 0;
    if (link.kind != LINK_COUNTED && into + each != size && each != 1 &&
        (into > COOKIE_LIMIT_BYTES || (size - into) % each))
        return 0;
    shape.start = (uint32_t)into;
    return shapes_add(shapes, shape);
}
