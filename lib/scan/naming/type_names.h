/* type_names.h: types' names as a programmer would write them. */
#pragma once
#include "base/buffer.h"

/* Appends the name without inline namespaces and default template arguments. */
void type_name_add_short(struct buffer *out, const char *name);
/* The length of the template argument that starts at `text`. */
size_t type_name_argument_length(const char *text);
/* Whether a name from DWARF and one from the demangler can be of one class. They spell template
 * arguments in different ways, so of those only the start of the first counts. */
bool type_names_agree(const char *from_dwarf, const char *demangled);
