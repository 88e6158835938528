#include "client/attach/attach.h"

#include "base/files.h"
#include "client/attach/deliver.h"
#include "client/attach/seccomp.h"
#include "client/collectors.h"
#include "client/program.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

/* Until we end, no other mtracer attaches to the process or detaches from it. The lock is on its
 * maps file, which only those who may trace it can open. */
static bool claim(int pid, struct error *err) {
    static struct tid_list claimed;
    char state = proc_state(pid);
    int fd = proc_open(pid, "maps", O_RDONLY);
    bool is_ours = false;
    VEC_EACH (known, claimed)
        is_ours |= *known == pid;
    if (!is_ours && flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return error_set(err, "another mtracer is attaching to it or detaching from it; try again");
    VEC_PUSH(claimed, pid);
    if (proc_status_number(pid, "Tgid", 10) != pid)
        return error_set(err, "it is a thread; give its process's id, %lld",
                         (long long)proc_status_number(pid, "Tgid", 10));
    if (state == 'T')
        return error_set(err, "it is stopped; let it go on with `kill -CONT %d` first", pid);
    if (fd < 0 || proc_status_number(pid, "TracerPid", 10) > 0)
        return proc_explain_ptrace_refusal(pid, err);
    return true;
}

static bool is_suitable(int pid, struct error *err) {
    char path[32];
    struct buffer status = {0};
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    file_read(AT_FDCWD, path, &status);
    bool has_shadow_stack = strstr(buffer_text(&status), "x86_Thread_features:\tshstk");
    VEC_FREE(status);
    if (has_shadow_stack)
        return error_set(err, "it has a shadow stack, which forbids the calls that we would make; "
                              "start it under `mtracer run`");
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    return program_can_load_shim(path, err);
}

/* Enters the process's root and, if we are root, becomes its user. It stops at a step that fails.
 */
static void take_place_of(int pid) {
    char root[32];
    snprintf(root, sizeof root, "/proc/%d/root", pid);
    int64_t uid = proc_status_number(pid, "Uid", 10);
    int64_t gid = proc_status_number(pid, "Gid", 10);
    if (chdir(root) || geteuid())
        return;
    if (setgroups(0, NULL) || setgid((gid_t)gid))
        return;
    (void)!setuid((uid_t)uid);
}

static void cut_to_what_exists(char *path) {
    while (access(path, F_OK) && errno == ENOENT) {
        char *slash = strrchr(path, '/');
        if (!slash)
            return;
        *slash = 0;
    }
}

/* Asks the kernel, as the process's user and in its root, about `path` or its nearest folder. */
static bool may_access(int pid, const char *path, int mode) {
    int child = fork();
    if (child < 0)
        return false;
    if (!child) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "./%s", path);
        take_place_of(pid);
        if (mode & W_OK)
            cut_to_what_exists(name);
        _exit(access(name, mode) != 0);
    }
    int status = 1;
    return waitpid(child, &status, 0) == child && !status;
}

/* `pid` is of the process that will start the collector. */
static bool check_folder(struct arena *home, int pid, const struct settings *settings,
                         struct error *err) {
    const char *dir = program_pin_dir(home, settings);
    if (!dir)
        return error_errno(err, "cannot find the working directory");
    if (may_access(pid, dir, W_OK | X_OK))
        return true;
    return error_set(err, "%s cannot write to %s; choose another folder with --dir",
                     pid == getpid() ? "you" : "its user", dir);
}

static bool pack_variable(struct attach_request *request, size_t *used, const char *name,
                          const char *value, struct error *err) {
    if (!value)
        return true;
    size_t left = sizeof request->variables - *used - 1;
    size_t length = (size_t)snprintf(request->variables + *used, left, "%s=%s", name, value) + 1;
    if (length >= left)
        return error_set(err, "the settings are longer than the limit of %zu bytes",
                         sizeof request->variables);
    *used += length;
    return true;
}

static bool pack_variables(struct attach_request *request, const char *collector,
                           struct error *err) {
    size_t used = 0;
    for (size_t i = 0; i < setting_count; i++) {
        const char *name = setting_table[i].variable;
        if (!pack_variable(request, &used, name, getenv(name), err))
            return false;
    }
    return pack_variable(request, &used, SPARE_COLLECTOR_VARIABLE, collector, err);
}

static bool check_modules(const struct target *target, struct error *err) {
    if (!target->facts.dlopen)
        return error_set(err, "no libc is found in it; it may be still starting");
    if (*target->facts.own_malloc_obstacle)
        return error_set(err,
                         "it has a malloc of its own, which cannot be hooked, as %s; link "
                         "the allocator as a shared library",
                         target->facts.own_malloc_obstacle);
    return true;
}

static bool attach(struct arena *home, int pid, const struct settings *settings,
                   struct delivery *delivery, struct error *err) {
    struct parcel *parcel = &delivery->parcel;
    struct target *target = delivery->target;
    const char *shim = program_find_shim(home, arena_printf(home, "/proc/%d/exe", pid), err);
    if (!shim)
        return false;
    const char *collector = program_find_collector(home, shim, err);
    if (!collector || !is_suitable(pid, err))
        return false;
    bool is_outside = outside_is_needed(pid);
    if (!is_outside && !delivery->is_forced && !seccomp_allows_attach(pid, err))
        return false;
    int starter_pid = pid; /* of the collector */
    if (is_outside)
        starter_pid = getpid();
    if (!check_folder(home, starter_pid, settings, err) ||
        !pack_variables(&parcel->request, collector, err))
        return false;
    if (!target_open(target, pid, err) || !check_modules(target, err))
        return false;
    if (is_outside) {
        snprintf(parcel->shim, sizeof parcel->shim, "%s", OUTSIDE_SHIM_PATH);
        parcel->request.step = STEP_ATTACH_FROM_OUTSIDE;
        delivery->outside = ARENA_NEW(home, struct outside, 1);
        *delivery->outside = (struct outside){
            .target = target, .shim = shim, .collector = collector, .request = &parcel->request};
    } else {
        if (!target->facts.entry && !may_access(pid, shim, R_OK))
            return error_set(err, "it cannot read %s; install mtrace where its user can", shim);
        snprintf(parcel->shim, sizeof parcel->shim, "%s", shim);
        parcel->request.step = STEP_ATTACH;
    }
    return deliver(delivery, err);
}

static void ask_for_status(int pid, struct traced *traced, struct attach_result *result) {
    struct control_request request = {.op = CONTROL_STATUS};
    if (client_find(pid, traced, &result->of_collector))
        result->has_status = client_ask(*traced, request, &result->status, &result->of_collector);
}

bool client_attach(int pid, const struct settings *settings, bool is_forced,
                   struct attach_result *result, struct error *err) {
    *result = (struct attach_result){0};
    struct traced traced;
    if (!claim(pid, err))
        return false;
    if (client_find(pid, &traced, err))
        return error_set(err,
                         "it is already traced; use `mtracer snap`, or `mtracer detach` first");
    struct arena arena = {0};
    struct target target = {0};
    struct delivery delivery = {.target = &target, .is_forced = is_forced};
    bool ok = attach(&arena, pid, settings, &delivery, err);
    target_close(&target);
    arena_release(&arena);
    if (!ok)
        return false;
    result->unpatched = delivery.unpatched;
    result->handles_signal = delivery.answer.handles_signal;
    ask_for_status(pid, &traced, result);
    return true;
}

static bool detach(int pid, struct attach_result *result, struct error *err) {
    struct target target = {0};
    struct delivery delivery = {.target = &target, .parcel.request.step = STEP_DETACH};
    bool ok = target_open(&target, pid, err);
    if (ok && !target.facts.entry)
        ok = error_set(err, "it is not traced");
    if (ok)
        ok = deliver(&delivery, err);
    target_close(&target);
    result->unpatched = delivery.unpatched;
    return ok;
}

/* A process that had no files before gets them as it is detached. */
static void await_files(const struct connection *end, struct attach_result *result) {
    struct reply last;
    result->of_collector.kind = ERROR_OTHER;
    if (client_receive(end, &last, NULL, &result->of_collector) && !*result->status.told.text)
        result->status = last;
}

bool client_detach(int pid, struct attach_result *result, struct error *err) {
    *result = (struct attach_result){0};
    if (!claim(pid, err))
        return false;
    struct traced traced;
    ask_for_status(pid, &traced, result);
    struct connection end;
    bool is_awaited = false;
    if (result->has_status)
        is_awaited = client_send(&end, traced, (struct control_request){.op = CONTROL_AWAIT_END},
                                 &result->of_collector);
    bool ok = detach(pid, result, err);
    if (ok && is_awaited)
        await_files(&end, result);
    if (is_awaited)
        client_hang_up(&end);
    return ok;
}
