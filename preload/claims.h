/* claims.h: tells the collector which memory is the tracer's or the allocator's, so that it is
 * neither counted as the program's nor searched for pointers. Works before the shim has started. */
#pragma once
#include "protocol/claim.h"

#include <stddef.h>

void claims_add(enum claimant claimant, uintptr_t start, size_t bytes);
/* Only the allocator gives memory back. */
void claims_remove(uintptr_t start, size_t bytes);
/* After shim.block has changed. */
void claims_publish(void);
void claims_after_fork(void);
