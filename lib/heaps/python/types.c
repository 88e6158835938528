/* A block is an object if it has a count of references and a pointer to a type, just as far into it
 * as that type's flags say, and if its size suits. An object that is dead has a count of 0, or a
 * link of a free list in that place, and so is left as a plain block. */
#include "heaps/python/types.h"

#include "base/text.h"
#include "heaps/python/dict_entries.h"

#include <sys/param.h>

enum {
    TYPE_HAS_MANAGED_WEAK_LIST = 1 << 3,
    TYPE_IS_COLLECTED = 1 << 14,
    PREFIX_BYTES = 16, /* the collector's links; or the pointers to a dict and to weak references */
    LOWEST_ADDRESS = 1 << 22,
    BASE_LIMIT = 64,
    TYPE_LIMIT = 1 << 22,
    LARGEST_TYPE_BYTES = 1 << 24,
};
#define TYPE_IS_OF_TYPES (1ULL << 31)

static const struct {
    const char *name;
    enum python_role role;
} roles[] = {
    {"int", ROLE_SCALAR},
    {"float", ROLE_SCALAR},
    {"complex", ROLE_SCALAR},
    {"bytes", ROLE_SCALAR},
    {"str", ROLE_STRING},
    {"tuple", ROLE_TUPLE},
    {"list", ROLE_LIST},
    {"dict", ROLE_DICT},
    {"frozendict", ROLE_DICT},
    {"set", ROLE_SET},
    {"frozenset", ROLE_SET},
    {"collections.deque", ROLE_DEQUE},
    {"type", ROLE_TYPE},
    {"module", ROLE_MODULE},
    {"function", ROLE_FUNCTION},
    {"code", ROLE_CODE},
    {"builtin_function_or_method", ROLE_DESCRIPTOR},
    {"method_descriptor", ROLE_DESCRIPTOR},
    {"classmethod_descriptor", ROLE_DESCRIPTOR},
    {"wrapper_descriptor", ROLE_DESCRIPTOR},
    {"getset_descriptor", ROLE_DESCRIPTOR},
    {"member_descriptor", ROLE_DESCRIPTOR},
    {"cell", ROLE_CELL},
    {"frame", ROLE_FRAME},
    {"generator", ROLE_GENERATOR},
    {"coroutine", ROLE_GENERATOR},
    {"async_generator", ROLE_GENERATOR},
    {"_asyncio.Task", ROLE_TASK},
    {"weakref", ROLE_WEAK},
    {"weakproxy", ROLE_WEAK},
    {"weakcallableproxy", ROLE_WEAK},
    {"weakref.ReferenceType", ROLE_WEAK},
    {"weakref.ProxyType", ROLE_WEAK},
    {"weakref.CallableProxyType", ROLE_WEAK},
    {"_thread._local", ROLE_THREAD_LOCAL},
};

static uint64_t flags_of(struct interpreter *python, uint64_t type) {
    return python_number(python, type + python->header_bytes + PYTHON_TYPE_FLAGS, 8);
}

static uint32_t c_name_of(struct interpreter *python, uint64_t type) {
    return python_c_text(python,
                         python_pointer(python, type + python->header_bytes + PYTHON_TYPE_NAME));
}

/* A class may be called "list" too, but no class has a dot in its name. */
static void find_role(struct interpreter *python, struct python_type *type) {
    uint64_t base = type->address;
    for (int left = BASE_LIMIT; base && left; left--) {
        const char *name = python_text(python, c_name_of(python, base));
        bool is_built_in = strchr(name, '.') || !(flags_of(python, base) & TYPE_IS_ON_HEAP);
        for (size_t i = 0; is_built_in && i < COUNT_OF(roles); i++) {
            if (!strcmp(roles[i].name, name)) {
                type->role = roles[i].role;
                type->is_derived = base != type->address;
                return;
            }
        }
        base = python_pointer(python, base + python->header_bytes + PYTHON_TYPE_BASE);
    }
}

static void find_names(struct interpreter *python, struct python_type *type) {
    type->name = type->full_name = c_name_of(python, type->address);
    const char *dot = strrchr(python_text(python, type->name), '.');
    if (dot)
        type->name = objects_add_text(python->objects, dot + 1);
    if (!(type->flags & TYPE_IS_ON_HEAP) || dot)
        return;
    uint32_t name = python_string(
        python, python_pointer(python, type->address + python->layout.type_full_name));
    if (name)
        type->name = type->full_name = name;
    uint64_t dict = python_pointer(python, type->address + python->header_bytes + PYTHON_TYPE_DICT);
    type->module = python_string(python, python_look_up(python, dict, "__module__"));
    if (!type->module || !strcmp(python_text(python, type->module), "builtins"))
        return;
    struct buffer full = {0};
    buffer_printf(&full, "%s.%s", python_text(python, type->module),
                  python_text(python, type->name));
    type->full_name = objects_add_text(python->objects, buffer_text(&full));
    VEC_FREE(full);
}

static void find_places(struct interpreter *python, struct python_type *type) {
    if (python->layout.minor < 13)
        type->flags &= ~(uint64_t)TYPE_HAS_INLINE_VALUES;
    if (python->layout.minor < 11)
        type->flags &= ~(uint64_t)(TYPE_HAS_MANAGED_DICT | TYPE_HAS_MANAGED_WEAK_LIST);
    if (type->flags & TYPE_IS_COLLECTED && !python->is_free_threaded)
        type->start += PREFIX_BYTES;
    if (type->flags & (TYPE_HAS_MANAGED_DICT | TYPE_HAS_MANAGED_WEAK_LIST))
        type->start += PREFIX_BYTES;
    if (type->flags & TYPE_HAS_MANAGED_DICT) {
        type->dict_offset = -(int64_t)type->start + PREFIX_BYTES / 2;
        return;
    }
    uint64_t offset =
        python_number(python, type->address + python->header_bytes + PYTHON_TYPE_DICT_OFFSET, 8);
    if (offset >= python->header_bytes && offset < type->bytes && offset % 8 == 0)
        type->dict_offset = (int64_t)offset;
}

static bool is_type(struct interpreter *python, uint64_t address) {
    enum { METACLASS_LEVELS = 4 };
    uint64_t its_type = copy_reader_word(&python->copy, address + python->layout.object_type);
    uint64_t above = its_type;
    for (int left = METACLASS_LEVELS; left && above && above != python->type_of_types; left--)
        above = copy_reader_word(&python->copy, above + python->layout.object_type);
    return above == python->type_of_types && flags_of(python, its_type) & TYPE_IS_OF_TYPES;
}

struct python_type *python_type_at(struct python_heap *heap, uint64_t address) {
    struct interpreter *python = &heap->python;
    if (!address || address % 8)
        return NULL;
    INDEX_EACH (id, &heap->type_index, hash_mix(0, address))
        if (heap->types.items[id]->address == address)
            return heap->types.items[id];
    if (!is_type(python, address) || heap->types.count == TYPE_LIMIT)
        return NULL;
    uint64_t fields = address + python->header_bytes;
    struct python_type type = {.address = address,
                               .flags = flags_of(python, address),
                               .bytes = python_number(python, fields + PYTHON_TYPE_SIZE, 8),
                               .item_bytes =
                                   python_number(python, fields + PYTHON_TYPE_ITEM_SIZE, 8)};
    if (type.bytes < python->header_bytes || type.bytes > LARGEST_TYPE_BYTES ||
        type.item_bytes > LARGEST_TYPE_BYTES)
        return NULL;
    if (type.flags & TYPE_IS_ON_HEAP)
        type.keys = python_pointer(python, address + python->layout.type_keys);
    find_role(python, &type);
    find_names(python, &type);
    find_places(python, &type);
    index_add(&heap->type_index, hash_mix(0, address), (uint32_t)heap->types.count);
    VEC_PUSH(heap->types, arena_copy(&python->objects->arena, &type, sizeof type));
    return heap->types.items[heap->types.count - 1];
}

/* A thread's own count, and then the others' with two flags below it. */
static uint32_t free_threaded_references(struct interpreter *python, uint64_t object) {
    enum {
        FLAGS = 11,
        OWN_COUNT = 12,
        SHARED_COUNT = 16,
        SHARED_FLAG_BITS = 2,
        IS_DEFERRED = 1 << 6
    };
    int64_t own = (int64_t)python_number(python, object + OWN_COUNT, 4);
    int64_t count =
        own + ((int64_t)python_number(python, object + SHARED_COUNT, 8) >> SHARED_FLAG_BITS);
    if (own == UINT32_MAX)
        return NEVER_FREED;
    if (count > 0 && python_number(python, object + FLAGS, 1) & IS_DEFERRED)
        return UNCOUNTED;
    return count > 0 && count <= INT32_MAX ? (uint32_t)count : 0;
}

/* 0 if it is no live object. */
static uint32_t references_of(struct interpreter *python, uint64_t object) {
    if (python->is_free_threaded)
        return free_threaded_references(python, object);
    uint64_t word = python_number(python, object, 8);
    uint32_t count = (uint32_t)word;
    /* From 3.14 on the top 16 bits are flags. An old extension may carry an immortal count over. */
    uint64_t overflow = python->layout.minor >= 14 ? word >> 32 & UINT16_MAX : word >> 32;
    if (overflow > (python->layout.minor >= 12))
        return 0;
    if (overflow || count > INT32_MAX)
        return NEVER_FREED;
    /* A program that is not position-independent has its heap among the small numbers. */
    if (count >= LOWEST_ADDRESS && count % 8 == 0 &&
        layout_find(&python->source->process->layout, count))
        return 0;
    return count;
}

/* Some objects, as dates and strings, leave off their last fields. */
static bool has_size_for(struct interpreter *python, const struct python_type *type,
                         uint64_t object, uint64_t room) {
    enum { ROUNDING_BYTES = 32, FLAGS_IN_AN_INT = 3 };
    if (room < MAX(type->bytes / 2, python->header_bytes))
        return false;
    if (!type->item_bytes && type->role != ROLE_STRING)
        return type->flags & TYPE_HAS_INLINE_VALUES ||
               room <= type->bytes + MAX(ROUNDING_BYTES, type->bytes / 4);
    if (type->role != ROLE_SCALAR && type->role != ROLE_TUPLE)
        return true;
    int64_t length = (int64_t)python_length(python, object);
    if (type->role == ROLE_TUPLE)
        return room >= type->bytes && (uint64_t)length <= (room - type->bytes) / 8;
    return length > -(int64_t)room && length >> FLAGS_IN_AN_INT < (int64_t)room;
}

/* An object that the collector tracks links to the next. */
static bool has_links_for(struct interpreter *python, const struct python_type *type,
                          uint64_t object) {
    if (!(type->flags & TYPE_IS_COLLECTED) || python->is_free_threaded)
        return true;
    uint64_t next = copy_reader_word(&python->copy, object - PREFIX_BYTES);
    return next < 8 || copy_reader_find(&python->copy, next);
}

static void classify(struct python_heap *heap, uint32_t block) {
    struct interpreter *python = &heap->python;
    uint64_t size = python->source->block_size(python->source->context, block);
    for (uint64_t start = 0; start <= 2UL * PREFIX_BYTES && start + python->header_bytes <= size;
         start += PREFIX_BYTES) {
        uint64_t object = python->source->addresses[block] + start;
        uint64_t pointer = copy_reader_word(&python->copy, object + python->layout.object_type);
        uint32_t references = pointer ? references_of(python, object) : 0;
        struct python_type *type = references ? python_type_at(heap, pointer) : NULL;
        if (type && type->start == start && has_links_for(python, type, object) &&
            has_size_for(python, type, object, size - start)) {
            heap->type_of[block] = type;
            python->objects->blocks[block].references = references;
            return;
        }
    }
}

void python_find_types(struct python_heap *heap) {
    uint32_t count = heap->python.source->block_count;
    heap->type_of = must_calloc(count, sizeof(struct python_type *));
    for (uint32_t block = 0; block < count; block++)
        classify(heap, block);
}

struct python_object python_object_in(const struct python_heap *heap, uint32_t block) {
    struct python_type *type = heap->type_of[block];
    if (!type)
        return (struct python_object){0};
    return (struct python_object){.address = heap->python.source->addresses[block] + type->start,
                                  .block = block,
                                  .type = type};
}

struct python_object python_object_at(const struct python_heap *heap, uint64_t pointer) {
    enum { TAG_BITS = 1 };
    const struct object_source *source = heap->python.source;
    uint32_t block = pointer ? source->block_at(source->context, pointer) : NOT_A_BLOCK;
    if (block == NOT_A_BLOCK)
        return (struct python_object){0};
    struct python_object object = python_object_in(heap, block);
    if (object.address != (pointer & ~(uint64_t)TAG_BITS))
        return (struct python_object){0};
    return object;
}

struct python_object python_field(struct python_heap *heap, uint64_t place, enum python_role role) {
    struct python_object object = python_object_at(heap, python_pointer(&heap->python, place));
    if (!object.type || object.type->role != role)
        return (struct python_object){0};
    return object;
}
