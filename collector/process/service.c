#include "collector/process/service.h"

#include "base/files.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static bool move_below(const char *mount, const char *group) {
    enum { SUFFIX_BYTES = 16 };
    char path[PATH_MAX];
    size_t length = (size_t)snprintf(path, sizeof path - SUFFIX_BYTES, "%s%s/mtrace", mount, group);
    if (length >= sizeof path - SUFFIX_BYTES || (mkdir(path, 0755) && errno != EEXIST))
        return false;
    snprintf(path + length, SUFFIX_BYTES, "/cgroup.procs");
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool ok = file_write_all(fd, "0", 1);
    close(fd);
    return ok;
}

bool service_step_aside(void) {
    static const struct {
        const char *marker, *mount;
    } hierarchies[] = {{"0::", "/sys/fs/cgroup"},
                       {"0::", "/sys/fs/cgroup/unified"},
                       {":name=systemd:", "/sys/fs/cgroup/systemd"}};
    struct buffer text = {0};
    file_read(AT_FDCWD, "/proc/self/cgroup", &text);
    bool is_in_service = false, has_moved = false;
    for (char *rest = buffer_text(&text), *line; (line = strsep(&rest, "\n"));) {
        for (size_t i = 0; i < COUNT_OF(hierarchies) && text_ends(line, ".service"); i++) {
            const char *group = strstr(line, hierarchies[i].marker);
            is_in_service = true;
            if (group)
                has_moved |=
                    move_below(hierarchies[i].mount, group + strlen(hierarchies[i].marker));
        }
    }
    VEC_FREE(text);
    return has_moved || !is_in_service;
}
