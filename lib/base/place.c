#include "base/place.h"

#include "base/files.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static void explain_errno(struct error *err) {
    error_format(err, "%m%s",
                 errno == EACCES ? "; a trace is private unless MTRACE_SHARE was set" : "");
}

static bool is_trusted(uid_t user) {
    return !user || user == geteuid();
}

static bool may_follow(const struct stat *link, const struct stat *target) {
    return is_trusted(link->st_uid) || link->st_uid == target->st_uid;
}

bool place_find_folder(const char *path, struct place *place) {
    struct stat entry;
    if (lstat(path, &entry))
        return false;
    struct stat folder = entry;
    if (S_ISLNK(entry.st_mode) && (stat(path, &folder) || !may_follow(&entry, &folder)))
        return false;
    *place = (struct place){path, pin_of(&folder, false)};
    return S_ISDIR(folder.st_mode);
}

static int open_pinned(const char *path, struct pin pin, int flags, struct error *err) {
    int fd = open(path, flags | O_DIRECTORY | O_CLOEXEC);
    struct stat folder;
    if (fd < 0 || fstat(fd, &folder))
        explain_errno(err);
    else if (pin.inode && (folder.st_ino != pin.inode || folder.st_dev != pin.device))
        error_format(err, "its folder has been replaced by another");
    else
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

int place_open_folder(struct place folder, struct error *err) {
    return open_pinned(folder.path, folder.pin, O_RDONLY, err);
}

static int open_parent(struct place file, int flags, struct error *err) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s.", (int)(text_basename(file.path) - file.path), file.path);
    return open_pinned(path, file.pin, flags, err);
}

int place_open_folder_of(struct place file, struct error *err) {
    return open_parent(file, O_RDONLY, err);
}

/* Why that entry of the folder must not be read, or NULL. `file` is what it leads to. */
static const char *objection_to(const struct stat *folder, const struct stat *entry,
                                const struct stat *file, bool is_peers) {
    if (!S_ISREG(file->st_mode))
        return "it is not a regular file";
    if (S_ISLNK(entry->st_mode) && (is_peers || !may_follow(entry, file)))
        return "it is a link that another user or process made";
    /* Without this, a hard link or a peer's bind mount would do what a symbolic link may not. */
    bool is_private_to_another = file->st_uid != folder->st_uid && !(file->st_mode & S_IROTH);
    if (!is_trusted(folder->st_uid) && is_private_to_another && (is_peers || file->st_nlink > 1))
        return "it is a link that another user made";
    return NULL;
}

static int open_entry(int folder_fd, const char *name, bool is_peers, struct error *err) {
    struct stat folder, entry, file, opened;
    if (fstat(folder_fd, &folder) || fstatat(folder_fd, name, &entry, AT_SYMLINK_NOFOLLOW)) {
        explain_errno(err);
        return -1;
    }
    file = entry;
    if (S_ISLNK(entry.st_mode) && fstatat(folder_fd, name, &file, 0)) {
        explain_errno(err);
        return -1;
    }
    const char *objection = objection_to(&folder, &entry, &file, is_peers);
    if (objection) {
        error_format(err, "%s", objection);
        return -1;
    }
    int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    if (!S_ISLNK(entry.st_mode))
        flags |= O_NOFOLLOW;
    int fd = openat(folder_fd, name, flags);
    if (fd < 0 || fstat(fd, &opened)) {
        explain_errno(err);
        if (fd >= 0)
            close(fd);
        return -1;
    }
    /* It is judged again, as it may have been replaced meanwhile. Collectors do that. */
    objection = objection_to(&folder, &entry, &opened, is_peers);
    if (!objection)
        return fd;
    error_format(err, "%s", objection);
    close(fd);
    return -1;
}

int place_open_file(struct place file, struct error *err) {
    int folder_fd = open_parent(file, O_PATH, err);
    if (folder_fd < 0)
        return -1;
    int fd = open_entry(folder_fd, text_basename(file.path), file.pin.is_peers, err);
    close(folder_fd);
    return fd;
}

bool place_has_no_holes(int fd, struct error *err) {
    off_t size = lseek(fd, 0, SEEK_END), hole = lseek(fd, 0, SEEK_HOLE);
    lseek(fd, 0, SEEK_SET);
    if (hole >= 0 && hole < size)
        return error_set(err, "it is corrupt: it has a hole at byte %lld", (long long)hole);
    return true;
}

bool place_read_whole(int fd, uint64_t limit_bytes, struct buffer *out, struct error *err) {
    struct stat status;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode))
        return error_set(err, "it is not a regular file");
    if ((uint64_t)status.st_size > limit_bytes)
        return error_set(err, "it is larger than the limit of %llu GiB",
                         (unsigned long long)limit_bytes >> 30);
    if (!place_has_no_holes(fd, err))
        return false;
    VEC_RESERVE(*out, (size_t)status.st_size);
    for (out->count = 0; out->count < (size_t)status.st_size;) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(
            fd, out->items + out->count, (size_t)status.st_size - out->count, (off_t)out->count));
        if (got < 0)
            return error_set(err, "%m");
        if (!got)
            break;
        out->count += (size_t)got;
    }
    return true;
}

static bool share_entry(int folder_fd, const struct stat *folder, const char *name, mode_t mode) {
    if (*name == '.')
        return true;
    int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return true;
    struct stat file;
    bool is_owners = !fstat(fd, &file) && S_ISREG(file.st_mode) && file.st_uid == folder->st_uid &&
                     file.st_nlink == 1;
    bool ok = !is_owners || !fchmod(fd, mode);
    close(fd);
    return ok;
}

bool place_share(int folder_fd, mode_t mode, struct error *err) {
    struct stat folder;
    DIR *listing = fdopendir(openat(folder_fd, ".", O_RDONLY | O_CLOEXEC));
    bool ok = listing && !fstat(folder_fd, &folder) && file_set_folder_mode(folder_fd, mode);
    for (const struct dirent *entry; ok && (entry = readdir(listing));)
        ok = share_entry(folder_fd, &folder, entry->d_name, mode);
    if (!ok)
        error_format(err, "%m");
    if (listing)
        closedir(listing);
    return ok;
}
