/* musl_threads.h: what musl keeps of its threads. See glibc_threads.h for the other libc. */
#pragma once
#include "remote/pointer_map.h"

/* The thread's storage for the module with that number, from 1; or 0. */
uint64_t musl_find_tls_block(const struct pointer_map *memory, uint64_t thread_pointer,
                             size_t number);
