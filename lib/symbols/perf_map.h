/* perf_map.h: the names that a JIT gives its code in /tmp/perf-PID.map. Each line has a start and a
 * size in hex, and a name. A later line replaces an earlier one. */
#pragma once
#include "snapshot/snapshot.h"

#include <stdio.h>

struct perf_map_path {
    char text[32];
};
/* `pid` is the one that the process knows itself by. */
struct perf_map_path perf_map_path(int pid);

struct perf_query {
    uint64_t address;   /* a return address */
    uint32_t tag;       /* the caller's own */
    uint64_t map_bytes; /* how long the map was when the address was first seen */
    /* Of the last line until then that covers it, or else of the first one after; or NULL. The
     * caller frees it. */
    char *name;
};

/* Answers queries that are in rising order of address. It passes over what it cannot read, such as
 * a last line that is still being written. */
void perf_map_read(FILE *file, struct perf_query *queries, size_t count);
/* Takes V8's, HotSpot's or .NET's form of a name apart, in place. The frame's strings point into
 * it. */
struct frame perf_map_frame(char *name, uint64_t address);
