#include "remote/headroom.h"

#include "base/arena.h"
#include "base/files.h"
#include "base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/param.h>

struct cgroup_version {
    const char *marker; /* in its line of /proc/self/cgroup */
    const char *mount, *limits[2], *usage, *cache[2];
    const char *anon, *file, *shmem; /* keys of memory.stat; `file` includes `shmem` */
    const char *kernel_file;         /* NULL if memory.stat has that figure */
};

static const struct cgroup_version versions[] = {
    {.marker = "0::",
     .mount = "/sys/fs/cgroup",
     .limits = {"memory.max", "memory.high"},
     .usage = "memory.current",
     .cache = {"\ninactive_file ", "\nactive_file "},
     .anon = "\nanon ",
     .file = "\nfile ",
     .shmem = "\nshmem "},
    {.marker = ":memory:",
     .mount = "/sys/fs/cgroup/memory",
     .limits = {"memory.limit_in_bytes", "memory.limit_in_bytes"},
     .usage = "memory.usage_in_bytes",
     .cache = {"\ntotal_inactive_file ", "\ntotal_active_file "},
     .anon = "\ntotal_rss ",
     .file = "\ntotal_cache ",
     .shmem = "\ntotal_shmem ",
     .kernel_file = "memory.kmem.usage_in_bytes"},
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
    if (!at)
        return 0;
    return strtoll(at + strlen(key), NULL, 10);
}

static struct cgroup_bill read_bill(struct arena *home, const struct cgroup_version *version,
                                    const char *folder) {
    const char *stat = arena_printf(home, "\n%s", read_text(home, folder, "memory.stat"));
    struct cgroup_bill bill = {.used_bytes =
                                   number_after(read_text(home, folder, version->usage), ""),
                               .anon_bytes = number_after(stat, version->anon),
                               .shmem_bytes = number_after(stat, version->shmem),
                               .cache_bytes = number_after(stat, version->cache[0]) +
                                              number_after(stat, version->cache[1])};
    int64_t file_bytes = number_after(stat, version->file);
    bill.file_bytes = MAX(file_bytes - bill.shmem_bytes, 0);
    if (version->kernel_file)
        bill.kernel_bytes = number_after(read_text(home, folder, version->kernel_file), "");
    else if (strstr(stat, "\nkernel "))
        bill.kernel_bytes = number_after(stat, "\nkernel ") + number_after(stat, "\nsock ");
    else /* before Linux 5.18 */
        bill.kernel_bytes = MAX(bill.used_bytes - bill.anon_bytes - file_bytes, 0);
    return bill;
}

struct question {
    struct arena arena;
    const char *root;
    size_t limit_count; /* of each version's limits, of which the first is the hard one */
    struct headroom room;
};

static void apply_cgroup(struct question *question, const struct cgroup_version *version,
                         const char *path) {
    const int64_t unlimited = 1LL << 62; /* version 1 has no word for it */
    struct arena *home = &question->arena;
    const char *folder = arena_printf(home, "%s%s%s", question->root, version->mount, path);
    for (size_t i = 0; i < question->limit_count; i++) {
        const char *text = read_text(home, folder, version->limits[i]);
        if (!isdigit((unsigned char)*text))
            continue;
        int64_t limit = number_after(text, "");
        if (limit >= unlimited)
            continue;
        struct cgroup_bill bill = read_bill(home, version, folder);
        int64_t left = limit - MAX(bill.used_bytes - bill.cache_bytes, 0);
        if (left < question->room.bytes) /* a limit_bytes of 0 would mean the whole machine */
            question->room = (struct headroom){
                .bytes = MAX(left, 0), .limit_bytes = MAX(limit, 1), .bill = bill};
    }
}

/* `cgroups` is the text of a process's file of that name. This uses the question up. */
static struct headroom answer(struct question *question, const char *cgroups) {
    for (const struct cgroup_version *version = versions; version < versions + COUNT_OF(versions);
         version++) {
        char *path = strstr(arena_strdup(&question->arena, cgroups), version->marker);
        if (!path)
            continue;
        path += strlen(version->marker);
        path[strcspn(path, "\n")] = 0;
        /* In a container, the mount starts further down than the path does, so its top counts too.
         * But not for a group outside our cgroup namespace. */
        for (char *end = path + strlen(path); end && !text_starts(path, "/..");
             end = strrchr(path, '/')) {
            *end = 0;
            apply_cgroup(question, version, path);
        }
    }
    arena_release(&question->arena);
    return question->room;
}

struct headroom headroom_read(const char *root) {
    struct question question = {.root = root, .limit_count = COUNT_OF(versions->limits)};
    int64_t available =
        number_after(read_text(&question.arena, root, "proc/meminfo"), "MemAvailable:");
    question.room.bytes = available ? available * 1024 : INT64_MAX;
    return answer(&question, read_text(&question.arena, root, "proc/self/cgroup"));
}

struct headroom headroom_before_kill(int proc_fd) {
    struct buffer cgroups = {0};
    file_read(proc_fd, "cgroup", &cgroups);
    struct question question = {.root = "", .limit_count = 1, .room.bytes = INT64_MAX};
    struct headroom room = answer(&question, buffer_text(&cgroups));
    VEC_FREE(cgroups);
    return room;
}
