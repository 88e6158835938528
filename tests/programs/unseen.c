/* Heaps of which the record is incomplete. */
#include "cases.h"

#include <dlfcn.h>

OWN_FRAME static void innocent(void *(*take)(size_t), void (*give)(size_t, void *)) {
    give(48, take(48));
}

OWN_FRAME static void culprit(void *(*take)(size_t)) {
    for (int i = 0; i < 1000; i++)
        memset(take(48), 0, 48);
}

CASE(slices) {
    void *glib = dlopen("libglib-2.0.so.0", RTLD_NOW);
    CHECK(glib);
    innocent(dlsym(glib, "g_slice_alloc"), dlsym(glib, "g_slice_free1"));
    culprit(dlsym(glib, "g_slice_alloc"));
}

/* Enough for a checkpoint. */
CASE(holds_much) {
    before(50 << 20);
    await_test();
}

CASE(second_libc) {
    free(before(1000000));
    void *plugin = dlmopen(LM_ID_NEWLM, arguments[0], RTLD_NOW);
    CHECK(plugin);
    ((void (*)(void))dlsym(plugin, "plugin_entry"))();
    if (*arguments[1] == 'k')
        raise(SIGKILL);
    if (*arguments[1] == 'c')
        dlclose(plugin);
    if (*arguments[1] == 'w')
        await_test();
}
