/* Every function of an allocator's API takes at most six integers or pointers, so one type passes
 * any call on. A hook is a thunk that adds its own number to those, as a floating-point argument:
 * that has a register of its own, so the thunk can leave by a jump.
 *
 * A patched allocator also reaches its hooks when it calls itself, as realloc calls malloc. The
 * outer call notes its frame, and the inner ones are not recorded. As in reentry.h, a signal
 * handler's calls are; but the stack is unwound to find that out only if there is room for a signal
 * frame. */
#include "preload/hooks/any_api.h"

#include "preload/hooks/allocators.h"
#include "preload/hooks/track.h"
#include "preload/libc/libc.h"
#include "preload/unwind/walker.h"

#include <unwind.h>
#include <wchar.h>

#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
#define ARGUMENTS a, b, c, d, e, f
typedef uintptr_t api_function(PARAMETERS);
typedef uintptr_t handler(PARAMETERS, double number);

enum { HOOK_LIMIT = 256 };
static struct hook {
    handler *handle;
    api_function *original;
    struct api api;
} hooks[HOOK_LIMIT];

static COLD NOINLINE bool stack_shows_nesting(void) {
    if (shim.phase != SHIM_TRACING)
        return true;
    enum origin origin = walker_find_origin(HOOK_FRAME, this_thread.in_allocator);
    if (origin == ORIGIN_THREAD) /* a longjmp left the allocator */
        this_thread.in_allocator.frame = 0;
    return origin == ORIGIN_GUARD || origin == ORIGIN_UNKNOWN;
}

/* Under an operator new, a call for another size is a new-handler's, or for an exception. `size` is
 * SIZE_MAX for a free. */
static INLINE bool is_nested(size_t size) {
    enum { ROUNDING_BYTES = 1 << 16 };
    uintptr_t outer = this_thread.in_allocator.frame;
    return UNLIKELY(outer) &&
           (!this_thread.new_bytes ||
            (size != SIZE_MAX && size + 1 - this_thread.new_bytes < ROUNDING_BYTES)) &&
           (outer - (uintptr_t)__builtin_dwarf_cfa() < SMALLEST_SIGNAL_FRAME ||
            stack_shows_nesting());
}

/* `new_bytes` is 0 unless this is an operator new, even under one: what a new-handler's malloc
 * calls is nested whatever its size. */
static INLINE uintptr_t call(const struct hook *hook, size_t new_bytes, PARAMETERS) {
    struct reentry_guard outer = this_thread.in_allocator;
    size_t outer_bytes = this_thread.new_bytes;
    this_thread.new_bytes = new_bytes;
    this_thread.in_allocator = (struct reentry_guard){(uintptr_t)__builtin_dwarf_cfa(),
                                                      (uintptr_t)__builtin_return_address(0)};
    uintptr_t result = hook->original(ARGUMENTS);
    this_thread.in_allocator = outer;
    this_thread.new_bytes = outer_bytes;
    return result;
}

/* malloc and free are the commonest calls, so each has a handler that knows where its argument is:
 * the size, or the block, comes first. */
static uintptr_t handle_malloc(PARAMETERS, double number) {
    const struct hook *hook = &hooks[(int)number];
    if (is_nested(a))
        return hook->original(ARGUMENTS);
    void *block = (void *)call(hook, 0, ARGUMENTS);
    if (!sampler_skips(a))
        track_alloc(block, a, hook->api.entry_point, HOOK_FRAME);
    return (uintptr_t)block;
}

static uintptr_t handle_free(PARAMETERS, double number) {
    (void)d, (void)e, (void)f;
    const struct hook *hook = &hooks[(int)number];
    if (is_nested(SIZE_MAX))
        return hook->original(a, b, c, 0, 0, 0);
    if (UNLIKELY(code_range_holds(real_facts.loader, __builtin_return_address(0))))
        track_loader_free((void *)a);
    track_free((void *)a);
    return call(hook, 0, a, b, c, 0, 0, 0);
}

/* SIZE_MAX if it overflows. */
static size_t size_asked(struct api api, const uintptr_t *arguments) {
    size_t size = arguments[api.size];
    if (api.count && __builtin_mul_overflow(size, arguments[api.count], &size))
        return SIZE_MAX;
    return size;
}

/* The unwinder calls this as an exception leaves handle_new. */
__attribute__((used)) static _Unwind_Reason_Code leave_by_exception(int version,
                                                                    _Unwind_Action actions) {
    (void)version;
    if (actions & _UA_CLEANUP_PHASE)
        this_thread.in_allocator.frame = this_thread.new_bytes = 0;
    return _URC_CONTINUE_UNWIND;
}

static uintptr_t handle_new(PARAMETERS, double number) {
    __asm__(".cfi_personality 0x1b, leave_by_exception"); /* a cleanup would need libgcc */
    const struct hook *hook = &hooks[(int)number];
    size_t size = a;
    if (UNLIKELY(hook->api.size != 1))
        size = size_asked(hook->api, (uintptr_t[]){0, ARGUMENTS});
    if (is_nested(size))
        return hook->original(ARGUMENTS);
    void *block = (void *)call(hook, size + 1, ARGUMENTS);
    if (!sampler_skips(size))
        track_alloc(block, size, hook->api.entry_point, HOOK_FRAME);
    return (uintptr_t)block;
}

/* The block that a function stored through `out`, given the status that it returned; or NULL. */
static INLINE void *stored_block(void *const *out, uintptr_t status) {
    if (!out || (int)status)
        return NULL;
    return *out;
}

static uintptr_t handle_resize(PARAMETERS, double number) {
    const struct hook *hook = &hooks[(int)number];
    const uintptr_t arguments[] = {0, ARGUMENTS};
    struct api api = hook->api;
    size_t size = size_asked(api, arguments);
    void **out = api.kind == API_RESIZE_OUT ? (void **)arguments[api.block] : NULL;
    void *old = out ? *out : (void *)arguments[api.block];
    if (is_nested(size))
        return hook->original(ARGUMENTS);
    struct recorder *recorder = track_resize_begin(old);
    uintptr_t result = call(hook, 0, ARGUMENTS);
    void *block = (void *)result;
    if (api.kind == API_RESIZE_OUT)
        block = stored_block(out, result);
    if (api.kind == API_XALLOCX) {
        track_xallocx_end(recorder, old, size, c, result, HOOK_FRAME);
        return result;
    }
    enum entry_point entry = api.entry_point;
    if (!old && entry == ENTRY_REALLOC)
        entry = ENTRY_FIRST_REALLOC;
    if (!block && api.kind == API_RESIZE_OR_FREE)
        size = 0; /* the old block is gone, as after a realloc to 0 bytes */
    track_resize_end(recorder, old, block, size, entry, HOOK_FRAME);
    return result;
}

/* Older versions of mi_wcsdup take 16-bit characters, so a wide zero may never come. */
static size_t wide_text_bytes(const wchar_t *text) {
    enum { SMALLEST_PAGE_BYTES = 4096 };
    size_t rest_of_page = SMALLEST_PAGE_BYTES - (uintptr_t)text % SMALLEST_PAGE_BYTES;
    return (wcsnlen(text, rest_of_page / sizeof *text - 1) + 1) * sizeof *text;
}

static size_t text_bytes(struct api api, const void *text) {
    if (api.kind == API_WIDE_TEXT)
        return wide_text_bytes(text);
    return strlen(text) + 1;
}

/* The block that a call allocated, or NULL. `given` is its `block` argument, if it has one. */
static void *new_block(struct api api, uintptr_t given, uintptr_t result) {
    if (api.kind == API_ALLOC_OUT || api.kind == API_TEXT_OUT)
        return stored_block((void **)given, result);
    if (given) /* the caller brought its own buffer */
        return NULL;
    return (void *)result;
}

/* As in "arena.3.reset". A program that looks the name up is taken to use it. */
static bool names_end_of_arena(const char *name) {
    if (!name || strncmp(name, "arena.", strlen("arena.")) != 0)
        return false;
    const char *action = strrchr(name, '.');
    return !strcmp(action, ".reset") || !strcmp(action, ".destroy");
}

static uintptr_t handle_other(PARAMETERS, double number) {
    const struct hook *hook = &hooks[(int)number];
    const uintptr_t arguments[] = {0, ARGUMENTS};
    struct api api = hook->api;
    size_t size = size_asked(api, arguments);
    if (api.kind == API_DESTROY ||
        (api.kind == API_CONTROL && names_end_of_arena((const char *)arguments[1])))
        allocators_note_destroyed_heap();
    if (api.kind == API_DESTROY || api.kind == API_CONTROL || is_nested(size))
        return hook->original(ARGUMENTS);
    uintptr_t result = call(hook, 0, ARGUMENTS);
    void *block = new_block(api, arguments[api.block], result);
    if (block && !api.size)
        size = text_bytes(api, block);
    track_alloc(block, size, api.entry_point, HOOK_FRAME);
    return result;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): digits are pasted */
/* clang-format off */
#define TIMES_16(X, high)                                                                          \
    X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)        \
    X(high##8) X(high##9) X(high##a) X(high##b) X(high##c) X(high##d) X(high##e) X(high##f)
#define EACH_NUMBER(X)                                                                             \
    TIMES_16(X, 0x0) TIMES_16(X, 0x1) TIMES_16(X, 0x2) TIMES_16(X, 0x3) TIMES_16(X, 0x4)           \
    TIMES_16(X, 0x5) TIMES_16(X, 0x6) TIMES_16(X, 0x7) TIMES_16(X, 0x8) TIMES_16(X, 0x9)           \
    TIMES_16(X, 0xa) TIMES_16(X, 0xb) TIMES_16(X, 0xc) TIMES_16(X, 0xd) TIMES_16(X, 0xe)           \
    TIMES_16(X, 0xf)
/* clang-format on */
#define DEFINE_THUNK(number)                                                                       \
    static uintptr_t thunk_##number(PARAMETERS) {                                                  \
        return hooks[number].handle(ARGUMENTS, number);                                            \
    }
#define RETURN_THUNK(number)                                                                       \
    case number:                                                                                   \
        return thunk_##number;
/* NOLINTEND(bugprone-macro-parentheses) */
EACH_NUMBER(DEFINE_THUNK)

/* A table of them would have to be relocated as every program starts. */
static api_function *thunk_for(unsigned number) {
    switch (number) {
        EACH_NUMBER(RETURN_THUNK)
    default:
        return NULL;
    }
}

static handler *handler_for(struct api api) {
    if (api.kind == API_ALLOC && api.size == 1)
        return handle_malloc;
    if (api.kind == API_FREE)
        return handle_free;
    if (api.kind == API_NEW)
        return handle_new;
    if (api.kind >= API_RESIZE && api.kind <= API_XALLOCX)
        return handle_resize;
    return handle_other;
}

void *hooks_for_api(struct api api, void *original) {
    for (unsigned number = 0; number < HOOK_LIMIT; number++) {
        if (!hooks[number].original) {
            hooks[number] =
                (struct hook){.handle = handler_for(api), .original = original, .api = api};
            return thunk_for(number);
        }
    }
    return NULL;
}

void hooks_release(struct code_range originals) {
    for (unsigned number = 0; number < HOOK_LIMIT; number++)
        if (code_range_holds(originals, hooks[number].original))
            hooks[number].original = NULL;
}
