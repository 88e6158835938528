/* libc.h: all that the shim needs of libc and that depends on which libc it is, or on its version.
 * Each has a folder, and a shim is built with one of them. (Hooks find the functions that they
 * stand in front of by name, at run time, so they depend on neither.) */
#pragma once
#include "preload/unwind/cfi.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#pragma weak makecontext /* musl has none */

struct loaded_object {
    uintptr_t start, end;
    struct link_map *map;
    struct cfi_tables tables;
};

extern __attribute__((visibility("hidden"))) const struct libc_facts {
    const char *mismatch;      /* what to say in a program that has another libc */
    const char *loader_export; /* a function of the loader; NULL if that never calls the hooks */
    bool lacks_unwind_tables;
    size_t descriptor_words; /* that may be read of a thread's descriptor */
} libc_facts;

/* If not, the shim says why it cannot trace, and passes every call on. */
bool libc_is_supported(void);
/* The module that holds `address`. It allocates nothing, and takes no lock that its thread could be
 * holding, so hooks may call it. */
bool libc_find_object(const void *address, struct loaded_object *object);
/* Call it before the loader's block is freed. */
void libc_note_loader_free(void);
/* Whether some thread is in the middle of loading or unloading a module. */
bool libc_is_changing_modules(void);
/* Whether dlmopen or an audit library has ever made a second namespace of modules. */
bool libc_has_second_namespace(void);
/* Some address inside libc's own image. */
const void *libc_address(void);
/* The path of the module that defines what is at `address`. A program that is not PIE and takes a
 * function's address has only a stub of that name, and then it is NULL. */
const char *libc_definer_of(void *address);

/* Unlike strerror, it loads no locale, which would allocate. */
const char *libc_error_text(int error);
/* The kernel's argv and envp, which a preinit function can see before libc has set up its own. */
char **libc_initial_arguments(void);
char **libc_initial_environment(void);

/* glibc before 2.25 keeps a copy of the pid and the thread's id. Its getpid is then wrong after a
 * raw clone, and its clone overwrites the parent's copy when the two share memory. */
int libc_getpid(void);
int libc_clone(int (*function)(void *), void *stack_top, int flags, void *argument);

/* Finds the functions that the hooks of libc's folder stand in front of. */
void libc_resolve(void);
/* Has shim_report_exit called after every destructor. */
void libc_watch_exit(void);
/* As libc's own pthread_atfork. Each libc's folder hooks that, to call fork_start first. */
void libc_register_fork_handlers(void (*before)(void), void (*parent)(void), void (*child)(void));

/* In a forked child: takes a robust mutex that the forking thread held off libc's list of those, so
 * that its memory may go. */
void libc_forget_inherited_mutex(pthread_mutex_t *mutex);

/* Above all frames of the first thread; 0 under another libc. */
uintptr_t libc_first_stack_top(void);
bool libc_is_in_first_stack(uintptr_t address);
/* The top of the calling thread's own stack, if `address` is in that stack; otherwise 0. */
uintptr_t libc_stack_top(uintptr_t address);

/* Whether libc's own malloc may have taken any memory. */
bool libc_heap_may_be_in_use(void);
