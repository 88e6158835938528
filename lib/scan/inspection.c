#include "scan/inspection.h"

#include "base/files.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"
#include "remote/core.h"
#include "scan/driver.h"

#include <sys/param.h>

/* `identity` is the same whenever one process is inspected. */
static struct snapshot *start_snapshot(int pid, const char *command, uint64_t identity) {
    struct snapshot *snapshot = snapshot_new();
    snapshot->has_tree = true;
    snapshot_set_text(snapshot, TEXT_COMMAND, command);
    snapshot_set_text(snapshot, TEXT_TRIGGER, trigger_names[TRIGGER_INSPECT]);
    snapshot_set(snapshot, FACT_PID, pid);
    snapshot_set(snapshot, FACT_RUN_ID,
                 (int64_t)(hash_mix(hash_mix(0, identity), (uint64_t)pid) >> 12 | 1));
    return snapshot;
}

struct snapshot *inspection_of_process(const struct remote *remote,
                                       const struct debug_search *search, char *name,
                                       struct error *err) {
    char *command = proc_read_command(remote->proc_fd, name, PROGRAM_NAME_BYTES);
    int64_t started_ms = proc_started_ms(remote->pid);
    struct snapshot *snapshot = start_snapshot(remote->pid, command, (uint64_t)started_ms);
    free(command);
    int64_t age_ms = now_ms_on(CLOCK_BOOTTIME) - started_ms;
    snapshot_set(snapshot, FACT_TIME_MS, MAX(age_ms, 0));
    return scan_process(snapshot, remote, search, err);
}

struct snapshot *inspection_of_core(const char *path, const struct debug_search *search, char *name,
                                    struct error *err) {
    struct core core;
    struct snapshot *snapshot = NULL;
    if (core_open(&core, path, err)) {
        snapshot = start_snapshot(core.remote.pid, core.command, core.random_address);
        struct stat status;
        if (!stat(path, &status))
            snapshot_set(snapshot, FACT_DUMPED_UNIX_MS, file_modified_ns(&status) / 1000000);
        text_make_file_name(core.name, name, PROGRAM_NAME_BYTES);
        if (core.missing_bytes)
            snapshot_add_message(snapshot, WARNING_CUT_CORE,
                                 "incomplete: the core file is cut short, and lacks %s of memory; "
                                 "what is lost cannot be told. "
                                 "See `ulimit -c`, and ProcessSizeMax in coredump.conf",
                                 text_bytes(core.missing_bytes, false).text);
        snapshot_add_message(
            snapshot, NOTE_OTHER,
            "a core does not record RSS, so its pages that are not all zeros stand for that");
        snapshot = scan_core(snapshot, &core, search, err);
    }
    core_close(&core);
    return snapshot;
}
