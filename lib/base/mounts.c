#include "base/mounts.h"

#include "base/files.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>

struct mount {
    const char *device, *root, *point; /* it shows the device's folder `root` at `point` */
};

/* Undoes the kernel's octal escapes. The top folder becomes empty, so that paths can be joined. */
static const char *unescape(char *path) {
    char *out = path;
    for (const char *at = path; *at;) {
        if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
            *out++ = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
            at += strlen("\\000");
        } else {
            *out++ = *at++;
        }
    }
    *out = 0;
    return strcmp(path, "/") ? path : "";
}

static bool next_mount(char **rest, struct mount *mount) {
    enum { ID, PARENT_ID, DEVICE, ROOT, POINT, FIELDS }; /* how a line of mountinfo starts */
    char *line = strsep(rest, "\n");
    char *fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = strsep(&line, " ");
    if (!fields[POINT])
        return false;
    *mount = (struct mount){
        .device = fields[DEVICE], .root = unescape(fields[ROOT]), .point = unescape(fields[POINT])};
    return true;
}

/* What follows `folder` in the path, or NULL. */
static const char *below(const char *path, const char *folder) {
    if (!text_starts(path, folder))
        return NULL;
    const char *rest = path + strlen(folder);
    return !*rest || *rest == '/' ? rest : NULL;
}

static bool leads_to(const char *path, const struct stat *file) {
    struct stat status;
    return !stat(path, &status) && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

bool mounts_find(char *theirs, char *ours, const char *path, const struct stat *file,
                 char found[PATH_MAX]) {
    struct mount mount;
    struct mount nearest = {.device = "", .root = "", .point = ""};
    while (next_mount(&theirs, &mount))
        if (below(path, mount.point) && strlen(mount.point) >= strlen(nearest.point))
            nearest = mount;
    char inside[2 * PATH_MAX];
    snprintf(inside, sizeof inside, "%s%s", nearest.root, below(path, nearest.point));
    while (next_mount(&ours, &mount)) {
        const char *rest = below(inside, mount.root);
        if (!rest || strcmp(mount.device, nearest.device) != 0)
            continue;
        int length = snprintf(found, PATH_MAX, "%s%s", mount.point, rest);
        if (length < PATH_MAX && leads_to(found, file))
            return true;
    }
    return false;
}

static bool find_in_own_mounts(int pid, const char *path, const struct stat *file, char *found) {
    struct buffer theirs = {0}, ours = {0};
    char their_file[32];
    snprintf(their_file, sizeof their_file, "/proc/%d/mountinfo", pid);
    file_read(AT_FDCWD, their_file, &theirs);
    file_read(AT_FDCWD, "/proc/self/mountinfo", &ours);
    bool is_found = mounts_find(buffer_text(&theirs), buffer_text(&ours), path, file, found);
    VEC_FREE(theirs);
    VEC_FREE(ours);
    return is_found;
}

void mounts_translate(int pid, char path[PATH_MAX]) {
    char rooted[PATH_MAX], found[PATH_MAX];
    struct stat file;
    if (*path != '/')
        return;
    if (snprintf(rooted, sizeof rooted, "/proc/%d/root%s", pid, path) >= PATH_MAX)
        return;
    if (stat(rooted, &file) || leads_to(path, &file))
        return;
    bool is_in_ours = find_in_own_mounts(pid, path, &file, found);
    memcpy(path, is_in_ours ? found : rooted, PATH_MAX);
}
