/* other_formats.h: tells the files that users may bring, and that we do not read. */
#pragma once
#include <stddef.h>

/* What the file that starts so is, and a way on if there is one; or NULL. */
const char *other_format_of(const char *start, size_t size);
