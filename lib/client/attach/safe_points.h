/* safe_points.h: the work behind target.h, which parses the process's binaries. It runs in a child
 * that ends with it, so nothing here is freed. */
#pragma once
#include "client/attach/thread_state.h"
#include "remote/registers.h"
#include "scan/naming/images.h"

struct address_range {
    uint64_t start, end;
};

/* It crosses from the child as bytes, so it has no pointer and no bool. */
struct target_facts {
    uint64_t dlopen;
    uint64_t entry; /* of the shim; 0 unless that is loaded */
    struct address_range libc;
    uint32_t has_separate_libdl; /* as before glibc 2.34; `dlopen` is then libc's private one */
    uint32_t is_go;
    char own_malloc_obstacle[160]; /* empty unless the program has a malloc that cannot be hooked */
};

struct safe_points;

/* It borrows both, and from then on uses only the process's mem_fd. It parses nothing yet. */
struct safe_points *safe_points_new(const struct remote *remote, const struct images *images);
/* Call it once, before any thread is judged. */
struct target_facts safe_points_read(struct safe_points *points);
bool safe_points_judge(struct safe_points *points, const struct thread_state *thread,
                       bool is_waiting);
