#include "collector/output/writer.h"
#include "base/files.h"
#include "base/now.h"
#include "base/text.h"
#include "base/thread.h"
#include "collector/output/event_file.h"
#include "collector/output/file_names.h"
#include "collector/output/naming.h"
#include "collector/output/reply.h"
#include "collector/output/snapshot_files.h"
#include "formats/event_log.h"

#include "symbols/resolver.h"

#include <stdio.h>
#include <sys/mman.h>

struct writer {
    const struct process *process;
    const struct paths *paths;
    struct output_dir *dir;
    struct log *log;

    pthread_mutex_t lock; /* for this group */
    pthread_cond_t changed;
    VEC(struct job) jobs;    /* the first is being written */
    uint32_t location_count; /* how many the thread may read */
    uint32_t locations_done;
    bool is_started, is_busy;

    struct naming *naming;        /* this group is the thread's own */
    struct massif_tree peak_tree; /* for the timeline */
    struct event_file event_file;
    struct disk_limit disk_limit;

    _Atomic bool has_failed;
    _Atomic int64_t last_job_ms;
};

struct writer *writer_new(const struct process *process, const struct paths *paths,
                          struct output_dir *dir, struct log *log, const struct writer *parent) {
    struct writer *writer = must_calloc(1, sizeof *writer);
    *writer = (struct writer){.process = process,
                              .paths = paths,
                              .dir = dir,
                              .log = log,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .event_file.fd = -1,
                              .disk_limit = {.bytes = (int64_t)process->program.settings.disk_bytes,
                                             .dir = dir,
                                             .log = log}};
    if (parent) {
        /* If its thread was at work, the fork caught the names in mid-change. */
        writer->naming = parent->is_busy ? NULL : parent->naming;
        writer->last_job_ms = parent->last_job_ms;
    }
    return writer;
}

static void log_ending_and_verify(struct log *log, const struct snapshot *snapshot) {
    enum ending ending = snapshot->ending;
    if (ending != ENDING_NONE)
        log_line(log, LOG_ONLY, "the process %s%s",
                 ending == ENDING_EXIT || ending == ENDING_UNKNOWN ? "" : "was ",
                 snapshot->texts[TEXT_ENDING]);
    if (snapshot_knows(snapshot, FACT_VERIFIED_STACKS))
        log_line(log, LOG_ONLY, "verify: %lld disagreements with libunwind in %lld stacks",
                 (long long)snapshot->facts[FACT_UNWIND_DISAGREEMENTS],
                 (long long)snapshot->facts[FACT_VERIFIED_STACKS]);
}

/* `failure` is NULL if the files were written. */
static void report(struct writer *writer, const struct job *job, const char *failure) {
    const struct snapshot *snapshot = job->capture.now;
    char directory[PATH_MAX], path[PATH_MAX + 32];
    output_dir_path(writer->dir, directory);
    snprintf(path, sizeof path, "%s/%s.massif", directory, snapshot->texts[TEXT_NAME]);
    if (failure)
        log_line(writer->log, LOG_ERROR, "%s", failure);
    else if (snapshot->kind != SNAPSHOT_CHECKPOINT)
        log_line(writer->log, LOG_NEWS, "%s live in %s blocks: %s",
                 text_bytes(snapshot->totals[LIVE_BYTES], false).text,
                 text_count(snapshot->totals[LIVE_BLOCKS], false).text, path);
    log_ending_and_verify(writer->log, snapshot);
    if (job->waiter.client_fd >= 0)
        reply_send(job->waiter.client_fd, &(struct control_reply){.failed = failure != NULL},
                   text_or(failure, path), -1);
    if (job->waiter.ring)
        ring_answer(job->waiter.ring, failure ? -1 : (int64_t)job->number);
}

static void encode(const struct writer *writer, const struct capture *capture, struct buffer *out) {
    naming_encode(&(struct named_snapshot){.naming = writer->naming,
                                           .paths = &capture->paths,
                                           .snapshot = capture->now,
                                           .stacks = &capture->now_stacks},
                  out);
}

/* The .snap with its scan; empty if there is none. */
static struct buffer finish_scan(const struct writer *writer, struct job *job) {
    struct buffer snap = {0};
    struct error err;
    if (!job->scan)
        return snap;
    encode(writer, &job->capture, &snap);
    if (!scan_session_exchange(job->scan, &snap, &err)) {
        capture_add_no_scan(&job->capture, NOTE_SCAN_FAILED, err.text);
        VEC_FREE(snap);
    }
    return snap;
}

static void write_snapshot(struct writer *writer, struct job *job) {
    if (writer->disk_limit.has_complained)
        snapshot_add_message(job->capture.now, NOTE_OTHER,
                             "MTRACE_DISK has been too low for the latest files of the running "
                             "processes, which are kept; older snapshots are gone");
    struct buffer snap = finish_scan(writer, job);
    int64_t start_ms = now_ms();
    struct error err;
    bool ok = snapshot_files_write(writer->dir, &writer->disk_limit, writer->naming, &job->capture,
                                   &snap, &writer->peak_tree, &err);
    VEC_FREE(snap);
    if (!ok)
        writer->has_failed = true;
    int dir_fd = output_dir_descriptor(writer->dir);
    if (ok && job->is_requested && writer->disk_limit.bytes)
        file_names_mark_requested(dir_fd, job->number);
    if (job->obsolete)
        file_names_remove_snapshot(dir_fd, job->obsolete);
    close(dir_fd);
    writer->last_job_ms = now_ms() - start_ms;
    report(writer, job, ok ? NULL : err.text);
}

static void send_live_view(const struct writer *writer, const struct job *job) {
    struct buffer snap = {0};
    encode(writer, &job->capture, &snap);
    int fd = memfd_create("mtrace-live", MFD_CLOEXEC);
    if (fd >= 0 && file_write_all(fd, snap.items, snap.count))
        reply_send(job->waiter.client_fd, &(struct control_reply){0}, "", fd);
    else
        reply_refuse(job->waiter.client_fd, strerror(errno));
    close(fd);
    VEC_FREE(snap);
}

static void add_to_event_log(struct writer *writer, struct job *job) {
    struct buffer packets = {0};
    event_log_add(&packets, job->capture.now, &job->events, job->kind == JOB_EVENTS_END);
    struct event_file *file = &writer->event_file;
    int64_t size = (int64_t)packets.count;
    if (!file->has_failed) {
        if (disk_limit_begin(&writer->disk_limit, (struct disk_use){size, size}))
            event_file_append(file, writer->dir, writer->log, &packets);
        else
            event_file_give_up(file, writer->log, "event logs may take only half of MTRACE_DISK");
    }
    disk_limit_end(&writer->disk_limit);
    VEC_FREE(packets);
    VEC_FREE(job->events);
}

static void run(struct writer *writer, struct job *job) {
    if (job->capture.now)
        naming_fill(writer->naming, writer->process, &job->capture);
    if (job->kind == JOB_SNAPSHOT)
        write_snapshot(writer, job);
    else if (job->kind == JOB_LIVE_VIEW)
        send_live_view(writer, job);
    else if (job->kind == JOB_RELEASE_PATHS)
        stable_array_release(&job->capture.paths);
    else
        add_to_event_log(writer, job);
    capture_release(&job->capture);
}

static void *serve(void *argument) {
    struct writer *writer = argument;
    pthread_mutex_lock(&writer->lock);
    for (;;) {
        while (!writer->jobs.count && writer->locations_done == writer->location_count)
            pthread_cond_wait(&writer->changed, &writer->lock);
        uint32_t location_count = writer->location_count;
        bool has_job = writer->jobs.count;
        struct job job = has_job ? writer->jobs.items[0] : (struct job){0};
        writer->is_busy = true;
        pthread_mutex_unlock(&writer->lock);

        if (!writer->naming)
            writer->naming = naming_new(&writer->process->program, writer->paths);
        naming_set_root(writer->naming, &writer->process->remote);
        if (has_job) {
            naming_resolve(writer->naming, location_count);
            run(writer, &job);
        } else {
            naming_work_ahead(writer->naming, writer->process, location_count);
        }

        pthread_mutex_lock(&writer->lock);
        if (has_job)
            VEC_REMOVE(writer->jobs, 0);
        writer->locations_done = location_count;
        writer->is_busy = false;
        pthread_cond_broadcast(&writer->changed);
    }
    return NULL;
}

static void wake(struct writer *writer, const struct job *job) {
    pthread_mutex_lock(&writer->lock);
    if (job)
        VEC_PUSH(writer->jobs, *job);
    writer->location_count = writer->paths->locations.count;
    pthread_t thread;
    if (!writer->is_started && !thread_start(&thread, RESOLVER_STACK_BYTES, serve, writer)) {
        log_line(writer->log, LOG_ERROR, "the collector cannot start a thread, and gives up");
        _exit(2);
    }
    writer->is_started = true;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

void writer_submit(struct writer *writer, struct job job) {
    wake(writer, &job);
}

void writer_retire_paths(struct writer *writer, struct stable_array paths) {
    wake(writer, &(struct job){.kind = JOB_RELEASE_PATHS, .capture = {.paths = paths}});
}

void writer_work_ahead(struct writer *writer) {
    /* No lock: only this thread changes the two counts. */
    if (writer->location_count != writer->paths->locations.count)
        wake(writer, NULL);
}

size_t writer_backlog(struct writer *writer) {
    pthread_mutex_lock(&writer->lock);
    size_t count = writer->jobs.count;
    pthread_mutex_unlock(&writer->lock);
    return count;
}

bool writer_take_failure(struct writer *writer) {
    return atomic_exchange(&writer->has_failed, false);
}

int64_t writer_last_job_ms(const struct writer *writer) {
    return writer->last_job_ms;
}

void writer_await_idle(struct writer *writer) {
    pthread_mutex_lock(&writer->lock);
    while (writer->jobs.count)
        pthread_cond_wait(&writer->changed, &writer->lock);
    pthread_mutex_unlock(&writer->lock);
}

void writer_close(struct writer *writer) {
    event_file_close(&writer->event_file);
}

void writer_hold(struct writer *writer) {
    pthread_mutex_lock(&writer->lock);
#ifdef __SANITIZE_ADDRESS__ /* unlike glibc's, its malloc may be left locked by a fork */
    while (writer->is_busy || writer->locations_done != writer->location_count)
        pthread_cond_wait(&writer->changed, &writer->lock);
#endif
}

void writer_let_go(struct writer *writer) {
    pthread_mutex_unlock(&writer->lock);
}
