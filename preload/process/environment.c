#include "preload/process/environment.h"

#include "preload/libc/libc.h"
#include "preload/shim.h"
#include "protocol/pages.h"

static char dir_entry[PATH_MAX + 16] = "MTRACE_DIR=";

const char *environment_program_name(void) {
    const char *path = environ ? program_invocation_name : libc_initial_arguments()[0];
    if (!path)
        return "";
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_ours(const char *entry) {
    return !strncmp(entry, "MTRACE_", strlen("MTRACE_"));
}

/* The MTRACE_ entries, from index 1 on: index 0 is left for the absolute MTRACE_DIR. */
static char **copy_variables(char **entries) {
    enum { POINTERS = VARIABLE_LIMIT + 2 }; /* with index 0, and the NULL at the end */
    size_t bytes = POINTERS * sizeof(char *);
    for (char **entry = entries; *entry; entry++)
        if (is_ours(*entry))
            bytes += strlen(*entry) + 1;
    char **copy = pages_new(bytes);
    if (!copy)
        return NULL;
    char *text = (char *)(copy + POINTERS);
    size_t count = 0;
    for (char **entry = entries; *entry && count < VARIABLE_LIMIT; entry++) {
        if (is_ours(*entry)) {
            copy[++count] = text;
            text = stpcpy(text, *entry) + 1;
        }
    }
    return copy;
}

/* A descendant may start anywhere, but a relative MTRACE_DIR still means the family's. */
static bool choose_dir(void) {
    const char *wanted = shim.settings.dir ? shim.settings.dir : "";
    char *dir = strchr(dir_entry, '=') + 1, *end = dir;
    if (*wanted != '/' && shim.settings.family.dir) {
        wanted = shim.settings.family.dir;
    } else if (*wanted != '/') {
        if (syscall(SYS_getcwd, dir, PATH_MAX) < 0 || *dir != '/')
            return false;
        end += strlen(dir);
        if (*wanted && end > dir + 1)
            *end++ = '/';
    }
    if ((size_t)(end - dir) + strlen(wanted) >= PATH_MAX)
        return false;
    stpcpy(end, wanted);
    shim.settings.dir = dir;
    return true;
}

char **environment_of_process(void) {
    if (environ)
        return environ;
    return libc_initial_environment();
}

static bool has_variable(const char *name) {
    for (char **entry = environment_of_process(); *entry; entry++)
        if (settings_value_in(*entry, name))
            return true;
    return false;
}

/* systemd sets INVOCATION_ID for every service, and PIDFILE or NOTIFY_SOCKET where it need not
 * guess which is the main process. */
bool environment_may_be_forking_service(void) {
    return has_variable("INVOCATION_ID") && !has_variable("PIDFILE") &&
           !has_variable("NOTIFY_SOCKET");
}

bool environment_load(char **entries) {
    shim.environment = copy_variables(entries);
    if (!shim.environment) {
        shim_complain("out of memory; the program runs untraced", NULL);
        return false;
    }
    const char *value;
    const struct setting *bad = settings_load(&shim.settings, shim.environment + 1, &value);
    if (bad) {
        shim_complain(bad->variable, "=", value, " is not ", bad->expected,
                      "; the program runs untraced", NULL);
        return false;
    }
    if (!choose_dir()) {
        shim_complain("the working directory is gone or its path is too long: set MTRACE_DIR; the "
                      "program runs untraced",
                      NULL);
        return false;
    }
    shim.environment[0] = dir_entry;
    return true;
}

/* Not by setenv, which allocates, and which shells replace with their own. */
void environment_announce_family(void) {
    enum { NAME_AND_PIDS_BYTES = 64 };
    size_t count = 0;
    while (environ && environ[count])
        count++;
    size_t bytes = (count + 2) * sizeof(char *) + strlen(shim.settings.dir) + NAME_AND_PIDS_BYTES;
    /* MAP_NORESERVE keeps the kernel from joining it to a thread's stack below, whose end a scan
     * would then miss. */
    char **entries = pages_map(NULL, bytes, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (!entries)
        return;
    char *entry = (char *)(entries + count + 2);
    char *at = shim_put_number(stpcpy(entry, FAMILY_VARIABLE "="), shim.pid);
    at = shim_put_number(stpcpy(at, ":"), shim.collector_pid);
    stpcpy(stpcpy(at, ":"), shim.settings.dir);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!settings_value_in(environ[i], FAMILY_VARIABLE))
            entries[kept++] = environ[i];
    entries[kept] = entry;
    environ = entries;
}
