#include "collector/events.h"

#include "base/now.h"
#include "collector/heap.h"
#include "collector/process.h"
#include "collector/writer.h"

#include <string.h>

enum { CHUNK_EVENTS = 1 << 18, CHUNK_MS = 500, LONGEST_BACKLOG = 16 };

static struct event_encoder encoder;
static struct capture baseline; /* what a forked child starts with, until it is written */
static size_t logged_stacks;
static int64_t chunk_ms;

void events_start(void) {
    heap.logs_events = process.settings.events;
    if (!heap.logs_events)
        return;
    struct buffer inherited = event_encoder_finish(&encoder);
    VEC_FREE(inherited);
    snapshot_free(baseline.now);
    baseline = capture_for_log(0, CAPTURE_BASELINE);
    logged_stacks = heap.stacks.count;
}

void events_add(struct event event) {
    const struct heap_thread *thread = &heap.threads.items[heap.current_thread];
    event.time_ms = heap.now_ms;
    event.thread.tid = thread->tid;
    memcpy(event.thread.name, thread->name, sizeof event.thread.name);
    if (!encoder.count)
        chunk_ms = heap.now_ms;
    event_encode(&encoder, &event);
}

void events_add_plain(enum event_kind kind, uint64_t address, uint64_t size, uint32_t stack) {
    if (heap.logs_events)
        events_add((struct event){.kind = kind,
                                  .stack = stack,
                                  .address = address,
                                  .size = size,
                                  .bytes = (int64_t)size,
                                  .blocks = 1});
}

static void submit(struct capture news, struct buffer events, bool is_end) {
    while (writer_backlog() > LONGEST_BACKLOG) { /* the program waits, rather than lose events */
        process_beat();
        sleep_ms(1);
    }
    writer_submit(
        (struct job){.kind = is_end ? JOB_LOG_END : JOB_LOG, .capture = news, .events = events});
}

static void submit_baseline(void) {
    if (baseline.now)
        submit(baseline, (struct buffer){0}, false);
    baseline.now = NULL;
}

static void flush(bool is_end) {
    struct capture news = capture_for_log(logged_stacks, is_end ? CAPTURE_END : CAPTURE_NEWS);
    logged_stacks = heap.stacks.count;
    submit(news, event_encoder_finish(&encoder), is_end);
}

int64_t events_tick(void) {
    submit_baseline();
    /* What other threads do after the exit snapshot is no part of it, nor of the log. */
    bool is_due = process.ending == ENDING_NONE && encoder.count;
    if (encoder.count >= CHUNK_EVENTS || (is_due && heap.now_ms >= chunk_ms + CHUNK_MS))
        flush(false);
    return is_due && encoder.count ? chunk_ms + CHUNK_MS - heap.now_ms : INT64_MAX;
}

void events_mark_end(void) {
    submit_baseline();
    if (heap.logs_events)
        flush(true);
}
