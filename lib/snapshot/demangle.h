/* demangle.h: from the linker's name of a function to the one that a frame shows. */
#pragma once

/* Without a symbol version or a clone's suffix. The caller frees the result. */
char *demangle(const char *symbol);
/* As demangle, for the very long names of real programs, on a thread with a stack of 16 MiB. */
char *demangle_on_large_stack(const char *symbol);
