#include "collector/output/events.h"
#include "base/now.h"

enum { PACKET_EVENTS = 1 << 18, PACKET_MS = 500, LONGEST_BACKLOG = 16 };
/* A packet after the log's end would make it seem unfinished, so only far more events force one. */
enum { PACKET_EVENTS_AFTER_END = 1 << 24 };

static uint64_t hash_warnings(const struct snapshot *snapshot) {
    uint64_t hash = 0;
    VEC_EACH (warning, snapshot->warnings)
        hash = hash_mix(hash, hash_text(warning->text));
    return hash;
}

void events_start(struct events *events, const struct process *process, struct model *model,
                  struct writer *writer) {
    *events = (struct events){.process = process, .model = model, .writer = writer};
    if (!process->program.settings.events)
        return;
    model->heap.log = &events->log;
    while (events->log.numbers.count < model->heap.stacks.count)
        VEC_PUSH(events->log.numbers, events->log.next_number++);
    events->baseline = capture_baseline(process, model);

    events->logged_warnings = hash_warnings(events->baseline.now);
}

void events_release(struct events *events) {
    struct buffer unwritten = event_encoder_finish(&events->log.encoder);
    VEC_FREE(unwritten);
    VEC_FREE(events->log.numbers);
    VEC_FREE(events->log.new_stacks);
    capture_release(&events->baseline);
    events->model->heap.log = NULL;
}

static void submit(struct events *events, struct job job) {
    /* The program waits, rather than lose events. */
    while (writer_backlog(events->writer) > LONGEST_BACKLOG) {
        process_beat(events->process);
        sleep_ms(1);
    }
    writer_submit(events->writer, job);
}

static void submit_baseline(struct events *events) {
    if (events->baseline.now)
        submit(events,
               (struct job){.kind = JOB_EVENTS, .capture = events->baseline, .waiter = NO_WAITER});
    events->baseline = (struct capture){0};
}

/* The events go with the stacks that are new, and with the warnings if those have changed. */
static void flush(struct events *events, bool is_end) {
    struct capture news = capture_new_stacks(
        events->process, events->model, events->log.new_stacks.items, events->log.new_stacks.count);
    uint64_t warnings = hash_warnings(news.now);
    if (is_end) {
        capture_add_ending(&news, events->process);
    } else if (!news.now->stacks.count && warnings == events->logged_warnings) {
        capture_release(&news);
    }
    events->log.new_stacks.count = 0;
    events->logged_warnings = warnings;
    submit(events, (struct job){.kind = is_end ? JOB_EVENTS_END : JOB_EVENTS,
                                .capture = news,
                                .waiter = NO_WAITER,
                                .events = event_encoder_finish(&events->log.encoder)});
}

int64_t events_tick(struct events *events, bool is_exit_written) {
    submit_baseline(events);
    const struct event_encoder *encoder = &events->log.encoder;
    /* What other threads do after the exit snapshot is no part of it, nor of the log. */
    int64_t due_ms = INT64_MAX;
    if (events->process->ending == ENDING_NONE && encoder->count)
        due_ms = encoder->first_ms + PACKET_MS - events->model->heap.clock.now_ms;
    size_t most_events = is_exit_written ? PACKET_EVENTS_AFTER_END : PACKET_EVENTS;
    if (encoder->count < most_events && due_ms > 0)
        return due_ms;
    flush(events, false);
    return INT64_MAX;
}

void events_flush(struct events *events) {
    submit_baseline(events);
    flush(events, false);
}

void events_mark_end(struct events *events) {
    submit_baseline(events);
    if (events->model->heap.log)
        flush(events, true);
}
