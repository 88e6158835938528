/* glibc.h: all that the shim calls in glibc and that depends on its version. (Hooks find the
 * functions that they stand in front of by name, at run time, so they depend on none.)
 * Every such symbol is weak: under another libc the shim still loads, says why it cannot trace, and
 * passes every call on. */
#pragma once
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#pragma weak on_exit
#pragma weak makecontext
/* The functions behind pthread_cleanup_push. */
#pragma weak __pthread_register_cancel
#pragma weak __pthread_unregister_cancel
#pragma weak __pthread_unwind_next

#define GLIBC_OLDEST_SUPPORTED "2.17"

struct loaded_object {
    uintptr_t start, end;
    struct link_map *map;
    const uint8_t *eh_frame_hdr; /* NULL if it has no unwind tables */
};

bool glibc_is_supported(void);
/* The module that holds `address`. It takes no lock and allocates nothing, so hooks may call it. */
bool glibc_find_object(const void *address, struct loaded_object *object);
/* Call it before the loader's block is freed. */
void glibc_note_loader_free(void);
/* Whether some thread is in the middle of loading or unloading a module. */
bool glibc_is_changing_modules(void);
/* Whether dlmopen or an audit library has ever made a second namespace of modules. */
bool glibc_has_second_namespace(void);
/* Some address inside libc's own image. */
const void *glibc_address(void);
/* The path of the module that defines what is at `address`. A program that is not PIE and takes a
 * function's address has only a stub of that name, and then it is NULL. */
const char *glibc_definer_of(void *address);

/* Unlike strerror, it loads no locale, which would allocate. */
const char *glibc_error_text(int error);
/* The kernel's argv and envp, which a preinit function can see before libc has set up its own. */
char **glibc_initial_arguments(void);
char **glibc_initial_environment(void);

/* Before 2.25, libc keeps a copy of the pid and the thread's id. Its getpid is then wrong after a
 * raw clone, and its clone overwrites the parent's copy when the two share memory. */
int glibc_getpid(void);
int glibc_clone(int (*function)(void *), void *stack_top, int flags, void *argument);

bool glibc_is_in_first_stack(uintptr_t address);
/* The top of the calling thread's own stack, if `address` is in that stack; otherwise 0. */
uintptr_t glibc_stack_top(uintptr_t address);

/* Whether glibc's own malloc has taken any memory. `measure` is libc's function of this name. */
#define GLIBC_HEAP_STATISTICS "mallinfo"
bool glibc_heap_is_in_use(void *measure);
