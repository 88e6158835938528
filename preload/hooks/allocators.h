/* allocators.h: hooks the allocators that are part of the program or of a library, which no call
 * reaches by a name that we could take. The collector finds them, and says how. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Examines every module that is loaded. If it `is_late`, other threads are running, so patches are
 * only prepared. */
void allocators_hook_all(bool is_late);
/* Examines the module that holds `address`, unless that has been done. None of its code may have
 * run yet. */
void allocators_hook_module(const void *address);
/* The code at `caller` has taken memory from the kernel. If its module has an allocator that is
 * stripped, or was never examined, the collector will say so. */
void allocators_note_mapping(const void *caller);
/* At a detach, and before an attach. Patches stay until the code is rewritten. */
void allocators_stop(void);
/* The places whose code differs from what it should now be, and how many there are. */
uint32_t allocators_list_rewrites(const uint64_t **addresses);
/* Mends the places that allocators_list_rewrites gives, while all other threads stand still. It
 * does nothing if one of them stands in a bad place. */
void allocators_rewrite(void);

/* Whether `code` belongs to an allocator that is hooked here, whose mappings are not the program's.
 */
bool allocators_hold(const void *code);
/* Whether the module of a malloc that comes before ours has an allocator that is hooked here. */
bool allocators_cover_own_malloc(void);
void allocators_note_destroyed_heap(void);
void allocators_note_loader_free(const void *block);
/* After shim.block has changed. */
void allocators_publish(void);
void allocators_after_fork(void);
