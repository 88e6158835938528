#include "formats/event_log.h"

#include "base/files.h"
#include "base/place.h"
#include "formats/snap.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* zstd's levels. A .snap is compressed already. */
enum { EVENTS_LEVEL = 3, FASTEST_LEVEL = 1 };

/* Appends the stacks of `from`, with the frames that they use and no others. */
static void import_stacks(struct snapshot *to, const struct snapshot *from) {
    uint32_t *known = must_calloc(from->frames.count, sizeof *known);
    VEC_EACH (stack, from->stacks) {
        struct stack *added = snapshot_add_stack(to, stack->frames, stack->depth);
        snapshot_import_path(to, from, stack, known, added->frames);
        stack_add(added, stack);
        added->heap = snapshot_intern(to, stack->heap);
        stack_add_allocator(to, added, stack->allocator);
        histogram_add(&to->arena, &added->histogram, &stack->histogram, 1);
    }
    free(known);
}

void event_log_add(struct buffer *out, const struct snapshot *news, const struct buffer *events,
                   bool is_end) {
    if (news) {
        struct snapshot *compact = snapshot_like(news);
        import_stacks(compact, news);
        struct buffer snap = {0};
        snap_encode(compact, &snap);
        packets_add(out, "SNAP", snap.items, snap.count, FASTEST_LEVEL);
        VEC_FREE(snap);
        snapshot_free(compact);
    }
    if (events->count)
        packets_add(out, "EVTS", events->items, events->count, EVENTS_LEVEL);
    if (is_end)
        packets_add(out, "END ", NULL, 0, FASTEST_LEVEL);
}

static bool check_start(int fd, struct error *err) {
    char start[PACKETS_FILE_HEAD_BYTES];
    ssize_t got = pread(fd, start, sizeof start, 0);
    if (got < 0)
        return error_set(err, "%s", strerror(errno));
    return packets_check_start(start, (size_t)got, &event_log_format, err);
}

static bool open_in_directory(struct event_log *log, const char *directory, struct error *err) {
    log->path = arena_printf(&log->arena, "%s/" EVENT_LOG_FILE, directory);
    log->fd = place_open_file((struct place){log->path}, err);
    if (log->fd >= 0)
        return true;
    if (access(log->path, F_OK) && errno == ENOENT)
        return error_set(err, "%s has no event log: record with MTRACE_EVENTS=1 or --events",
                         directory);
    return error_wrap(err, "cannot read %s", log->path);
}

static bool open_file(struct event_log *log, const char *path, struct error *err) {
    if (file_is_folder(path))
        return open_in_directory(log, path, err);
    log->path = arena_strdup(&log->arena, path);
    log->fd = open(log->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (log->fd < 0)
        return error_errno(err, "cannot read %s", log->path);
    return true;
}

struct event_log *event_log_open(const char *path, struct error *err) {
    struct event_log *log = must_calloc(1, sizeof *log);
    log->snapshot = snapshot_new();
    log->offset = PACKETS_FILE_HEAD_BYTES;
    if (open_file(log, path, err)) {
        if (check_start(log->fd, err))
            return log;
        error_prefix(err, "cannot read %s", log->path);
    }
    event_log_close(log);
    return NULL;
}

void event_log_close(struct event_log *log) {
    if (log->fd >= 0)
        close(log->fd);
    snapshot_free(log->snapshot);
    VEC_FREE(log->packed);
    VEC_FREE(log->contents);
    event_decoder_release(&log->decoder);
    arena_release(&log->arena);
    free(log);
}

bool event_log_is_live(const struct event_log *log) {
    if (flock(log->fd, LOCK_SH | LOCK_NB))
        return errno == EWOULDBLOCK;
    flock(log->fd, LOCK_UN);
    return false;
}

static bool take_news(struct event_log *log, struct error *err) {
    struct snapshot *news = snap_decode(log->contents.items, log->contents.count, false, err);
    if (!news)
        return false;
    struct snapshot *all = log->snapshot;
    bool is_first = !all->has_tree;
    bool ok = true;
    VEC_EACH (stack, news->stacks)
        log->frame_count += stack->depth + sizeof *stack / sizeof *stack->frames;
    if (log->frame_count > SNAPSHOT_FRAME_LIMIT)
        ok = error_set(err, "its stacks unpack to more than the limit of 2 GiB");
    VEC_EACH (stack, news->stacks)
        for (enum figure figure = 0; figure < FIGURE_COUNT && !is_first; figure++)
            if (stack->figures[figure] || stack->histogram.classes)
                ok = error_set(err, "it is corrupt: only the first stacks may start with figures");
    if (ok) {
        import_stacks(all, news);
        snapshot_take_head(all, news);
    }
    snapshot_free(news);
    return ok;
}

static bool has_tag(const struct packet_head *head, const char *tag) {
    return !memcmp(head->tag, tag, PACKET_TAG_BYTES);
}

static bool fail_at_packet(struct event_log *log, struct error *err) {
    log->has_failed = true;
    return error_wrap(err, "cannot read %s: the chunk at byte %" PRIu64, log->path, log->offset);
}

static bool unpack_contents(struct event_log *log, const struct packet_head *head,
                            struct error *err) {
    size_t size = PACKET_HEAD_BYTES + head->packed_size;
    VEC_RESERVE(log->packed, size);
    if (pread(log->fd, log->packed.items, size, (off_t)log->offset) != (ssize_t)size)
        return error_errno(err, "it cannot be read");
    return packet_unpack(log->packed.items, head, &log->contents, err);
}

/* False if no whole packet follows, or on a failure. */
static bool read_packet(struct event_log *log, struct error *err) {
    char start[PACKET_HEAD_BYTES];
    struct packet_head head;
    struct stat status;
    if (pread(log->fd, start, sizeof start, (off_t)log->offset) != sizeof start ||
        fstat(log->fd, &status))
        return false;
    if (!packet_read_head(start, &head, err))
        return fail_at_packet(log, err);
    size_t size = PACKET_HEAD_BYTES + head.packed_size;
    if (log->offset + size > (uint64_t)status.st_size)
        return false;
    if (!unpack_contents(log, &head, err))
        return fail_at_packet(log, err);
    if (has_tag(&head, "SNAP") && !take_news(log, err))
        return fail_at_packet(log, err);
    if (has_tag(&head, "EVTS"))
        event_decoder_start(&log->decoder, &log->contents);
    log->has_ended = has_tag(&head, "END ");
    log->offset += size;
    return true;
}

bool event_log_next(struct event_log *log, struct event *event, struct error *err) {
    bool found = event_decode(&log->decoder, event);
    while (!found && !log->decoder.has_failed) {
        if (!read_packet(log, err))
            return false;
        found = event_decode(&log->decoder, event);
    }
    if (found && event->stack < log->snapshot->stacks.count)
        return true;
    log->has_failed = true;
    return error_set(err,
                     "cannot read %s: the chunk that ends at byte %" PRIu64
                     " is corrupt: a value is out of range",
                     log->path, log->offset);
}
