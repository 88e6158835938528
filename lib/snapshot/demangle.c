#include "snapshot/demangle.h"

#include "base/alloc.h"

#include <libiberty/demangle.h>
#include <string.h>

/* The demangler's stack use grows with the name, so longer names stay as they are. */
enum { NAME_LIMIT = 1000, NAME_LIMIT_ON_LARGE_STACK = 32 << 10 };

static char *demangle_within(const char *symbol, size_t limit, int options) {
    char *name = must_strdup(symbol);
    name[strcspn(name, "@")] = 0;
    if (strlen(name) >= limit)
        return name;
    char *demangled = cplus_demangle(name, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI | options);
    if (!demangled)
        return name;
    free(name);
    char *clone = strstr(demangled, " [clone ");
    if (clone)
        *clone = 0;
    return demangled;
}

char *demangle(const char *symbol) {
    return demangle_within(symbol, NAME_LIMIT, 0);
}

char *demangle_on_large_stack(const char *symbol) {
    return demangle_within(symbol, NAME_LIMIT_ON_LARGE_STACK, DMGL_NO_RECURSE_LIMIT);
}
