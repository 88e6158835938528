#include "preload/unwind/coroutines.h"

#include "preload/loader/dynamic.h"

/* Distributions strip these libraries, so each is known by a function that it must export. */
static const char *const exports[] = {"PyInit__greenlet", "PyInit_greenlet"};

bool coroutines_share_stack(const void *code) {
    struct dynamic_tables tables;
    if (!dynamic_tables_at(code, &tables))
        return false;
    for (size_t i = 0; i < sizeof exports / sizeof *exports; i++)
        if (dynamic_function(&tables, exports[i])) /* but not an interpreter with it built in */
            return !dynamic_function(&tables, "_PyEval_EvalFrameDefault");
    return false;
}
