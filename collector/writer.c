#include "collector/writer.h"

#include "base/files.h"
#include "base/now.h"
#include "base/text.h"
#include "base/thread.h"
#include "collector/naming.h"
#include "collector/output.h"
#include "collector/paths.h"
#include "collector/server.h"
#include "snapshot/event_log.h"
#include "snapshot/massif_write.h"
#include "snapshot/snap.h"
#include "symbols/resolver.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    VEC(struct job) jobs; /* the first is being written */
    uint32_t place_count, places_done;
    bool is_started, is_busy;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static struct naming *naming;
static struct capture last_peak; /* for the timeline; `now` owns the peak's frames */
static _Atomic bool has_failed;
static _Atomic int64_t last_job_ms;

struct pair {
    const struct snapshot *snapshot;
    struct buffer snap, massif;
};

static void *encode_pair(void *argument) {
    struct pair *pair = argument;
    if (pair->snapshot) {
        snap_encode(pair->snapshot, &pair->snap);
        massif_write(pair->snapshot, &pair->massif);
    }
    return NULL;
}

static bool write_pair(struct pair *pair, struct error *err) {
    const char *name = pair->snapshot ? pair->snapshot->texts[TEXT_NAME] : NULL;
    bool ok = !name || (output_write(name, "snap", &pair->snap, err) &&
                        output_write(name, "massif", &pair->massif, err));
    VEC_FREE(pair->snap);
    VEC_FREE(pair->massif);
    return ok;
}

/* The named snapshot goes last, so that whoever sees it finds the others as fresh. */
static bool write_files(const struct capture *capture, struct error *err) {
    enum { STACKS_WORTH_A_THREAD = 2000 };
    if (!output_open(err))
        return false;
    struct pair peak = {capture->peak}, now = {capture->now};
    pthread_t helper;
    bool has_helper = capture->peak && capture->peak->stacks.count > STACKS_WORTH_A_THREAD &&
                      !pthread_create(&helper, NULL, encode_pair, &peak);
    struct buffer timeline = {0};
    massif_write_timeline(capture->now, last_peak.peak, &timeline);
    encode_pair(&now);
    if (has_helper)
        pthread_join(helper, NULL);
    else
        encode_pair(&peak);
    bool others_ok = write_pair(&peak, err) && output_write("timeline", "massif", &timeline, err);
    VEC_FREE(timeline);
    return write_pair(&now, err) && others_ok;
}

static void report(const struct job *job, bool ok, const struct error *err) {
    const struct snapshot *snapshot = job->capture.now;
    const char *name = snapshot->texts[TEXT_NAME];
    char directory[PATH_MAX], path[PATH_MAX + 32];
    output_directory(directory);
    snprintf(path, sizeof path, "%s/%s.massif", directory, name);
    if (!ok)
        output_tell(true, "%s", err->text);
    else if (strcmp(name, "checkpoint") != 0)
        output_tell(false, "%s live in %s blocks: %s",
                    text_bytes(snapshot->totals[LIVE_BYTES], false).text,
                    text_count(snapshot->totals[LIVE_BLOCKS], false).text, path);
    if (snapshot->texts[TEXT_ENDING])
        output_log("the process %s%s", strstr(snapshot->texts[TEXT_ENDING], " by ") ? "was " : "",
                   snapshot->texts[TEXT_ENDING]);
    if (snapshot_knows(snapshot, FACT_VERIFIED_STACKS))
        output_log("verify: %lld disagreements with libunwind in %lld stacks",
                   (long long)snapshot->facts[FACT_UNWIND_DISAGREEMENTS],
                   (long long)snapshot->facts[FACT_VERIFIED_STACKS]);
    if (job->client_fd >= 0)
        server_reply(job->client_fd, &(struct control_reply){.failed = !ok}, ok ? path : err->text);
    if (job->asker)
        ring_answer(job->asker, ok ? strtol(name, NULL, 10) : -1);
}

static void answer_peek(const struct job *job) {
    struct buffer snap = {0};
    snap_encode(job->capture.now, &snap);
    int fd = memfd_create("mtrace-peek", MFD_CLOEXEC);
    bool ok = fd >= 0 && file_write_all(fd, snap.items, snap.count);
    server_reply_with(job->client_fd, &(struct control_reply){.failed = !ok},
                      ok ? "" : strerror(errno), ok ? fd : -1);
    close(fd);
    VEC_FREE(snap);
}

static void add_to_log(struct job *job) {
    struct buffer chunks = {0};
    event_log_add(&chunks, job->capture.now, &job->events, job->kind == JOB_LOG_END);
    output_add_events(&chunks);
    VEC_FREE(chunks);
    VEC_FREE(job->events);
}

static void run_aside(struct job job, uint32_t place_count) {
    if (job.capture.now)
        naming_fill(naming, &job.capture, place_count);
    if (job.kind == JOB_PEEK)
        answer_peek(&job);
    else
        add_to_log(&job);
    snapshot_free(job.capture.now);
}

static void run(struct job job, uint32_t place_count) {
    if (job.reach)
        reach_count(job.reach, job.capture.now);
    naming_fill(naming, &job.capture, place_count);
    int64_t start_ms = now_ms();
    if (job.capture.peak) {
        snapshot_free(last_peak.peak);
        snapshot_free(last_peak.now);
        last_peak = job.capture;
    }
    struct error err;
    bool ok = write_files(&job.capture, &err);
    if (!ok)
        has_failed = true;
    if (job.obsolete) {
        char name[16];
        snprintf(name, sizeof name, "%04u", job.obsolete);
        output_remove(name, "massif");
        output_remove(name, "snap");
    }
    last_job_ms = now_ms() - start_ms;
    report(&job, ok, &err);
    if (job.capture.peak)
        VEC_FREE(job.capture.now->stacks);
    else
        snapshot_free(job.capture.now);
}

static void *serve(void *unused) {
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        while (!queue.jobs.count && queue.places_done == queue.place_count)
            pthread_cond_wait(&queue.changed, &queue.lock);
        uint32_t place_count = queue.place_count;
        bool has_job = queue.jobs.count;
        struct job job = has_job ? queue.jobs.items[0] : (struct job){0};
        queue.is_busy = true;
        pthread_mutex_unlock(&queue.lock);
        naming = naming ? naming : naming_new();
        while (naming_work_ahead(naming, place_count))
            continue;
        if (has_job)
            (job.kind == JOB_SNAPSHOT ? run : run_aside)(job, place_count);
        pthread_mutex_lock(&queue.lock);
        if (has_job)
            memmove(queue.jobs.items, queue.jobs.items + 1, --queue.jobs.count * sizeof job);
        queue.places_done = place_count;
        queue.is_busy = false;
        pthread_cond_broadcast(&queue.changed);
    }
    return unused;
}

static void wake(const struct job *job) {
    pthread_mutex_lock(&queue.lock);
    if (job)
        VEC_PUSH(queue.jobs, *job);
    queue.place_count = paths_place_count();
    if (!queue.is_started) {
        pthread_t thread;
        queue.is_started = thread_start(&thread, RESOLVER_STACK_BYTES, serve, NULL);
        if (!queue.is_started) {
            output_tell(true, "the collector cannot start a thread, and gives up");
            _exit(2);
        }
    }
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
}

void writer_submit(struct job job) {
    wake(&job);
}

void writer_work_ahead(void) {
    if (queue.place_count != paths_place_count()) /* only this thread changes it */
        wake(NULL);
}

size_t writer_backlog(void) {
    pthread_mutex_lock(&queue.lock);
    size_t count = queue.jobs.count;
    pthread_mutex_unlock(&queue.lock);
    return count;
}

bool writer_take_failure(void) {
    return atomic_exchange(&has_failed, false);
}

int64_t writer_last_job_ms(void) {
    return last_job_ms;
}

void writer_await_idle(void) {
    pthread_mutex_lock(&queue.lock);
    while (queue.jobs.count)
        pthread_cond_wait(&queue.changed, &queue.lock);
    pthread_mutex_unlock(&queue.lock);
}

void writer_before_fork(void) {
    pthread_mutex_lock(&queue.lock);
}

void writer_after_fork(bool in_child) {
    if (in_child) {
        if (queue.is_busy) /* its thread is gone, in mid-change: names are resolved again */
            naming = NULL;
        last_peak = (struct capture){0};
        queue.jobs.count = queue.place_count = queue.places_done = 0;
        queue.is_started = queue.is_busy = false;
        pthread_cond_init(&queue.changed, NULL);
    }
    pthread_mutex_unlock(&queue.lock);
}
