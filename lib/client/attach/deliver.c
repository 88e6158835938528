#include "client/attach/deliver.h"

#include "base/now.h"
#include "client/attach/seccomp.h"
#include "client/attach/standstill.h"
#include "protocol/patch_plan.h"

#include <dlfcn.h>
#include <signal.h>

static bool load_shim(struct remote_thread *thread, struct target *target, const char *shim,
                      struct error *err) {
    enum { AS_DLOPEN = INT32_MIN }; /* tells libc's private function that it serves the program */
    int pid = target->pid;
    uint64_t path = remote_thread_scratch(thread) + offsetof(struct parcel, shim);
    int flags = RTLD_NOW | RTLD_LOCAL;
    if (target->facts.has_separate_libdl)
        flags |= AS_DLOPEN;
    if (!remote_thread_call(thread, target->facts.dlopen, path, (uint32_t)flags, err))
        return false;
    target_close(target);
    if (!target_open(target, pid, err))
        return false;
    if (!target->facts.entry)
        return error_set(
            err,
            "its loader refused %s: it may be out of memory, descriptors or static TLS, "
            "or the file is on a noexec mount; start it under `mtracer run`",
            shim);
    return true;
}

static bool call_shim(struct remote_thread *thread, struct delivery *delivery, struct error *err) {
    if (!remote_thread_call(thread, delivery->target->facts.entry, remote_thread_scratch(thread), 0,
                            err))
        return false;
    if (!remote_thread_read(thread, &delivery->answer, sizeof delivery->answer))
        return error_errno(err, "cannot read its memory");
    return true;
}

/* A thread may stand at the first byte of a jump, but at no other. */
static bool list_replaced_bytes(const struct remote_thread *thread,
                                const struct attach_request *answer,
                                struct known_ranges *replaced) {
    uint64_t places[LINKED_ALLOCATOR_LIMIT * PATCH_LIMIT];
    if (!answer->rewrite_count || answer->rewrite_count > COUNT_OF(places) ||
        !remote_thread_peek(thread, answer->rewrites, places,
                            answer->rewrite_count * sizeof *places))
        return false;
    for (size_t i = 0; i < answer->rewrite_count; i++)
        VEC_PUSH(*replaced,
                 (struct known_range){.start = places[i] + 1, .end = places[i] + PATCH_JUMP_BYTES});
    return true;
}

static bool try_to_rewrite(struct remote_thread *thread, struct delivery *delivery,
                           struct error *err) {
    struct known_ranges replaced = {0};
    if (!list_replaced_bytes(thread, &delivery->answer, &replaced))
        return error_set(err, "its libmtrace.so is of another version");
    struct standstill standstill;
    bool ok = standstill_begin(&standstill, delivery->target->pid, &replaced,
                               remote_thread_id(thread), err);
    if (ok) {
        if (remote_thread_write(thread, &(uint32_t){STEP_REWRITE_CODE}, sizeof(uint32_t)))
            ok = call_shim(thread, delivery, err);
        else
            ok = error_errno(err, "cannot write to its memory");
        standstill_end(&standstill);
    }
    VEC_FREE(replaced);
    return ok;
}

/* If this fails, the program is unharmed: its allocator is unseen, or its hooks stay idle. The shim
 * declines while a stopped thread is loading or unloading a module. */
static void rewrite_code(struct remote_thread *thread, struct delivery *delivery) {
    enum { ATTEMPTS = 200 };
    for (int left = ATTEMPTS; delivery->answer.outcome == ATTACH_MUST_REWRITE_CODE; left--) {
        if (!left) {
            error_format(&delivery->unpatched,
                         "something else has changed it, or keeps loading libraries");
            return;
        }
        if (left < ATTEMPTS)
            sleep_ms(1);
        if (!try_to_rewrite(thread, delivery, &delivery->unpatched))
            return;
    }
    *delivery->unpatched.text = 0;
}

static bool use_thread(struct remote_thread *thread, struct delivery *delivery, struct error *err) {
    struct outside *outside = delivery->outside;
    if (outside && !delivery->is_forced &&
        !seccomp_allows_attach_from_outside(remote_thread_id(thread), err))
        return false;
    if (outside)
        outside_serve(outside, thread);
    if (!remote_thread_write(thread, &delivery->parcel, sizeof delivery->parcel))
        return error_errno(err, "cannot write to its memory");
    if (!delivery->target->facts.entry &&
        !load_shim(thread, delivery->target, delivery->parcel.shim, err))
        return false;
    if (!call_shim(thread, delivery, err))
        return false;
    if (delivery->answer.outcome == ATTACH_FAILED) {
        const char *complaint = delivery->answer.complaint;
        return error_set(err, "%.1023s", *complaint ? complaint : "it is out of memory");
    }
    remote_thread_watch(thread, (struct remote_watcher){0});
    rewrite_code(thread, delivery);
    return true;
}

/* So that Ctrl-C does not leave a process traced, but with its allocator not yet hooked. */
static sigset_t put_off_endings(void) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t blocked, before;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        sigaddset(&blocked, endings[i]);
    sigprocmask(SIG_BLOCK, &blocked, &before);
    return before;
}

bool deliver(struct delivery *delivery, struct error *err) {
    struct awake awake = awake_begin();
    struct remote_thread *thread =
        remote_thread_take(delivery->target, sizeof delivery->parcel, err);
    bool ok = thread;
    if (thread) {
        sigset_t before = put_off_endings();
        ok = use_thread(thread, delivery, err);
        remote_thread_release(thread);
        sigprocmask(SIG_SETMASK, &before, NULL);
    }
    awake_end(&awake);
    if (delivery->outside && delivery->outside->has_failed)
        return error_set(err, "%s", delivery->outside->failure.text);
    return ok;
}
