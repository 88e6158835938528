/* The input is a list of changes to the copy of a real Python, which then gets the whole of a
 * scan's analysis. PYTHON may name another than Debian's. */
#include "heaps/heaps.h"
#include "scan/object_search.h"
#include "scan/stop.h"
#include "scan/survey.h"
#include "scan/whole_heap.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

static struct remote remote;

/* It waits until we end. */
static int start_program(void) {
    static const char command[] =
        "exec ${PYTHON:-/usr/bin/python3} -S -c 'import collections, os, select\n"
        "class Row: pass\n"
        "def generate(kept): yield lambda: kept\n"
        "rows = [Row(), {1}, set(range(99)), collections.deque(range(300, 500)), generate([])]\n"
        "rows[0].own = {1: rows}; next(rows[4])\n"
        "print(os.getpid(), flush=True); select.select([1], [], [])'";
    char line[32] = "";
    FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c) */
    return output && fgets(line, sizeof line, output) ? (int)strtol(line, NULL, 10) : 0;
}

struct subject {
    struct scan scan;
    struct survey survey;
    struct opened_heap *heaps[READER_COUNT];
};

static struct heap_input input_for(struct subject *subject, size_t reader) {
    return (struct heap_input){.remote = &remote,
                               .process = &subject->scan.process,
                               .modules = &subject->survey.modules[reader],
                               .captured = subject->heaps[reader]};
}

static bool describe(void *context, struct stopped_process *process, struct error *err) {
    struct subject *subject = context;
    (void)err;
    process->is_partly_recorded = true;
    process->layout = heaps_read_layout(&remote, &(struct layout_knowledge){.is_untraced = true});
    process->pointers.choose_filters = heaps_choose_filters;
    for (size_t i = 0; i < READER_COUNT; i++) {
        struct heap_input input = input_for(subject, i);
        if (input.modules->count)
            subject->heaps[i] = heap_readers[i]->capture(&input);
    }
    return true;
}

static uint64_t *word_for(const struct pointer_map *map, uint32_t choice) {
    const struct window *window = &map->windows.items[choice % map->windows.count];
    uint64_t offset = choice / map->windows.count * 8 % (window->end - window->start);
    struct pointer_cursor at = pointer_map_seek(map, window->start + offset);
    return pointer_cursor_next(&at) ? (uint64_t *)at.next - 1 : NULL;
}

/* Each changes a run of words, as most words are of no interest. */
static void apply_changes(const struct pointer_map *map, const uint8_t *data, size_t size) {
    struct {
        uint32_t word, other;
        uint8_t kind, shift, repeats, value;
    } change;
    for (; size >= sizeof change; data += sizeof change, size -= sizeof change) {
        memcpy(&change, data, sizeof change);
        for (uint32_t i = 0; i <= change.repeats; i++) {
            uint64_t *word = word_for(map, change.word + i * 7919),
                     *other = word_for(map, change.other + i);
            if (word && other)
                *word =
                    change.kind % 2 ? *other : *word ^ (uint64_t)change.value << change.shift % 64;
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!remote.pid)
        remote = remote_open(start_program());
    struct error err = {0};
    struct subject subject = {.scan.remote = &remote};
    struct scan *scan = &subject.scan;
    struct debug_search search = images_search_for(&remote, NULL);
    scan->images = images_open(&remote, &scan->process.pointers, &search);
    subject.survey = survey_make(scan->images, true);
    struct stopper stopper = {
        .remote = &remote, .budget_bytes = 1 << 30, .describe = describe, .context = &subject};
    assert(stop_and_copy(&stopper, &scan->process, &err));
    scan->view = kernel_view_read(&remote, &scan->process.layout);
    apply_changes(&scan->process.pointers, data, size);

    for (size_t i = 0; i < READER_COUNT; i++) {
        struct heap_input input = input_for(&subject, i);
        if (heap_readers[i]->is_needed ? heap_readers[i]->is_needed(&input) : !!input.captured)
            subject.heaps[i] = heap_readers[i]->open(&input);
    }
    struct snapshot *snapshot = snapshot_new();
    assert(whole_heap_take(scan, subject.heaps, snapshot, &err));
    for (size_t i = 0; i < READER_COUNT; i++) {
        if (!subject.heaps[i])
            continue;
        heap_readers[i]->close(subject.heaps[i]);
        if (heap_readers[i]->find_objects)
            object_search_find(scan, heap_readers[i], &subject.survey.modules[i], snapshot);
    }
    assert(size || scan->objects.roots.count);
    assert(analysis_run(scan, snapshot, &err));
    snapshot_free(snapshot);
    survey_release(&subject.survey);
    scan_release(scan);
    return 0;
}
