/* unseen_allocators.h: the last test for an allocator that was neither hooked nor noticed. What a
 * hooked one maps is slack, so a direct mapping that an allocator's own code made gives it away. */
#pragma once
#include "snapshot/snapshot.h"

/* Adds a warning if there is one, unless the snapshot already explains it. */
void unseen_allocators_warn(struct snapshot *snapshot);
