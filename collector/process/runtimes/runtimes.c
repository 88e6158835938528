#include "collector/process/runtimes/runtimes.h"

#include "base/files.h"
#include "base/maps.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"

#include <string.h>

extern const struct runtime python_runtime, node_runtime, java_runtime, dotnet_runtime;
static const struct runtime *const rows[] = {&python_runtime, &node_runtime, &java_runtime,
                                             &dotnet_runtime};

static bool is_file_of(const struct runtime *runtime, const char *path) {
    return text_matches_any(text_basename(path), runtime->modules);
}

static uint32_t find_mapped(const struct remote *remote) {
    uint32_t present = 0;
    struct maps maps = maps_open(remote->maps_fd);
    for (struct mapping mapping; maps_next(&maps, &mapping);)
        for (size_t row = 0; mapping.is_executable && row < COUNT_OF(rows); row++)
            if (is_file_of(rows[row], mapping.path))
                present |= 1U << row;
    maps_close(&maps);
    return present;
}

static bool has_option(const struct buffer *text, const char *option) {
    return option && text->count && memmem(text->items, text->count, option, strlen(option));
}

static void find_options(const struct remote *remote, struct runtimes *runtimes) {
    struct buffer text = {0};
    file_read(remote->proc_fd, "environ", &text);
    file_read(remote->proc_fd, "cmdline", &text);
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        for (const char *const *option = rows[row]->options; *option; option++)
            if (has_option(&text, *option))
                runtimes->with_option |= 1U << row;
        if (has_option(&text, rows[row]->hiding_option))
            runtimes->with_hiding_option |= 1U << row;
    }
    VEC_FREE(text);
}

struct runtimes runtimes_read(const struct remote *remote) {
    int64_t boot_unix_ms = now_ms_on(CLOCK_REALTIME) - now_ms_on(CLOCK_BOOTTIME);
    struct runtimes runtimes = {.present = find_mapped(remote),
                                .began_unix_ms = boot_unix_ms + proc_started_ms(remote->pid)};
    find_options(remote, &runtimes);
    return runtimes;
}

const struct runtime *runtimes_find(uint64_t id) {
    for (size_t row = 0; id != RUNTIME_NONE && row < COUNT_OF(rows); row++)
        if (rows[row]->id == id)
            return rows[row];
    return NULL;
}

static struct runtime_facts facts_of(const struct runtimes *runtimes, size_t row,
                                     struct interpreter_state state) {
    struct runtime_facts facts = {.is_present = runtimes->present >> row & 1,
                                  .has_option = runtimes->with_option >> row & 1};
    if (runtimes_find(state.runtime) == rows[row]) {
        facts.is_present = true;
        facts.state = state;
    }
    return facts;
}

enum frame_author runtimes_find_author(enum language language, int root_fd, const char *file) {
    for (size_t row = 0; file && row < COUNT_OF(rows); row++)
        if (rows[row]->language == language && rows[row]->find_author)
            return rows[row]->find_author(root_fd, file);
    return 0;
}

const char *runtimes_hiding_option(const struct runtimes *runtimes,
                                   struct interpreter_state state) {
    for (size_t row = 0; row < COUNT_OF(rows); row++)
        if (facts_of(runtimes, row, state).is_present && runtimes->with_hiding_option >> row & 1 &&
            !state.has_objects)
            return rows[row]->hiding_option;
    return NULL;
}

void runtimes_add_notes(const struct runtimes *runtimes, struct interpreter_state state,
                        const struct settings *settings, struct snapshot *snapshot) {
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        struct runtime_facts facts = facts_of(runtimes, row, state);
        if (!facts.is_present || !rows[row]->note)
            continue;
        facts.settings = settings;
        const char *note = rows[row]->note(&facts);
        if (note)
            snapshot_add_message(snapshot, NOTE_RUNTIME, "%s", note);
    }
}

static bool is_in_stacks(const struct runtime *runtime, const struct snapshot *snapshot) {
    VEC_EACH (module, snapshot->modules)
        if (is_file_of(runtime, module->path))
            return true;
    return false;
}

void runtimes_add_jit_note(const struct runtimes *runtimes, bool has_perf_map,
                           struct snapshot *snapshot) {
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        if (!rows[row]->advise_on_names || !is_in_stacks(rows[row], snapshot))
            continue;
        struct runtime_facts facts = facts_of(runtimes, row, (struct interpreter_state){0});
        facts.has_perf_map = has_perf_map;
        if (rows[row]->advise_on_names(&facts, snapshot))
            return;
    }
}

void runtimes_inherit(volatile struct interpreter_state *child, struct interpreter_state parent) {
    if (child->runtime == RUNTIME_NONE)
        child->runtime = parent.runtime;
    child->is_followed |= parent.is_followed;
    child->is_free_threaded |= parent.is_free_threaded;
    child->has_objects |= parent.has_objects;
}
