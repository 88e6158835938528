#include "symbols/debuginfod.h"

#include "base/alloc.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

struct debuginfod {
    void *client;
    int (*find)(void *client, const char *build_id, int bytes_or_0_for_hex, char **path);
    void (*end)(void *client);
    int failure;
};

struct debuginfod *debuginfod_open(struct error *err) {
    const char *urls = getenv("DEBUGINFOD_URLS");
    if (!urls || !*urls) {
        error_format(err, DEBUGINFOD_NO_SERVER);
        return NULL;
    }
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
    void *(*begin)(void) = library ? dlsym(library, "debuginfod_begin") : NULL;
    if (!begin) {
        error_format(err, "%s; install libdebuginfod1", dlerror());
        return NULL;
    }
    struct debuginfod *servers = must_calloc(1, sizeof *servers);
    *servers = (struct debuginfod){.client = begin(),
                                   .find = dlsym(library, "debuginfod_find_debuginfo"),
                                   .end = dlsym(library, "debuginfod_end")};
    if (servers->client)
        return servers;
    error_format(err, "libdebuginfod did not start");
    free(servers);
    return NULL;
}

void debuginfod_close(struct debuginfod *servers) {
    if (servers)
        servers->end(servers->client);
    free(servers);
}

char *debuginfod_fetch(struct debuginfod *servers, const char *build_id) {
    char *path = NULL;
    /* It becomes part of a URL and of a path, and comes from a file. */
    if (build_id[strspn(build_id, "0123456789abcdef")])
        return NULL;
    int fd = servers->find(servers->client, build_id, 0, &path);
    if (fd >= 0) {
        close(fd);
        return path;
    }
    if (fd != -ENOENT)
        servers->failure = -fd;
    return NULL;
}

const char *debuginfod_failure(const struct debuginfod *servers) {
    return servers && servers->failure ? strerror(servers->failure) : NULL;
}
