/* libc_malloc.h: a second set of hooks, for calls that go round the program's allocator to libc's,
 * as those of a plugin loaded with RTLD_DEEPBIND do. They have no names: see redirect.h. */
#pragma once

/* Calls `add` for each function of libc's allocator that the ordinary hooks do not lead to. */
void hooks_libc_list(void (*add)(const char *name, void *function, void *hook));
