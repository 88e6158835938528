#include "cli/args/processes.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

bool pid_from_operand(const char *text, int *pid, struct error *err) {
    if (!settings_parse_count(text, 1, INT_MAX, (uint32_t *)pid))
        return error_set(err, "\"%s\" is not a process id; `mtracer ps` lists the traced ones",
                         text);
    if (kill(*pid, 0) && errno == ESRCH)
        return error_set(err, "there is no process %d", *pid);
    return true;
}

bool traced_from_operand(const char *text, struct traced *traced, struct error *err) {
    int pid;
    if (!pid_from_operand(text, &pid, err))
        return false;
    return client_find(pid, traced, err);
}

bool settings_from_arguments(const struct arguments *arguments, struct settings *settings,
                             struct error *err) {
    VEC_EACH (setting, arguments->settings) {
        char *name = must_strdup(*setting), *value = strchr(name, '=');
        *value++ = 0;
        setenv(name, value, true);
        free(name);
    }
    unsetenv(FAMILY_VARIABLE);
    unsetenv(RUNNER_VARIABLE);
    unsetenv(RUNTIME_FILES_VARIABLE);
    const char *value;
    const struct setting *bad = settings_load(settings, environ, &value);
    if (bad)
        return error_set(err, "%s=%s is not %s", bad->variable, value, bad->expected);
    return true;
}
