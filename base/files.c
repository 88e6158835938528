#include "base/files.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

bool file_write_all(int fd, const void *data, size_t size) {
    for (const char *at = data; size;) {
        ssize_t written = write(fd, at, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return false;
        at += written;
        size -= (size_t)written;
    }
    return true;
}

bool file_read(int dir_fd, const char *path, struct buffer *out) {
    int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t got;
    do {
        VEC_RESERVE(*out, out->count + 4096);
        got = read(fd, out->items + out->count, out->capacity - out->count);
        out->count += got > 0 ? (size_t)got : 0;
    } while (got > 0 || (got < 0 && errno == EINTR));
    int cause = errno;
    close(fd);
    errno = cause;
    return got == 0;
}

bool file_replace(int dir_fd, const char *name, const struct buffer *contents, struct error *err) {
    char temporary[NAME_MAX + 1];
    snprintf(temporary, sizeof temporary, ".%.200s.%d.tmp", name, getpid());
    unlinkat(dir_fd, temporary, 0);
    /* Replacing a file must not widen who may read it. */
    struct stat old;
    bool replacing = !fstatat(dir_fd, name, &old, AT_SYMLINK_NOFOLLOW) && S_ISREG(old.st_mode);
    int fd = openat(dir_fd, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    replacing ? old.st_mode & 0644 : 0644);
    /* Nor lock its owner out, when root does it. */
    if (fd >= 0 && replacing && old.st_uid != geteuid())
        (void)!fchown(fd, old.st_uid, old.st_gid);
    bool ok = fd >= 0 && file_write_all(fd, contents->items, contents->count);
    if (fd >= 0 && close(fd))
        ok = false;
    if (ok && !renameat(dir_fd, temporary, dir_fd, name))
        return true;
    error_format_errno(err, "cannot write %s", name);
    unlinkat(dir_fd, temporary, 0);
    return false;
}

bool file_write_path(const char *path, const struct buffer *contents, struct error *err) {
    struct stat status;
    bool is_special = !lstat(path, &status) && !S_ISREG(status.st_mode);
    const char *name = text_basename(path);
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    int fd = is_special ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644)
                        : open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot write %s", path);
    bool ok = is_special
                  ? file_write_all(fd, contents->items, contents->count) ||
                        error_errno(err, "cannot write %s", path)
                  : file_replace(fd, name, contents, err) ||
                        (name > path && error_wrap(err, "in %.*s", (int)(name - path), path));
    close(fd);
    return ok;
}

void file_make_empty(int dir_fd, const char *name) {
    close(openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
}

int64_t file_modified_ns(const struct stat *status) {
    return status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec;
}

bool file_is_folder(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode);
}

bool file_make_folders(const char *path, struct error *err) {
    char partial[PATH_MAX];
    size_t length = strlen(path);
    if (length >= sizeof partial)
        return error_set(err, "cannot create %.80s...: the path is too long", path);
    for (size_t end = 1; end <= length; end++) {
        if (path[end] && path[end] != '/')
            continue;
        memcpy(partial, path, end);
        partial[end] = 0;
        if (mkdir(partial, 0755) && errno != EEXIST)
            return error_errno(err, "cannot create %s", partial);
    }
    return true;
}

void file_close_from(int first) {
    enum { GUESSED_LIMIT = 1024 }; /* for kernels without close_range */
    for (int fd = first; syscall(SYS_close_range, fd, ~0U, 0) && fd < GUESSED_LIMIT; fd++)
        close(fd);
}
