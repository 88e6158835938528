/* mtracer attach and detach. */
#include "client/attach/attach.h"
#include "base/text.h"
#include "cli/args/processes.h"
#include "cli/args/share.h"

#include <string.h>

static void warn_if_unpatched(const struct attach_result *result) {
    if (*result->unpatched.text)
        complain("warning: the code of its allocator was left as it is: %s",
                 result->unpatched.text);
}

static void warn_of_handler(int signal) {
    const char *abbreviation = sigabbrev_np(signal);
    complain("warning: it handles %s%s itself, so each one that it is sent also takes a "
             "snapshot, which changes what a plain `diff` compares; to avoid that, detach, "
             "attach with `--signal none`, and use `mtracer snap`",
             abbreviation ? "SIG" : "the snapshot signal", text_or(abbreviation, ""));
}

int attach_main(struct arguments *arguments, struct error *err) {
    int pid;
    if (!pid_from_operand(arguments->operands.items[0], &pid, err))
        return STATUS_FAILED;
    struct settings settings;
    struct attach_result result;
    if (!settings_from_arguments(arguments, &settings, err) ||
        !client_attach(pid, &settings, arguments_value(arguments, OPTION_FORCE), &result, err)) {
        error_prefix(err, "cannot attach to process %d", pid);
        return STATUS_FAILED;
    }
    warn_if_unpatched(&result);
    if (result.handles_signal)
        warn_of_handler(settings.signal);
    if (result.has_status)
        say("attached to process %d; its files go to %s", pid, result.status.told.text);
    else
        say("attached to process %d, but %s", pid, result.of_collector.text);
    return STATUS_DONE;
}

int detach_main(struct arguments *arguments, struct error *err) {
    int pid;
    uint32_t mode;
    if (!pid_from_operand(arguments->operands.items[0], &pid, err) ||
        !share_from_arguments(arguments, &mode, err))
        return STATUS_FAILED;
    struct attach_result result;
    if (!client_detach(pid, &result, err)) {
        error_prefix(err, "cannot detach from process %d", pid);
        return STATUS_FAILED;
    }
    warn_if_unpatched(&result);
    if (result.of_collector.kind == ERROR_NO_ANSWER ||
        result.of_collector.kind == ERROR_OTHER_VERSION) {
        error_format(err, "process %d is detached, but may have no exit snapshot yet: %s", pid,
                     result.of_collector.text);
        return STATUS_FAILED;
    }
    if (!*result.status.told.text) {
        say("detached from process %d", pid);
        return STATUS_DONE;
    }
    say("detached from process %d; its files are in %s", pid, result.status.told.text);
    if (!share_saved(reply_place(&result.status), mode, err))
        return STATUS_FAILED;
    return STATUS_DONE;
}
