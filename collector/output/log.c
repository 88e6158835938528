#include "collector/output/log.h"
#include "base/files.h"
#include "base/text.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>

enum { EARLY_BYTES = 1 << 16, LIMIT_BYTES = 4 << 20, TERMINAL_FD = STDOUT_FILENO };

struct log {
    const struct process *process;
    pthread_mutex_t lock;
    bool is_open;
    struct buffer early;
};

static void point_at_nothing(int fd) {
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        null = open("/", O_PATH | O_CLOEXEC);
    if (null != fd) {
        dup2(null, fd);
        close(null);
    }
}

void log_leave_programs_files(void) {
    point_at_nothing(STDIN_FILENO);
    if (isatty(STDERR_FILENO))
        dup2(STDERR_FILENO, TERMINAL_FD);
    else
        point_at_nothing(TERMINAL_FD);
    point_at_nothing(STDERR_FILENO);
}

void log_leave_parents_file(void) {
    point_at_nothing(STDERR_FILENO);
}

struct log *log_new(const struct process *process) {
    struct log *log = must_calloc(1, sizeof *log);
    *log = (struct log){.process = process, .lock = PTHREAD_MUTEX_INITIALIZER};
    return log;
}

void log_open(struct log *log, int dir_fd) {
    int fd = file_create(dir_fd, "log", O_APPEND, log->process->program.settings.file_mode);
    pthread_mutex_lock(&log->lock);
    log->is_open = true;
    if (fd >= 0) {
        flock(fd, LOCK_EX);
        dup2(fd, STDERR_FILENO);
        close(fd);
        file_write_all(STDERR_FILENO, log->early.items, log->early.count);
        VEC_FREE(log->early);
    }
    pthread_mutex_unlock(&log->lock);
}

void log_close(void) {
    flock(STDERR_FILENO, LOCK_UN);
    point_at_nothing(TERMINAL_FD);
}

/* Every worker has a log, so each may take only a sliver of MTRACE_DISK. */
static off_t limit_of(const struct log *log) {
    enum { DISK_PART = 1024, LEAST_BYTES = 3072 };
    uint64_t disk_bytes = log->process->program.settings.disk_bytes;
    if (!disk_bytes)
        return LIMIT_BYTES;
    uint64_t share = disk_bytes / DISK_PART + LEAST_BYTES;
    return (off_t)MIN(share, (uint64_t)LIMIT_BYTES);
}

static void append(struct log *log, const struct buffer *line) {
    pthread_mutex_lock(&log->lock);
    if (log->is_open) {
        if (lseek(STDERR_FILENO, 0, SEEK_END) > limit_of(log) && !ftruncate(STDERR_FILENO, 0))
            dprintf(STDERR_FILENO, "earlier lines were dropped\n");
        file_write_all(STDERR_FILENO, line->items, line->count);
    } else if (log->early.count < EARLY_BYTES) {
        buffer_add(&log->early, line->items, line->count);
    }
    pthread_mutex_unlock(&log->lock);
}

void log_line(struct log *log, enum audience audience, const char *format, ...) {
    va_list args;
    va_start(args, format);
    struct buffer message = text_format_safe(PATH_MAX, format, args);
    va_end(args);
    struct buffer line = {0};
    buffer_printf(&line, "%.3f %s\n", (double)process_now_ms(log->process) / 1000,
                  buffer_text(&message));
    append(log, &line);
    if (audience == LOG_ERROR || (audience == LOG_NEWS && !log->process->program.settings.quiet))
        dprintf(TERMINAL_FD, "mtrace: %s\n", buffer_text(&message));
    VEC_FREE(message);
    VEC_FREE(line);
}
