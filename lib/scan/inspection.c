#include "scan/inspection.h"

#include "base/files.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"
#include "formats/snap.h"
#include "remote/core.h"
#include "scan/stop.h"
#include "scan/whole_heap.h"

struct inspector {
    struct scan scan;
    struct debug_search search;
    struct core *core; /* or NULL */
    struct snapshot *snapshot;
};

static bool read_layout(void *context, struct stopped_process *process, struct error *err) {
    const struct inspector *inspector = context;
    process->is_partly_recorded = true;
    process->layout =
        layout_read(inspector->scan.remote, &(struct layout_knowledge){.assumes_libc = true});
    return process->layout.count || error_set(err, "the list of its mappings cannot be read");
}

static bool copy_process(struct inspector *inspector, struct error *err) {
    enum { USUAL_BYTES_PER_KEPT_WORD = 48 };
    struct scan *scan = &inspector->scan;
    uint64_t budget_bytes;
    if (!stop_find_room(0, &budget_bytes, err))
        return false;
    scan->images = images_open(scan->remote, &scan->process.pointers, &inspector->search);
    struct known_range malloc_code = stop_find_malloc(scan->images);
    int64_t rss_bytes = 0, virtual_bytes;
    remote_read_sizes(scan->remote, &rss_bytes, &virtual_bytes);
    uint64_t words = (uint64_t)rss_bytes / USUAL_BYTES_PER_KEPT_WORD;
    pointer_map_prepare(&scan->process.pointers,
                        words < budget_bytes / 16 ? words : budget_bytes / 16);
    struct stopper stopper = {scan->remote, malloc_code, budget_bytes, read_layout, inspector};
    bool ok = stop_and_copy(&stopper, &scan->process, err);
    snapshot_set(inspector->snapshot, FACT_SCAN_PAUSE_US, stopper.pause_us);
    return ok;
}

static void note_missing_files(const struct images *images, struct snapshot *snapshot) {
    const struct image *first = NULL;
    int64_t count = 0;
    VEC_EACH (image, images->list) {
        count += !image->file.image;
        first = first || image->file.image ? first : image;
    }
    if (first)
        snapshot_add_message(snapshot, NOTE_OTHER,
                             "names are missing, as %s%s of that build was not found; --sysroot "
                             "names a copy of the root that it ran in",
                             first->module.path, count > 1 ? ", among other files," : "");
}

static bool copy_core(struct inspector *inspector, struct error *err) {
    struct stopped_process *process = &inspector->scan.process;
    struct core *core = inspector->core;
    uint64_t budget_bytes;
    if (!stop_find_room(0, &budget_bytes, err))
        return false;
    inspector->scan.images = images_open(&core->remote, &process->pointers, &inspector->search);
    note_missing_files(inspector->scan.images, inspector->snapshot);
    process->pid = core->remote.pid;
    process->threads = core->threads;
    core->threads = (struct frozen_threads){0};
    process->lacks_memory = core->missing_bytes;
    process->pointers.keeps_chunks = true;
    return read_layout(inspector, process, err) &&
           pointer_map_copy(&process->pointers, &core->remote, 0, &process->layout, budget_bytes,
                            err);
}

static bool analyse(void *context, struct error *err) {
    struct inspector *inspector = context;
    if (inspector->core && !copy_core(inspector, err))
        return false;
    return whole_heap_run(&inspector->scan, inspector->snapshot, err);
}

/* In the confined child. Stopping a process takes our rights, so it comes first. */
static bool inspect(void *context, struct buffer *snap, struct error *err) {
    struct inspector *inspector = context;
    analysis_close_others(inspector->scan.remote, NULL);
    if (!inspector->core && !copy_process(inspector, err))
        return false;
    if (!analysis_start(analyse, inspector, err))
        return false;
    scan_release(&inspector->scan);
    snap_encode(inspector->snapshot, snap);
    return true;
}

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

/* Uses up `start`. `core` is NULL for a process. */
static struct snapshot *finish(struct snapshot *start, const struct remote *remote,
                               struct core *core, const struct debug_search *search,
                               struct error *err) {
    struct inspector inspector = {.scan.remote = remote,
                                  .search = images_search_for(remote, search),
                                  .core = core,
                                  .snapshot = start};
    struct confinement confinement = analysis_confinement(
        remote, &inspector.search, core ? core->rights : rights_of_process(remote->proc_fd));
    struct buffer snap = {0};
    struct snapshot *snapshot = NULL;
    if (confined_run(&confinement, inspect, &inspector, &snap, err))
        snapshot = snap_decode(snap.items, snap.count, false, err);
    VEC_FREE(snap);
    snapshot_free(start);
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
    snapshot_set(snapshot, FACT_TIME_MS, age_ms > 0 ? age_ms : 0);
    return finish(snapshot, remote, NULL, search, err);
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
        snapshot = finish(snapshot, &core.remote, &core, search, err);
    }
    core_close(&core);
    return snapshot;
}
