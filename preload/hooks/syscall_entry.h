/* syscall_entry.h: the hook of libc's `syscall`. It must be a bare jump for every call but those
 * that map memory: futexes come this way, and so do clones that return on another stack.
 *
 * The linker sends the shim's own calls of `syscall` to __wrap_syscall, which only jumps on. */
#pragma once
#include "protocol/compiler.h"

#include <sys/syscall.h>

#define EACH_MAPPING_SYSCALL(X) X(SYS_mmap) X(SYS_munmap) X(SYS_mremap) X(SYS_shmat) X(SYS_shmdt)

extern HIDDEN long (*hooks_next_syscall)(long number, ...);
/* For those calls. The entry jumps here, so its caller is the program. */
HIDDEN long hooks_mapping_syscall(long number, ...);
