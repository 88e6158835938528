/* target.h: a running process's modules and symbols, and whether a stopped thread of it may be made
 * to call the loader and the allocator. */
#pragma once
#include "base/alloc.h"
#include "base/error.h"
#include "inspect/layout.h"

struct address_range {
    uint64_t start, end;
};

struct target {
    int pid;
    uint64_t dlopen, entry; /* the latter is 0 unless the shim is loaded */
    struct address_range libc, libpthread, start_main;
    bool has_separate_libdl; /* as before glibc 2.34; `dlopen` is then libc's private one */
    bool is_go;
    const char *own_malloc_obstacle;  /* if the program has a malloc that cannot be hooked */
    struct known_ranges patched;      /* inside the jumps that hook its linked allocators */
    VEC(struct address_range) unsafe; /* code that may hold a lock that we need */
    struct Dwfl *dwfl;
};

bool target_open(struct target *target, int pid, struct error *err);
void target_close(struct target *target);
/* `is_waiting` says that it is in a system call that only waits. */
bool target_is_safe_point(const struct target *target, int tid, bool is_waiting);
