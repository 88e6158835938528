/* allocators.h: hooks the allocators that are part of the program or of a library, which no call
 * reaches by a name that we could take. The collector finds them, and says how. */
#pragma once
#include <stdbool.h>

/* Examines every module that is loaded. Unless `may_write`, other threads are running, so patches
 * are only prepared. */
void allocators_hook_all(bool may_write);
/* The same for the one module that holds `address`, unless it has been examined. None of its code
 * may have run yet. */
void allocators_hook_module(const void *address);
/* That code has taken memory from the kernel. If its module has an allocator that is stripped, or
 * was loaded after an attach, the collector will say so. */
void allocators_note_mapping(const void *caller);
/* At a detach. Patches stay until the next function is called. */
void allocators_stop(void);
/* Whether some code differs from what it should now be; and the call that mends that, while all
 * other threads stand still. */
bool allocators_must_rewrite(void);
void allocators_rewrite(void);

/* Whether that is the code of such an allocator, whose mappings are not the program's. */
bool allocators_hold(const void *code);
bool allocators_have_own_malloc_hooked(void);
void allocators_note_destroyed_heap(void);
void allocators_note_loader_free(const void *block);
/* After shim.block has changed. */
void allocators_publish(void);
void allocators_after_fork(void);
