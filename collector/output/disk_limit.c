/* The collectors that write in one folder share a ledger there: a small file, locked for each
 * write, to which each adds what it writes. Nothing is ever subtracted, so the sum is at least what
 * is on disk. Only when it passes the limit are the files counted, and pruned to well under it. */
#include "collector/output/disk_limit.h"

#include "base/now.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

/* The wait is bounded, as the holder may be stopped, and our process may be waiting to exit. */
static int lock_ledger(int folder_fd) {
    enum { PATIENCE_MS = 1000 };
    char name[32];
    snprintf(name, sizeof name, ".mtrace-disk.%u", geteuid());
    int fd = openat(folder_fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    struct stat status;
    if (fd >= 0 && !fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        status.st_nlink == 1)
        for (int64_t end_ms = now_ms() + PATIENCE_MS; now_ms() < end_ms; sleep_ms(2))
            if (!flock(fd, LOCK_EX | LOCK_NB))
                return fd;
    close(fd);
    return -1;
}

static bool fits(const struct disk_limit *limit, struct disk_use use, struct disk_use more) {
    return use.bytes >= 0 && use.event_bytes >= 0 && use.bytes <= limit->bytes - more.bytes &&
           (!more.event_bytes || use.event_bytes <= limit->bytes / 2 - more.event_bytes);
}

static struct disk_use sum_of(struct disk_use a, struct disk_use b) {
    return (struct disk_use){a.bytes + b.bytes, a.event_bytes + b.event_bytes};
}

bool disk_limit_begin(struct disk_limit *limit, struct disk_use more) {
    if (!limit->bytes)
        return true;
    int dir_fd = output_dir_descriptor(limit->dir),
        folder_fd = openat(dir_fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    limit->ledger_fd = lock_ledger(folder_fd);
    limit->holds_ledger = limit->ledger_fd >= 0;
    struct disk_use use = {0};
    bool is_known =
        !limit->holds_ledger || pread(limit->ledger_fd, &use, sizeof use, 0) == sizeof use;
    /* With no ledger to be had, it counts the files itself now and then. */
    if (!is_known || !fits(limit, use, sum_of(limit->unreported, more)) ||
        limit->unreported.bytes > limit->bytes / 16) {
        int64_t room = limit->bytes - disk_bytes_for(sizeof use) - more.bytes;
        use = pruning_reduce_to(folder_fd, room - limit->bytes / 8, room);
        use.bytes += disk_bytes_for(sizeof use);
        limit->unreported = (struct disk_use){0};
    }
    close(folder_fd);
    close(dir_fd);
    bool has_room = fits(limit, use, more), is_admitted = has_room || !more.event_bytes;
    if (is_admitted)
        limit->unreported = sum_of(limit->unreported, more);
    if (is_admitted && !has_room && !limit->has_complained) {
        limit->has_complained = true;
        log_line(limit->log, LOG_ERROR,
                 "MTRACE_DISK is too low: the latest files of the running processes alone take up "
                 "to %s, and they are kept",
                 text_bytes(use.bytes + more.bytes, false).text);
    }
    use = sum_of(use, limit->unreported);
    if (limit->holds_ledger && pwrite(limit->ledger_fd, &use, sizeof use, 0) == sizeof use)
        limit->unreported = (struct disk_use){0};
    return is_admitted;
}

void disk_limit_end(struct disk_limit *limit) {
    if (!limit->holds_ledger)
        return;
    flock(limit->ledger_fd,
          LOCK_UN); /* closing would not do, as a forked collector may have a copy */
    close(limit->ledger_fd);
    limit->holds_ledger = false;
}
