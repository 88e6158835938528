/* link_maps.h: finds modules where glibc has no _dl_find_object, which came in 2.35. */
#pragma once
#include "preload/libc/libc.h"

/* Whether the loader's list has the shape that is expected. */
bool glibc_link_maps_are_readable(void);
bool glibc_link_maps_find(const void *address, struct loaded_object *object);
/* Must come before each of the loader's calls of free. */
void glibc_link_maps_await_readers(void);
