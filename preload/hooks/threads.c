/* prctl, and the calls that start a thread or name one: by the time of a snapshot it may be gone,
 * and its name with it. */
#include "preload/hooks/track.h"
#include "preload/libc/libc.h"
#include "preload/process/wait.h"

#include <stdarg.h>
#include <sys/prctl.h>

static __typeof__(pthread_setname_np) *next_set_name;
static __typeof__(pthread_create) *next_create;
static int (*next_prctl)(int, ...);

void hooks_threads_resolve(void) {
    next_set_name = real_lookup("pthread_setname_np");
    next_create = real_lookup("pthread_create");
    next_prctl = real_lookup("prctl");
}

/* Anywhere but on our stack or in a module, the new thread may have freed its handle by now. */
static bool handle_lasts(const pthread_t *handle) {
    struct loaded_object module;
    return libc_stack_top((uintptr_t)handle) || libc_find_object(handle, &module);
}

/* Allocators call this while they set themselves up, so it must not start the shim. */
EXPORT int pthread_create(pthread_t *handle, const pthread_attr_t *attributes,
                          void *(*routine)(void *), void *argument) {
    if (UNLIKELY(!next_create))
        next_create = real_lookup("pthread_create");
    int failure = next_create(handle, attributes, routine, argument);
    if (failure || shim.phase != SHIM_TRACING || track_pause() == PAUSE_FROM_START)
        return failure;
    struct recorder *recorder = recorder_enter();
    if (recorder) {
        uint64_t words[] = {
            record_head(RECORD_THREAD_START, handle_lasts(handle) ? (uintptr_t)*handle : 0),
            (uintptr_t)routine, (uintptr_t)argument, unwind_stack_of_mapping(recorder, HOOK_FRAME)};
        recorder_send(recorder, words, 4);
        recorder_leave(recorder);
    }
    return 0;
}

static void note_name(pthread_t thread, const char *name) {
    enum { CLOCK_KIND_BITS = 3 }; /* above these, a thread's clock id is its tid, inverted */
    clockid_t clock;              /* the one public way from a handle to a tid */
    if (shim.phase != SHIM_TRACING || pthread_getcpuclockid(thread, &clock))
        return;
    struct recorder *recorder = recorder_enter();
    if (recorder) {
        recorder_send_name(recorder, (uint32_t)~clock >> CLOCK_KIND_BITS, name);
        recorder_leave(recorder);
    }
}

EXPORT int pthread_setname_np(pthread_t thread, const char *name) {
    shim_start();
    int failure = next_set_name(thread, name);
    if (!failure)
        note_name(thread, name);
    return failure;
}

/* Allocators call this while they set themselves up, so it must not start the shim. */
EXPORT int prctl(int option, ...) {
    unsigned long words[4];
    va_list rest;
    va_start(rest, option);
    for (int i = 0; i < 4; i++)
        words[i] = va_arg(rest, unsigned long);
    va_end(rest);
    int result;
    if (next_prctl)
        result = next_prctl(option, words[0], words[1], words[2], words[3]);
    else
        result = (int)syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]);
    if (option == PR_SET_NAME && !result)
        note_name(pthread_self(), (const char *)words[0]);
    if (option == PR_SET_CHILD_SUBREAPER && !result)
        wait_note_subreaper();
    if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)
        shim.may_be_sandboxed = true;
    return result;
}
