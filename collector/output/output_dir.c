#include "collector/output/output_dir.h"
#include "base/files.h"
#include "base/text.h"
#include "collector/output/file_names.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

struct output_dir {
    const struct process *process;
    struct log *log;
    pthread_mutex_t lock;
    int fd;
    char path[PATH_MAX];
};

struct output_dir *output_dir_new(const struct process *process, struct log *log) {
    struct output_dir *dir = must_calloc(1, sizeof *dir);
    *dir = (struct output_dir){
        .process = process, .log = log, .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};
    return dir;
}

mode_t output_dir_file_mode(const struct output_dir *dir) {
    return dir->process->program.settings.file_mode;
}

static bool create(struct output_dir *dir, struct error *err) {
    const struct program *program = &dir->process->program;
    if (!file_make_folders(program->settings.dir, err))
        return false;
    enum { SUFFIX_BYTES = 16 }; /* for the number of an attempt */
    char path[PATH_MAX];
    const char *base = strcmp(program->settings.dir, "/") ? program->settings.dir : "";
    int length = snprintf(path, sizeof path - SUFFIX_BYTES, "%s%smtrace.%s.%d", base,
                          text_ends(base, "/") ? "" : "/", program->name, dir->process->remote.pid);
    if ((size_t)length >= sizeof path - SUFFIX_BYTES)
        return error_set(err, "the path of %.80s... is too long", base);
    for (int attempt = 2; mkdir(path, 0700); attempt++) {
        if (errno != EEXIST)
            return error_errno(err, "cannot create %s", path);
        snprintf(path + length, SUFFIX_BYTES, ".%d", attempt);
    }
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot open %s", path);
    if (output_dir_file_mode(dir) != FILE_PRIVATE)
        file_set_folder_mode(fd, output_dir_file_mode(dir));
    if (dir->fd >= 0)
        close(dir->fd);
    dir->fd = fd;
    if (!realpath(path, dir->path))
        memcpy(dir->path, path, sizeof path);
    log_open(dir->log, fd);
    if (program->settings.disk_bytes) /* after the log, whose lock shows that we are at work */
        file_names_mark_bounded(fd, text_basename(path));
    return true;
}

bool output_dir_open(struct output_dir *dir, struct error *err) {
    pthread_mutex_lock(&dir->lock);
    struct stat status;
    bool ok = dir->fd >= 0 && !fstat(dir->fd, &status) && status.st_nlink;
    if (!ok)
        ok = create(dir, err);
    pthread_mutex_unlock(&dir->lock);
    return ok;
}

void output_dir_path(struct output_dir *dir, char path[PATH_MAX]) {
    pthread_mutex_lock(&dir->lock);
    memcpy(path, dir->path, sizeof dir->path);
    pthread_mutex_unlock(&dir->lock);
}

int output_dir_descriptor(struct output_dir *dir) {
    pthread_mutex_lock(&dir->lock);
    int fd = fcntl(dir->fd, F_DUPFD_CLOEXEC, 0);
    pthread_mutex_unlock(&dir->lock);
    return fd;
}

bool output_dir_write(struct output_dir *dir, const char *stem, const char *suffix,
                      const struct buffer *contents, struct error *err) {
    char name[NAME_MAX], path[PATH_MAX];
    snprintf(name, sizeof name, "%s.%s", stem, suffix);
    int fd = output_dir_descriptor(dir);
    bool ok = file_replace(fd, name, contents, output_dir_file_mode(dir), err);
    close(fd);
    output_dir_path(dir, path);
    if (!ok)
        return error_wrap(err, "%s", path);
    return true;
}
