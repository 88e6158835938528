/* mtracer events. */
#include "base/now.h"
#include "cli/args/view_options.h"
#include "formats/event_log.h"
#include "report/text/event_lines.h"
#include "report/text/json.h"
#include "sources/source.h"

#include <search.h>

enum { USUAL_DEPTH = 6, FOLLOW_NAP_MS = 50 };

struct unfreed {
    const char *heap;
    uint64_t number;
    struct event event;
};

struct listing {
    int64_t from_ms, to_ms, min_size, max_size;
    const char *thread;
    bool follows, only_unfreed;
    void *unfreed; /* a tree, by heap and address */
    uint64_t count;
    struct event_lines lines;
    struct buffer out;
};

/* `wanted` is a thread's name or its id. */
static bool is_of_thread(const struct event *event, const char *wanted) {
    if (!strcmp(wanted, event->thread.name))
        return true;
    bool is_number = !wanted[strspn(wanted, "0123456789")];
    return is_number && strtoul(wanted, NULL, 10) == event->thread.tid;
}

static bool is_wanted(const struct listing *listing, const struct event *event) {
    if (event->time_ms < listing->from_ms || event->time_ms > listing->to_ms)
        return false;
    if ((int64_t)event->size < listing->min_size || (int64_t)event->size > listing->max_size)
        return false;
    return !listing->thread || is_of_thread(event, listing->thread);
}

static void print_event(struct listing *listing, const struct event *event) {
    event_lines_add(&listing->out, &listing->lines, event);
    json_flush(&listing->out, stdout, false);
}

static int by_place(const void *left, const void *right) {
    const struct unfreed *a = left, *b = right;
    if (a->heap != b->heap)
        return ORDER((uintptr_t)a->heap, (uintptr_t)b->heap);
    return ORDER(a->event.address, b->event.address);
}

/* Memory follows the live blocks that pass the filters, not the length of the log. */
static void track(struct listing *listing, const struct event *event) {
    if (event->kind == EVENT_MAP || event->kind == EVENT_UNMAP)
        return;
    struct unfreed key = {.heap = listing->lines.snapshot->stacks.items[event->stack].heap,
                          .number = listing->count++,
                          .event = *event};
    struct unfreed **found = tfind(&key, &listing->unfreed, by_place);
    if (found) {
        struct unfreed *old = *found;
        tdelete(old, &listing->unfreed, by_place);
        free(old);
    }
    if (event_is_release(event->kind) || !is_wanted(listing, event))
        return;
    struct unfreed *kept = must_calloc(1, sizeof *kept);
    *kept = key;
    if (!tsearch(kept, &listing->unfreed, by_place))
        out_of_memory();
}

struct unfreed_list {
    const struct unfreed **items;
    size_t count, capacity;
};

static void add_to_list(const void *node, VISIT visit, void *list) {
    if (visit == postorder || visit == leaf)
        VEC_PUSH(*(struct unfreed_list *)list, *(const struct unfreed *const *)node);
}

static int by_number(const void *left, const void *right) {
    return ORDER((*(const struct unfreed *const *)left)->number,
                 (*(const struct unfreed *const *)right)->number);
}

static void print_unfreed(struct listing *listing) {
    struct unfreed_list list = {0};
    twalk_r(listing->unfreed, add_to_list, &list);
    VEC_SORT(list, by_number);
    VEC_EACH (unfreed, list)
        print_event(listing, &(*unfreed)->event);
    VEC_FREE(list);
}

/* Takes the events that the log has so far. Returns whether it stopped at one that is past --to. */
static bool take_events(struct listing *listing, struct event_log *log, struct error *err) {
    for (struct event event; event_log_next(log, &event, err);) {
        if (listing->only_unfreed)
            track(listing, &event);
        else if (is_wanted(listing, &event))
            print_event(listing, &event);
        else if (event.time_ms > listing->to_ms)
            return true;
    }
    return false;
}

static void warn_of_missing_end(struct event_log *log) {
    if (event_log_is_live(log))
        complain("warning: the process is still running; --follow waits for more");
    else
        complain("warning: the log stops before the end of the process: its collector was killed "
                 "or could not write");
}

static void list_events(struct listing *listing, struct event_log *log, struct error *err) {
    buffer_add_text(&listing->out, listing->lines.as_json ? "" : EVENT_LINES_HEADING);
    bool is_past = false;
    for (bool is_live = true; is_live && !is_past && !log->has_failed && !ferror(stdout);) {
        /* Asked before the events are read, so that no packet is missed. */
        is_live = listing->follows && event_log_is_live(log);
        is_past = take_events(listing, log, err);
        if (!is_live && !log->has_failed)
            print_unfreed(listing);
        json_flush(&listing->out, stdout, true);
        fflush(stdout);
        if (is_live)
            sleep_ms(FOLLOW_NAP_MS);
    }
    tdestroy(listing->unfreed, free);
    VEC_EACH (warning, log->snapshot->warnings)
        complain("warning: %s", warning->text);
    if (!log->has_ended && !log->has_failed && !is_past)
        warn_of_missing_end(log);
}

static bool limits_from_arguments(struct listing *listing, const struct arguments *arguments,
                                  struct error *err) {
    return arguments_time(arguments, OPTION_FROM, &listing->from_ms, err) &&
           arguments_time(arguments, OPTION_TO, &listing->to_ms, err) &&
           arguments_size(arguments, OPTION_MIN_SIZE, &listing->min_size, err) &&
           arguments_size(arguments, OPTION_MAX_SIZE, &listing->max_size, err);
}

static int print_log(struct arguments *arguments, struct view *view, struct error *err) {
    if (view->simplifies && !arguments_value(arguments, OPTION_DEPTH))
        view->depth = USUAL_DEPTH;
    struct listing listing = {
        .to_ms = INT64_MAX,
        .max_size = INT64_MAX,
        .thread = arguments_value(arguments, OPTION_THREAD),
        .follows = arguments_value(arguments, OPTION_FOLLOW),
        .only_unfreed = arguments_value(arguments, OPTION_UNFREED),
        .lines = {.view = view, .as_json = arguments_value(arguments, OPTION_JSON)}};
    if (!limits_from_arguments(&listing, arguments, err))
        return STATUS_FAILED;
    char path[PATH_MAX];
    if (!source_of_one_process(arguments->operands.items[0], path, err))
        return STATUS_FAILED;
    struct event_log *log = event_log_open(path, err);
    if (!log)
        return STATUS_FAILED;
    listing.lines.snapshot = log->snapshot;
    list_events(&listing, log, err);
    int status = log->has_failed ? STATUS_FAILED : STATUS_DONE;
    event_log_close(log);
    event_lines_release(&listing.lines);
    return status;
}

int events_main(struct arguments *arguments, struct error *err) {
    VEC_EACH (pattern, arguments->options[OPTION_FUNCTION])
        VEC_PUSH(arguments->options[OPTION_FOCUS], *pattern);
    return view_run(arguments, print_log, err);
}
