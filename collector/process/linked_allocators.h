/* linked_allocators.h: the allocators that are part of the program or of a library. */
#pragma once
#include "base/buffer.h"
#include "collector/process/process.h"
#include "protocol/ring.h"

/* Looks for one in a module's file, and answers the shim, with a plan if it can be hooked. */
void linked_allocators_examine(struct process *process, uint32_t file, enum module_role role,
                               struct ring *asker);
/* Adds the first that is not hooked, and why. False if there is none. */
bool linked_allocators_describe_unhooked(const struct process *process, struct buffer *out);
