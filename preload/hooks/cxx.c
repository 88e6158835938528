/* operator new and delete.
 *
 * Where the next operators belong to the C++ runtime or to the allocator, they mean malloc and
 * free, and so do these. No state is then held while the real operator runs a new-handler or
 * throws. Otherwise these pass the call on. They record it if it goes to an allocator; of any other
 * operator's work, whatever reaches malloc is recorded there. */
#include "preload/hooks/reentry.h"
#include "preload/hooks/track.h"
#include "preload/loader/dynamic.h"

#include <malloc.h>
#include <sys/param.h>

#define ALIGN MANGLED_ALIGN
#define NOTHROW MANGLED_NOTHROW

/* (our name, the linker's name, whether the second argument is an alignment), in the order of the
 * entry points from ENTRY_NEW on. */
#define EACH_NEW(X)                                                                                \
    X(new_one, "_Znwm", false)                                                                     \
    X(new_array, "_Znam", false)                                                                   \
    X(new_one_nothrow, "_Znwm" NOTHROW, false)                                                     \
    X(new_array_nothrow, "_Znam" NOTHROW, false)                                                   \
    X(new_one_aligned, "_Znwm" ALIGN, true)                                                        \
    X(new_array_aligned, "_Znam" ALIGN, true)                                                      \
    X(new_one_aligned_nothrow, "_Znwm" ALIGN NOTHROW, true)                                        \
    X(new_array_aligned_nothrow, "_Znam" ALIGN NOTHROW, true)

#define EACH_DELETE(X)                                                                             \
    X(delete_one, "_ZdlPv")                                                                        \
    X(delete_array, "_ZdaPv")                                                                      \
    X(delete_one_sized, "_ZdlPvm")                                                                 \
    X(delete_array_sized, "_ZdaPvm")                                                               \
    X(delete_one_nothrow, "_ZdlPv" NOTHROW)                                                        \
    X(delete_array_nothrow, "_ZdaPv" NOTHROW)                                                      \
    X(delete_one_aligned, "_ZdlPv" ALIGN)                                                          \
    X(delete_array_aligned, "_ZdaPv" ALIGN)                                                        \
    X(delete_one_sized_aligned, "_ZdlPvm" ALIGN)                                                   \
    X(delete_array_sized_aligned, "_ZdaPvm" ALIGN)                                                 \
    X(delete_one_aligned_nothrow, "_ZdlPv" ALIGN NOTHROW)                                          \
    X(delete_array_aligned_nothrow, "_ZdaPv" ALIGN NOTHROW)

/* Every form has at most three arguments, all in registers, so one type passes any of them on. */
typedef void *new_function(size_t, size_t, size_t);
typedef void delete_function(void *, size_t, size_t);

#define AS_NUMBER(name, ...) name##_number,
#define AS_SYMBOL(name, symbol, ...) symbol,
enum { EACH_NEW(AS_NUMBER) EACH_DELETE(AS_NUMBER) OPERATOR_COUNT };
static const char *const symbols[] = {EACH_NEW(AS_SYMBOL) EACH_DELETE(AS_SYMBOL)};
static void *next[OPERATOR_COUNT];
static bool bypasses_malloc[OPERATOR_COUNT]; /* it is an allocator's own */
static bool means_malloc;
static void *(*get_new_handler)(void);

void hooks_cxx_resolve(void) {
    bool plain = !real_facts.overriding_module;
    get_new_handler = real_lookup("_ZSt15get_new_handlerv");
    struct code_range runtime = real_range_of(get_new_handler);
    for (int i = 0; i < OPERATOR_COUNT; i++) {
        void *function = NULL;
        if (runtime.bytes)
            function = real_lookup(symbols[i]);
        next[i] = function;
        bool known = !next[i] || code_range_holds(runtime, next[i]) ||
                     code_range_holds(real_facts.allocator, next[i]);
        bypasses_malloc[i] =
            !real_facts.overriding_module && dynamic_module_defines(next[i], "malloc");
        plain = plain && known && !real_overrider_of(symbols[i]);
    }
    means_malloc = plain;
}

/* In a C program, only the plugin that calls us knows where its C++ runtime is. */
static void *next_for_plugin(int number, const void *caller) {
    struct reentry_guard outer = reentry_guard_begin();
    Dl_info info;
    void *plugin = NULL, *found = NULL;
    if (dladdr(caller, &info))
        plugin = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (plugin) {
        found = dlsym(plugin, symbols[number]);
        dlclose(plugin);
    }
    reentry_guard_end(outer);
    if (code_range_holds(real_facts.own, found))
        return NULL;
    return found;
}

/* For operators that have no next one: malloc and free as the program sees them. */
static void *plain_new(int number, bool aligned, size_t size, size_t align, const void *caller) {
    void *block;
    if (aligned)
        block = memalign(align, size);
    else
        block = malloc(size);
    if (block)
        return block;
    new_function *function = next_for_plugin(number, caller);
    if (function)
        return function(size, align, 0);
    if (!strstr(symbols[number], NOTHROW))
        abort();
    return NULL;
}

/* An allocator's operator may use the public malloc for some forms. If it throws, the next hook
 * finds the guard's frame gone. */
static NOINLINE void *guarded_new(new_function *function, size_t size, size_t second,
                                  size_t third) {
    struct reentry_guard outer = reentry_guard_begin();
    void *block = function(size, second, third);
    reentry_guard_end(outer);
    return block;
}

static NOINLINE void guarded_delete(delete_function *function, void *block, size_t second,
                                    size_t third) {
    struct reentry_guard outer = reentry_guard_begin();
    function(block, second, third);
    reentry_guard_end(outer);
}

static COLD void *pass_new_on(int number, bool aligned, size_t size, size_t second, size_t third,
                              const void *caller) {
    shim_start();
    new_function *function = next[number];
    if (!function)
        return plain_new(number, aligned, size, second, caller);
    if (!bypasses_malloc[number])
        return function(size, second, third);
    /* What a new-handler frees must be seen. A block that is then recorded twice gives a warning.
     */
    void *block;
    if (get_new_handler())
        block = function(size, second, third);
    else
        block = guarded_new(function, size, second, third);
    return track_alloc(block, size, ENTRY_NEW + number, HOOK_FRAME);
}

static COLD void pass_delete_on(int number, void *block, size_t second, size_t third) {
    shim_start();
    delete_function *function = next[number];
    if (!function || means_malloc) {
        free(block);
    } else if (bypasses_malloc[number]) {
        track_free(block);
        guarded_delete(function, block, second, third);
    } else {
        function(block, second, third);
    }
}

static INLINE void *try_new(bool aligned, size_t size, size_t align) {
    if (UNLIKELY(!means_malloc))
        return NULL;
    size_t bytes = size ? size : 1; /* even an empty object has an address of its own */
    if (!aligned)
        return real.malloc(bytes);
    void *block;
    if (real.posix_memalign(&block, MAX(align, sizeof block), bytes))
        return NULL;
    return block;
}

#define DEFINE_NEW(name, symbol, aligned)                                                          \
    EXPORT new_function name __asm__(symbol);                                                      \
    void *name(size_t size, size_t second, size_t third) {                                         \
        void *block = try_new(aligned, size, second);                                              \
        if (UNLIKELY(!block))                                                                      \
            return pass_new_on(name##_number, aligned, size, second, third,                        \
                               __builtin_return_address(0));                                       \
        if (track_is_plain())                                                                      \
            return track_plain_alloc(block, size, ENTRY_NEW + name##_number, HOOK_FRAME);          \
        if (track_skips_alloc(size))                                                               \
            return block;                                                                          \
        return track_keep_frame(                                                                   \
            track_alloc_slowly(block, size, ENTRY_NEW + name##_number, HOOK_FRAME));               \
    }
EACH_NEW(DEFINE_NEW)

#define DEFINE_DELETE(name, symbol)                                                                \
    EXPORT delete_function name __asm__(symbol);                                                   \
    void name(void *block, size_t second, size_t third) {                                          \
        if (UNLIKELY(!means_malloc))                                                               \
            pass_delete_on(name##_number, block, second, third);                                   \
        else                                                                                       \
            track_and_free_here(block);                                                            \
    }
EACH_DELETE(DEFINE_DELETE)
