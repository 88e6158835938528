#include "preload/process/exec.h"

#include "preload/hooks/real.h"
#include "preload/process/signals.h"
#include "preload/process/system.h"
#include "preload/process/wait.h"
#include "preload/shim.h"

#include <alloca.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPAWN_PARAMETERS                                                                           \
    (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions,                     \
     const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
#define SPAWN_ARGUMENTS (pid, path, actions, attributes, argv, envp)

enum start { REPLACES_PROCESS, STARTS_CHILD };

/* (how it starts the program, result, name, parameters, arguments) */
#define EACH_STARTER(X)                                                                            \
    X(REPLACES_PROCESS, int, execve, (const char *path, char *const argv[], char *const envp[]),   \
      (path, argv, envp))                                                                          \
    X(REPLACES_PROCESS, int, execvpe, (const char *path, char *const argv[], char *const envp[]),  \
      (path, argv, envp))                                                                          \
    X(REPLACES_PROCESS, int, execv, (const char *path, char *const argv[]), (path, argv))          \
    X(REPLACES_PROCESS, int, execvp, (const char *path, char *const argv[]), (path, argv))         \
    X(REPLACES_PROCESS, int, fexecve, (int fd, char *const argv[], char *const envp[]),            \
      (fd, argv, envp))                                                                            \
    X(REPLACES_PROCESS, int, execveat,                                                             \
      (int fd, const char *path, char *const argv[], char *const envp[], int flags),               \
      (fd, path, argv, envp, flags))                                                               \
    X(STARTS_CHILD, int, posix_spawn, SPAWN_PARAMETERS, SPAWN_ARGUMENTS)                           \
    X(STARTS_CHILD, int, posix_spawnp, SPAWN_PARAMETERS, SPAWN_ARGUMENTS)                          \
    X(STARTS_CHILD, FILE *, popen, (const char *command, const char *mode), (command, mode))

static void note_exec(enum start start, bool under_way) {
    int saved = errno;
    if (start == REPLACES_PROCESS && shim.phase == SHIM_TRACING && getpid() == shim.pid) {
        shim.block->in_exec = under_way;
        process_block_ring_doorbell(shim.block);
    }
    errno = saved;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): types and lists */
#define DEFINE_HOOK(start, result, name, parameters, arguments)                                    \
    static result(*next_##name) parameters;                                                        \
    EXPORT result name parameters {                                                                \
        shim_start();                                                                              \
        if (start == STARTS_CHILD)                                                                 \
            wait_reap_collectors();                                                                \
        signals_before_exec();                                                                     \
        note_exec(start, true);                                                                    \
        result value = next_##name arguments;                                                      \
        note_exec(start, false);                                                                   \
        signals_after_exec();                                                                      \
        return value;                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
EACH_STARTER(DEFINE_HOOK)

/* Before glibc 2.34 only dlsym finds our execveat, and libc has none. */
static int raw_execveat(int fd, const char *path, char *const argv[], char *const envp[],
                        int flags) {
    return (int)syscall(SYS_execveat, fd, path, argv, envp, flags);
}

void exec_resolve(void) {
#define RESOLVE(start, result, name, ...) next_##name = real_lookup(#name);
    EACH_STARTER(RESOLVE)
    if (!next_execveat)
        next_execveat = raw_execveat;
    system_resolve();
}

static int exec_list(__typeof__(execve) *exec, const char *path, const char *first, va_list rest,
                     bool has_environment) {
    size_t count = 1;
    va_list counting;
    va_copy(counting, rest);
    for (const char *argument = first; argument; argument = va_arg(counting, const char *))
        count++;
    va_end(counting);
    char **argv = alloca(count * sizeof *argv); /* a vfork child may not allocate */
    argv[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        argv[i] = va_arg(rest, char *);
    char **environment = environ;
    if (has_environment)
        environment = va_arg(rest, char **);
    return exec(path, argv, environment);
}

#define DEFINE_LIST_HOOK(name, exec, has_environment)                                              \
    EXPORT int name(const char *path, const char *first, ...) {                                    \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_list(exec, path, first, rest, has_environment);                          \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }
DEFINE_LIST_HOOK(execl, execve, false)
DEFINE_LIST_HOOK(execle, execve, true)
DEFINE_LIST_HOOK(execlp, execvpe, false)
