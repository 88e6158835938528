/* Chooses the unwinder, and drives libunwind, which is the reference. */
#include "preload/unwind.h"

#include "preload/hiding.h"
#include "preload/real.h"
#include "preload/recorder.h"
#include "preload/walker.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unwind.h>

#ifdef __x86_64__
#define PROCESSOR "x86_64"
enum { INSTRUCTION_ALIGNMENT = 1 };
#else
#define PROCESSOR "aarch64"
enum { INSTRUCTION_ALIGNMENT = 4 };
#endif

enum { OWN_FRAMES = 16, HIGH_DESCRIPTOR = 250 };

uint32_t (*unwind_stack)(struct recorder *recorder, const uintptr_t *hook_frame);

static struct {
    int (*backtrace)(void **, int);
    _Unwind_Reason_Code (*each_frame)(_Unwind_Trace_Fn, void *);
    _Unwind_Ptr (*pc_of)(struct _Unwind_Context *);
    void (*flush_cache)(void *, uintptr_t, uintptr_t);
    void **address_space;
    _Atomic bool saw_unload; /* nothing can flush unw_backtrace's cache, so it is stale now */
} libunwind;

struct trace {
    void **pcs;
    size_t count, capacity;
};

uint32_t unwind_depth(void) {
    uint32_t depth = shim.settings.depth;
    return depth < 64 || depth > 1024 ? depth : 4 * depth;
}

static size_t trace_capacity(void) {
    return libunwind.backtrace ? unwind_depth() + OWN_FRAMES : 0;
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    struct trace *trace = argument;
    trace->pcs[trace->count++] = (void *)libunwind.pc_of(context);
    return trace->count < trace->capacity ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static struct trace take_trace(struct recorder *recorder, const uintptr_t *hook_frame) {
    int saved = errno;
    struct hider outer = hiding_begin();
    struct trace trace = {recorder->unwind.pcs, 0, trace_capacity()};
    if (libunwind.saw_unload)
        libunwind.each_frame(add_frame, &trace);
    else
        trace.count = (size_t)libunwind.backtrace(trace.pcs, (int)trace.capacity);
    hiding_end(outer);
    errno = saved;
    /* On aarch64, libunwind 1.6 gives each return address less one. */
    for (size_t i = 0; INSTRUCTION_ALIGNMENT > 1 && i < trace.count; i++)
        trace.pcs[i] = (char *)trace.pcs[i] + -(uintptr_t)trace.pcs[i] % INSTRUCTION_ALIGNMENT;
    while (trace.count && (uintptr_t)trace.pcs[0] != hook_frame[1]) {
        trace.pcs++;
        trace.count--;
    }
    while (trace.count && !trace.pcs[trace.count - 1])
        trace.count--;
    return trace;
}

static uint32_t reference_stack(struct recorder *recorder, const uintptr_t *hook_frame) {
#ifdef WALKER_EXISTS
    if (this_thread.hider.frame) /* this handler may have interrupted libunwind itself */
        return walker_stack(recorder, hook_frame);
#endif
    if (recorder->ids.next >= recorder->ids.roomy_below)
        stack_ids_make_room(recorder);
    struct trace trace = take_trace(recorder, hook_frame);
    if (!trace.count)
        return stack_ids_extend(recorder, &recorder->ids, STACK_BROKEN, hook_frame[1]);
    bool cut = trace.count > unwind_depth();
    uint32_t id = cut ? STACK_CUT : STACK_WHOLE;
    for (size_t i = cut ? unwind_depth() : trace.count; i--;)
        if (trace.pcs[i])
            id = stack_ids_extend(recorder, &recorder->ids, id, (uintptr_t)trace.pcs[i]);
    return id;
}

/* libunwind keeps a pipe. It must not get the low numbers that programs expect for their files. */
static void warm_up_on_high_descriptors(void) {
    int held[HIGH_DESCRIPTOR], count = 0;
    for (int fd = open("/", O_PATH | O_CLOEXEC); fd >= 0;) {
        held[count++] = fd;
        fd = fd < HIGH_DESCRIPTOR - 1 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
        if (fd < 0 && errno == EMFILE)
            for (int spare = 0; spare < 2 && count; spare++)
                close(held[--count]);
    }
    void *pcs[2];
    libunwind.backtrace(pcs, 2);
    while (count)
        close(held[--count]);
}

static bool load_libunwind(void) {
    /* Local, or it would take over the program's exception handling. */
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    if (library) {
        libunwind.each_frame = dlsym(library, "_Unwind_Backtrace");
        libunwind.pc_of = dlsym(library, "_Unwind_GetIP");
        libunwind.flush_cache = dlsym(library, "_U" PROCESSOR "_flush_cache");
        libunwind.address_space = dlsym(library, "_UL" PROCESSOR "_local_addr_space");
        libunwind.backtrace = dlsym(library, "unw_backtrace");
    }
    const char *problem = dlerror();
    if (!libunwind.backtrace) {
        shim_complain("cannot load libunwind (", problem ? problem : "unknown cause",
                      "); the program runs untraced", NULL);
        return false;
    }
    warm_up_on_high_descriptors();
    return true;
}

#ifdef WALKER_EXISTS
static uint32_t verified_stack(struct recorder *recorder, const uintptr_t *hook_frame) {
    if (recorder->ids.next >= recorder->ids.roomy_below)
        stack_ids_make_room(recorder); /* now, so that both ids are of one numbering */
    uint32_t shortcut = shortcuts_find(&recorder->shortcuts, hook_frame),
             id = walker_stack(recorder, hook_frame);
    if (this_thread.hider.frame) /* as in reference_stack */
        return id;
    struct trace trace = take_trace(recorder, hook_frame);
    shim.block->verified_stacks++;
    if ((shortcut != NO_SHORTCUT && shortcut != id) ||
        !walker_agrees(recorder->unwind.walker, trace.pcs, trace.count))
        shim.block->disagreements++;
    return id;
}
#endif

bool unwind_start(void) {
    unwind_stack = reference_stack;
#ifdef WALKER_EXISTS
    walker_start();
    if (shim.settings.unwinder != UNWIND_LIBUNWIND)
        unwind_stack = shim.settings.unwinder == UNWIND_VERIFY ? verified_stack : walker_stack;
    if (shim.settings.unwinder == UNWIND_FAST)
        return true;
#endif
    return load_libunwind();
}

bool unwind_is_libunwind(const void *code) {
    return code_range_holds(real_range_of((void *)libunwind.backtrace), code);
}

size_t unwind_state_bytes(void) {
    size_t bytes = trace_capacity() * sizeof(void *);
#ifdef WALKER_EXISTS
    bytes += walker_bytes();
#endif
    return bytes;
}

void unwind_state_init(struct unwind_state *state, void *memory) {
    state->pcs = memory;
#ifdef WALKER_EXISTS
    state->walker = walker_init(state->pcs + trace_capacity());
#endif
}

void unwind_state_forget(struct unwind_state *state) {
#ifdef WALKER_EXISTS
    walker_forget(state->walker);
#endif
    (void)state;
}

void unwind_forget_rules(void) {
#ifdef WALKER_EXISTS
    walker_forget_rules();
#endif
    if (libunwind.each_frame && libunwind.pc_of && libunwind.flush_cache &&
        libunwind.address_space) {
        libunwind.flush_cache(*libunwind.address_space, 0, 0);
        libunwind.saw_unload = true;
    }
}
