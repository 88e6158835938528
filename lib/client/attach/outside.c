#include "client/attach/outside.h"

#include "base/arena.h"
#include "base/files.h"
#include "base/proc.h"
#include "base/pulse.h"
#include "base/text.h"
#include "protocol/launch.h"
#include "protocol/pool.h"
#include "symbols/elf_file.h"

#include <fcntl.h>
#include <gelf.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

bool outside_is_needed(int pid) {
    int fd = proc_open(pid, ".", O_RDONLY);
    bool differs = proc_has_other_files(fd);
    close(fd);
    return differs;
}

/* A small image may lack libdl and libpthread, which are empty from glibc 2.34 on. So there the
 * copy names libc in their place. */
static void need_libc_alone(struct elf_file *file) {
    Elf *elf = elf_file_parse(file);
    GElf_Shdr header;
    if (gelf_getshdr(elf_section_named(elf, ".dynamic"), &header)) {
        Elf64_Dyn *first = (Elf64_Dyn *)(file->image + header.sh_offset);
        Elf64_Dyn *libc = NULL;
        for (Elf64_Dyn *entry = first; entry->d_tag == DT_NEEDED; entry++)
            if (text_same(elf_strptr(elf, header.sh_link, entry->d_un.d_val), "libc.so.6"))
                libc = entry;
        for (Elf64_Dyn *entry = first; libc && entry->d_tag == DT_NEEDED; entry++)
            entry->d_un = libc->d_un;
    }
    elf_end(elf);
}

static bool fill_with_shim(struct outside *outside, long descriptor, struct error *err) {
    struct elf_file file;
    errno = (int)-descriptor;
    if (descriptor < 0)
        return error_errno(err, "it cannot make a memfd for the library");
    if (!elf_file_open(&file, AT_FDCWD, outside->shim))
        return error_errno(err, "cannot read %s", outside->shim);
    if (!outside->target->facts.has_separate_libdl)
        need_libc_alone(&file);
    int fd = proc_open_descriptor(outside->target->pid, (int)descriptor, O_WRONLY);
    bool ok = fd >= 0 && file_write_all(fd, file.image, file.size);
    if (!ok)
        error_format_errno(err, "cannot hand it the library");
    close(fd);
    elf_file_close(&file);
    return ok;
}

/* The collector may outrank the program, which must not be able to take memory away under it. */
static int open_pool(int pid, const struct outside_launch *order, struct error *err) {
    int fd = proc_open_descriptor(pid, order->pool_fd, O_RDWR);
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat status;
    if (seals > 0 && seals & F_SEAL_SHRINK && !fstat(fd, &status) &&
        order->unit_count <= POOL_UNIT_LIMIT &&
        status.st_size == (off_t)order->unit_count * POOL_UNIT_BYTES)
        return fd;
    error_format(
        err, "it cannot share a memfd with a collector; it may have a limit on the size of files");
    close(fd);
    return -1;
}

/* `fds` become the collector's descriptors from STDERR_FILENO on. This closes them. */
static bool spawn_collector(const struct outside *outside, const struct outside_launch *order,
                            int *fds, struct error *err) {
    enum { FLAGS_OF_SHIM = LAUNCH_CPU_CLOCK | LAUNCH_OWN_ALLOCATOR };
    struct arena arena = {0};
    char *arguments[] = {
        (char *)outside->collector,
        arena_printf(&arena, "%d", outside->target->pid),
        "-1",
        arena_printf(&arena, "%u", order->unit_count),
        arena_printf(&arena, "%u", (order->flags & FLAGS_OF_SHIM) | LAUNCH_LATE | LAUNCH_OUTSIDE),
        PROTOCOL_ID,
        NULL};
    VEC(char *) variables = {0};
    for (const char *at = outside->request->variables; *at; at += strlen(at) + 1)
        VEC_PUSH(variables, (char *)at);
    VEC_PUSH(variables, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int number = STDERR_FILENO; number < LAUNCH_FD_END; number++) {
        /* Moved above the wanted numbers, so that no dup2 overwrites another's source. */
        int *fd = &fds[number - STDERR_FILENO];
        int high = fcntl(*fd, F_DUPFD_CLOEXEC, LAUNCH_FD_END);
        close(*fd);
        *fd = high;
        posix_spawn_file_actions_adddup2(&actions, high, number);
    }
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    errno = posix_spawn(&(pid_t){0}, outside->collector, &actions, &attributes, arguments,
                        variables.items);
    bool ok = !errno;
    if (!ok)
        error_format_errno(err, "cannot start %s", outside->collector);
    for (int number = STDERR_FILENO; number < LAUNCH_FD_END; number++)
        close(fds[number - STDERR_FILENO]);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    VEC_FREE(variables);
    arena_release(&arena);
    return ok;
}

/* A collector that fails writes nothing to `ready_fd`, and says why on `errors_fd`. */
static bool await_collector(int ready_fd, int errors_fd, struct error *err) {
    enum { READY_PATIENCE_MS = 20000 };
    if (!pulse_await(&(struct pulse){.limit_ms = READY_PATIENCE_MS}, ready_fd, POLLIN))
        return error_set(err, "the collector did not start within 20 s");
    int answer;
    if (TEMP_FAILURE_RETRY(read(ready_fd, &answer, sizeof answer)) > 0)
        return true;
    char words[512] = "";
    (void)!read(errors_fd, words, sizeof words - 1);
    return error_set(err, "the collector did not start: %.*s", (int)strcspn(words, "\n"), words);
}

static bool start_collector(const struct outside *outside, const struct outside_launch *order,
                            struct error *err) {
    int pid = outside->target->pid;
    int errors[2], ready[2];
    if (pipe2(errors, O_CLOEXEC) || pipe2(ready, O_CLOEXEC))
        return error_errno(err, "cannot start a collector");
    int pool = open_pool(pid, order, err);
    bool ok = pool >= 0;
    if (ok) {
        int fds[] = {errors[1], pool, proc_open(pid, ".", O_RDONLY), ready[1]};
        ok = spawn_collector(outside, order, fds, err);
    }
    if (ok)
        ok = await_collector(ready[0], errors[0], err);
    close(errors[0]);
    close(ready[0]);
    return ok;
}

static bool opens_shim(const struct remote_thread *thread, const struct remote_syscall *call,
                       uint64_t *path) {
    char text[sizeof OUTSIDE_SHIM_PATH];
    bool opens = call->number == SYS_openat;
    *path = opens ? call->arguments[1] : call->arguments[0]; /* openat takes a folder first */
#ifdef SYS_open
    opens |= call->number == SYS_open;
#endif
    return opens && remote_thread_peek(thread, *path, text, sizeof text) &&
           !memcmp(text, OUTSIDE_SHIM_PATH, sizeof text);
}

/* The loader's open becomes the making of a memfd, which it then maps and closes as any file. So
 * the process needs no /proc, and is left with nothing if we die. */
static void before(void *context, struct remote_thread *thread, struct remote_syscall *call) {
    struct outside *outside = context;
    uint64_t path;
    uint64_t place = remote_thread_scratch(thread) + offsetof(struct attach_request, launch);
    outside->is_making_memfd = opens_shim(thread, call, &path);
    if (outside->is_making_memfd) {
        *call =
            (struct remote_syscall){.number = SYS_memfd_create, .arguments = {path, MFD_CLOEXEC}};
        return;
    }
    if (outside->has_launched || call->number != OUTSIDE_LAUNCH_SYSCALL ||
        call->arguments[0] != place)
        return;
    struct attach_request answer = *outside->request;
    if (!remote_thread_peek(thread, place, &answer.launch, sizeof answer.launch))
        return;
    outside->has_launched = true;
    answer.launch.is_done = start_collector(outside, &answer.launch, &outside->failure);
    outside->has_failed = !answer.launch.is_done;
    remote_thread_write(thread, &answer, sizeof answer);
}

static void after(void *context, const struct remote_syscall *call) {
    struct outside *outside = context;
    if (outside->is_making_memfd)
        outside->has_failed = !fill_with_shim(outside, call->result, &outside->failure);
}

void outside_serve(struct outside *outside, struct remote_thread *thread) {
    remote_thread_watch(
        thread, (struct remote_watcher){.before = before, .after = after, .context = outside});
}
