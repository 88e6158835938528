/* owned_ranges.h: tells the collector which memory is the tracer's or the allocator's, so that it
 * is neither counted as the program's nor searched for pointers. Works before the shim has started.
 */
#pragma once
#include "protocol/owned_range.h"

#include <stddef.h>

void owned_ranges_add(enum range_owner owner, uintptr_t start, size_t bytes);
void owned_ranges_remove(enum range_owner owner, uintptr_t start, size_t bytes);
/* After shim.block has changed. */
void owned_ranges_publish(void);
void owned_ranges_after_fork(void);
