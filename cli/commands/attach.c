/* mtracer attach and detach. */
#include "base/files.h"
#include "base/text.h"
#include "cli/args/share.h"
#include "cli/command.h"
#include "cli/program.h"
#include "client/attach/deliver.h"
#include "client/attach/seccomp.h"
#include "client/collectors.h"
#include "protocol/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool deliver_and_warn(struct delivery *delivery, struct error *err) {
    bool ok = deliver(delivery, err);
    if (ok && *delivery->unpatched.text)
        complain("warning: the code of its allocator was left as it is: %s",
                 delivery->unpatched.text);
    return ok;
}

/* Until we end, no other mtracer attaches to the process or detaches from it. The lock is on its
 * maps file, which only those who may trace it can open. */
static bool claim(int pid, struct error *err) {
    char state = proc_state(pid);
    int fd = proc_open(pid, "maps", O_RDONLY);
    if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return error_set(err, "another mtracer is attaching to it or detaching from it; try again");
    if (proc_status_number(pid, "Tgid", 10) != pid)
        return error_set(err, "it is a thread; give its process's id, %lld",
                         (long long)proc_status_number(pid, "Tgid", 10));
    if (state == 'T')
        return error_set(err, "it is stopped; let it go on with `kill -CONT %d` first", pid);
    return (fd >= 0 && proc_status_number(pid, "TracerPid", 10) <= 0) ||
           proc_explain_ptrace_refusal(pid, err);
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

/* Asks the kernel, as the process's user and in its root, about `path` or its nearest folder. */
static bool may_access(int pid, const char *path, int mode) {
    int child = fork(), status = 1;
    if (child)
        return child > 0 && waitpid(child, &status, 0) == child && !status;
    char root[32], name[PATH_MAX];
    snprintf(root, sizeof root, "/proc/%d/root", pid);
    snprintf(name, sizeof name, "./%s", path);
    int64_t uid = proc_status_number(pid, "Uid", 10), gid = proc_status_number(pid, "Gid", 10);
    if (chdir(root) ||
        (!geteuid() && (setgroups(0, NULL) || setgid((gid_t)gid) || setuid((uid_t)uid))))
        errno = 0; /* then we ask as ourselves */
    for (char *slash;
         mode & W_OK && access(name, F_OK) && errno == ENOENT && (slash = strrchr(name, '/'));)
        *slash = 0;
    _exit(access(name, mode) != 0);
}

/* `pid` is of the process that will start the collector. */
static bool choose_settings(struct arguments *arguments, int pid, struct settings *settings,
                            struct error *err) {
    if (!program_apply_settings(arguments, settings, err))
        return false;
    const char *dir = program_pin_dir(&arguments->arena, settings);
    if (!dir)
        return error_errno(err, "cannot find the working directory");
    return may_access(pid, dir, W_OK | X_OK) ||
           error_set(err, "%s cannot write to %s; choose another folder with --dir",
                     pid == getpid() ? "you" : "its user", dir);
}

static bool pack_variables(struct attach_request *request, const char *collector,
                           struct error *err) {
    size_t used = 0;
    for (size_t i = 0; i <= setting_count; i++) {
        const char *name = i < setting_count ? setting_table[i].variable : SPARE_COLLECTOR_VARIABLE,
                   *value = i < setting_count ? getenv(name) : collector;
        size_t left = sizeof request->variables - used - 1,
               length =
                   value
                       ? (size_t)snprintf(request->variables + used, left, "%s=%s", name, value) + 1
                       : 0;
        if (length >= left)
            return error_set(err, "the settings are longer than the limit of %zu bytes",
                             sizeof request->variables);
        used += length;
    }
    return true;
}

static bool attach(struct arguments *arguments, int pid, struct target *target, struct error *err) {
    struct delivery delivery = {.target = target,
                                .is_forced = arguments_value(arguments, OPTION_FORCE)};
    struct parcel *parcel = &delivery.parcel;
    struct settings settings;
    const char *shim = program_find_shim(&arguments->arena, err),
               *collector = shim ? program_find_collector(&arguments->arena, shim, err) : NULL;
    bool is_outside = outside_is_needed(pid);
    if (!collector || !is_suitable(pid, err) ||
        (!is_outside && !delivery.is_forced && !seccomp_allows_attach(pid, err)) ||
        !choose_settings(arguments, is_outside ? getpid() : pid, &settings, err) ||
        !pack_variables(&parcel->request, collector, err) || !target_open(target, pid, err))
        return false;
    if (!target->facts.dlopen)
        return error_set(err, "no glibc is found in it; it may be still starting");
    if (*target->facts.own_malloc_obstacle)
        return error_set(err,
                         "it has a malloc of its own, which cannot be hooked, as %s; link "
                         "the allocator as a shared library",
                         target->facts.own_malloc_obstacle);
    if (!target->facts.entry && !is_outside && !may_access(pid, shim, R_OK))
        return error_set(err, "it cannot read %s; install mtrace where its user can", shim);
    snprintf(parcel->shim, sizeof parcel->shim, "%s", is_outside ? OUTSIDE_SHIM_PATH : shim);
    parcel->request.step = is_outside ? STEP_ATTACH_FROM_OUTSIDE : STEP_ATTACH;
    struct outside outside = {target, shim, collector, &parcel->request};
    delivery.outside = is_outside ? &outside : NULL;
    if (!deliver_and_warn(&delivery, err))
        return false;
    const char *abbreviation = sigabbrev_np(settings.signal),
               *signal_name = abbreviation ? arena_printf(&arguments->arena, "SIG%s", abbreviation)
                                           : "the snapshot signal";
    if (delivery.answer.handles_signal)
        complain("warning: it handles %s itself, so each one that it is sent also takes a "
                 "snapshot, which changes what a plain `diff` compares; to avoid that, detach, "
                 "attach with `--signal none`, and use `mtracer snap`",
                 signal_name);
    return true;
}

int attach_main(struct arguments *arguments, struct error *err) {
    const char *pid_text = arguments->operands.items[0];
    struct traced traced;
    struct target target = {0};
    struct reply status;
    int pid;
    if (!client_parse_pid(pid_text, &pid, err))
        return -1;
    bool ok =
        claim(pid, err) &&
        (client_find(pid_text, &traced, err)
             ? error_set(err, "it is already traced; use `mtracer snap`, or `mtracer detach` first")
             : attach(arguments, pid, &target, err));
    target_close(&target);
    if (!ok) {
        error_prefix(err, "cannot attach to process %d", pid);
        return -1;
    }
    if (client_find(pid_text, &traced, err) &&
        client_ask(traced, (struct control_request){.op = CONTROL_STATUS}, &status, err))
        say("attached to process %d; its files go to %s", pid, status.told.text);
    else
        say("attached to process %d, but %s", pid, err->text);
    return STATUS_DONE;
}

static bool detach(int pid, struct error *err) {
    struct target target = {0};
    struct delivery delivery = {.target = &target, .parcel.request.step = STEP_DETACH};
    bool ok = target_open(&target, pid, err);
    if (ok && !target.facts.entry)
        ok = error_set(err, "it is not traced");
    ok = ok && deliver_and_warn(&delivery, err);
    target_close(&target);
    return ok;
}

/* A collector that is gone or stuck is no reason to leave the process traced. */
int detach_main(struct arguments *arguments, struct error *err) {
    const char *pid_text = arguments->operands.items[0];
    int pid;
    uint32_t mode;
    if (!client_parse_pid(pid_text, &pid, err) || !share_from_arguments(arguments, &mode, err))
        return -1;
    struct traced traced;
    struct reply status = {0}, last;
    struct connection end;
    struct error of_collector = {0};
    bool is_claimed = claim(pid, err),
         is_awaited = is_claimed && client_find(pid_text, &traced, &of_collector) &&
                      client_ask(traced, (struct control_request){.op = CONTROL_STATUS}, &status,
                                 &of_collector) &&
                      client_send(&end, traced, (struct control_request){.op = CONTROL_AWAIT_END},
                                  &of_collector);
    if (!is_claimed || !detach(pid, err)) {
        error_prefix(err, "cannot detach from process %d", pid);
        return -1;
    }
    if (is_awaited) {
        of_collector.kind = ERROR_OTHER;
        if (client_receive(&end, &last, NULL, &of_collector) && !*status.told.text)
            status = last;
        client_hang_up(&end);
    }
    if (of_collector.kind == ERROR_NO_ANSWER || of_collector.kind == ERROR_OTHER_VERSION) {
        error_format(err, "process %d is detached, but may have no exit snapshot yet: %s", pid,
                     of_collector.text);
        return -1;
    }
    if (!*status.told.text) {
        say("detached from process %d", pid);
        return STATUS_DONE;
    }
    say("detached from process %d; its files are in %s", pid, status.told.text);
    return share_saved(reply_place(&status), mode, err) ? STATUS_DONE : -1;
}
