/* The shim's start, and the handshake at exit. Nothing is ever torn down: other threads and later
 * exit handlers go on allocating. */
#include "preload/hooks/allocators.h"
#include "preload/hooks/real.h"
#include "preload/hooks/reentry.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/redirect.h"
#include "preload/process/environment.h"
#include "preload/process/exec.h"
#include "preload/process/fork.h"
#include "preload/process/late_faults.h"
#include "preload/process/launch.h"
#include "preload/process/relatives.h"
#include "preload/process/signals.h"
#include "preload/process/wait.h"
#include "preload/record/modules.h"
#include "preload/record/owned_ranges.h"
#include "preload/record/recorder.h"
#include "preload/record/sampler.h"
#include "preload/runtimes/runtimes.h"
#include "protocol/pages.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

static bool is_first_process;
static int (*next_cxa_atexit)(void (*)(void *), void *, void *);

/* The kernel keeps the processor's clock as its own only while all cores agree on it. */
static bool cpu_clock_is_sound(void) {
    char name[16] = "";
    long fd = syscall(SYS_openat, AT_FDCWD,
                      "/sys/devices/system/clocksource/clocksource0/current_clocksource",
                      O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        syscall(SYS_read, fd, name, sizeof name - 1);
        syscall(SYS_close, fd);
    }
    return !strcmp(name, CPU_CLOCK_NAME "\n");
}

bool shim_connect(unsigned flags) {
    struct pool_handle handle;
    shim.pid = libc_getpid();
    if (!pool_create(&shim.pool, &handle)) {
        shim_complain("cannot create shared memory: ", libc_error_text(errno),
                      "; the program runs untraced", NULL);
        return false;
    }
    shim.cpu_clock = cpu_clock_is_sound();
    if (shim.cpu_clock)
        flags |= LAUNCH_CPU_CLOCK;
    if (real_facts.overriding_module)
        flags |= LAUNCH_OWN_ALLOCATOR;
    struct process_block *block = pool_map(&shim.pool, POOL_FIRST_PROCESS_UNIT, sizeof *block);
    bool has_collector = block && launch_collector(&handle, flags);
    if (handle.fd >= 0)
        syscall(SYS_close, handle.fd);
    if (!has_collector) {
        pool_close(&shim.pool);
        return false;
    }
    if (shim.collector_pid)
        prctl(PR_SET_PTRACER, shim.collector_pid);
    shim.block = block;
    shim_new_generation();
    owned_ranges_publish();
    allocators_publish();
    shim.phase = SHIM_TRACING;
    return true;
}

static void publish_modules(void) {
    struct code_range own = real_facts.own, allocator = real_facts.allocator;
    owned_ranges_add(RANGE_OF_TRACER, own.start, own.bytes);
    if (!real_facts.overriding_module)
        owned_ranges_add(real_facts.allocator_is_libc ? RANGE_OF_LIBC_MODULE
                                                      : RANGE_OF_ALLOCATOR_MODULE,
                         allocator.start, allocator.bytes);
}

void shim_resolve(void) {
    real_begin_resolving();
    next_cxa_atexit = real_lookup("__cxa_atexit"); /* an allocator may need it as it starts */
    real_resolve();
    libc_resolve();
    signals_resolve();
    fork_resolve();
    exec_resolve();
    wait_resolve();
}

bool shim_configure(char **variables) {
    if (!shim.generation) {
        shim.generation = pages_new(sizeof *shim.generation);
        if (!shim.generation)
            return false;
        madvise(shim.generation, sizeof *shim.generation, MADV_WIPEONFORK);
    }
    return environment_load(variables);
}

bool shim_begin(unsigned flags) {
    publish_modules();
    if (!unwind_start() || !sampler_start())
        return false;
    signals_start(); /* first: whoever sees the collector may send the signal, which would kill */
    if (!shim_connect(flags)) {
        signals_stop();
        return false;
    }
    signals_post_early();
    return true;
}

static bool program_defines(const char *name) {
    return dynamic_module_defines((void *)getauxval(AT_PHDR), name) ||
           dynamic_later_module_may_define(name);
}

static bool settings_leave_us_out(const struct settings *settings) {
    if (settings->only && fnmatch(settings->only, environment_program_name(), 0) != 0)
        return true;
    if (!is_first_process && settings->children == CHILDREN_NONE)
        return true;
    return !settings->visitors && !settings->family.first_pid && relatives_is_visitor();
}

static void begin_preloaded(void) {
    if (!libc_is_supported()) {
        shim_complain(libc_facts.mismatch, "; it runs untraced", NULL);
        return;
    }
    wait_reap_old_keeper();
    /* These take over most of libc, and may be half set up now. */
    if (program_defines("__tsan_init") || program_defines("__msan_init")) {
        shim_complain(
            "this program is built with ThreadSanitizer or MemorySanitizer; it runs untraced",
            NULL);
        return;
    }
    if (!shim_configure(environment_of_process()))
        return;
    const struct settings *settings = &shim.settings;
    is_first_process = !settings->family.first_pid || settings->family.first_pid == getpid();
    if (settings_leave_us_out(settings))
        return;
    redirect_prepare_lookups();
    unsigned flags = 0;
    if (!is_first_process)
        flags |= LAUNCH_DESCENDANT;
    if (environment_may_be_forking_service())
        flags |= LAUNCH_FORKING_SERVICE;
    shim_begin(flags);
}

/* No lock: creating a second thread allocates, so this has run before there is one. */
void shim_start(void) {
    if (LIKELY(shim.phase != SHIM_NEW))
        return;
    shim.phase = SHIM_OFF;
    int saved = errno;
    struct reentry_guard outer = reentry_guard_begin();
    real_facts.is_starting = true;
    shim_resolve();
    begin_preloaded();
    real_facts.is_starting = false;
    reentry_guard_end(outer);
    errno = saved;
}

/* A leak scan starts at the caller of exit. The frames below it lie where main's were, and their
 * unused slots still hold its pointers. If that caller is not known, the scan starts here. */
NOINLINE void shim_report_exit(int status, const struct caller_state *caller) {
    struct recorder *recorder = recorder_enter();
    if (!recorder)
        return;
    union {
        struct exit_record record;
        uint64_t words[sizeof(struct exit_record) / 8];
    } message = {.record = {.head = record_head(RECORD_EXIT, (uint64_t)status),
                            .caller = {.stack_pointer = (uintptr_t)__builtin_frame_address(0)}}};
    if (caller)
        message.record.caller = *caller;
    late_faults_hold();
    recorder_ask(recorder, message.words, sizeof message / 8);
    late_faults_let_go();
    recorder_leave(recorder);
}

/* Not safe inside an arbitrary malloc: libc may hold the locks that these take. */
void shim_watch_forks_and_exit(void) {
    static bool is_done;
    if (is_done)
        return;
    is_done = true;
    struct reentry_guard outer = reentry_guard_begin();
    fork_start();
    libc_watch_exit();
    reentry_guard_end(outer);
}

/* Ours must be the first exit handler even if other constructors run before ours: libc frees its
 * list as it goes, and each event after our handler would have the exit snapshot written again. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier): libc's name */
EXPORT int __cxa_atexit(void (*handler)(void *), void *argument, void *module) {
    shim_start();
    if (shim.phase == SHIM_TRACING)
        shim_watch_forks_and_exit();
    return next_cxa_atexit(handler, argument, module);
}

/* Returns whether it has run before. It must do so before any constructor that may allocate. */
static bool start_and_hook_allocators(void) {
    static bool is_done;
    if (is_done)
        return true;
    is_done = true;
    if (shim.phase == SHIM_NEW)
        real_begin_resolving();
    if (shim.phase == SHIM_NEW && real_comes_first()) {
        real_facts.needs_redirect = true;
        shim.phase = SHIM_OFF; /* until an attach */
    }
    shim_start();
    if (shim.phase != SHIM_TRACING)
        return false;
    redirect_further_functions();
    allocators_hook_all(false);
    runtimes_examine_all();
    if (real_facts.overriding_module && !allocators_cover_own_malloc())
        shim_complain(*real_facts.overriding_module ? real_facts.overriding_module : "the program",
                      " has a malloc of its own, ahead of libmtrace.so: its blocks cannot be seen. "
                      "Link the allocator as a shared library, and preload libmtrace.so first",
                      NULL);
    return false;
}

/* Each module calls this, if anything defines it, just before its constructors run. */
EXPORT void __gmon_start__(void); /* NOLINT(bugprone-reserved-identifier): gprof's name */
void __gmon_start__(void) {       /* NOLINT(bugprone-reserved-identifier) */
    int saved = errno;
    if (start_and_hook_allocators()) {
        allocators_hook_module(__builtin_return_address(0));
        runtimes_examine_module(__builtin_return_address(0));
        modules_note_load(__builtin_return_address(0));
    }
    errno = saved;
}

__attribute__((constructor)) static void on_load(void) {
    int saved = errno;
    start_and_hook_allocators();
    if (shim.phase == SHIM_TRACING) {
        struct recorder *recorder = recorder_enter(); /* before a sandbox can forbid it */
        if (recorder)
            recorder_leave(recorder);
        shim_watch_forks_and_exit();
        redirect_lookups();
        if (is_first_process)
            environment_announce_family();
        wait_reap_collectors(); /* of the helpers that a script ran before it executed us */
    }
    errno = saved;
}
