#include "base/files.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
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

static void close_keeping_errno(int fd) {
    int cause = errno;
    close(fd);
    errno = cause;
}

bool file_read(int dir_fd, const char *path, struct buffer *out) {
    int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t got;
    do {
        VEC_RESERVE(*out, out->count + 4096);
        got = read(fd, out->items + out->count, out->capacity - out->count);
        if (got > 0)
            out->count += (size_t)got;
    } while (got > 0 || (got < 0 && errno == EINTR));
    close_keeping_errno(fd);
    return got == 0;
}

/* Opens the entry whose name is the first `length` bytes of `name`, or with none, the folder. */
static int open_step(int folder_fd, const char *name, size_t length, int flags) {
    char copy[NAME_MAX + 1];
    snprintf(copy, sizeof copy, "%.*s", (int)length, name);
    if (length > NAME_MAX || !strcmp(copy, "..")) {
        errno = EINVAL;
        return -1;
    }
    return openat(folder_fd, length ? copy : ".", flags | O_NOFOLLOW | O_CLOEXEC);
}

int file_open_beneath(int root_fd, const char *path, int flags) {
    int fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
    path += strspn(path, "/");
    while (fd >= 0) {
        const char *name = path;
        size_t length = strcspn(name, "/");
        path += length + strspn(path + length, "/");
        bool is_last = !*path;
        int folder_fd = fd;
        fd = open_step(folder_fd, name, length, is_last ? flags : O_PATH | O_DIRECTORY);
        close_keeping_errno(folder_fd);
        if (is_last)
            break;
    }
    return fd;
}

union passing {
    struct cmsghdr head;
    char space[CMSG_SPACE(sizeof(int))];
};

ssize_t file_send(int socket, const void *data, size_t size, int passed_fd) {
    union passing passing = {.head = {.cmsg_len = CMSG_LEN(sizeof passed_fd),
                                      .cmsg_level = SOL_SOCKET,
                                      .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&passing.head), &passed_fd, sizeof passed_fd);
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = &passing,
                             .msg_controllen = passed_fd < 0 ? 0 : sizeof passing};
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t file_receive(int socket, void *data, size_t size, int flags, int *passed_fd) {
    union passing passing = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &passing,
                             .msg_controllen = CMSG_LEN(sizeof *passed_fd)}; /* one, and no more */
    ssize_t got = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    *passed_fd = -1;
    if (got >= 0 && message.msg_controllen && passing.head.cmsg_type == SCM_RIGHTS)
        memcpy(passed_fd, CMSG_DATA(&passing.head), sizeof *passed_fd);
    return got;
}

int file_create(int dir_fd, const char *name, int flags, mode_t mode) {
    int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC | flags, mode);
    if (fd >= 0 && mode != FILE_PRIVATE)
        fchmod(fd, mode);
    return fd;
}

bool file_set_folder_mode(int dir_fd, mode_t mode) {
    enum { READ_BITS = 0444, READ_TO_SEARCH = 2 };
    struct stat status;
    if (fstat(dir_fd, &status))
        return false;
    mode_t search_bits = (mode & READ_BITS) >> READ_TO_SEARCH;
    return !fchmod(dir_fd, mode | search_bits | (status.st_mode & S_ISGID));
}

/* When root replaces another user's file, that must not lock its owner out. */
static int create_like(int dir_fd, const char *name, const char *model) {
    struct stat old;
    int fd = file_create(dir_fd, name, 0, FILE_PRIVATE);
    if (fd < 0 || fstatat(dir_fd, model, &old, AT_SYMLINK_NOFOLLOW))
        return fd;
    bool has_its_group = !fchown(fd, old.st_uid, old.st_gid);
    if (S_ISREG(old.st_mode))
        fchmod(fd, old.st_mode & (has_its_group ? 0644 : 0604));
    return fd;
}

bool file_replace(int dir_fd, const char *name, const struct buffer *contents, mode_t mode,
                  struct error *err) {
    char temporary[NAME_MAX + 1];
    snprintf(temporary, sizeof temporary, ".%.200s.%d.tmp", name, getpid());
    unlinkat(dir_fd, temporary, 0);
    int fd;
    if (mode == FILE_AS_BEFORE)
        fd = create_like(dir_fd, temporary, name);
    else
        fd = file_create(dir_fd, temporary, 0, mode);
    bool ok = fd >= 0 && file_write_all(fd, contents->items, contents->count);
    if (fd >= 0 && close(fd))
        ok = false;
    if (ok && !renameat(dir_fd, temporary, dir_fd, name))
        return true;
    error_format_errno(err, "cannot write %s", name);
    unlinkat(dir_fd, temporary, 0);
    return false;
}

static bool write_into(const char *path, const struct buffer *contents, mode_t mode,
                       struct error *err) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    struct stat status;
    bool is_inherited = text_starts(path, "/dev/") || text_starts(path, "/proc/");
    if (fd >= 0 && !is_inherited && !fstat(fd, &status) && S_ISREG(status.st_mode))
        fchmod(fd, mode); /* fails for another user's file, which is theirs to protect */
    bool ok = fd >= 0 && file_write_all(fd, contents->items, contents->count);
    if (!ok)
        error_format_errno(err, "cannot write %s", path);
    if (fd >= 0)
        close(fd);
    return ok;
}

bool file_write_path(const char *path, const struct buffer *contents, mode_t mode,
                     struct error *err) {
    struct stat status;
    if (!lstat(path, &status) && !S_ISREG(status.st_mode))
        return write_into(path, contents, mode, err);
    const char *name = text_basename(path);
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot write %s", path);
    bool ok = file_replace(fd, name, contents, mode, err);
    if (!ok && name > path)
        error_prefix(err, "in %.*s", (int)(name - path), path);
    close(fd);
    return ok;
}

void file_make_empty(int dir_fd, const char *name) {
    close(file_create(dir_fd, name, 0, FILE_PRIVATE));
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
    for (int fd = first;; fd++) {
        if (!syscall(SYS_close_range, fd, ~0U, 0) || fd >= GUESSED_LIMIT)
            return;
        close(fd);
    }
}

void file_remove_tree(int dir_fd, const char *name, unsigned levels) {
    if (!unlinkat(dir_fd, name, 0) || !levels)
        return;
    int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            file_remove_tree(fd, entry->d_name, levels - 1);
    closedir(folder);
    unlinkat(dir_fd, name, AT_REMOVEDIR);
}
