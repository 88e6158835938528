/* free_pages.h: what glibc's malloc could do about the free pages that it keeps resident: how many
 * `malloc_trim(0)` would give back, and how they are spread over its arenas. */
#pragma once
#include "heaps/reader.h"

extern const struct free_page_counter glibc_free_page_counter;
