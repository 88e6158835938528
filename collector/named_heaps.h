/* named_heaps.h: the blocks that the program reports through mtrace.h. Draining thread only. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* `name` need not end with a NUL. */
void named_heaps_alloc(const void *name, uint64_t address, uint64_t size, uint32_t path);
void named_heaps_free(const void *name, uint64_t address);
/* By a stack's `named_heap`; NULL for 0. */
const char *named_heaps_name(uint16_t number);
