#include "cli/inspect_client.h"

#include "base/files.h"
#include "base/now.h"
#include "base/text.h"
#include "cli/args/search_options.h"
#include "cli/scan_client.h"
#include "formats/massif_write.h"
#include "formats/snap.h"
#include "report/analysis/holder_rows.h"
#include "scan/inspection.h"
#include "sources/source.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* The number of the next snapshot in a directory of that run's inspections; 0 if it is another's.
 */
static unsigned long next_number(const char *directory, int64_t run_id) {
    struct error ignored;
    struct source *source = source_is_inspection(directory)
                                ? source_open(directory, &(struct source_needs){0}, &ignored)
                                : NULL;
    struct snapshot *last =
        source ? source_load(source, source_select(source, NULL, &ignored), &ignored) : NULL;
    unsigned long next = 0;
    for (size_t i = 0; last && last->facts[FACT_RUN_ID] == run_id && i < source->entries.count;
         i++) {
        unsigned long number = strtoul(source->entries.items[i].name, NULL, 10);
        next = number >= next ? number + 1 : next;
    }
    snapshot_free(last);
    source_close(source);
    return next;
}

/* Another user's directory is not for our files, and its lock might never be given back. */
static bool lock_if_ours(int fd, bool is_new) {
    enum { PATIENCE_MS = 10000 };
    struct stat status;
    if (!is_new && (fstat(fd, &status) || status.st_uid != geteuid()))
        return false;
    for (int64_t end_ms = now_ms() + PATIENCE_MS; flock(fd, LOCK_EX | LOCK_NB); sleep_ms(10))
        if (errno != EWOULDBLOCK || now_ms() > end_ms)
            return errno != EWOULDBLOCK;
    return true;
}

/* Names the snapshot. The directory comes locked, so that two inspections cannot take one number.
 */
static int open_directory(struct arena *home, const char *stem, struct snapshot *snapshot,
                          const char **path, struct error *err) {
    for (int attempt = 1;; attempt++) {
        *path = attempt > 1 ? arena_printf(home, "%s.%d", stem, attempt) : stem;
        bool is_new = !mkdir(*path, 0700);
        if (!is_new && errno != EEXIST) {
            error_format_errno(err, "cannot create %s (--dir names another folder)", *path);
            return -1;
        }
        int fd = open(*path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0)
            continue;
        unsigned long number = is_new;
        if (lock_if_ours(fd, is_new) && !is_new)
            number = next_number(*path, snapshot->facts[FACT_RUN_ID]);
        if (number) {
            snapshot_set_text(snapshot, TEXT_NAME, arena_printf(home, "%04lu", number));
            return fd;
        }
        close(fd);
    }
}

static bool write_files(struct arena *home, int directory_fd, struct snapshot *snapshot,
                        struct error *err) {
    const char *name = snapshot->texts[TEXT_NAME];
    struct buffer snap = {0}, massif = {0};
    snap_encode(snapshot, &snap);
    holder_rows_split(snapshot, BY_HOLDER, err);
    struct snapshot *drawn = holder_rows_as_stacks(snapshot, &(struct filter){0});
    massif_write(drawn, &massif);
    snapshot_free(drawn);
    bool ok =
        file_replace(directory_fd, arena_printf(home, "%s.snap", name), &snap, FILE_PRIVATE, err) &&
        file_replace(directory_fd, arena_printf(home, "%s.massif", name), &massif, FILE_PRIVATE,
                     err);
    VEC_FREE(snap);
    VEC_FREE(massif);
    return ok;
}

/* Frees `snapshot`, which is NULL after a failure. */
static struct place save(struct arguments *arguments, const char *folder, const char *program,
                         struct snapshot *snapshot, struct error *err) {
    if (!snapshot)
        return (struct place){0};
    struct arena *home = &arguments->arena;
    const char *path, *stem = arena_printf(home, "%s%smtrace.%s.%d", folder,
                                           !*folder || text_ends(folder, "/") ? "" : "/", program,
                                           (int)snapshot->facts[FACT_PID]);
    snapshot_set_text(snapshot, TEXT_LABEL, arguments_value(arguments, OPTION_LABEL));
    int fd = open_directory(home, stem, snapshot, &path, err);
    bool ok = fd >= 0 && (write_files(home, fd, snapshot, err) || error_wrap(err, "%s", path));
    struct place saved = {0};
    struct stat directory;
    if (ok && !fstat(fd, &directory))
        saved = (struct place){arena_printf(home, "%s/%s.massif", path, snapshot->texts[TEXT_NAME]),
                               pin_of(&directory, false)};
    if (fd >= 0)
        close(fd);
    snapshot_free(snapshot);
    return saved;
}

/* Before the process is stopped for nothing. "" is the working directory. */
static const char *prepare_folder(const struct arguments *arguments, struct error *err) {
    const char *folder = arguments_value(arguments, OPTION_DIR);
    folder = folder ? folder : getenv("MTRACE_DIR");
    folder = folder ? folder : "";
    return (!*folder || file_make_folders(folder, err)) &&
                   (!access(*folder ? folder : ".", W_OK) ||
                    error_errno(err, "cannot save a snapshot in %s (--dir names another folder)",
                                *folder ? folder : "the working directory"))
               ? folder
               : NULL;
}

struct place inspect_client_process(struct arguments *arguments, int pid, struct error *err) {
    struct debug_search search;
    struct remote remote = remote_open(pid);
    bool may_read = search_from_arguments(&search, arguments, err) &&
                    (scan_client_may_read(&remote) || proc_is_gone(pid) ||
                     proc_explain_ptrace_refusal(pid, err) ||
                     error_wrap(err, "cannot inspect process %d", pid));
    const char *folder = may_read ? prepare_folder(arguments, err) : NULL;
    char program[PROGRAM_NAME_BYTES];
    struct snapshot *snapshot = NULL;
    if (folder) {
        scan_client_announce(&remote);
        if (!(snapshot = inspection_of_process(&remote, &search, program, err)))
            error_prefix(err, "cannot inspect process %d", pid);
    }
    remote_close(&remote);
    search_release(&search);
    return save(arguments, folder, program, snapshot, err);
}

struct place inspect_client_core(struct arguments *arguments, const char *path, struct error *err) {
    struct debug_search search;
    const char *folder =
        search_from_arguments(&search, arguments, err) ? prepare_folder(arguments, err) : NULL;
    char program[PROGRAM_NAME_BYTES];
    struct snapshot *snapshot = folder ? inspection_of_core(path, &search, program, err) : NULL;
    if (folder && !snapshot)
        error_prefix(err, "cannot inspect %s", path);
    search_release(&search);
    return save(arguments, folder, program, snapshot, err);
}
