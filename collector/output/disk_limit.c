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

/* -1 unless it is a plain file of our own. Then every write has the files counted. */
static int open_ledger(int folder_fd) {
    char name[32];
    snprintf(name, sizeof name, ".mtrace-disk.%u", geteuid());
    int fd = openat(folder_fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    struct stat status;
    if (fd >= 0 && !fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        status.st_nlink == 1)
        return fd;
    close(fd);
    return -1;
}

/* The wait is bounded, as the holder may be stopped, and our process may be waiting to exit. */
static bool lock_soon(int fd) {
    enum { PATIENCE_MS = 1000 };
    for (int64_t end_ms = now_ms() + PATIENCE_MS; fd >= 0 && now_ms() < end_ms; sleep_ms(2))
        if (!flock(fd, LOCK_EX | LOCK_NB))
            return true;
    return false;
}

/* A damaged ledger may hold anything. */
static bool is_within(int64_t used, int64_t more, int64_t limit) {
    return used >= 0 && used <= limit - more;
}

static bool has_room_for_events(const struct disk_limit *limit, struct disk_use use,
                                struct disk_use more) {
    return !more.event_bytes || is_within(use.event_bytes, more.event_bytes, limit->bytes / 2);
}

/* Returns the use after it. Nothing is removed for events that will be refused. */
static struct disk_use make_room(const struct disk_limit *limit, int folder_fd,
                                 struct disk_use more) {
    enum { SPARE_PART = 8 }; /* it prunes 1/N of the limit more than it must */
    int64_t ledger_bytes = disk_bytes_for(sizeof more);
    int64_t room = limit->bytes - ledger_bytes - more.bytes;
    struct disk_use use = {0};
    if (more.event_bytes) /* with a target so high, it only counts */
        use = pruning_reduce_to(folder_fd, INT64_MAX / 4, INT64_MAX);
    if (has_room_for_events(limit, use, more))
        use = pruning_reduce_to(folder_fd, room - limit->bytes / SPARE_PART, room);
    use.bytes += ledger_bytes;
    return use;
}

bool disk_limit_begin(struct disk_limit *limit, struct disk_use more) {
    if (!limit->bytes)
        return true;
    int dir_fd = output_dir_descriptor(limit->dir);
    int folder_fd = openat(dir_fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    limit->ledger_fd = open_ledger(folder_fd);
    limit->holds_ledger = lock_soon(limit->ledger_fd);
    struct disk_use use;
    if (pread(limit->ledger_fd, &use, sizeof use, 0) != sizeof use ||
        !is_within(use.bytes, more.bytes, limit->bytes) || !has_room_for_events(limit, use, more))
        use = make_room(limit, folder_fd, more);
    close(folder_fd);
    close(dir_fd);
    bool has_room = is_within(use.bytes, more.bytes, limit->bytes);
    bool is_admitted = !more.event_bytes || (has_room && has_room_for_events(limit, use, more));
    if (is_admitted)
        use = (struct disk_use){use.bytes + more.bytes, use.event_bytes + more.event_bytes};
    if (is_admitted && !has_room && !limit->has_complained) {
        limit->has_complained = true;
        log_line(limit->log, LOG_ERROR,
                 "MTRACE_DISK is too low: the latest files of the running processes alone take up "
                 "to %s, and they are kept",
                 text_bytes(use.bytes, false).text);
    }
    /* Even without the lock: a sum that is now and then lost is better than none. */
    (void)!pwrite(limit->ledger_fd, &use, sizeof use, 0);
    if (!limit->holds_ledger)
        close(limit->ledger_fd);
    return is_admitted;
}

void disk_limit_end(struct disk_limit *limit) {
    if (!limit->holds_ledger)
        return;
    /* Closing would not do, as a forked collector may have a copy. */
    flock(limit->ledger_fd, LOCK_UN);
    close(limit->ledger_fd);
    limit->holds_ledger = false;
}
