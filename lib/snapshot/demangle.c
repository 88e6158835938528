#include "snapshot/demangle.h"

#include "base/alloc.h"

#include <libiberty/demangle.h>
#include <string.h>

/* The demangler's stack use grows with the name. */
static char *demangle_within(const char *symbol, size_t limit, int options) {
    char *name = must_strdup(symbol);
    name[strcspn(name, "@")] = 0;
    char *demangled = strlen(name) < limit
                          ? cplus_demangle(name, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI | options)
                          : NULL;
    if (!demangled)
        return name;
    free(name);
    char *clone = strstr(demangled, " [clone ");
    if (clone)
        *clone = 0;
    return demangled;
}

char *demangle(const char *symbol) {
    return demangle_within(symbol, 1000, 0);
}

char *demangle_on_large_stack(const char *symbol) {
    return demangle_within(symbol, 32 << 10, DMGL_NO_RECURSE_LIMIT);
}
