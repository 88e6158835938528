/* Loads and unloads plugins on command, and answers each line with "ready":
 *     o PATH   opens one          c   closes it
 *     w        has it keep 1,000 blocks of 1,000 bytes          f   has it free them
 *     m        maps data where a closed one may have been       v   checks that data
 *     r PATH   has another thread load, use and unload one, again and again */
#include "cases.h"

#include <dlfcn.h>

enum { BUFFERS = 32, BUFFER_BYTES = 128 << 10 };
static char *buffers[BUFFERS];

static void call(void *plugin, const char *name) {
    ((void (*)(void))dlsym(plugin, name))();
}

static void *reload_for_ever(void *path) {
    for (;;) {
        void *plugin = dlopen(path, RTLD_NOW);
        CHECK(plugin);
        call(plugin, "plugin_work");
        call(plugin, "plugin_clear");
        usleep(500);
        CHECK(plugin && !dlclose(plugin));
    }
}

static void map_buffers(void) {
    for (int i = 0; i < BUFFERS; i++) {
        buffers[i] =
            mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(buffers[i], 'x', BUFFER_BYTES);
    }
}

static void check_buffers(void) {
    for (int i = 0; i < BUFFERS; i++) {
        for (int at = 0; at < BUFFER_BYTES; at++)
            CHECK(buffers[i][at] == 'x');
        memset(buffers[i], 'y', BUFFER_BYTES); /* it is still writable */
        munmap(buffers[i], BUFFER_BYTES);
    }
}

CASE(obeys) {
    void *plugin = NULL;
    char line[4096];
    for (say("ready\n"); fgets(line, sizeof line, stdin); say("ready\n")) {
        line[strlen(line) - 1] = 0;
        if (*line == 'o')
            CHECK((plugin = dlopen(line + 2, RTLD_NOW)));
        else if (*line == 'c')
            CHECK(plugin && !dlclose(plugin));
        else if (*line == 'w' || *line == 'f')
            call(plugin, *line == 'w' ? "plugin_work" : "plugin_clear");
        else if (*line == 'm')
            map_buffers();
        else if (*line == 'v')
            check_buffers();
        else if (*line == 'r')
            start_thread(reload_for_ever, strdup(line + 2));
    }
    _exit(0);
}
