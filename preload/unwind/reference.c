#include "preload/unwind/reference.h"

#include "preload/hooks/real.h"
#include "preload/hooks/reentry.h"
#include "preload/record/recorder.h"
#include "preload/unwind/reference_steps.h"
#include "preload/unwind/walker.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unwind.h>

enum { OWN_FRAMES = 16, HIGH_DESCRIPTOR = 250 };

static struct {
    int (*backtrace)(void **, int);
    _Unwind_Reason_Code (*each_frame)(_Unwind_Trace_Fn, void *);
    _Unwind_Ptr (*pc_of)(struct _Unwind_Context *);
    void (*flush_cache)(void *, uintptr_t, uintptr_t);
    void **address_space;
    _Atomic bool saw_unload; /* nothing can flush unw_backtrace's cache, so it is stale now */
} libunwind;

size_t reference_capacity(void) {
    if (!libunwind.backtrace)
        return 0;
    return unwind_depth() + OWN_FRAMES;
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    struct reference_trace *trace = argument;
    trace->pcs[trace->count++] = (void *)libunwind.pc_of(context);
    return trace->count < trace->capacity ? _URC_NO_REASON : _URC_END_OF_STACK;
}

struct reference_trace reference_trace(struct recorder *recorder, const uintptr_t *hook_frame) {
    struct reference_trace trace = {.pcs = recorder->unwind.pcs,
                                    .capacity = recorder->unwind.pc_capacity};
    if (!trace.capacity) /* the recorder is from before the attach that chose libunwind */
        return trace;
    int saved = errno;
    struct reentry_guard outer = reentry_guard_begin();
    if (libunwind.saw_unload)
        libunwind.each_frame(add_frame, &trace);
    else
        trace.count = (size_t)libunwind.backtrace(trace.pcs, (int)trace.capacity);
    reentry_guard_end(outer);
    errno = saved;
    /* On aarch64, libunwind 1.6 gives each return address less one. */
    for (size_t i = 0; INSTRUCTION_ALIGNMENT > 1 && i < trace.count; i++) {
        uintptr_t pc = without_signature((uintptr_t)trace.pcs[i]);
        trace.pcs[i] = (void *)(pc + -pc % INSTRUCTION_ALIGNMENT);
    }
    while (trace.count && (uintptr_t)trace.pcs[0] != hook_frame[1]) {
        trace.pcs++;
        trace.count--;
    }
    while (trace.count && !trace.pcs[trace.count - 1])
        trace.count--;
    return trace;
}

uint32_t reference_stack(struct recorder *recorder, const uintptr_t *hook_frame) {
    if (recorder->ids.next >= recorder->ids.roomy_below)
        stack_ids_make_room(recorder);
    struct reference_trace trace = reference_trace(recorder, hook_frame);
    if (!trace.count)
        return stack_ids_extend(recorder, &recorder->ids, STACK_BROKEN, hook_frame[1]);
    size_t count = 0;
    while (count < trace.count && count < recorder->ids.depth &&
           (uintptr_t)trace.pcs[count] < FRAME_JOIN) /* which no code reaches */
        count++;
    uint32_t id = STACK_WHOLE;
    if (count < trace.count)
        id = count == recorder->ids.depth ? STACK_CUT : STACK_BROKEN;
    for (size_t i = count; i--;)
        if (trace.pcs[i])
            id = stack_ids_extend(recorder, &recorder->ids, id, (uintptr_t)trace.pcs[i]);
    return id;
}

/* libunwind keeps a pipe. It must not get the low numbers that programs expect for their files. */
static void warm_up_on_high_descriptors(void) {
    int held[HIGH_DESCRIPTOR], count = 0;
    for (int fd = open("/", O_PATH | O_CLOEXEC); fd >= 0;) {
        held[count++] = fd;
        if (fd < HIGH_DESCRIPTOR - 1)
            fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        else
            fd = -1;
        if (fd < 0 && errno == EMFILE)
            for (int spare = 0; spare < 2 && count; spare++)
                close(held[--count]);
    }
    void *pcs[2];
    libunwind.backtrace(pcs, 2);
    while (count)
        close(held[--count]);
}

static const char *is_single_threaded; /* glibc's flag, from 2.32 on */

bool reference_may_have_threads(void) {
    return is_single_threaded ? !*is_single_threaded : real_facts.needs_redirect;
}

bool reference_load(void) {
    if (libunwind.backtrace)
        return true;
    /* Local, or it would take over the program's exception handling. */
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    if (library) {
        libunwind.each_frame = dlsym(library, "_Unwind_Backtrace");
        libunwind.pc_of = dlsym(library, "_Unwind_GetIP");
        libunwind.flush_cache = dlsym(library, "_U" PROCESSOR_NAME "_flush_cache");
        libunwind.address_space = dlsym(library, "_UL" PROCESSOR_NAME "_local_addr_space");
        libunwind.backtrace = dlsym(library, "unw_backtrace");
        if (reference_steps_load(library))
            libunwind.backtrace = reference_steps_trace;
    }
    const char *problem = dlerror();
    if (!libunwind.backtrace) {
        shim_complain("cannot load libunwind (", problem ? problem : "unknown cause",
                      "); the program runs untraced", NULL);
        return false;
    }
    is_single_threaded = dlsym(RTLD_DEFAULT, "__libc_single_threaded");
    dlerror();
    warm_up_on_high_descriptors();
    return true;
}

void reference_forget_rules(void) {
    if (libunwind.each_frame && libunwind.pc_of && libunwind.flush_cache &&
        libunwind.address_space) {
        libunwind.flush_cache(*libunwind.address_space, 0, 0);
        libunwind.saw_unload = true;
    }
}
