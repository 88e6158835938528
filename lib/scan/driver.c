#include "scan/driver.h"

#include "base/thread.h"
#include "formats/snap.h"
#include "heaps/heaps.h"
#include "heaps/recorded/recording.h"
#include "scan/object_search.h"
#include "scan/stop.h"
#include "scan/survey.h"
#include "scan/whole_heap.h"
#include "snapshot/holders.h"

#include <sys/param.h>

struct driver {
    struct scan scan;
    struct debug_search search;
    struct recording *recording; /* NULL unless the process is traced */
    struct core *core;           /* NULL for a process */
    struct snapshot *snapshot;   /* of a traced process, NULL until its blocks have come */
    struct survey survey;
    struct opened_heap *captured[READER_COUNT];
    bool takes_whole_heap; /* as some blocks were not recorded */
    int64_t pause_us;
    struct error *err;
};

static struct heap_input input_for(struct driver *driver, size_t reader) {
    return (struct heap_input){.remote = driver->scan.remote,
                               .process = &driver->scan.process,
                               .recording = driver->recording,
                               .modules = &driver->survey.modules[reader],
                               .captured = driver->captured[reader]};
}

static bool has_interpreter(const struct driver *driver) {
    for (size_t i = 0; i < READER_COUNT; i++)
        if (heap_readers[i]->find_objects && driver->survey.modules[i].count)
            return true;
    return false;
}

static bool describe_process(void *context, struct stopped_process *process, struct error *err) {
    struct driver *driver = context;
    const struct remote *remote = driver->scan.remote;
    if (!driver->recording) {
        process->is_partly_recorded = true;
        process->layout =
            heaps_read_layout(remote, &(struct layout_knowledge){.is_untraced = true});
    } else if (!recording_ask_for_state(driver->recording, remote, process, err)) {
        return false;
    }
    if (!process->layout.count)
        return error_set(err, "the list of its mappings cannot be read");
    if (process->is_partly_recorded)
        process->pointers.choose_filters = heaps_choose_filters;
    for (size_t i = 0; i < READER_COUNT; i++) {
        struct heap_input input = input_for(driver, i);
        if (input.modules->count)
            driver->captured[i] = heap_readers[i]->capture(&input);
    }
    driver->takes_whole_heap =
        process->is_partly_recorded || (has_interpreter(driver) && !process->has_recorded_objects);
    return true;
}

static uint64_t expected_words(const struct driver *driver, uint64_t budget_bytes) {
    enum { USUAL_BYTES_PER_KEPT_WORD = 48, MOST_BYTES_OF_OBJECTS = 1 << 30 };
    if (driver->recording && !has_interpreter(driver))
        return driver->recording->block_count * 3 / 2;
    int64_t rss_bytes = 0, virtual_bytes;
    remote_read_sizes(driver->scan.remote, &rss_bytes, &virtual_bytes);
    uint64_t words = (uint64_t)rss_bytes / USUAL_BYTES_PER_KEPT_WORD;
    if (has_interpreter(driver)) /* its objects are kept whole, but its arrays not at all */
        words = MAX(words, (uint64_t)MIN(rss_bytes, MOST_BYTES_OF_OBJECTS) / sizeof words);
    uint64_t half_the_budget = budget_bytes / 2 / sizeof words;
    return MIN(words, half_the_budget);
}

static bool copy_process(struct driver *driver, struct error *err) {
    struct scan *scan = &driver->scan;
    struct recording *recording = driver->recording;
    scan->images = images_open(scan->remote, &scan->process.pointers, &driver->search);
    driver->survey = survey_make(scan->images, !confined_parent());
    struct stopper stopper = {.remote = scan->remote,
                              .busy_code = driver->survey.busy_code,
                              .describe = describe_process,
                              .context = driver};
    if (recording && !recording_await_offer(recording, err))
        return false;
    if (!stop_find_room(recording ? recording->block_count : 0, &stopper.budget_bytes, err))
        return false;
    pointer_map_prepare(&scan->process.pointers, expected_words(driver, stopper.budget_bytes));
    bool ok = stop_and_copy(&stopper, &scan->process, err);
    driver->pause_us = stopper.pause_us;
    if (ok && driver->takes_whole_heap)
        scan->view = kernel_view_read(scan->remote, &scan->process.layout);
    return ok;
}

static void note_missing_files(const struct images *images, struct snapshot *snapshot) {
    const struct image *first = NULL;
    int64_t count = 0;
    VEC_EACH (image, images->list) {
        if (image->file.image)
            continue;
        if (!first)
            first = image;
        count++;
    }
    if (first)
        snapshot_add_message(snapshot, NOTE_OTHER,
                             "names are missing, as %s%s of that build was not found; --sysroot "
                             "names a copy of the root that it ran in",
                             first->module.path, count > 1 ? ", among other files," : "");
}

static bool copy_core(struct driver *driver, struct error *err) {
    struct stopped_process *process = &driver->scan.process;
    struct core *core = driver->core;
    uint64_t budget_bytes;
    if (!stop_find_room(0, &budget_bytes, err))
        return false;
    driver->scan.images = images_open(&core->remote, &process->pointers, &driver->search);
    note_missing_files(driver->scan.images, driver->snapshot);
    driver->survey = survey_make(driver->scan.images, true);
    process->pid = core->remote.pid;
    process->threads = core->threads;
    core->threads = (struct frozen_threads){0};
    process->lacks_memory = core->missing_bytes;
    if (!describe_process(driver, process, err))
        return false;
    driver->scan.view = kernel_view_read(&core->remote, &process->layout);
    return pointer_map_copy(&process->pointers, &core->remote, 0, &process->layout, budget_bytes,
                            err);
}

static bool add_to_graph(void *graph, struct placed_block block) {
    return graph_add_block(graph, block);
}

/* The recorded blocks come before any other reader's, and bring the snapshot. */
static bool take_recorded(struct driver *driver, const struct heap_reader *reader,
                          struct opened_heap *heap, struct error *err) {
    struct graph *graph = &driver->scan.graph;
    graph_reserve(graph, heap->block_count);
    if (!reader->list(heap, add_to_graph, graph, err))
        return false;
    graph_end_blocks(graph);
    driver->snapshot = driver->recording->snapshot;
    driver->scan.mappings = driver->recording->mappings;
    if (!driver->takes_whole_heap) /* otherwise the result needs a second copy of the snapshot */
        VEC_FREE(driver->recording->message);
    return true;
}

static bool read_heaps(struct driver *driver, struct error *err) {
    struct opened_heap *heaps[READER_COUNT] = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < READER_COUNT; i++) {
        const struct heap_reader *reader = heap_readers[i];
        struct heap_input input = input_for(driver, i);
        bool is_needed = reader->is_needed ? reader->is_needed(&input) : input.captured != NULL;
        if (!is_needed || heaps_is_of_other_libc(reader, &input.process->layout))
            continue;
        heaps[i] = reader->open(&input);
        driver->captured[i] = NULL;
        if (!driver->snapshot)
            ok = take_recorded(driver, reader, heaps[i], err);
    }
    if (ok && driver->takes_whole_heap)
        ok = whole_heap_take(&driver->scan, heaps, driver->snapshot, err);
    else if (ok)
        whole_heap_explain_slack(&driver->scan, heaps, driver->snapshot);
    for (size_t i = 0; i < READER_COUNT; i++)
        if (heaps[i])
            heap_readers[i]->close(heaps[i]);
    for (size_t i = 0; ok && i < READER_COUNT; i++)
        if (heaps[i] && heap_readers[i]->find_objects)
            object_search_find(&driver->scan, heap_readers[i], &driver->survey.modules[i],
                               driver->snapshot);
    return ok;
}

/* A core has a file's pages only if the process changed its own copy, so not those of a shared
 * file. */
static bool lacks_a_shared_mapping(const struct scan *scan) {
    VEC_EACH (area, scan->process.layout)
        if (area->is_writable && (area->use == USE_FILE || area->is_shared) &&
            !images_find(scan->images, area->start) &&
            dump_end_of_stored(scan->remote->dump, area->start) == area->start)
            return true;
    return false;
}

static void doubt_what_is_lost(struct snapshot *snapshot) {
    static const struct doubt doubt = {
        .why = "as far as the core shows",
        .rival_count = 1,
        .rivals = {{.kind = ROOT_MAPPING, .name = "a shared mapping that the core lacks"}}};
    VEC_EACH (holder, snapshot->holders)
        if (holder->kind == ROOT_LOST || holder->kind == ROOT_CYCLE)
            holder->doubt = &doubt;
    snapshot_add_message(
        snapshot, WARNING_CUT_CORE,
        "incomplete: the core lacks a shared mapping, which may hold what seems lost; "
        "0x3f in /proc/PID/coredump_filter keeps those");
}

static bool analyse(struct driver *driver, struct error *err) {
    struct scan *scan = &driver->scan;
    if (driver->core && !copy_core(driver, err))
        return false;
    if (!read_heaps(driver, err) || !analysis_run(scan, driver->snapshot, err))
        return false;
    if (!driver->core)
        snapshot_set(driver->snapshot, FACT_SCAN_PAUSE_US, driver->pause_us);
    if (driver->takes_whole_heap)
        whole_heap_finish(scan, driver->snapshot);
    if (driver->core && driver->snapshot->totals[UNREACHABLE_BLOCKS] &&
        lacks_a_shared_mapping(scan))
        doubt_what_is_lost(driver->snapshot);
    if (driver->recording)
        return recording_send_result(driver->recording, driver->takes_whole_heap, err);
    return true;
}

/* Returns NULL on failure. */
static void *analyse_on_thread(void *argument) {
    struct driver *driver = argument;
    if (!analyse(driver, driver->err))
        return NULL;
    return driver;
}

/* Stopping a process takes our rights, so it comes before they go. Parsing takes a large stack. */
static bool run_steps(struct driver *driver, struct error *err) {
    if (!driver->core && !copy_process(driver, err))
        return false;
    if (!confined_lock(err))
        return false;
    driver->err = err;
    pthread_t thread;
    if (!thread_start(&thread, RESOLVER_STACK_BYTES, analyse_on_thread, driver))
        return error_set(err, "the scan cannot start a thread");
    void *result;
    pthread_join(thread, &result);
    return result;
}

static void close_other_descriptors(const struct driver *driver) {
    const struct remote *remote = driver->scan.remote;
    int kept[8] = {remote->proc_fd, remote->maps_fd, remote->pagemap_fd, remote->mem_fd};
    size_t count = 4;
    if (*remote->root)
        kept[count++] = remote->root_fd;
    if (remote->dump)
        kept[count++] = remote->dump->fd;
    if (driver->recording) {
        kept[count++] = driver->recording->channel.in_fd;
        kept[count++] = driver->recording->channel.out_fd;
    }
    confined_close_others(kept, count);
}

/* `snap` gets the result, unless that goes to a collector. */
static bool run(void *context, struct buffer *snap, struct error *err) {
    struct driver *driver = context;
    close_other_descriptors(driver);
    bool ok = run_steps(driver, err);
    if (driver->recording)
        recording_close(driver->recording, ok ? NULL : err->text);
    scan_release(&driver->scan);
    survey_release(&driver->survey);
    for (size_t i = 0; i < READER_COUNT; i++)
        if (driver->captured[i])
            heap_readers[i]->close(driver->captured[i]);
    if (ok && !driver->recording)
        snap_encode(driver->snapshot, snap);
    return ok;
}

static bool run_confined(struct driver *driver, struct rights rights, struct buffer *snap,
                         struct error *err) {
    int64_t rss_bytes = 0, virtual_bytes;
    remote_read_sizes(driver->scan.remote, &rss_bytes, &virtual_bytes);
    struct confinement confinement = debug_search_confinement(&driver->search, rights);
    confinement.work_seconds = rss_bytes / SCAN_LEAST_BYTES_PER_MS / 1000;
    confinement.has_own_budget = true;
    return confined_run(&confinement, run, driver, snap, err);
}

static struct driver driver_for(const struct remote *remote, const struct debug_search *search) {
    return (struct driver){.scan.remote = remote, .search = images_search_for(remote, search)};
}

bool scan_for_collector(struct channel channel, const struct remote *remote,
                        const struct debug_search *search, bool spares_a_process,
                        struct error *err) {
    struct recording recording = {.channel = channel};
    struct driver driver = driver_for(remote, search);
    driver.recording = &recording;
    struct rights rights = rights_of_process(remote->proc_fd);
    if (spares_a_process && rights.is_as_ours)
        return run(&driver, NULL, err);
    struct buffer unused = {0};
    bool ok = run_confined(&driver, rights, &unused, err);
    recording_close(&recording, ok ? NULL : err->text);
    VEC_FREE(unused);
    return ok;
}

static struct snapshot *scan_untraced(struct driver driver, struct snapshot *head,
                                      struct rights rights, struct error *err) {
    driver.snapshot = head;
    struct buffer snap = {0};
    struct snapshot *result = NULL;
    if (run_confined(&driver, rights, &snap, err))
        result = snap_decode(snap.items, snap.count, false, err);
    VEC_FREE(snap);
    snapshot_free(head);
    return result;
}

struct snapshot *scan_process(struct snapshot *head, const struct remote *remote,
                              const struct debug_search *search, struct error *err) {
    return scan_untraced(driver_for(remote, search), head, rights_of_process(remote->proc_fd), err);
}

struct snapshot *scan_core(struct snapshot *head, struct core *core,
                           const struct debug_search *search, struct error *err) {
    struct driver driver = driver_for(&core->remote, search);
    driver.core = core;
    return scan_untraced(driver, head, core->rights, err);
}
