#include "client/inspections.h"

#include "base/files.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"
#include "formats/snap.h"
#include "scan/inspection.h"
#include "scan/stop.h"
#include "sources/source.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* The number of the next snapshot in a directory of that run's inspections; 0 if it is another's.
 */
static unsigned long next_number(const char *directory, int64_t run_id) {
    if (!source_is_inspection(directory))
        return 0;
    struct error ignored;
    struct source *source = source_open(directory, &(struct source_needs){0}, &ignored);
    if (!source)
        return 0;
    struct snapshot *last =
        source_load(source, source_select(source, NULL, &ignored), NULL, &ignored);
    unsigned long next = 0;
    if (last && last->facts[FACT_RUN_ID] == run_id) {
        VEC_EACH (entry, source->entries) {
            unsigned long number = strtoul(entry->name, NULL, 10);
            if (number >= next)
                next = number + 1;
        }
    }
    snapshot_free(last);
    source_close(source);
    return next;
}

/* Another user's directory is not for our files, and its lock might never be given back. */
static bool lock_if_ours(int fd, bool is_new) {
    enum { PATIENCE_MS = 10000, RETRY_MS = 10 };
    struct stat status;
    if (!is_new && (fstat(fd, &status) || status.st_uid != geteuid()))
        return false;
    int64_t end_ms = now_ms() + PATIENCE_MS;
    while (flock(fd, LOCK_EX | LOCK_NB)) {
        if (errno != EWOULDBLOCK) /* no lock can be had here, so go on without one */
            return true;
        if (now_ms() > end_ms)
            return false;
        sleep_ms(RETRY_MS);
    }
    return true;
}

/* Names the snapshot. The directory comes locked, so that two inspections cannot take one number.
 */
static int open_directory(struct arena *home, const char *stem, struct snapshot *snapshot,
                          const char **path, struct error *err) {
    for (int attempt = 1;; attempt++) {
        *path = stem;
        if (attempt > 1)
            *path = arena_printf(home, "%s.%d", stem, attempt);
        bool is_new = !mkdir(*path, 0700);
        if (!is_new && errno != EEXIST) {
            error_format_errno(err, "cannot create %s (--dir names another folder)", *path);
            return -1;
        }
        int fd = open(*path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0)
            continue;
        bool is_ours = lock_if_ours(fd, is_new);
        unsigned long number = 0;
        if (is_new)
            number = 1;
        else if (is_ours)
            number = next_number(*path, snapshot->facts[FACT_RUN_ID]);
        if (number) {
            snapshot_set_text(snapshot, TEXT_NAME, arena_printf(home, "%04lu", number));
            return fd;
        }
        close(fd);
    }
}

/* Frees the snapshot. */
static bool write_files(const struct scan_request *request, int directory_fd, const char *name,
                        struct snapshot *snapshot, struct error *err) {
    struct buffer snap = {0}, massif = {0};
    snap_encode(snapshot, &snap);
    request->draw(snapshot, &massif);
    bool ok = file_replace(directory_fd, arena_printf(request->home, "%s.snap", name), &snap,
                           FILE_PRIVATE, err);
    if (ok)
        ok = file_replace(directory_fd, arena_printf(request->home, "%s.massif", name), &massif,
                          FILE_PRIVATE, err);
    VEC_FREE(snap);
    VEC_FREE(massif);
    return ok;
}

/* Frees the snapshot. */
static struct place save(const struct scan_request *request, const char *program,
                         struct snapshot *snapshot, struct error *err) {
    struct arena *home = request->home;
    const char *folder = request->folder;
    bool needs_slash = *folder && !text_ends(folder, "/");
    const char *stem = arena_printf(home, "%s%smtrace.%s.%d", folder, needs_slash ? "/" : "",
                                    program, (int)snapshot->facts[FACT_PID]);
    snapshot_set_text(snapshot, TEXT_LABEL, request->label);
    const char *path;
    int fd = open_directory(home, stem, snapshot, &path, err);
    if (fd < 0) {
        snapshot_free(snapshot);
        return (struct place){0};
    }
    const char *name = arena_strdup(home, snapshot->texts[TEXT_NAME]);
    struct place saved = {0};
    struct stat directory;
    if (!write_files(request, fd, name, snapshot, err))
        error_prefix(err, "%s", path);
    else if (!fstat(fd, &directory))
        saved = (struct place){.path = arena_printf(home, "%s/%s.massif", path, name),
                               .pin = pin_of(&directory, false)};
    close(fd);
    return saved;
}

/* Call it before the scan, so that a process is not stopped for a snapshot that cannot be saved. */
static bool prepare_folder(const char *folder, struct error *err) {
    if (*folder && !file_make_folders(folder, err))
        return false;
    if (access(*folder ? folder : ".", W_OK))
        return error_errno(err, "cannot save a snapshot in %s (--dir names another folder)",
                           *folder ? folder : "the working directory");
    return true;
}

static struct snapshot *inspect(const struct scan_request *request, const struct remote *remote,
                                char *program, struct error *err) {
    if (!remote_may_read(remote) && !proc_is_gone(remote->pid)) {
        proc_explain_ptrace_refusal(remote->pid, err);
        error_prefix(err, "cannot inspect process %d", remote->pid);
        return NULL;
    }
    if (!prepare_folder(request->folder, err))
        return NULL;
    char notice[STOP_NOTICE_BYTES];
    if (stop_is_long(remote, notice, sizeof notice))
        request->notify(notice);
    struct snapshot *snapshot = inspection_of_process(remote, request->search, program, err);
    if (!snapshot)
        error_prefix(err, "cannot inspect process %d", remote->pid);
    return snapshot;
}

struct place client_inspect_process(const struct scan_request *request, int pid,
                                    struct error *err) {
    struct remote remote = remote_open(pid);
    char program[PROGRAM_NAME_BYTES];
    struct snapshot *snapshot = inspect(request, &remote, program, err);
    remote_close(&remote);
    if (!snapshot)
        return (struct place){0};
    return save(request, program, snapshot, err);
}

struct place client_inspect_core(const struct scan_request *request, const char *path,
                                 struct error *err) {
    if (!prepare_folder(request->folder, err))
        return (struct place){0};
    char program[PROGRAM_NAME_BYTES];
    struct snapshot *snapshot = inspection_of_core(path, request->search, program, err);
    if (snapshot)
        return save(request, program, snapshot, err);
    error_prefix(err, "cannot inspect %s", path);
    return (struct place){0};
}
