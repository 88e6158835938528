#include "inspect/headroom.h"

#include "base/arena.h"
#include "base/files.h"
#include "base/text.h"

#include <ctype.h>
#include <fcntl.h>

struct cgroup_version {
    const char *marker; /* in its line of /proc/self/cgroup */
    const char *mount, *limits[2], *usage, *cache[2];
};

static const struct cgroup_version versions[] = {
    {"0::",
     "/sys/fs/cgroup",
     {"memory.max", "memory.high"},
     "memory.current",
     {"\ninactive_file ", "\nactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     {"memory.limit_in_bytes", "memory.limit_in_bytes"},
     "memory.usage_in_bytes",
     {"\ntotal_inactive_file ", "\ntotal_active_file "}},
};

static char *read_text(struct arena *home, const char *folder, const char *name) {
    struct buffer text = {0};
    file_read(AT_FDCWD, arena_printf(home, "%s/%s", folder, name), &text);
    char *copy = arena_strdup(home, buffer_text(&text));
    VEC_FREE(text);
    return copy;
}

static int64_t number_after(const char *text, const char *key) {
    const char *at = strstr(text, key);
    return at ? strtoll(at + strlen(key), NULL, 10) : 0;
}

static void apply_cgroup(struct headroom *room, struct arena *home,
                         const struct cgroup_version *version, const char *folder) {
    const char *stat = read_text(home, folder, "memory.stat");
    int64_t used = number_after(read_text(home, folder, version->usage), "") -
                   number_after(stat, version->cache[0]) - number_after(stat, version->cache[1]);
    for (size_t i = 0; i < COUNT_OF(version->limits); i++) {
        const char *limit = read_text(home, folder, version->limits[i]);
        int64_t left = number_after(limit, "") - (used > 0 ? used : 0);
        if (isdigit((unsigned char)*limit) && left < room->bytes)
            *room = (struct headroom){left > 0 ? left : 0, true};
    }
}

struct headroom headroom_read(const char *root) {
    struct arena arena = {0};
    int64_t available = number_after(read_text(&arena, root, "proc/meminfo"), "MemAvailable:");
    struct headroom room = {available ? available * 1024 : INT64_MAX};
    for (const struct cgroup_version *version = versions; version < versions + COUNT_OF(versions);
         version++) {
        char *path = strstr(read_text(&arena, root, "proc/self/cgroup"), version->marker);
        if (!path)
            continue;
        path += strlen(version->marker);
        path[strcspn(path, "\n")] = 0;
        /* In a container, the mount starts further down than the path does, so its top counts too.
         */
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
            *end = 0;
            apply_cgroup(&room, &arena, version,
                         arena_printf(&arena, "%s%s%s", root, version->mount, path));
        }
    }
    arena_release(&arena);
    return room;
}
