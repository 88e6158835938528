/* Each of a shared allocator's further functions that the process has, mixed with malloc and free.
 */
#include "cases.h"

#include <dlfcn.h>
#include <wchar.h>

typedef void *function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

/* Every call asks for 240 bytes. In `arguments`, h is a heap, p a block, o where to store, s the
 * size, n and e its two factors, a an alignment, t a text, w a wide one, and 0 is zero. */
OWN_FRAME static void *call(const char *name, const char *letters, void *block) {
    static char text[240];
    static wchar_t wide[60];
    function *found = dlsym(RTLD_DEFAULT, name),
             *get_heap = dlsym(RTLD_DEFAULT,
                               strstr(name, "theap") ? "mi_theap_get_default" : "mi_heap_new");
    uintptr_t values[6] = {0};
    void *out = block;
    memset(text, 'x', 239);
    wmemset(wide, 'x', 59);
    setenv("TEXT", text, 1);
    for (int i = 0; letters[i]; i++) {
        const uintptr_t meanings[] = {letters[i] == 'h' ? (uintptr_t)get_heap(0, 0, 0, 0, 0, 0) : 0,
                                      (uintptr_t)block,
                                      (uintptr_t)&out,
                                      240,
                                      12,
                                      20,
                                      16,
                                      (uintptr_t)text,
                                      (uintptr_t)wide,
                                      (uintptr_t) "TEXT",
                                      0};
        values[i] = meanings[strchr("hposneatwv0", letters[i]) - "hposneatwv0"];
    }
    CHECK(found);
    void *result = found(values[0], values[1], values[2], values[3], values[4], values[5]);
    return strchr(letters, 'o') ? out : result;
}

/* Takes pairs of a name and its arguments. What is left live is 240 bytes for each that allocates.
 */
CASE(each) {
    static void *kept[256];
    await_test();
    for (size_t i = 0; arguments[i]; i += 2) {
        const char *name = arguments[i], *letters = arguments[i + 1];
        if (strstr(name, "free") || strstr(name, "delete")) {
            call(name, letters, strchr(letters, 'a') ? aligned_alloc(16, 240) : during(240));
            continue;
        }
        int resizes = strchr(letters, 'p') || strstr(name, "reallocarr");
        free(call(name, letters, resizes ? during(240) : NULL));
        kept[i / 2] = keep(call(name, letters, resizes ? during(240) : NULL));
        CHECK(kept[i / 2]);
    }
    await_test();
}

CASE(destroys) {
    call("mi_heap_destroy", "h", NULL);
}
