#include "collector/output.h"

#include "base/files.h"
#include "base/text.h"
#include "collector/process.h"
#include "snapshot/event_codec.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

enum { EARLY_LOG_BYTES = 1 << 16, LOG_LIMIT_BYTES = 4 << 20, TERMINAL_FD = STDOUT_FILENO };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char directory[PATH_MAX];
static int dir_fd = -1, events_fd = -1;
static bool events_have_failed;
static struct buffer early_log; /* the log itself is stderr, so that it gets a crash's last words */
static bool is_detached;

static void point_at_nothing(int fd) {
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        null = open("/", O_PATH | O_CLOEXEC);
    if (null != fd) {
        dup2(null, fd);
        close(null);
    }
}

void output_detach_from_program(void) {
    point_at_nothing(STDIN_FILENO);
    if (isatty(STDERR_FILENO))
        dup2(STDERR_FILENO, TERMINAL_FD);
    else
        point_at_nothing(TERMINAL_FD);
    point_at_nothing(STDERR_FILENO);
    is_detached = true;
}

static bool create_directory(struct error *err) {
    if (!file_make_folders(process.settings.dir, err))
        return false;
    char path[PATH_MAX];
    const char *base = strcmp(process.settings.dir, "/") ? process.settings.dir : "";
    int length = snprintf(path, sizeof path - 16, "%s%smtrace.%s.%d", base,
                          text_ends(base, "/") ? "" : "/", process.name, process.pid);
    if ((size_t)length >= sizeof path - 16)
        return error_set(err, "the path of %.80s... is too long", base);
    for (int attempt = 2; mkdir(path, 0755); attempt++) {
        if (errno != EEXIST)
            return error_errno(err, "cannot create %s", path);
        snprintf(path + length, 16, ".%d", attempt);
    }
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot open %s", path);
    if (dir_fd >= 0)
        close(dir_fd);
    dir_fd = fd;
    if (!realpath(path, directory))
        memcpy(directory, path, sizeof path);
    int log = openat(dir_fd, "log", O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0644);
    if (log >= 0) {
        flock(log, LOCK_EX); /* shows readers that a collector is at work here */
        dup2(log, STDERR_FILENO);
        close(log);
        file_write_all(STDERR_FILENO, early_log.items, early_log.count);
        VEC_FREE(early_log);
    }
    return true;
}

bool output_open(struct error *err) {
    pthread_mutex_lock(&lock);
    struct stat status;
    bool ok = (dir_fd >= 0 && !fstat(dir_fd, &status) && status.st_nlink) || create_directory(err);
    pthread_mutex_unlock(&lock);
    return ok;
}

void output_directory(char path[PATH_MAX]) {
    pthread_mutex_lock(&lock);
    memcpy(path, directory, sizeof directory);
    pthread_mutex_unlock(&lock);
}

/* A copy, so that a slow disk is never waited for under the lock. */
static int borrow_directory(char name[NAME_MAX], const char *stem, const char *suffix) {
    snprintf(name, NAME_MAX, "%s.%s", stem, suffix);
    pthread_mutex_lock(&lock);
    int fd = fcntl(dir_fd, F_DUPFD_CLOEXEC, 0);
    pthread_mutex_unlock(&lock);
    return fd;
}

bool output_write(const char *stem, const char *suffix, const struct buffer *contents,
                  struct error *err) {
    char name[NAME_MAX], path[PATH_MAX];
    int fd = borrow_directory(name, stem, suffix);
    bool ok = file_replace(fd, name, contents, err);
    close(fd);
    output_directory(path);
    return ok || error_wrap(err, "%s", path);
}

/* The file appears with its lock held and its first chunks whole. */
static bool start_events(const struct buffer *chunks) {
    char name[NAME_MAX];
    int fd = borrow_directory(name, "." EVENT_LOG_FILE, "tmp");
    struct buffer start = {0};
    chunks_begin(&start, &event_log_format);
    buffer_add(&start, chunks->items, chunks->count);
    events_fd = openat(fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    bool ok = events_fd >= 0 && !flock(events_fd, LOCK_EX) &&
              file_write_all(events_fd, start.items, start.count) &&
              !renameat(fd, name, fd, EVENT_LOG_FILE);
    close(fd);
    VEC_FREE(start);
    return ok;
}

void output_add_events(const struct buffer *chunks) {
    if (events_have_failed ||
        (events_fd < 0 ? start_events(chunks)
                       : file_write_all(events_fd, chunks->items, chunks->count)))
        return;
    events_have_failed = true;
    output_tell(true, "cannot write " EVENT_LOG_FILE ": %s; the event log ends here",
                strerror(errno));
    flock(events_fd, LOCK_UN);
}

void output_remove(const char *stem, const char *suffix) {
    char name[NAME_MAX];
    int fd = borrow_directory(name, stem, suffix);
    unlinkat(fd, name, 0);
    close(fd);
}

__attribute__((format(printf, 2, 0))) static void say(bool on_terminal, const char *format,
                                                      va_list args) {
    char message[PATH_MAX];
    vsnprintf(message, sizeof message, format, args);
    struct buffer line = {0};
    buffer_printf(&line, "%.3f ", (double)process_now_ms() / 1000);
    size_t prefix = line.count;
    text_add_safe(&line, message);
    buffer_add_byte(&line, '\n');
    pthread_mutex_lock(&lock);
    if (dir_fd < 0 && early_log.count < EARLY_LOG_BYTES)
        buffer_add(&early_log, line.items, line.count);
    if (dir_fd >= 0 && lseek(STDERR_FILENO, 0, SEEK_END) > LOG_LIMIT_BYTES &&
        !ftruncate(STDERR_FILENO, 0))
        dprintf(STDERR_FILENO, "earlier lines were dropped\n");
    if (dir_fd >= 0)
        file_write_all(STDERR_FILENO, line.items, line.count);
    pthread_mutex_unlock(&lock);
    if (on_terminal && is_detached)
        dprintf(TERMINAL_FD, "mtrace: %s", buffer_text(&line) + prefix);
    VEC_FREE(line);
}

void output_log(const char *format, ...) {
    va_list args;
    va_start(args, format);
    say(false, format, args);
    va_end(args);
}

void output_tell(bool is_error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    say(is_error || !process.settings.quiet, format, args);
    va_end(args);
}

void output_before_fork(void) {
    pthread_mutex_lock(&lock);
}

void output_after_fork(bool in_child) {
    if (in_child) {
        point_at_nothing(STDERR_FILENO);
        dir_fd = events_fd = -1;
        events_have_failed = false;
        *directory = 0;
        early_log.count = 0;
    }
    pthread_mutex_unlock(&lock);
}

void output_close(void) {
    flock(events_fd, LOCK_UN);
    flock(STDERR_FILENO, LOCK_UN);
    point_at_nothing(TERMINAL_FD);
}
