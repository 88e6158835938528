/* A module's variable is a root, and its dict does not hold it. So no path leads through
 * `__globals__`, or from one module into another. What is only code, as most of a library's
 * variables are, stays in the dict, which is a root for its whole package. */
#include "heaps/python/variables.h"

#include "base/text.h"
#include "heaps/python/dicts.h"
#include "heaps/python/frames.h"
#include "heaps/python/threads.h"
#include "snapshot/languages.h"

#include <sys/param.h>

/* In steps. A name that the user chose is worth a longer path, and an inner frame is soon gone. */
enum { COST_OF_TASK = 3, COST_OF_LOCAL = 3, COST_OF_INNERMOST_FRAME = 8, COST_OF_LIBRARY = 10 };
enum { SMALL_SCALAR_BYTES = 1024, AWAIT_LIMIT = 32 };

/* A module or a class, whose variables are becoming roots. */
struct scope {
    struct python_heap *heap;
    uint32_t module;
    const char *name, *file;
    const char *package; /* NULL if it is the user's own */
};

static bool is_users(const char *file) {
    return language_author_of_file(LANGUAGE_PYTHON, file) == AUTHOR_USER;
}

static void add_root(struct python_heap *heap, struct object_root root) {
    root.holder.language = LANGUAGE_PYTHON;
    VEC_PUSH(heap->python.objects->roots, root);
}

static struct python_object dict_of(struct python_heap *heap, struct python_object object) {
    if (object.type->role == ROLE_TYPE)
        return python_field(heap, object.address + heap->python.header_bytes + PYTHON_TYPE_DICT,
                            ROLE_DICT);
    return python_field(heap, object.address + (uint64_t)object.type->dict_offset, ROLE_DICT);
}

static bool is_only_code(struct python_heap *heap, struct python_object object) {
    const struct object_source *source = heap->python.source;
    switch (object.type->role) {
    case ROLE_SCALAR:
    case ROLE_STRING:
        return source->block_size(source->context, object.block) < SMALL_SCALAR_BYTES;
    case ROLE_TYPE: {
        const struct python_type *type = python_type_at(heap, object.address);
        return !type || type->is_at_home;
    }
    case ROLE_FUNCTION:
        return !python_function_has_data(heap, object);
    default:
        return object.type->role == ROLE_DESCRIPTOR;
    }
}

static bool take_variable(void *context, uint32_t name, uint64_t value) {
    const struct scope *scope = context;
    struct python_heap *heap = scope->heap;
    struct python_object object = python_object_at(heap, value);
    if (!object.type || is_only_code(heap, object) || heap->is_imported[object.block])
        return false;
    struct holder holder = {.kind = ROOT_GLOBAL, .module = scope->package, .file = scope->file};
    holder.name = arena_printf(&heap->python.objects->arena, "%s.%s", scope->name,
                               python_text(&heap->python, name));
    add_root(heap, (struct object_root){.address = value,
                                        .holder = holder,
                                        .cost = scope->package ? COST_OF_LIBRARY : 0,
                                        .is_counted = true});
    return true;
}

static void add_scope(struct scope scope, struct python_object owner) {
    struct python_heap *heap = scope.heap;
    struct python_object dict = dict_of(heap, owner);
    python_describe_namespace(heap, dict, &(struct variable_taker){take_variable, &scope});
    const char *module = text_or(scope.package, python_text(&heap->python, scope.module));
    struct holder holder = {
        .kind = ROOT_MAPPING,
        .name = arena_printf(&heap->python.objects->arena, LANGUAGE_REST_OF_MODULE, module)};
    add_root(heap, (struct object_root){.address = owner.address, .holder = holder});
    add_root(heap, (struct object_root){.address = dict.address, .holder = holder});
}

static struct scope scope_of_module(struct python_heap *heap, struct python_object module) {
    struct interpreter *python = &heap->python;
    uint64_t dict = dict_of(heap, module).address;
    struct scope scope = {
        .heap = heap, .module = python_string(python, python_look_up(python, dict, "__name__"))};
    scope.name = python_text(python, scope.module);
    uint32_t file = python_string(python, python_look_up(python, dict, "__file__"));
    if (file)
        scope.file = python_text(python, file);
    if (strcmp(scope.name, "__main__") != 0 && !(file && is_users(scope.file)))
        scope.package =
            arena_strndup(&python->objects->arena, scope.name, strcspn(scope.name, "."));
    return scope;
}

/* The classes that it has defined under their own names. */
static void add_classes(const struct scope *module, struct python_object dict, bool are_marked) {
    struct python_heap *heap = module->heap;
    struct interpreter *python = &heap->python;
    struct dict_entries entries = python_entries_of_dict(python, dict.address);
    for (uint64_t i = 0; i < entries.count && !entries.values; i++) {
        struct python_object class = python_field(heap, entry_value_place(&entries, i), ROLE_TYPE);
        struct python_type *type = python_type_at(heap, class.address);
        if (!type || (type->module && type->module != module->module) ||
            type->is_at_home != are_marked ||
            type->name != python_name(python, python_pointer(python, entry_key_place(&entries, i))))
            continue;
        type->is_at_home = true;
        if (!are_marked || heap->is_imported[class.block])
            continue;
        heap->is_imported[class.block] = true;
        struct scope scope = *module;
        scope.name = python_text(python, type->full_name);
        add_scope(scope, class);
    }
}

struct module_list {
    struct python_object *items;
    size_t count, capacity;
};

/* Only those in sys.modules. Any other is an object like all the rest. */
static void list_imported(struct python_heap *heap, struct python_object sys,
                          struct module_list *modules) {
    struct interpreter *python = &heap->python;
    uint64_t dict = dict_of(heap, sys).address;
    if (strcmp(python_text(python, python_name(python, python_look_up(python, dict, "__name__"))),
               "sys") != 0)
        return;
    struct dict_entries entries =
        python_entries_of_dict(python, python_look_up(python, dict, "modules"));
    for (uint64_t i = 0; i < entries.count && !entries.values; i++) {
        struct python_object module =
            python_field(heap, entry_value_place(&entries, i), ROLE_MODULE);
        if (module.type && !heap->is_imported[module.block] && dict_of(heap, module).type) {
            heap->is_imported[module.block] = true;
            VEC_PUSH(*modules, module);
        }
    }
}

static void add_modules(struct python_heap *heap) {
    struct module_list modules = {0};
    heap->is_imported = must_calloc(heap->python.source->block_count, sizeof *heap->is_imported);
    VEC_EACH (block, heap->modules)
        list_imported(heap, python_object_in(heap, *block), &modules);
    /* A variable may be a class of any other module, so all are marked first. */
    for (int are_marked = 0; are_marked < 2; are_marked++) {
        VEC_EACH (module, modules) {
            struct scope scope = scope_of_module(heap, *module);
            add_classes(&scope, dict_of(heap, *module), are_marked);
            if (are_marked)
                add_scope(scope, *module);
        }
    }
    free(heap->is_imported);
    VEC_FREE(modules);
}

/* `module` is set unless the code is the user's own. */
static struct holder holder_for_code(struct python_heap *heap, uint64_t code) {
    struct interpreter *python = &heap->python;
    uint32_t file = python_string(python, python_pointer(python, code + python->layout.code_file));
    struct holder holder = {
        .kind = ROOT_STACK,
        .name = python_text(python, python_code_name(heap, code)),
        .file = python_text(python, file),
        .line = (uint32_t)python_number(python, code + python->layout.code_first_line, 4)};
    if (!is_users(holder.file))
        holder.module = "Python";
    return holder;
}

static void add_locals(void *context, uint64_t frame, size_t depth) {
    struct python_heap *heap = context;
    struct interpreter *python = &heap->python;
    uint64_t code = python_code_of(heap, frame);
    if (!code)
        return;
    struct object_root root = {.holder = holder_for_code(heap, code)};
    root.cost = (uint8_t)(COST_OF_LOCAL + MIN(depth, COST_OF_INNERMOST_FRAME) +
                          (root.holder.module ? COST_OF_LIBRARY : 0));
    for (uint64_t i = python_count_locals(heap, code); i--;) {
        uint64_t value = python_pointer(python, frame + python->layout.frame_locals + i * 8);
        root.address = python_object_at(heap, value).address;
        root.label = python_local_name(heap, code, i);
        if (root.address)
            add_root(heap, root);
    }
}

/* The last generator or coroutine in those words; or 0. */
static uint64_t generator_among(struct python_heap *heap, uint64_t start, uint64_t end) {
    enum { SEARCHED_BYTES = 512 };
    for (uint64_t at = end - 8; at >= start && end - at <= SEARCHED_BYTES; at -= 8) {
        struct python_object generator = python_field(heap, at, ROLE_GENERATOR);
        if (generator.type)
            return generator.address;
    }
    return 0;
}

/* It goes by the outermost of the user's own coroutines that it is in, or else by its first. */
static void add_task(struct python_heap *heap, struct python_object task) {
    struct holder holder = {0};
    uint64_t generator = generator_among(heap, task.address, task.address + task.type->bytes);
    for (int left = AWAIT_LIMIT; generator && left && (!holder.name || holder.module); left--) {
        uint64_t frame = python_frame_of_generator(heap, generator);
        uint64_t code = frame ? python_code_of(heap, frame) : 0;
        if (!code)
            break;
        struct holder own = holder_for_code(heap, code);
        if (!holder.name || !own.module)
            holder = own;
        uint64_t end = python_end_of_frame(heap, frame);
        uint64_t values =
            frame + heap->python.layout.frame_locals + python_count_locals(heap, code) * 8;
        generator = end == UINT64_MAX ? 0 : generator_among(heap, values, end);
    }
    if (!holder.name)
        return;
    struct buffer name = {0};
    buffer_printf(&name, "pending tasks of %s", holder.name);
    holder.name =
        python_text(&heap->python, objects_add_text(heap->python.objects, buffer_text(&name)));
    VEC_FREE(name);
    add_root(heap,
             (struct object_root){.address = task.address,
                                  .holder = holder,
                                  .cost = COST_OF_TASK + (holder.module ? COST_OF_LIBRARY : 0)});
}

void python_find_variables(struct python_heap *heap) {
    add_modules(heap);
    python_visit_frames(&heap->python, add_locals, heap);
    VEC_EACH (block, heap->tasks)
        add_task(heap, python_object_in(heap, *block));
}
