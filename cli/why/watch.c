#include "cli/why/watch.h"

#include "base/now.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/why/subject.h"
#include "client/collectors.h"

#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

/* A look stops the process for a moment, so there are fewer where they are dear. */
enum { MOST_STEPS = 6, FEWEST_STEPS = 2, STEP_PER_COST = 3, CHEAP_LOOK_MS = 400 };

struct watcher {
    const struct watch_plan *plan;
    struct watched *watched;
    VEC(struct subject) subjects;
    sigset_t stops;
    bool is_stopped, shows_progress;
    int64_t start_ms;
    size_t look_count;
};

static bool is_ours(const struct traced_list *traced, int pid) {
    VEC_EACH (each, *traced)
        if (each->collector_pid == pid)
            return true;
    return pid == getpid() || proc_status_number(pid, "PPid", 10) == getpid();
}

static bool descends_from(int pid, int ancestor) {
    for (int generation = 0; pid > 0 && generation < PROC_GENERATION_LIMIT; generation++) {
        pid = (int)proc_status_number(pid, "PPid", 10);
        if (pid == ancestor)
            return true;
    }
    return false;
}

static struct tid_list list_descendants(int ancestor) {
    struct tid_list all = proc_everyone();
    struct traced_list traced = client_list();
    size_t kept = 0;
    VEC_EACH (pid, all)
        if (descends_from(*pid, ancestor) && !is_ours(&traced, *pid) && !proc_is_gone(*pid))
            all.items[kept++] = *pid;
    all.count = kept;
    VEC_FREE(traced);
    return all;
}

static bool is_watched(const struct watcher *watcher, int pid) {
    VEC_EACH (subject, watcher->subjects)
        if (subject->pid == pid)
            return true;
    return false;
}

static void add_descendants(struct watcher *watcher) {
    struct tid_list pids = list_descendants(watcher->watched->pid);
    watcher->watched->family.left_out = 0;
    VEC_EACH (pid, pids) {
        if (is_watched(watcher, *pid))
            continue;
        if (watcher->subjects.count < PROCESS_LIMIT)
            VEC_PUSH(watcher->subjects, subject_begin(watcher->plan, watcher->watched, *pid));
        else
            watcher->watched->family.left_out++;
    }
    VEC_FREE(pids);
}

static void show_progress(const struct watcher *watcher, const char *doing) {
    if (!watcher->shows_progress)
        return;
    int64_t left_ms = MAX(watcher->start_ms + watcher->plan->span_ms - now_ms(), 0);
    int64_t rss_kib = MAX(proc_status_number(watcher->watched->pid, "VmRSS", 10), 0);
    fprintf(stderr, "\r\033[K%s look %zu; RSS %s; %lld s left\r", doing, watcher->look_count + 1,
            text_bytes(rss_kib * 1024, false).text, (long long)(left_ms + 500) / 1000);
}

/* Tells whether any process is still there. */
static bool look_at_all(struct watcher *watcher) {
    show_progress(watcher, "taking");
    if (watcher->plan->takes_descendants && !watcher->is_stopped)
        add_descendants(watcher);
    bool any_runs = false;
    VEC_EACH (subject, watcher->subjects) {
        subject_look(watcher->plan, watcher->watched, subject);
        any_runs |= !subject->looks.has_ended;
    }
    watcher->look_count++;
    return any_runs;
}

static void wait_until(struct watcher *watcher, int64_t end_ms) {
    enum { TICK_MS = 500 };
    do {
        show_progress(watcher, "waiting for");
        int64_t wait_ms = MAX(MIN(end_ms - now_ms(), TICK_MS), 0);
        struct timespec wait = {.tv_nsec = wait_ms * 1000000};
        watcher->is_stopped = sigtimedwait(&watcher->stops, NULL, &wait) > 0;
    } while (!watcher->is_stopped && now_ms() < end_ms);
}

static void take_looks(struct watcher *watcher) {
    int64_t span_ms = watcher->plan->span_ms;
    watcher->start_ms = now_ms();
    bool any_runs = look_at_all(watcher);
    int64_t cost_ms = MAX(now_ms() - watcher->start_ms, 1);
    int64_t steps = MOST_STEPS;
    if (cost_ms > CHEAP_LOOK_MS)
        steps = MAX(MIN(span_ms / (STEP_PER_COST * cost_ms), MOST_STEPS), FEWEST_STEPS);
    for (int64_t step = 1; span_ms && step <= steps && any_runs && !watcher->is_stopped; step++) {
        wait_until(watcher, watcher->start_ms + span_ms / steps * step);
        any_runs = look_at_all(watcher);
    }
}

static int64_t rss_of_all(const struct tid_list *pids) {
    int64_t bytes = 0;
    VEC_EACH (pid, *pids)
        bytes += MAX(proc_status_number(*pid, "VmRSS", 10), 0) * 1024;
    return bytes;
}

/* A master that is calm must not pass for its workers. */
static void tell_of_descendants(struct watcher *watcher, int64_t bytes_before) {
    enum { NOTABLE_GROWTH_BYTES = 1 << 20 };
    struct tid_list pids = list_descendants(watcher->watched->pid);
    int64_t bytes = rss_of_all(&pids);
    struct arena *home = watcher->plan->scan.home;
    const char *text =
        arena_printf(home, "its %zu descendant%s, with RSS %s", pids.count,
                     text_plural((int64_t)pids.count), text_bytes(bytes, false).text);
    if (watcher->plan->span_ms)
        text = arena_printf(home, "%s (%s)", text, text_bytes(bytes - bytes_before, true).text);
    text = arena_printf(home, "%s, %s not counted; --tree adds them", text,
                        pids.count == 1 ? "is" : "are");
    if (bytes - bytes_before >= NOTABLE_GROWTH_BYTES)
        VEC_PUSH(watcher->watched->warnings, text);
    else if (pids.count)
        VEC_PUSH(watcher->watched->notes, text);
    VEC_FREE(pids);
}

static void block_stops(struct watcher *watcher) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    sigemptyset(&watcher->stops);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&watcher->stops, signals[i]);
    sigprocmask(SIG_BLOCK, &watcher->stops, NULL);
    sigdelset(&watcher->stops, SIGPIPE); /* a collector that hangs up is no reason to stop */
}

bool watch_run(const struct watch_plan *plan, struct watched *watched, struct error *err) {
    struct watcher watcher = {
        .plan = plan, .watched = watched, .shows_progress = isatty(STDERR_FILENO)};
    struct traced first;
    client_find(plan->pid, &first, &(struct error){0});
    watched->pid = first.pid;
    block_stops(&watcher);
    if (plan->span_ms)
        complain("watching %s (%d) for %s; Ctrl-C reports at once", proc_name(first.pid).text,
                 first.pid, text_duration((double)plan->span_ms).text);
    struct tid_list descendants = list_descendants(first.pid);
    int64_t of_descendants = rss_of_all(&descendants);
    VEC_FREE(descendants);
    VEC_PUSH(watcher.subjects, subject_begin(plan, watched, first.pid));
    take_looks(&watcher);
    if (watcher.shows_progress)
        fputs("\r\033[K", stderr);
    if (watcher.subjects.items->looks.has_ended)
        VEC_PUSH(watched->warnings,
                 arena_printf(plan->scan.home, "process %d has ended", first.pid));
    else if (!plan->takes_descendants)
        tell_of_descendants(&watcher, of_descendants);
    VEC_EACH (subject, watcher.subjects) {
        subject_end(plan, watched, subject);
        if (subject->looks.count)
            VEC_PUSH(watched->family, subject->looks);
    }
    VEC_FREE(watcher.subjects);
    return watched->family.count ||
           error_set(err, "process %d has ended, or has no memory of its own", first.pid);
}

void watched_release(struct watched *watched) {
    family_looks_release(&watched->family);
    VEC_FREE(watched->warnings);
    VEC_FREE(watched->notes);
}
