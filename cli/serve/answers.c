#include "cli/serve/answers.h"

#include "base/files.h"
#include "base/now.h"
#include "base/side_job.h"
#include "base/text.h"
#include "cli/serve/metrics.h"
#include "report/export/export.h"
#include "report/html/html.h"

#include <event2/http.h>

const char *const route_paths[ROUTES] = {
    [ROUTE_PAGE] = "/",
    [ROUTE_HEAP] = "/debug/pprof/heap",
    [ROUTE_ALLOCS] = "/debug/pprof/allocs",
    [ROUTE_METRICS] = "/metrics",
};
static const char *const content_types[ROUTES] = {
    [ROUTE_PAGE] = "text/html; charset=utf-8",
    [ROUTE_HEAP] = "application/octet-stream",
    [ROUTE_ALLOCS] = "application/octet-stream",
    [ROUTE_METRICS] = "text/plain; version=0.0.4; charset=utf-8",
};

static const char waiting_page[] =
    "<!doctype html><meta charset=utf-8><meta http-equiv=refresh content=3><link rel=icon "
    "href=data:,>"
    "<title>mtrace</title><p>No traced process is running. This page shows them when they come.\n";

enum { KEPT_LIMIT = 16, LEAST_REST_MS = 100, PERIOD_PER_WORK = 10 };

/* So the work takes at most a tenth of the time, however often it is asked for. */
static int64_t end_of_rest(int64_t start_ms) {
    return start_ms + PERIOD_PER_WORK * (now_ms() - start_ms) + LEAST_REST_MS;
}

void answers_update(struct answers *answers) {
    const char *source = answers->present.subject.source;
    answers->read_ms = now_ms();
    answers->has_failed = !present_update(&answers->present, &answers->failure);
    if (source && !file_is_folder(source)) { /* a file is read only once */
        answers->next_read_ms = INT64_MAX;
        return;
    }
    /* Waiting for collectors that do not answer is not work, so the rest is no multiple of it. */
    int64_t stalled_ms = answers->present.stalled_ms;
    answers->next_read_ms = end_of_rest(answers->read_ms + stalled_ms) + stalled_ms;
}

struct drawing {
    const struct tracks *tracks;
    int pid;
    struct findings *findings;
};

static void draw_from_tracks(void *context) {
    struct drawing *drawing = context;
    struct family_looks family = tracks_looks(drawing->tracks, drawing->pid);
    if (family.count)
        findings_draw(drawing->findings, &family);
    family_looks_release(&family);
}

static void draw_from_files(struct findings *findings, const char *path) {
    struct family_looks family = {0};
    if (looks_read(&family, path, (struct source_needs){0}, &(struct error){0}))
        findings_draw(findings, &family);
    family_looks_release(&family);
}

static bool write_page(struct buffer *out, struct answers *answers, int pid, struct error *err) {
    const struct filter *filter = &answers->view.filter;
    struct page page = {.view = answers->view,
                        .is_served = true,
                        .has_ended = present_has_ended(&answers->present, pid)};
    VEC_PUSH(page.parts, (struct page_part){.runs = {{.filter = filter}},
                                            .run_count = 1,
                                            .findings.filter = filter});
    struct page_part *part = page.parts.items;
    struct drawing drawing = {&answers->present.tracks, pid, &part->findings};
    struct side_job job;
    side_job_start(&job, draw_from_tracks, &drawing);
    bool has_series = present_read_series(&answers->present, pid, part->runs, err);
    side_job_finish(&job);
    if (has_series) {
        if (!part->findings.process_count && answers->present.saved)
            draw_from_files(&part->findings, part->runs->source->path);
        html_write(out, &page);
    } else if (err->kind == ERROR_NOTHING_YET) {
        buffer_add_text(out, waiting_page);
    }
    page_release(&page);
    return out->count;
}

static bool write_profile(struct buffer *out, const struct answers *answers, enum route route,
                          int pid, struct error *err) {
    struct sheet *sheet = present_load(&answers->present, pid, err);
    if (!sheet)
        return false;
    struct view view = answers->view;
    view.simplifies = false;
    view.metric = route == ROUTE_ALLOCS ? ALLOCATED_BYTES : LIVE_BYTES;
    export_snapshot(out, &(struct export_format){.write = export_pprof}, sheet, &view);
    sheet_free(sheet);
    return true;
}

static void free_body(const void *data, size_t size, void *block) {
    (void)data, (void)size;
    free(block);
}

static bool write_body(struct buffer *out, struct answers *answers, enum route route, int pid,
                       struct error *err) {
    if (answers->has_failed)
        return false;
    if (route == ROUTE_PAGE)
        return write_page(out, answers, pid, err);
    if (route == ROUTE_METRICS) {
        metrics_write(out, &answers->present, pid);
        return true;
    }
    return write_profile(out, answers, route, pid, err);
}

bool answers_write_body(struct answers *answers, enum route route, int pid, struct buffer *out) {
    struct error err = answers->failure;
    if (write_body(out, answers, route, pid, &err))
        return true;
    text_add_safe(out, err.text);
    buffer_add_byte(out, '\n');
    return false;
}

static void drop(struct answers *answers, size_t at) {
    evbuffer_free(answers->kept.items[at].body); /* replies that are under way keep their share */
    VEC_REMOVE(answers->kept, at);
}

const struct answer *answers_keep(struct answers *answers, struct answer answer, bool ok,
                                  struct buffer *body, int64_t start_ms) {
    answer.status = ok ? HTTP_OK : HTTP_SERVUNAVAIL;
    answer.content_type = ok ? content_types[answer.route] : "text/plain; charset=utf-8";
    answer.id = ++answers->made;
    answer.body = evbuffer_new();
    if (!answer.body ||
        evbuffer_add_reference(answer.body, body->items, body->count, free_body, body->items))
        out_of_memory();
    *body = (struct buffer){0};
    /* A page takes reading all the saved snapshots, so it has a rest of its own. */
    if (answer.route == ROUTE_PAGE)
        answer.kept_until_ms = end_of_rest(start_ms);
    if (answers->kept.count == KEPT_LIMIT)
        drop(answers, 0);
    VEC_PUSH(answers->kept, answer);
    return &answers->kept.items[answers->kept.count - 1];
}

bool answers_know(const struct answers *answers, enum route route, int pid) {
    return answers->has_failed || present_has(&answers->present, pid) ||
           (route == ROUTE_PAGE && present_has_ended(&answers->present, pid));
}

const struct answer *answers_get(struct answers *answers, enum route route, int pid) {
    for (size_t i = answers->kept.count; i--;) {
        const struct answer *kept = &answers->kept.items[i];
        if (kept->of_ms != answers->read_ms && now_ms() >= kept->kept_until_ms)
            drop(answers, i);
        else if (kept->route == route && kept->pid == pid)
            return kept;
    }
    if (route == ROUTE_PAGE)
        return NULL;
    struct buffer body = {0};
    bool ok = answers_write_body(answers, route, pid, &body);
    return answers_keep(answers,
                        (struct answer){.route = route, .pid = pid, .of_ms = answers->read_ms}, ok,
                        &body, now_ms());
}

void answers_release(struct answers *answers) {
    while (answers->kept.count)
        drop(answers, 0);
    VEC_FREE(answers->kept);
    present_release(&answers->present);
    filter_release(&answers->view.filter);
}
