/* probes.h: asks the kernel whether memory can be used, where touching it might crash the program.
 * Each makes one futex call, which any sandbox that allows threads allows, and keeps errno. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* These are about the page that holds `address`. */
bool probe_is_readable(uintptr_t address);
bool probe_is_writable(uintptr_t address);
