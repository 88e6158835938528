#include "collector/output/event_file.h"
#include "base/files.h"
#include "formats/event_codec.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

/* The file appears with its lock held and its first packets whole. */
static bool create(struct event_file *file, struct output_dir *dir, const struct buffer *packets) {
    static const char draft[] = "." EVENT_LOG_FILE ".tmp";
    int dir_fd = output_dir_descriptor(dir);
    struct buffer start = {0};
    packets_begin(&start, &event_log_format);
    buffer_add(&start, packets->items, packets->count);
    file->fd = file_create(dir_fd, draft, 0, output_dir_file_mode(dir));
    bool ok = file->fd >= 0 && !flock(file->fd, LOCK_EX) &&
              file_write_all(file->fd, start.items, start.count) &&
              !renameat(dir_fd, draft, dir_fd, EVENT_LOG_FILE);
    close(dir_fd);
    VEC_FREE(start);
    return ok;
}

void event_file_append(struct event_file *file, struct output_dir *dir, struct log *log,
                       const struct buffer *packets) {
    bool ok;
    if (file->fd < 0)
        ok = create(file, dir, packets);
    else
        ok = file_write_all(file->fd, packets->items, packets->count);
    if (!ok)
        event_file_give_up(file, log, strerror(errno));
}

void event_file_give_up(struct event_file *file, struct log *log, const char *cause) {
    file->has_failed = true;
    log_line(log, LOG_ERROR, "cannot write " EVENT_LOG_FILE ": %s; the event log ends here", cause);
    event_file_close(file);
}

void event_file_close(struct event_file *file) {
    flock(file->fd, LOCK_UN); /* closing would not do, as a forked collector may have a copy */
}
