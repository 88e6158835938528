/* inspection.h: the whole scan of a process that is not traced, or of a core file. It loads nothing
 * into a process. Each gives a snapshot with no name, which the caller frees, or NULL. */
#pragma once
#include "base/error.h"
#include "base/proc.h"
#include "remote/remote.h"
#include "symbols/debug_search.h"

/* `name` gets the program's, fit for a file's name. */
struct snapshot *inspection_of_process(const struct remote *remote,
                                       const struct debug_search *search, char *name,
                                       struct error *err);
struct snapshot *inspection_of_core(const char *path, const struct debug_search *search, char *name,
                                    struct error *err);
