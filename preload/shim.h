/* shim.h: the state of libmtrace.so. It is a guest: it keeps errno, takes memory only from mmap,
 * holds no descriptor, and lets the program run whatever goes wrong. */
#pragma once
#include "preload/code_range.h"
#include "protocol/compiler.h"
#include "protocol/pool.h"
#include "protocol/process_block.h"
#include "protocol/records.h"
#include "protocol/settings.h"

#include <signal.h>

#ifndef SHIM_THREAD_LOCAL /* each libc's versions.h has its own */
#define SHIM_THREAD_LOCAL __thread
#endif
#define EXPORT __attribute__((visibility("default")))

enum { VARIABLE_LIMIT = 64 }; /* of those that start with MTRACE_ */

enum shim_phase {
    SHIM_NEW,
    SHIM_TRACING,
    SHIM_LOSING, /* the collector is gone: events are only counted */
    SHIM_OFF,
};

enum { EVALUATOR_PARTS = 3, PUT_OFF_LIMIT = 3 };

struct recorder;

struct shim {
    /* Changes whenever every thread must take the slow path once: see recorder_enter. It lives on a
     * page that the kernel zeroes in a forked child, so 0 means that this is a child which our fork
     * handler has not set up, and that `block` is still its parent's. */
    _Atomic uint64_t *generation;
    struct process_block *block;
    /* The cache's answer alone will not do: for verify, or for interpreted frames. */
    bool skips_stack_cache;
    bool cpu_clock;
    bool forked_from_threads; /* so a lock that one of them had may never be released */
    bool may_be_sandboxed;    /* so that we do without prctl, which such filters often forbid */
    _Atomic(enum shim_phase) phase;
    int pid;
    /* The collector that was started for us, or for the ancestor we forked from; 0 if mtracer
     * started it. */
    int collector_pid;
    struct pool pool;
    struct settings settings;
    /* The followed runtime sets this. It gives the id of the native stack with its own frames.
     * Seq_cst, with each hook's load: publishes the runtime's tables, and `evaluator`. */
    uint32_t (*_Atomic add_interpreted_frames)(struct recorder *, const uintptr_t *hook_frame,
                                               uint32_t native);
    /* That runtime's function that runs frames, and the parts of it that were set apart as seldom
     * run. */
    struct code_range evaluator[EVALUATOR_PARTS];
    char **environment;                    /* the MTRACE_ variables as they were at load */
    const char *spare_collector;           /* a path that an attach gave, or NULL */
    struct outside_launch *outside_launch; /* during an attach that brings its own collector */
    char *complaint; /* if set, complaints go here and not to stderr; 1024 bytes */
};
extern HIDDEN struct shim shim;
/* Stands in where there is no process block, so that hooks need not test for one. */
extern HIDDEN struct process_block shim_no_block;

/* A function whose callees' blocks are not recorded. See reentry.h. */
struct reentry_guard {
    uintptr_t frame; /* its caller's stack pointer, or 0 if there is none */
    uintptr_t return_address;
};

/* Frees under a guard that are of recorded blocks, and so must wait for its end. */
struct put_off_frees {
    const void *passed; /* the one block whose free has been recorded */
    void *blocks[PUT_OFF_LIMIT];
    size_t count;
};

/* Small, as it comes out of every thread's stack. */
struct this_thread {
    struct recorder *ready; /* `recorder`, or NULL to send the next call down the slow path */
    struct recorder *recorder;
    struct reentry_guard guard;
    struct reentry_guard in_allocator; /* see hooks/any_api.c */
    struct put_off_frees *put_off;     /* see runtimes/python/objects.c */
    size_t new_bytes;     /* 1 more than that call asks for, if it is an operator new */
    size_t bytes_to_skip; /* before the next sample */
    bool has_drawn;
};
extern SHIM_THREAD_LOCAL struct this_thread this_thread;

/* Runs once, from the constructor or from a hook that comes before it. */
void shim_start(void);
/* The steps of a start, for an attach. `variables` is like `environ`. */
void shim_resolve(void);
bool shim_configure(char **variables);
bool shim_begin(unsigned flags);
void shim_watch_forks_and_exit(void);
/* Gives this process a pool and a collector of its own. `flags` are launch flags. */
bool shim_connect(unsigned flags);
/* Tells the collector of the exit, and waits until the files are whole.
 * `caller` is the caller of exit, or NULL if that is not known. `status` may be
 * EXIT_STATUS_UNKNOWN. */
void shim_report_exit(int status, const struct caller_state *caller);
void shim_new_generation(void);
void shim_stop(enum shim_phase phase);

/* Prints "mtrace: " and the parts, up to a NULL, as one line on stderr. */
__attribute__((sentinel)) void shim_complain(const char *part, ...);
/* Writes `number` in decimal, and returns the end. */
char *shim_put_number(char *at, long number);
/* Returns the mask to restore. */
uint64_t shim_block_signals(void);
void shim_restore_signals(uint64_t mask);
#define SHIM_FOR_EVER UINT32_MAX
/* False if it stayed taken that long. */
bool shim_lock_within(_Atomic uint32_t *lock, uint32_t patience_us);
void shim_lock(_Atomic uint32_t *lock);
void shim_unlock(_Atomic uint32_t *lock);
