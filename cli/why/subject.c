#include "cli/why/subject.h"

#include "base/files.h"
#include "base/maps.h"
#include "base/now.h"
#include "base/text.h"
#include "cli/why/guard.h"
#include "client/attach/attach.h"
#include "client/collectors.h"
#include "client/requests.h"
#include "client/scans.h"
#include "formats/snap.h"
#include "snapshot/runtime_heaps.h"

#include <fcntl.h>
#include <unistd.h>

enum { KIB = 1024 };

#define WARN(plan, watched, ...)                                                                   \
    VEC_PUSH((watched)->warnings, arena_printf((plan)->scan.home, __VA_ARGS__))

static bool is_gone(const struct subject *subject) {
    return proc_is_gone(subject->pid) || proc_started_ms(subject->pid) != subject->started_ms;
}

/* A scan cannot read it, and would only stop the process for longer. */
static bool has_collected_heap(int pid) {
    int fd = proc_open(pid, "maps", O_RDONLY);
    struct maps maps = maps_open(fd);
    bool has = false;
    for (struct mapping mapping; !has && maps_next(&maps, &mapping);)
        has = mapping.is_executable && runtime_heaps_is_collected(mapping.path);
    maps_close(&maps);
    close(fd);
    return has;
}

static void attach(const struct watch_plan *plan, struct watched *watched,
                   struct subject *subject) {
    struct attach_result result;
    struct error err;
    int guard = guard_start(subject->pid, subject->started_ms);
    if (client_attach(subject->pid, plan->attach, false, &result, &err)) {
        subject->is_traced = subject->is_attached = true;
        subject->guard = guard;
        return;
    }
    guard_dismiss(guard);
    if (!is_gone(subject))
        WARN(plan, watched, "cannot attach to process %d, so it has no lines: %s", subject->pid,
             err.text);
}

struct subject subject_begin(const struct watch_plan *plan, struct watched *watched, int pid) {
    struct subject subject = {.pid = pid, .started_ms = proc_started_ms(pid)};
    struct error err;
    subject.is_traced = client_find(pid, &(struct traced){0}, &err);
    if (!subject.is_traced && plan->attach)
        attach(plan, watched, &subject);
    if (subject.is_traced && has_collected_heap(pid))
        subject.method = METHOD_SNAPSHOT;
    watched->was_attached |= subject.is_attached;
    return subject;
}

void subject_end(const struct watch_plan *plan, struct watched *watched, struct subject *subject) {
    struct attach_result result;
    struct error err;
    if (subject->is_attached && !is_gone(subject) && !client_detach(subject->pid, &result, &err) &&
        !is_gone(subject))
        WARN(plan, watched, "process %d is still traced; try `mtracer detach %d`: %s", subject->pid,
             subject->pid, err.text);
    guard_dismiss(subject->guard);
}

/* What anyone may know of any process. */
static struct sheet *ask_kernel(int pid) {
    int64_t rss_kib = proc_status_number(pid, "VmRSS", 10);
    if (rss_kib < 0)
        return NULL;
    struct snapshot *snapshot = snapshot_new();
    snapshot_set(snapshot, FACT_PID, pid);
    snapshot_set(snapshot, FACT_RSS_BYTES, rss_kib * KIB);
    int64_t swap_kib = proc_status_number(pid, "VmSwap", 10);
    if (swap_kib >= 0)
        snapshot_set(snapshot, FACT_SWAP_BYTES, swap_kib * KIB);
    snapshot_set_text(snapshot, TEXT_COMMAND, proc_name(pid).text);
    return sheet_new(snapshot, NULL);
}

struct snapping {
    struct arena *home;
    struct place saved;
    struct error *err;
};

static void hear(void *context, struct traced traced, const struct reply *reply,
                 const struct error *failure) {
    (void)traced;
    struct snapping *snapping = context;
    if (reply)
        snapping->saved =
            (struct place){arena_strdup(snapping->home, reply->told.text), reply->pin};
    else
        *snapping->err = *failure;
}

static struct place take_snapshot(struct arena *home, int pid, struct error *err) {
    struct traced traced;
    struct snapping snapping = {.home = home, .err = err};
    if (client_find(pid, &traced, err))
        client_ask_all(&(struct traced_list){.items = &traced, .count = 1},
                       (struct control_request){.op = CONTROL_SNAPSHOT},
                       (struct reply_listener){hear, &snapping});
    return snapping.saved;
}

/* A collector saves in its own folder, which may be out of the user's way. */
static void keep_copy(const struct watch_plan *plan, const struct subject *subject,
                      const struct snapshot *snapshot) {
    char program[PROGRAM_NAME_BYTES];
    text_make_file_name(proc_name(subject->pid).text, program, sizeof program);
    struct arena *home = plan->scan.home;
    const char *folder =
        arena_printf(home, "%s/mtrace.%s.%d", plan->keep_folder, program, subject->pid);
    const char *name = text_or(snapshot->texts[TEXT_NAME], "");
    const char *path = arena_printf(home, "%s/%s.snap", folder, text_basename(name));
    if (!access(path, F_OK))
        return;
    struct buffer snap = {0};
    struct error err;
    snap_encode(snapshot, &snap);
    mkdir(folder, 0700);
    if (!file_write_path(path, &snap, FILE_PRIVATE, &err))
        plan->scan.notify(err.text);
    VEC_FREE(snap);
}

static struct sheet *load(struct place place, struct error *err) {
    struct source_needs needs = {.wishes.scan = true, .pins = &place.pin};
    struct source *source = source_open(place.path, &needs, err);
    if (!source)
        return NULL;
    struct sheet *sheet = sheet_load(source, source_select(source, NULL, err), err);
    source_close(source);
    return sheet;
}

static struct sheet *look_by_method(const struct watch_plan *plan, struct watched *watched,
                                    const struct subject *subject, struct error *err) {
    struct place place;
    if (subject->method == METHOD_KERNEL)
        return ask_kernel(subject->pid);
    if (subject->method == METHOD_SCAN)
        place = client_scan(&plan->scan, subject->pid, err);
    else
        place = take_snapshot(plan->scan.home, subject->pid, err);
    struct sheet *sheet = place.path ? load(place, err) : NULL;
    if (!sheet || !subject->is_traced)
        return sheet;
    if (subject->pid == watched->pid)
        watched->directory = arena_strndup(plan->scan.home, place.path,
                                           (size_t)(text_basename(place.path) - place.path));
    if (plan->keep_folder)
        keep_copy(plan, subject, sheet->snapshot);
    return sheet;
}

static void try_next_method(const struct watch_plan *plan, struct watched *watched,
                            struct subject *subject, const struct error *cause) {
    if (subject->method == METHOD_SCAN && subject->is_traced) {
        subject->method = METHOD_SNAPSHOT;
        VEC_PUSH(watched->notes, arena_printf(plan->scan.home, "no holders: %s", cause->text));
    } else {
        subject->method = METHOD_KERNEL;
        WARN(plan, watched, "incomplete: only RSS is known: %s", cause->text);
        if (plan->span_ms && subject->pid == watched->pid)
            plan->scan.notify(cause->text);
    }
}

void subject_look(const struct watch_plan *plan, struct watched *watched, struct subject *subject) {
    struct looks *looks = &subject->looks;
    looks->has_ended |= is_gone(subject);
    if (looks->has_ended)
        return;
    int64_t time_ms = now_ms();
    struct error err = {.text = "it has no memory of its own"};
    struct sheet *sheet = look_by_method(plan, watched, subject, &err);
    while (!sheet && !looks->count && subject->method != METHOD_KERNEL && !is_gone(subject)) {
        try_next_method(plan, watched, subject, &err);
        sheet = look_by_method(plan, watched, subject, &err);
    }
    if (sheet && looks->count && !snapshot_knows(sheet->snapshot, FACT_RSS_BYTES) &&
        is_gone(subject)) { /* it ended during the look, which then lacks all but the heap */
        sheet_free(sheet);
        sheet = NULL;
    }
    if (sheet && looks->count &&
        sheet->snapshot->facts[FACT_RUN_ID] != looks_last(looks)->facts[FACT_RUN_ID]) {
        looks_release(looks);
        WARN(plan, watched, "process %d began anew, so the earlier looks are left out",
             subject->pid);
    }
    watched->has_untraced |= sheet && !subject->is_traced && subject->method == METHOD_SCAN;
    if (sheet)
        looks_add(looks, sheet, (double)time_ms);
    else if (is_gone(subject))
        looks->has_ended = true;
    else
        WARN(plan, watched, "a look failed: %s", err.text);
}
