/* paths.h: every call path of the process, as a tree of places in modules. The draining thread
 * adds; what it has added never changes, so the writer may read what a job refers to. */
#pragma once
#include "protocol/records.h"

#include <stdbool.h>

struct place {
    uint64_t offset; /* the address itself, outside any module */
    uint32_t module; /* counts from 1; 0 is none */
};

/* The paths below STACK_FIRST_ID are the empty ones, as in a ring. */
struct path {
    uint32_t caller, place;
};

/* The path that `caller` makes with one more return address. The shim's frames are left out. */
uint32_t paths_extend(uint32_t caller, uint64_t address, bool is_in_module);
const struct path *paths_at(uint32_t path);
const struct place *paths_place(uint32_t place);
uint32_t paths_count(void);
uint32_t paths_place_count(void);
