#include "client/attach/target.h"

#include <string.h>

struct question {
    struct thread_state state;
    uint64_t is_waiting;
};

struct process_files {
    struct remote remote;
    struct images *images;
};

static bool judge(void *context, struct buffer *result, struct error *err) {
    struct process_files *files = context;
    struct safe_points *points = safe_points_new(&files->remote, files->images);
    confined_close_others(&files->remote.mem_fd, 1);
    if (!confined_lock(err))
        return false;
    struct target_facts facts = safe_points_read(points);
    bool goes_on = confined_send(confined_parent(), &facts, sizeof facts);
    while (goes_on && confined_receive(confined_parent(), result, err)) {
        const struct question *question = (const struct question *)result->items;
        bool is_safe = safe_points_judge(points, &question->state, question->is_waiting);
        goes_on = confined_send(confined_parent(), &is_safe, sizeof is_safe);
    }
    return false;
}

static bool take_facts(struct target *target, struct error *err) {
    struct target_facts *facts = &target->facts;
    struct buffer message = {0};
    bool ok = confined_receive(&target->judge, &message, err);
    if (ok && message.count == sizeof *facts)
        memcpy(facts, message.items, sizeof *facts);
    facts->own_malloc_obstacle[sizeof facts->own_malloc_obstacle - 1] = 0;
    VEC_FREE(message);
    return ok;
}

bool target_open(struct target *target, int pid, struct error *err) {
    static const struct debug_search usual_places;
    *target = (struct target){.pid = pid};
    struct process_files files = {remote_open(pid)};
    files.images = images_open(&files.remote, NULL, &usual_places);
    struct confinement confinement =
        debug_search_confinement(&usual_places, rights_of_process(files.remote.proc_fd));
    bool ok;
    if (files.images->list.count)
        ok = confined_start(&target->judge, &confinement, judge, &files, err);
    else
        ok = error_set(err, "its memory map cannot be read");
    images_close(files.images);
    remote_close(&files.remote);
    if (!ok)
        return false;
    return take_facts(target, err);
}

void target_close(struct target *target) {
    if (target->judge.pid)
        confined_end(&target->judge);
    *target = (struct target){0};
}

bool target_is_safe_point(const struct target *target, const struct registers *registers,
                          bool is_waiting) {
    struct question question = {.state.pc = registers->pc, .is_waiting = is_waiting};
    memcpy(question.state.general, registers->general, sizeof question.state.general);
    if (!confined_send(&target->judge, &question, sizeof question))
        return false;
    struct buffer answer = {0};
    bool is_safe = confined_receive(&target->judge, &answer, &(struct error){0}) &&
                   answer.count == 1 && *answer.items;
    VEC_FREE(answer);
    return is_safe;
}
