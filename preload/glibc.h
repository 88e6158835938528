/* glibc.h: what only glibc has. Weak, so that under another libc the shim still loads, says why it
 * cannot trace, and passes every call on. */
#pragma once
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#pragma weak _dl_find_object
#pragma weak dladdr1
#pragma weak gnu_get_libc_version
#pragma weak on_exit
#pragma weak makecontext
#pragma weak sigabbrev_np
#pragma weak strerrordesc_np

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc's names */
extern void *__libc_stack_end __attribute__((weak));

/* NOLINTEND(bugprone-reserved-identifier) */
