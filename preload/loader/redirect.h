/* redirect.h: makes a running program's calls reach our hooks, as if we had been preloaded.
 *
 * It changes the addresses that modules have already bound, and the symbol tables that they were
 * bound from. The loader then binds every later call and library to us by itself, so dlopen needs
 * no hook and RUNPATH is not disturbed. */
#pragma once
#include <stdbool.h>

/* False if some memory could not be made writable; `redirect_undo` still undoes the rest. From the
 * first call on, each new module calls our __gmon_start__, as it does under preload. */
bool redirect_calls(void);
void redirect_undo(void);
/* Under preload: makes libc's and the allocator's own entries for their memory functions, and
 * prctl, name our hooks. A plugin loaded with RTLD_DEEPBIND, or a dlsym on a library's handle,
 * looks there first. It is never undone. */
void redirect_lookups(void);
/* Under preload: redirects what a shared allocator has beyond the functions that we export, such as
 * mi_malloc and free_sized. redirect_calls does that too. */
void redirect_further_functions(void);
/* Call it before any block is recorded: later, its dlsym calls would free, unseen, the dlerror text
 * of a constructor that ran before ours. */
void redirect_prepare_lookups(void);
